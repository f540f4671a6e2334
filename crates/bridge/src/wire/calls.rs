//! Requests and replies. Methods that differ only by optional fields share a type.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    AgentMessage, AgentOptions, AgentUsage, ModelSelection, RunResult, SdkAgentInfo, SdkArtifact,
    SdkModel, SdkRepository, SdkUser, SendOptions, UserMessage,
};

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CreateAgentRequest {
    pub options: AgentOptions,
    pub idempotency_key: String,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ResumeAgentRequest {
    pub agent_id: String,
    #[serde(default)]
    pub options: AgentOptions,
}

/// Also the reply to `ResumeAgent`.
#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CreateAgentResponse {
    pub agent_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelSelection>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SendRequest {
    pub agent_id: String,
    pub message: UserMessage,
    #[serde(default)]
    pub options: SendOptions,
    #[serde(default)]
    pub idempotency_key: String,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SteerRequest {
    pub run_id: String,
    pub message: UserMessage,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct SteerResponse {
    /// False if the run is ending, and the message has to be sent as a follow-up.
    pub delivered: bool,
}

/// For `ListAgents`, and every method that is about one agent.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AgentRequest {
    pub agent_id: String,
    pub options: CallOptions,
    /// For `GetUsage`: count this run alone.
    pub run_id: String,
    /// For `DownloadArtifact`.
    pub path: String,
}

/// For every method that is about one run.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RunRequest {
    pub run_id: String,
    /// Needed for a cloud run that this bridge has not yet seen.
    pub agent_id: String,
    pub options: CallOptions,
    /// For `ObserveRun`, as are the next two.
    pub after_offset: String,
    /// Absent: as the run's `Send` had it.
    pub enable_deltas: Option<bool>,
    pub enable_steps: Option<bool>,
}

/// For the methods of `SdkCursorService`.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct CursorRequest {
    pub options: CallOptions,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CallOptions {
    pub api_key: String,
    pub runtime: Runtime,
    pub cwd: String,
    pub agent_id: String,
    pub limit: u32,
    pub cursor: String,
    pub offset: u32,
    pub pr_url: String,
    pub include_archived: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, ToSchema)]
pub(crate) enum Runtime {
    #[default]
    #[serde(rename = "RUNTIME_AUTO", alias = "RUNTIME_UNSPECIFIED")]
    Auto,
    #[serde(rename = "RUNTIME_LOCAL")]
    Local,
    #[serde(rename = "RUNTIME_CLOUD")]
    Cloud,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct WaitLiveRunResponse {
    pub result: RunResult,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct GetRunResponse {
    pub run: RunResult,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListRunsResponse {
    pub items: Vec<RunResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetRunConversationResponse {
    pub conversation_json: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct GetAgentResponse {
    pub agent: SdkAgentInfo,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListAgentsResponse {
    pub items: Vec<SdkAgentInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ListAgentMessagesResponse {
    pub messages: Vec<AgentMessage>,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
pub(crate) struct ListArtifactsResponse {
    #[serde(alias = "items")]
    pub artifacts: Vec<SdkArtifact>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct DownloadArtifactChunk {
    /// Base64.
    pub data: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct GetUsageResponse {
    pub usage: AgentUsage,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct MeResponse {
    pub user: SdkUser,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub(crate) struct ListModelsResponse {
    pub items: Vec<SdkModel>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub(crate) struct ListRepositoriesResponse {
    pub items: Vec<SdkRepository>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GetVersionResponse {
    pub bridge_version: &'static str,
    pub protocol_version: &'static str,
    pub capabilities: Vec<&'static str>,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ShutdownRequest {
    /// How long local runs may go on before they are cancelled.
    pub grace_seconds: u32,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SetToolCallbackRequest {
    /// On loopback. Empty: none.
    pub url: String,
    pub auth_token: String,
}
