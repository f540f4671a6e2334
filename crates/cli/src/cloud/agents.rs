//! What is read from a server about its agents.

use drover_config::NetworkMode;
use drover_protocol::{AgentId, ApprovalId, Decision, Event, Question, RunId, RunMode};
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Client, Refusal};
use crate::error::CliError;
use crate::view::units;

const AGENTS_A_PAGE: usize = 100;

#[derive(Default)]
pub(crate) struct Wish<'a> {
    pub repository: Option<&'a str>,
    pub model: Option<&'a str>,
    pub environment: Option<&'a str>,
}

/// What the server says that an agent would get.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Preview {
    pub model: Option<String>,
    pub model_refusal: Option<String>,
    pub repository_refusal: Option<String>,
    pub vm_refusal: Option<String>,
    pub image_refusal: Option<String>,
    pub build_refusal: Option<String>,
    pub has_own_repositories: bool,
    pub is_own_repository: bool,
    pub network_mode: NetworkMode,
    pub run_mode: Option<RunMode>,
    pub max_request_bytes: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Approval {
    pub agent_id: AgentId,
    pub run_id: RunId,
    pub question: Question,
    pub decision: Option<Decision>,
    pub expires_at: Timestamp,
}

impl Preview {
    pub(crate) fn takes(&self, bytes: usize) -> Result<(), CliError> {
        if bytes <= self.max_request_bytes {
            return Ok(());
        }
        let (size, limit) = (units::bytes(bytes), units::bytes(self.max_request_bytes));
        let help = "Push your commits to a remote that the server can fetch, put large files in \
                    .gitignore, or have the server's `max_request_size` raised.";
        Err(CliError::failed(format!("{size} would travel, and the server takes {limit}"), help))
    }

    pub(crate) fn model(&self) -> Result<&str, CliError> {
        self.model.as_deref().ok_or_else(|| {
            let cause = self.model_refusal.as_deref().unwrap_or("it has no model");
            let help = "Choose a --model that the server's config.toml names.";
            CliError::usage(format!("on the server, {cause}"), help)
        })
    }
}

impl Client {
    pub(crate) async fn preview(&self, wish: Wish<'_>) -> Result<Preview, CliError> {
        let Wish { repository, model, environment } = wish;
        let query = [("repository", repository), ("model", model), ("environment", environment)];
        self.read(self.get(self.url(&["v1", "preview"], &query)).await?)
    }

    pub(crate) async fn agent(&self, id: &AgentId) -> Result<Value, Refusal> {
        self.json(self.request(Method::GET, self.url(&["v1", "agents", id.as_str()], &[]))).await
    }

    pub(crate) async fn latest_run(&self, agent: &AgentId) -> Result<RunId, CliError> {
        self.read(self.agent(agent).await?["latestRunId"].take())
    }

    /// The newest first.
    pub(crate) async fn agents(&self, limit: usize) -> Result<Vec<Value>, CliError> {
        let (mut agents, mut cursor) = (Vec::new(), None::<String>);
        loop {
            let count = (limit - agents.len()).min(AGENTS_A_PAGE).to_string();
            let query = [("limit", Some(count.as_str())), ("cursor", cursor.as_deref())];
            let mut page = self.get(self.url(&["v1", "agents"], &query)).await?;
            let items: Vec<Value> = self.read(page["items"].take())?;
            let next = page["nextCursor"].as_str().filter(|it| Some(*it) != cursor.as_deref());
            cursor = next.filter(|_| !items.is_empty()).map(str::to_owned);
            agents.extend(items);
            if cursor.is_none() || agents.len() >= limit {
                return Ok(agents);
            }
        }
    }

    /// The agent whose id starts with `typed`, which may leave out `bc-`.
    pub(crate) async fn find_agent(&self, typed: &str) -> Result<AgentId, CliError> {
        let (typed, prefix) = (typed.trim(), AgentId::CLOUD_PREFIX);
        let start =
            AgentId::new(format!("{prefix}{}", typed.strip_prefix(prefix).unwrap_or(typed)));
        if start.is_cloud() {
            return Ok(start);
        }
        let agents = self.agents(usize::MAX).await?;
        let ids = agents.iter().filter_map(|agent| agent["id"].as_str().map(AgentId::new));
        let mut ids = ids.filter(|id| id.is_cloud() && id.as_str().starts_with(start.as_str()));
        let help = "`drover agent list --cloud` shows the server's agents.";
        let message = match (ids.next().filter(|_| start.as_str() != prefix), ids.next()) {
            (Some(id), None) => return Ok(id),
            (Some(_), Some(_)) => format!("more than one agent's id starts with `{typed}`"),
            (None, _) => format!("there is no agent `{typed}`"),
        };
        Err(CliError::usage(message, help))
    }

    pub(crate) async fn events(&self, agent: &AgentId) -> Result<Vec<Event>, CliError> {
        let mut events = Vec::<Event>::new();
        loop {
            let after = events.len().to_string();
            let query = [("after", Some(after.as_str())), ("limit", Some("500"))];
            let url = self.url(&["v1", "agents", agent.as_str(), "events"], &query);
            let mut page = self.get(url).await?;
            let items: Vec<Event> = self.read(page["items"].take())?;
            let goes_on = items.first().is_some_and(|first| first.seq == events.len() as u64 + 1);
            events.extend(items);
            if !goes_on || page["nextAfter"].is_null() {
                return Ok(events);
            }
        }
    }

    /// False if the run had ended.
    pub(crate) async fn cancel(&self, agent: &AgentId, run: &RunId) -> Result<bool, CliError> {
        let url = self.url(&["v1", "agents", agent.as_str(), "runs", run.as_str(), "cancel"], &[]);
        match self.submit_once(url, &json!({})).await {
            Ok(_) => Ok(true),
            Err(refusal) if refusal.code == "run_not_cancellable" => Ok(false),
            Err(refusal) => Err(refusal.error),
        }
    }

    pub(crate) async fn approvals(&self) -> Result<Vec<Approval>, CliError> {
        self.read(self.get(self.url(&["v1", "approvals"], &[])).await?["items"].take())
    }

    /// The approval as it then stands, which holds the first answer that it got.
    pub(crate) async fn answer(&self, id: &ApprovalId, allow: bool) -> Result<Approval, CliError> {
        let url = self.url(&["v1", "approvals", id.as_str()], &[]);
        self.read(self.submit_once(url, &json!({"allow": allow})).await?)
    }
}
