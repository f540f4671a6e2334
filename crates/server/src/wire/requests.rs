//! The bodies that create agents and runs.

use std::collections::BTreeMap;

use drover_config::DEFAULT_POOL;
use drover_protocol::{AgentId, AgentMode, CloudSpec, Limits, RepoSpec, RunMode, RunOptions};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use uuid::Uuid;

use super::check_count;
use super::extras::{CustomSubagent, McpServer};
use super::prompt::Prompt;
use crate::error::{ApiError, Code};

const AGENT_PREFIX: &str = "bc-";
const MAX_REPOS: usize = 20;

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreateAgent {
    pub prompt: Prompt,
    pub model: Option<ModelChoice>,
    #[schema(min_length = 1, max_length = 100)]
    pub name: Option<String>,
    #[schema(pattern = "^bc-[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$")]
    pub agent_id: Option<String>,
    #[schema(max_items = 20)]
    pub repos: Option<Vec<Repo>>,
    pub env: Option<Env>,
    /// From `POST /v1/transfers`: commits and files to start with, on top of the one repository.
    pub transfer: Option<String>,
    /// The log of a conversation to go on from, as `drover agent show --json` prints it.
    #[schema(value_type = Option<Vec<Object>>)]
    pub history: Option<Vec<drover_protocol::Event>>,
    /// The branch to push, in place of a generated `drover/...` one.
    pub branch_name: Option<String>,
    pub work_on_current_branch: Option<bool>,
    /// An older name: false, with no `branchName`, means `workOnCurrentBranch`.
    pub auto_generate_branch: Option<bool>,
    /// Stored only: Drover does not open pull requests yet.
    #[serde(rename = "autoCreatePR", alias = "autoCreatePr")]
    pub auto_create_pr: Option<bool>,
    pub skip_reviewer_request: Option<bool>,
    pub env_vars: Option<BTreeMap<String, String>>,
    /// For the first run only.
    pub run_env_vars: Option<BTreeMap<String, String>>,
    #[schema(max_items = 50)]
    pub mcp_servers: Option<Vec<McpServer>>,
    #[schema(max_items = 20)]
    pub custom_subagents: Option<Vec<CustomSubagent>>,
    /// Given back with the agent.
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<BTreeMap<String, Value>>,
    pub mode: Option<Mode>,
    pub run_mode: Option<Oversight>,
    pub limits: Option<RunLimits>,
    /// The only built-in tools on offer.
    pub tools: Option<Vec<String>>,
    /// Tools of any kind that are not on offer.
    pub disallowed_tools: Option<Vec<String>>,
    /// Takes the place of Drover's own system prompt.
    pub system_prompt: Option<String>,
    /// For an SDK's run: give the model the `edit_tool` of config.toml, not the one that all get.
    pub tuned: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreateRun {
    pub prompt: Prompt,
    pub delivery: Option<Delivery>,
    pub model: Option<ModelChoice>,
    /// For this run only.
    pub env_vars: Option<BTreeMap<String, String>>,
    /// In place of the agent's, for this run.
    #[schema(max_items = 50)]
    pub mcp_servers: Option<Vec<McpServer>>,
    pub mode: Option<Mode>,
    pub run_mode: Option<Oversight>,
    pub limits: Option<RunLimits>,
    /// The only built-in tools on offer.
    pub tools: Option<Vec<String>>,
    /// Tools of any kind that are not on offer.
    pub disallowed_tools: Option<Vec<String>>,
    /// Takes the place of Drover's own system prompt.
    pub system_prompt: Option<String>,
    /// For an SDK's run: give the model the `edit_tool` of config.toml, not the one that all get.
    pub tuned: Option<bool>,
}

/// `steer` hands the prompt to the run at work, or else makes it the next run.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Delivery {
    Steer,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(untagged, expecting = "expected a model's id, or an object with an `id`")]
pub(crate) enum ModelChoice {
    Id(String),
    Object {
        id: String,
        /// Ignored, with a warning.
        #[schema(value_type = Option<Vec<Object>>)]
        params: Option<Vec<Value>>,
    },
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Repo {
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr_url: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub(crate) struct Env {
    #[serde(rename = "type")]
    pub kind: Option<EnvKind>,
    /// One of the server's `[environments]`, or with the type `pool` a pool of its workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The same as `name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum EnvKind {
    Cloud,
    Pool,
    Machine,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Agent,
    Plan,
    Ask,
}

/// Has the run ask for approvals. There is no way to leave the sandbox.
#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = RunMode)]
pub(crate) enum Oversight {
    Allowlist,
    AutoReview,
}

/// The server's own limits are both the defaults and the ceilings.
#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunLimits {
    #[schema(minimum = 1)]
    timeout_ms: Option<u64>,
    #[schema(exclusive_minimum = 0)]
    max_cost_usd: Option<f64>,
    #[schema(minimum = 1)]
    max_tokens: Option<u64>,
}

impl CreateAgent {
    pub(crate) fn of(prompt: Prompt) -> Self {
        Self {
            prompt,
            model: None,
            name: None,
            agent_id: None,
            repos: None,
            env: None,
            transfer: None,
            history: None,
            branch_name: None,
            work_on_current_branch: None,
            auto_generate_branch: None,
            auto_create_pr: None,
            skip_reviewer_request: None,
            env_vars: None,
            run_env_vars: None,
            mcp_servers: None,
            custom_subagents: None,
            metadata: None,
            mode: None,
            run_mode: None,
            limits: None,
            tools: None,
            disallowed_tools: None,
            system_prompt: None,
            tuned: None,
        }
    }

    /// What is accepted and has no effect.
    pub(crate) fn warnings(&self) -> Vec<&'static str> {
        Vec::from_iter(self.model.as_ref().and_then(ModelChoice::warning))
    }
}

impl CreateRun {
    /// A steering message joins a run whose settings are fixed.
    pub(crate) fn into_steer(self) -> Result<Prompt, ApiError> {
        let settings = [
            ("model", self.model.is_some()),
            ("mode", self.mode.is_some()),
            ("runMode", self.run_mode.is_some()),
            ("limits", self.limits.is_some()),
            ("tools", self.tools.is_some()),
            ("disallowedTools", self.disallowed_tools.is_some()),
            ("systemPrompt", self.system_prompt.is_some()),
            ("tuned", self.tuned.is_some()),
            ("envVars", self.env_vars.is_some_and(|given| !given.is_empty())),
            ("mcpServers", self.mcp_servers.is_some_and(|given| !given.is_empty())),
        ];
        match settings.into_iter().find(|(_, is_given)| *is_given) {
            Some((field, _)) => Err(ApiError::invalid(format!("a steer cannot set `{field}`"))),
            None => Ok(self.prompt),
        }
    }
}

impl ModelChoice {
    /// `None` for the server's default.
    pub(crate) fn into_name(self) -> Option<String> {
        let (Self::Id(id) | Self::Object { id, .. }) = self;
        Some(id).filter(|id| id != "default")
    }

    pub(crate) fn warning(&self) -> Option<&'static str> {
        matches!(self, Self::Object { params: Some(params), .. } if !params.is_empty()).then_some(
            "`model.params` is ignored; a model's settings are in the server's config.toml",
        )
    }
}

impl Env {
    pub(crate) fn of(spec: &CloudSpec) -> Self {
        let kind = if spec.pool.is_some() { EnvKind::Pool } else { EnvKind::Cloud };
        Self { kind: Some(kind), name: spec.pool.clone().or(spec.environment.clone()), id: None }
    }

    /// The environment and the pool, of which it names one at most.
    pub(crate) fn into_choice(self) -> Result<(Option<String>, Option<String>), ApiError> {
        let name = self.name.or(self.id);
        match self.kind {
            None | Some(EnvKind::Cloud) => Ok((name, None)),
            Some(EnvKind::Pool) => Ok((None, name.or(Some(DEFAULT_POOL.to_owned())))),
            Some(EnvKind::Machine) => {
                let message = "`env.type` cannot be `machine`: no agent is tied to one worker";
                Err(ApiError::new(Code::FeatureUnavailable, message))
            }
        }
    }
}

pub(crate) fn agent_id(given: Option<String>) -> Result<AgentId, ApiError> {
    let id = given.unwrap_or_else(|| format!("{AGENT_PREFIX}{}", Uuid::new_v4()));
    match id.strip_prefix(AGENT_PREFIX).map(str::parse::<uuid::fmt::Hyphenated>) {
        Some(Ok(_)) => Ok(AgentId::new(id)),
        _ => Err(ApiError::invalid("`agentId` must be `bc-` and a UUID")),
    }
}

pub(crate) fn repos(given: Vec<Repo>) -> Result<Vec<RepoSpec>, ApiError> {
    check_count("repos", given.len(), MAX_REPOS)?;
    let convert = |(index, Repo { url, starting_ref, pr_url })| {
        let [url, starting_ref, pr_url] =
            [url, starting_ref, pr_url].map(|text| text.filter(|text| !text.is_empty()));
        let of_pr =
            || Some(drover_workspace::PullRequestPage::at(pr_url.as_ref()?)?.repo_url.to_owned());
        let url = url.or_else(of_pr).ok_or_else(|| {
            ApiError::new(Code::RepositoryRequired, format!("`repos[{index}]` has no `url`"))
        })?;
        Ok(RepoSpec { url: with_scheme(url), starting_ref, pr_url })
    };
    given.into_iter().enumerate().map(convert).collect()
}

/// Replies leave `https://` out, so clients send addresses back without it.
fn with_scheme(url: String) -> String {
    let starts_with_host = url.split_once('/').is_some_and(|(host, _)| {
        host.contains('.') && !host.contains([':', '@']) && host.starts_with(char::is_alphanumeric)
    });
    if starts_with_host { format!("https://{url}") } else { url }
}

/// A mode that is not given stays as it was `before`, so that planning never turns into writing.
pub(crate) fn run_options(
    before: &RunOptions,
    model: Option<ModelChoice>,
    mode: Option<Mode>,
    oversight: Option<Oversight>,
    limits: Option<RunLimits>,
) -> Result<RunOptions, ApiError> {
    let RunLimits { timeout_ms, max_cost_usd, max_tokens } = limits.unwrap_or_default();
    if [timeout_ms, max_tokens].contains(&Some(0)) || max_cost_usd.is_some_and(|cost| cost <= 0.0) {
        return Err(ApiError::invalid("each of `limits` must be above zero"));
    }
    Ok(RunOptions {
        model: model.and_then(ModelChoice::into_name),
        run_mode: match oversight {
            None => before.run_mode,
            Some(Oversight::Allowlist) => Some(RunMode::Allowlist),
            Some(Oversight::AutoReview) => Some(RunMode::AutoReview),
        },
        mode: match mode {
            None => before.mode,
            Some(Mode::Agent) => AgentMode::Agent,
            Some(Mode::Plan) => AgentMode::Plan,
            Some(Mode::Ask) => AgentMode::Ask,
        },
        force: false,
        limits: Limits { timeout_ms, max_cost_usd, max_tokens },
        checkout: None,
        ..before.clone()
    })
}
