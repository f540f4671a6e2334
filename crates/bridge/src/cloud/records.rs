//! What a server knows of its agents, runs and models.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_protocol::{AgentId, RunId};
use futures_util::{Stream, stream};
use serde::Deserialize;
use serde_json::Value;

use super::Server;
use crate::BridgeError;
use crate::error::with_help;
use crate::scribe::text;
use crate::wire::{
    AgentInfoStatus, AgentMessage, AgentUsage, CallOptions, CloudAgentInfo, CloudEnvironment,
    DownloadArtifactChunk, Int64, ListAgentsResponse, ListArtifactsResponse, ListModelsResponse,
    ListRepositoriesResponse, ListRunsResponse, ModelSelection, RunGitInfo, RunLifecycleStatus,
    RunResult, SdkAgentInfo, SdkUser,
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    items: Vec<T>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    id: RunId,
    status: RunLifecycleStatus,
    created_at: String,
    model: Option<ModelSelection>,
    #[serde(default)]
    duration_ms: Int64,
    #[serde(default)]
    result: String,
    #[serde(default)]
    error: Value,
    git: Option<RunGitInfo>,
}

impl Server {
    pub(crate) async fn me(&self) -> Result<SdkUser, BridgeError> {
        self.get(&["v1", "me"], &[]).await
    }

    pub(crate) async fn models(&self) -> Result<ListModelsResponse, BridgeError> {
        self.get(&["v1", "models"], &[]).await
    }

    pub(crate) async fn repositories(&self) -> Result<ListRepositoriesResponse, BridgeError> {
        self.get(&["v1", "repositories"], &[]).await
    }

    pub(crate) async fn agent(&self, id: &AgentId) -> Result<SdkAgentInfo, BridgeError> {
        let agent: Value = self.get(&["v1", "agents", id.as_str()], &[]).await?;
        let path = ["v1", "agents", id.as_str(), "runs", text(&agent["latestRunId"])];
        let latest: Run = self.get(&path, &[]).await?;
        self.note(id, &latest.id);
        let own = |value: &Value| text(value).to_owned();
        let repos = agent["repos"].as_array().into_iter().flatten().map(|repo| own(&repo["url"]));
        let kind = "CLOUD_ENVIRONMENT_TYPE_CLOUD".to_owned();
        let env = CloudEnvironment { kind, name: own(&agent["env"]["name"]) };
        Ok(SdkAgentInfo {
            agent_id: id.to_string(),
            name: own(&agent["name"]),
            summary: own(&agent["name"]),
            last_modified: own(&agent["updatedAt"]),
            status: match latest.status {
                RunLifecycleStatus::Creating | RunLifecycleStatus::Running => {
                    AgentInfoStatus::Running
                }
                RunLifecycleStatus::Error => AgentInfoStatus::Error,
                _ => AgentInfoStatus::Finished,
            },
            created_at: own(&agent["createdAt"]),
            archived: agent["status"] == "ARCHIVED",
            local: None,
            cloud: Some(CloudAgentInfo { env, repos: repos.collect() }),
        })
    }

    pub(crate) async fn agents(
        &self,
        asked: &CallOptions,
    ) -> Result<ListAgentsResponse, BridgeError> {
        let archived = asked.include_archived.map(|it| it.to_string()).unwrap_or_default();
        let filter = [("prUrl", asked.pr_url.as_str()), ("includeArchived", &archived)];
        let page: Page<Value> = self.page(&["v1", "agents"], asked, &filter).await?;
        // A list has neither an agent's repositories nor how its run ended.
        let mut items = Vec::new();
        for listed in page.items {
            match self.agent(&AgentId::new(text(&listed["id"]))).await {
                Err(error) if error.code == "agent_not_found" => {}
                agent => items.push(agent?),
            }
        }
        Ok(ListAgentsResponse { items, next_cursor: page.next_cursor })
    }

    pub(crate) async fn run(&self, agent: &AgentId, id: &RunId) -> Result<RunResult, BridgeError> {
        let run = self.get(&["v1", "agents", agent.as_str(), "runs", id.as_str()], &[]).await?;
        Ok(self.describe(agent, run, &self.usage(agent, Some(id)).await?))
    }

    pub(crate) async fn runs(
        &self,
        agent: &AgentId,
        asked: &CallOptions,
    ) -> Result<ListRunsResponse, BridgeError> {
        let page: Page<Run> =
            self.page(&["v1", "agents", agent.as_str(), "runs"], asked, &[]).await?;
        let usage = self.usage(agent, None).await?;
        let items = page.items.into_iter().map(|run| self.describe(agent, run, &usage)).collect();
        Ok(ListRunsResponse { items, next_cursor: page.next_cursor })
    }

    pub(crate) async fn usage(
        &self,
        agent: &AgentId,
        run: Option<&RunId>,
    ) -> Result<AgentUsage, BridgeError> {
        let query = [("runId", run.map_or("", RunId::as_str))];
        self.get(&["v1", "agents", agent.as_str(), "usage"], &query).await
    }

    pub(crate) async fn messages(&self, agent: &AgentId) -> Result<Vec<AgentMessage>, BridgeError> {
        let reply: Value = self.get(&["v0", "agents", agent.as_str(), "conversation"], &[]).await?;
        let messages = reply["messages"].as_array().into_iter().flatten().map(|it| {
            let role = if it["type"] == "user_message" { "user" } else { "assistant" };
            AgentMessage::of(agent, text(&it["id"]).to_owned(), role, text(&it["text"]))
        });
        Ok(messages.collect())
    }

    pub(crate) async fn artifacts(
        &self,
        agent: &AgentId,
    ) -> Result<ListArtifactsResponse, BridgeError> {
        self.get(&["v1", "agents", agent.as_str(), "artifacts"], &[]).await
    }

    pub(crate) async fn download(
        self,
        agent: &AgentId,
        path: &str,
    ) -> Result<impl Stream<Item = Result<DownloadArtifactChunk, BridgeError>> + use<>, BridgeError>
    {
        let route = ["v1", "agents", agent.as_str(), "artifacts", "download"];
        let link: Value = self.get(&route, &[("path", path)]).await?;
        // The link is signed, and gets no key.
        let response = self.send(self.http.get(text(&link["url"]))).await?;
        Ok(stream::try_unfold((self, response), |(server, mut response)| async move {
            let chunk = response.chunk().await.map_err(|error| server.lost(&error))?;
            let chunk =
                chunk.map(|bytes| DownloadArtifactChunk { data: BASE64_STANDARD.encode(bytes) });
            Ok(chunk.map(|chunk| (chunk, (server, response))))
        }))
    }

    async fn page<T: serde::de::DeserializeOwned>(
        &self,
        path: &[&str],
        asked: &CallOptions,
        filter: &[(&str, &str)],
    ) -> Result<Page<T>, BridgeError> {
        let limit = if asked.limit == 0 { String::new() } else { asked.limit.to_string() };
        self.get(path, &[&[("limit", &*limit), ("cursor", &asked.cursor)], filter].concat()).await
    }

    fn describe(&self, agent: &AgentId, run: Run, usage: &AgentUsage) -> RunResult {
        self.note(agent, &run.id);
        let used = usage.runs.iter().find(|it| it.run_id == run.id.as_str());
        let help = run.error["help"].as_str();
        RunResult {
            run_id: run.id.to_string(),
            agent_id: agent.to_string(),
            status: run.status,
            result: run.result,
            model: run.model,
            duration_ms: run.duration_ms,
            git: run.git,
            created_at: run.created_at,
            usage: used.map(|it| it.usage),
            cost_usd: used.and_then(|it| Some(it.cost?.charged_cents / 100.0)),
            error_code: run.error["code"].as_str().map(str::to_owned),
            error_message: run.error["message"].as_str().map(|message| with_help(message, help)),
            warnings: Vec::new(),
        }
    }
}
