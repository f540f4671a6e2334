//! Agents, runs and usage as clients see them.

use std::collections::BTreeMap;

use drover_protocol::{AgentId, Branch, Failure, Outcome, RepoSpec, RunId, Spend, Usage};
use drover_store::{RunRecord, RunStatus};
use jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;
use utoipa::ToSchema;

use super::extras::CustomSubagent;
use super::requests::{Env, Repo};
use crate::app::CloudAgent;

/// To the millisecond, as JavaScript writes it.
#[derive(Clone, Copy, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub(crate) struct Time(pub Timestamp);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", self.0))
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Id {
    id: String,
}

impl Id {
    pub(crate) fn of(id: &impl ToString) -> Self {
        Self { id: id.to_string() }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentSummary {
    #[schema(value_type = String)]
    id: AgentId,
    name: String,
    status: AgentStatus,
    env: Env,
    url: String,
    created_at: Time,
    updated_at: Time,
    #[schema(value_type = String)]
    latest_run_id: RunId,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
enum AgentStatus {
    Active,
    Idle,
    Archived,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Agent {
    #[serde(flatten)]
    summary: AgentSummary,
    repos: Vec<Repo>,
    branch_name: String,
    work_on_current_branch: bool,
    #[serde(rename = "autoCreatePR")]
    auto_create_pr: bool,
    skip_reviewer_request: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    custom_subagents: Vec<CustomSubagent>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = Object)]
    metadata: BTreeMap<String, Value>,
}

pub(crate) fn agent_url(base_url: &str, id: &AgentId) -> String {
    format!("{base_url}/v1/agents/{id}")
}

impl AgentSummary {
    pub(crate) fn of(CloudAgent { record, cloud }: &CloudAgent, base_url: &str) -> Self {
        Self {
            id: record.id.clone(),
            name: record.name.clone(),
            status: match (cloud.archived, record.status.has_ended()) {
                (true, _) => AgentStatus::Archived,
                (false, true) => AgentStatus::Idle,
                (false, false) => AgentStatus::Active,
            },
            env: Env::of(&cloud.spec),
            url: agent_url(base_url, &record.id),
            created_at: Time(record.created_at),
            updated_at: Time(record.updated_at),
            latest_run_id: record.latest_run_id.clone(),
        }
    }
}

impl Agent {
    pub(crate) fn of(agent: &CloudAgent, base_url: &str) -> Self {
        let spec = &agent.cloud.spec;
        let repo =
            |RepoSpec { url, starting_ref, pr_url }| Repo { url: Some(url), starting_ref, pr_url };
        Self {
            summary: AgentSummary::of(agent, base_url),
            repos: spec.repos.iter().cloned().map(repo).collect(),
            branch_name: spec.branch.clone(),
            work_on_current_branch: spec.work_on_current_branch,
            auto_create_pr: spec.auto_create_pr,
            skip_reviewer_request: spec.skip_reviewer_request,
            custom_subagents: spec.subagents.iter().map(CustomSubagent::from).collect(),
            metadata: spec.metadata.clone(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    #[schema(value_type = String)]
    id: RunId,
    #[schema(value_type = String)]
    agent_id: AgentId,
    pub status: Status,
    created_at: Time,
    updated_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub error: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<Git>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<RunModel>,
    /// Once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Tokens>,
}

#[derive(Serialize, ToSchema)]
struct RunModel {
    /// `provider/model`, even if an alias was asked for.
    id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Serialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
#[schema(as = RunStatus)]
pub(crate) enum Status {
    Creating,
    Running,
    Finished,
    Error,
    Cancelled,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Git {
    branches: Vec<GitBranch>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct GitBranch {
    /// Without `https://`.
    repo_url: String,
    branch: String,
    commit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pr_url: Option<String>,
}

impl Status {
    pub(crate) fn of(run: &RunRecord) -> Self {
        match run.status {
            RunStatus::Queued if run.attempts == 0 => Self::Creating,
            RunStatus::Queued | RunStatus::Running | RunStatus::Waiting => Self::Running,
            RunStatus::Finished => Self::Finished,
            RunStatus::Error => Self::Error,
            RunStatus::Cancelled => Self::Cancelled,
        }
    }
}

impl Run {
    pub(crate) fn of(run: &RunRecord, branches: &[Branch]) -> Self {
        let (result, error) = match run.outcome.clone() {
            Some(Outcome::Finished { answer }) => (Some(answer), None),
            Some(Outcome::Error(failure)) => (None, Some(failure)),
            Some(Outcome::Cancelled) | None => (None, None),
        };
        let branch = |Branch { repo_url, name, commit, pr_url }| GitBranch {
            repo_url: repo_url.trim_start_matches("https://").to_owned(),
            branch: name,
            commit,
            pr_url,
        };
        let branches: Vec<_> = branches.iter().cloned().map(branch).collect();
        Self {
            id: run.id.clone(),
            agent_id: run.agent_id.clone(),
            status: Status::of(run),
            created_at: Time(run.created_at),
            updated_at: Time(run.updated_at),
            duration_ms: run.status.has_ended().then(|| millis(run.created_at, run.updated_at)),
            result: result.filter(|answer| !answer.is_empty()),
            error,
            git: (!branches.is_empty()).then_some(Git { branches }),
            model: run.options.model.clone().map(|id| RunModel { id }),
            usage: run.status.has_ended().then(|| run.spend.usage.into()),
        }
    }
}

pub(crate) fn millis(from: Timestamp, to: Timestamp) -> u64 {
    to.duration_since(from).as_millis().try_into().unwrap_or(0)
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    /// A part of `outputTokens`.
    reasoning_tokens: u64,
    total_tokens: u64,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cache_read_tokens: usage.cache_read_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            total_tokens: usage.total(),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cost {
    raw_cost_cents: f64,
    /// Always the same as `rawCostCents`.
    charged_cents: f64,
}

impl Cost {
    /// `None` if a model had no price.
    pub(crate) fn of(spend: &Spend) -> Option<Self> {
        let cents = spend.cost_usd? * 100.0;
        Some(Self { raw_cost_cents: cents, charged_cents: cents })
    }
}
