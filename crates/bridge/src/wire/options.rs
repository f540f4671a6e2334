//! How an agent and a run are asked for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::Int64;

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AgentOptions {
    /// Absent: the configured default.
    pub model: Option<ModelSelection>,
    /// For a server. Absent: `DROVER_API_KEY`.
    pub api_key: String,
    pub name: String,
    pub local: Option<LocalAgentOptions>,
    pub cloud: Option<CloudAgentOptions>,
    pub mcp_servers: BTreeMap<String, McpServerConfig>,
    pub agents: BTreeMap<String, AgentDefinition>,
    pub agent_id: String,
    pub mode: AgentModeOption,
    /// The only tools on offer.
    pub tools: Option<ToolList>,
    pub disallowed_tools: Option<Vec<String>>,
    pub system_prompt: Option<String>,
    /// Give each model the tools that config.toml sets for it, and not the same for all.
    pub tuned: Option<bool>,
    /// For each run.
    pub limits: Option<RunLimits>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolList {
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct RunLimits {
    pub timeout_ms: Option<Int64>,
    pub max_cost_usd: Option<f64>,
    pub max_tokens: Option<Int64>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
pub(crate) struct ModelSelection {
    #[serde(default)]
    #[schema(required)]
    pub id: String,
    /// Ignored, with a warning.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<Object>)]
    pub params: Vec<Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, ToSchema)]
pub(crate) enum AgentModeOption {
    #[default]
    #[serde(rename = "AGENT_MODE_OPTION_UNSPECIFIED")]
    Unspecified,
    #[serde(rename = "AGENT_MODE_OPTION_AGENT")]
    Agent,
    #[serde(rename = "AGENT_MODE_OPTION_PLAN")]
    Plan,
    #[serde(rename = "AGENT_MODE_OPTION_ASK")]
    Ask,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LocalAgentOptions {
    /// One folder. Absent: the bridge's workspace.
    pub cwd: Vec<String>,
    pub dirs: Vec<String>,
    /// With `SETTING_SOURCE_PROJECT` or `SETTING_SOURCE_ALL`, the repository's hooks are trusted.
    pub setting_sources: Vec<String>,
    /// For an untrusted repository: true applies its files, and false skips them with warnings.
    pub trust: Option<bool>,
    pub sandbox_options: Option<SandboxOptions>,
    pub store: Option<LocalAgentStoreConfig>,
    pub auto_review: Option<bool>,
    pub custom_tools: BTreeMap<String, CustomToolDefinition>,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct SandboxOptions {
    pub enabled: Option<bool>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct LocalAgentStoreConfig {
    /// Only `sqlite`.
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CustomToolDefinition {
    pub description: String,
    #[schema(value_type = Object)]
    pub input_schema: Value,
    pub annotations: ToolAnnotations,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ToolAnnotations {
    pub read_only_hint: bool,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CloudAgentOptions {
    pub env: Option<CloudEnvironment>,
    pub repos: Vec<CloudRepository>,
    pub work_on_current_branch: Option<bool>,
    pub auto_create_pr: Option<bool>,
    pub skip_reviewer_request: Option<bool>,
    pub env_vars: BTreeMap<String, String>,
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Value>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct CloudEnvironment {
    /// Such as `CLOUD_ENVIRONMENT_TYPE_CLOUD`.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CloudRepository {
    pub url: String,
    pub starting_ref: String,
    pub pr_url: String,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum McpServerConfig {
    Stdio(StdioMcpServerConfig),
    Http(HttpMcpServerConfig),
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct StdioMcpServerConfig {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: String,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct HttpMcpServerConfig {
    /// `HTTP_MCP_TRANSPORT_TYPE_HTTP` or `HTTP_MCP_TRANSPORT_TYPE_SSE`.
    #[serde(rename = "type")]
    pub kind: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub auth: Option<McpAuthConfig>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct McpAuthConfig {
    pub client_id: String,
    pub client_secret: String,
    pub scopes: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AgentDefinition {
    pub description: String,
    pub prompt: String,
    pub model: Option<ModelSelection>,
    pub inherit_model: bool,
    /// Ignored, with a warning: a subagent has its parent's servers.
    #[schema(value_type = Vec<Object>)]
    pub mcp_servers: Vec<Value>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SendOptions {
    /// From this run on.
    pub model: Option<ModelSelection>,
    /// From this run on.
    pub mode: AgentModeOption,
    /// In place of the agent's, for this run.
    pub mcp_servers: BTreeMap<String, McpServerConfig>,
    pub local: LocalSendOptions,
    pub cloud: CloudSendOptions,
    pub enable_deltas: bool,
    pub enable_steps: bool,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LocalSendOptions {
    /// Cancel the agent's run first, if it has one.
    pub force: bool,
    /// In place of the agent's, for this run.
    pub custom_tools: Option<BTreeMap<String, CustomToolDefinition>>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CloudSendOptions {
    pub env_vars: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct UserMessage {
    pub text: String,
    pub images: Vec<SdkImage>,
}

/// Either `data`, or for a cloud agent `url`.
#[derive(Clone, Default, Deserialize, Serialize, ToSchema)]
#[serde(default)]
pub(crate) struct SdkImage {
    pub url: Option<SdkImageUrl>,
    pub data: Option<SdkImageData>,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
pub(crate) struct SdkImageUrl {
    pub url: String,
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SdkImageData {
    /// Base64.
    pub data: String,
    pub mime_type: Option<String>,
}
