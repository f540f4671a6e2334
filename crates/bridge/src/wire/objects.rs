//! Agents, runs and streams as a client sees them.

use drover_protocol::AgentId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{CloudEnvironment, Int64, ModelSelection};

/// Also read from the names that REST gives them.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
pub(crate) enum RunLifecycleStatus {
    #[serde(rename = "RUN_LIFECYCLE_STATUS_CREATING", alias = "CREATING")]
    Creating,
    #[serde(rename = "RUN_LIFECYCLE_STATUS_RUNNING", alias = "RUNNING")]
    Running,
    #[serde(rename = "RUN_LIFECYCLE_STATUS_FINISHED", alias = "FINISHED")]
    Finished,
    #[serde(rename = "RUN_LIFECYCLE_STATUS_ERROR", alias = "ERROR")]
    Error,
    #[serde(rename = "RUN_LIFECYCLE_STATUS_CANCELLED", alias = "CANCELLED")]
    Cancelled,
}

/// A run as it stands, or as it ended.
#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunResult {
    pub run_id: String,
    pub agent_id: String,
    pub status: RunLifecycleStatus,
    /// The answer, once it has finished.
    pub result: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelSelection>,
    pub duration_ms: Int64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<RunGitInfo>,
    pub created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<TokenUsage>,
    /// Absent if a model has no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// Those of its stream.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
pub(crate) struct RunGitInfo {
    pub branches: Vec<RunGitBranchInfo>,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunGitBranchInfo {
    pub repo_url: String,
    pub branch: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr_url: Option<String>,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenUsage {
    pub input_tokens: Int64,
    pub output_tokens: Int64,
    pub cache_read_tokens: Int64,
    pub cache_write_tokens: Int64,
    pub total_tokens: Int64,
    /// A part of `outputTokens`.
    pub reasoning_tokens: Int64,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UsageCost {
    pub raw_cost_cents: f64,
    pub charged_cents: f64,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunUsage {
    #[serde(alias = "id")]
    pub run_id: String,
    pub usage: TokenUsage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<UsageCost>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub(crate) struct AgentUsage {
    #[serde(alias = "totalUsage")]
    pub usage: TokenUsage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<UsageCost>,
    pub runs: Vec<RunUsage>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
pub(crate) enum AgentInfoStatus {
    #[serde(rename = "AGENT_INFO_STATUS_RUNNING")]
    Running,
    #[serde(rename = "AGENT_INFO_STATUS_FINISHED")]
    Finished,
    #[serde(rename = "AGENT_INFO_STATUS_ERROR")]
    Error,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SdkAgentInfo {
    pub agent_id: String,
    pub name: String,
    pub summary: String,
    pub last_modified: String,
    pub status: AgentInfoStatus,
    pub created_at: String,
    pub archived: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<LocalAgentInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud: Option<CloudAgentInfo>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct LocalAgentInfo {
    pub cwd: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct CloudAgentInfo {
    pub env: CloudEnvironment,
    pub repos: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentMessage {
    /// `user` or `assistant`.
    #[serde(rename = "type")]
    pub kind: &'static str,
    pub uuid: String,
    pub agent_id: String,
    #[schema(value_type = Object)]
    pub message: Value,
}

impl AgentMessage {
    pub(crate) fn of(agent: &AgentId, uuid: String, role: &'static str, text: &str) -> Self {
        let message = json!({"role": role, "content": [{"type": "text", "text": text}]});
        Self { kind: role, uuid, agent_id: agent.to_string(), message }
    }
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SdkArtifact {
    pub path: String,
    pub size_bytes: Int64,
    pub updated_at: String,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SdkModel {
    pub id: String,
    pub display_name: String,
    pub aliases: Vec<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SdkUser {
    pub api_key_name: String,
    pub created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<Int64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_email: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_first_name: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub(crate) struct SdkRepository {
    pub url: String,
}

/// It holds one of its five kinds, or as a keepalive none.
#[derive(Clone, Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunStreamMessage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sdk_message: Option<SdkMessage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interaction_update: Option<InteractionUpdate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<ConversationStep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RunStreamResult>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done: Option<RunStreamDone>,
    /// For `afterOffset`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<String>,
}

#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct SdkMessage {
    #[serde(rename = "type")]
    pub kind: String,
    #[schema(value_type = Object)]
    pub message: Value,
}

#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct InteractionUpdate {
    #[serde(rename = "type")]
    pub kind: String,
    #[schema(value_type = Object)]
    pub update: Value,
}

#[derive(Clone, Serialize, ToSchema)]
pub(crate) struct ConversationStep {
    #[serde(rename = "type")]
    pub kind: String,
    #[schema(value_type = Object)]
    pub step: Value,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunStreamResult {
    pub agent_id: String,
    pub run_id: String,
    pub status: RunLifecycleStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_code: Option<String>,
    pub result: RunResult,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunStreamDone {
    pub agent_id: String,
    pub run_id: String,
}
