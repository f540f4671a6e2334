//! The methods, by their paths.

use std::sync::Arc;
use std::time::Duration;

use drover_protocol::{AgentId, RunId};
use serde_json::json;

use crate::agents::Change;
use crate::connect::{Message, Reply};
use crate::options::given;
use crate::wire::{
    AgentRequest, CursorRequest, GetAgentResponse, GetRunResponse, GetUsageResponse,
    GetVersionResponse, ListAgentMessagesResponse, ListArtifactsResponse, MeResponse, Runtime,
    SetToolCallbackRequest, ShutdownRequest, WaitLiveRunResponse,
};
use crate::{Bridge, BridgeError};

const STREAMS: [&str; 3] = ["Send", "ObserveRun", "DownloadArtifact"];
const CAPABILITIES: [&str; 4] =
    ["agent.create", "run.observe", "artifacts.chunked", "drover.steer"];

type Answer = Result<Reply, BridgeError>;

impl Bridge {
    pub(crate) async fn call(
        self: &Arc<Self>,
        path: &str,
        is_stream: bool,
        body: Message,
    ) -> Answer {
        let (service, method) = path.trim_start_matches('/').split_once('/').unwrap_or(("", path));
        if STREAMS.contains(&method) != is_stream {
            let kind = if is_stream { "application/json" } else { "application/connect+json" };
            return Err(BridgeError::invalid(format!("{method} takes {kind}")));
        }
        match (service, method) {
            ("sdk.v1.SdkAgentService", _) => self.agent_service(method, body).await,
            ("sdk.v1.SdkCursorService", _) => self.cursor_service(method, body.read()?).await,
            ("sdk.v1.SdkBridgeControlService", _) => self.control_service(method, body),
            ("drover.v1.BridgeService", "Steer") => self.steer(body.read()?).await.map(Reply::one),
            _ => Err(no_method(path)),
        }
    }

    async fn agent_service(self: &Arc<Self>, method: &str, body: Message) -> Answer {
        Ok(match method {
            "CreateAgent" => Reply::one(self.create(body.read()?).await?),
            "ResumeAgent" => Reply::one(self.resume(body.read()?).await?),
            "Send" => Reply::many(self.send(body.read()?).await?.into_stream()),
            "ObserveRun" => Reply::many(self.observe(body.read()?).await?.into_stream()),
            "WaitLiveRun" => {
                let result = self.observe(body.read()?).await?.result().await?;
                Reply::one(WaitLiveRunResponse { result })
            }
            "GetRun" => Reply::one(GetRunResponse { run: self.get_run(body.read()?).await? }),
            "GetRunConversation" => Reply::one(self.conversation(body.read()?).await?),
            "CancelRun" => self.cancel(body.read()?).await.map(|()| Reply::empty())?,
            _ => self.about_agent(method, body.read()?).await?,
        })
    }

    async fn about_agent(&self, method: &str, request: AgentRequest) -> Answer {
        let (id, options) = (&AgentId::new(request.agent_id), &request.options);
        let in_cloud = id.is_cloud() || method == "ListAgents" && options.runtime == Runtime::Cloud;
        let server = in_cloud.then(|| self.server(id, &options.api_key)).transpose()?;
        let (local, run) = (&self.local, given(&request.run_id).map(RunId::new));
        Ok(match (method, server) {
            ("ListAgents", Some(server)) => Reply::one(server.agents(options).await?),
            ("ListAgents", None) => Reply::one(local.agents(options).await?),
            ("GetAgent", Some(server)) => {
                Reply::one(GetAgentResponse { agent: server.agent(id).await? })
            }
            ("GetAgent", None) => Reply::one(GetAgentResponse { agent: local.agent(id).await? }),
            ("ListRuns", Some(server)) => Reply::one(server.runs(id, options).await?),
            ("ListRuns", None) => {
                self.check_exists(id).await?;
                Reply::one(local.runs(id, options).await?)
            }
            ("ListAgentMessages", server) => {
                let all = match server {
                    Some(server) => server.messages(id).await?,
                    None => self.check_exists(id).await.and(local.messages(id).await)?,
                };
                let limit = if options.limit == 0 { usize::MAX } else { options.limit as usize };
                let messages = all.into_iter().skip(options.offset as usize).take(limit).collect();
                Reply::one(ListAgentMessagesResponse { messages })
            }
            ("GetUsage", server) => {
                let usage = match server {
                    Some(server) => server.usage(id, run.as_ref()).await?,
                    None => self.check_exists(id).await.and(local.usage(id, run.as_ref()).await)?,
                };
                Reply::one(GetUsageResponse { usage })
            }
            ("ListArtifacts", Some(server)) => Reply::one(server.artifacts(id).await?),
            ("ListArtifacts", None) => {
                self.check_exists(id).await?;
                Reply::one(ListArtifactsResponse::default())
            }
            ("DownloadArtifact", Some(server)) => {
                Reply::many(server.download(id, &request.path).await?)
            }
            ("DownloadArtifact", None) => {
                return Err(BridgeError::unavailable("a local agent has no artifacts")
                    .with_help("Its files are in its folder."));
            }
            (_, server) => {
                match method {
                    // Each run reads its settings afresh.
                    "ReloadAgent" => drop(self.handle(id)?),
                    "CloseAgent" => self.close(id).await,
                    "ArchiveAgent" => self.change(id, server, Change::Archive).await?,
                    "UnarchiveAgent" => self.change(id, server, Change::Unarchive).await?,
                    "DeleteAgent" => self.change(id, server, Change::Delete).await?,
                    _ => return Err(no_method(method)),
                }
                Reply::empty()
            }
        })
    }

    async fn cursor_service(
        &self,
        method: &str,
        CursorRequest { options }: CursorRequest,
    ) -> Answer {
        let is_local = match options.runtime {
            Runtime::Auto => self.options.server_url.is_none(),
            runtime => runtime == Runtime::Local,
        };
        let server = || self.cloud.server(&options.api_key);
        Ok(match method {
            "ListModels" if is_local => Reply::one(self.local.models()),
            "ListModels" => Reply::one(server()?.models().await?),
            "ListRepositories" => Reply::one(server()?.repositories().await?),
            "Me" => Reply::one(MeResponse { user: server()?.me().await? }),
            _ => return Err(no_method(method)),
        })
    }

    fn control_service(self: &Arc<Self>, method: &str, body: Message) -> Answer {
        match method {
            "Ping" => return Ok(Reply::one(json!({"message": "pong"}))),
            "GetVersion" => {
                return Ok(Reply::one(GetVersionResponse {
                    bridge_version: env!("CARGO_PKG_VERSION"),
                    protocol_version: "sdk.v1",
                    capabilities: CAPABILITIES.into(),
                }));
            }
            "SetToolCallback" => {
                let SetToolCallbackRequest { url, auth_token } = body.read()?;
                self.local.callback.set(&url, &auth_token)?;
            }
            "Shutdown" => {
                let ShutdownRequest { grace_seconds } = body.read()?;
                let (bridge, grace) = (Arc::clone(self), Duration::from_secs(grace_seconds.into()));
                tokio::spawn(async move {
                    let _ = tokio::time::timeout(grace, bridge.local.idle()).await;
                    bridge.stopping.cancel();
                });
            }
            _ => return Err(no_method(method)),
        }
        Ok(Reply::empty())
    }
}

fn no_method(name: &str) -> BridgeError {
    BridgeError::unavailable(format!("there is no method {name}"))
}
