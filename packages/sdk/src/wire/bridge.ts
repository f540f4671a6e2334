// Generated from Drover's Rust types by `npm run wire`. Do not edit.

export type AnyMessage =
  | AgentDefinition
  | AgentInfoStatus
  | AgentMessage
  | AgentModeOption
  | AgentOptions
  | AgentRequest
  | AgentUsage
  | CallOptions
  | CloudAgentInfo
  | CloudAgentOptions
  | CloudEnvironment
  | CloudRepository
  | CloudSendOptions
  | ConversationStep
  | CreateAgentRequest
  | CreateAgentResponse
  | CursorRequest
  | CustomToolDefinition
  | DownloadArtifactChunk
  | GetAgentResponse
  | GetRunConversationResponse
  | GetRunResponse
  | GetUsageResponse
  | GetVersionResponse
  | HttpMcpServerConfig
  | Int64
  | InteractionUpdate
  | ListAgentMessagesResponse
  | ListAgentsResponse
  | ListArtifactsResponse
  | ListModelsResponse
  | ListRepositoriesResponse
  | ListRunsResponse
  | LocalAgentInfo
  | LocalAgentOptions
  | LocalAgentStoreConfig
  | LocalSendOptions
  | McpAuthConfig
  | McpServerConfig
  | MeResponse
  | ModelSelection
  | ResumeAgentRequest
  | RunGitBranchInfo
  | RunGitInfo
  | RunLifecycleStatus
  | RunLimits
  | RunRequest
  | RunResult
  | RunStreamDone
  | RunStreamMessage
  | RunStreamResult
  | RunUsage
  | Runtime
  | SandboxOptions
  | SdkAgentInfo
  | SdkArtifact
  | SdkImage
  | SdkImageData
  | SdkImageUrl
  | SdkMessage
  | SdkModel
  | SdkRepository
  | SdkUser
  | SendOptions
  | SendRequest
  | SetToolCallbackRequest
  | ShutdownRequest
  | StdioMcpServerConfig
  | SteerRequest
  | SteerResponse
  | TokenUsage
  | ToolAnnotations
  | ToolList
  | UsageCost
  | UserMessage
  | WaitLiveRunResponse;
export type AgentInfoStatus =
  "AGENT_INFO_STATUS_RUNNING" | "AGENT_INFO_STATUS_FINISHED" | "AGENT_INFO_STATUS_ERROR";
export type AgentModeOption =
  | "AGENT_MODE_OPTION_UNSPECIFIED"
  | "AGENT_MODE_OPTION_AGENT"
  | "AGENT_MODE_OPTION_PLAN"
  | "AGENT_MODE_OPTION_ASK";
/**
 * Written as a string, since JavaScript would round it. It is also read from a number.
 */
export type Int64 = string;
export type McpServerConfig =
  | {
      stdio: StdioMcpServerConfig;
    }
  | {
      http: HttpMcpServerConfig;
    };
export type Runtime = "RUNTIME_AUTO" | "RUNTIME_LOCAL" | "RUNTIME_CLOUD";
/**
 * Also read from the names that REST gives them.
 */
export type RunLifecycleStatus =
  | "RUN_LIFECYCLE_STATUS_CREATING"
  | "RUN_LIFECYCLE_STATUS_RUNNING"
  | "RUN_LIFECYCLE_STATUS_FINISHED"
  | "RUN_LIFECYCLE_STATUS_ERROR"
  | "RUN_LIFECYCLE_STATUS_CANCELLED";

export interface AgentDefinition {
  description?: string;
  inheritModel?: boolean;
  /**
   * Ignored, with a warning: a subagent has its parent's servers.
   */
  mcpServers?: {
    [k: string]: unknown;
  }[];
  model?: ModelSelection;
  prompt?: string;
}
export interface ModelSelection {
  id: string;
  /**
   * Ignored, with a warning.
   */
  params?: {
    [k: string]: unknown;
  }[];
}
export interface AgentMessage {
  agentId: string;
  message: {
    [k: string]: unknown;
  };
  /**
   * `user` or `assistant`.
   */
  type: string;
  uuid: string;
}
export interface AgentOptions {
  agentId?: string;
  agents?: {
    [k: string]: AgentDefinition;
  };
  /**
   * For a server. Absent: `DROVER_API_KEY`.
   */
  apiKey?: string;
  cloud?: CloudAgentOptions;
  disallowedTools?: string[];
  limits?: RunLimits;
  local?: LocalAgentOptions;
  mcpServers?: {
    [k: string]: McpServerConfig;
  };
  mode?: AgentModeOption;
  model?: ModelSelection;
  name?: string;
  systemPrompt?: string;
  tools?: ToolList;
  /**
   * Give each model the tools that config.toml sets for it, and not the same for all.
   */
  tuned?: boolean;
}
export interface CloudAgentOptions {
  autoCreatePr?: boolean;
  env?: CloudEnvironment;
  envVars?: {
    [k: string]: string;
  };
  metadata?: {
    [k: string]: unknown;
  };
  repos?: CloudRepository[];
  skipReviewerRequest?: boolean;
  workOnCurrentBranch?: boolean;
}
export interface CloudEnvironment {
  name?: string;
  /**
   * Such as `CLOUD_ENVIRONMENT_TYPE_CLOUD`.
   */
  type?: string;
}
export interface CloudRepository {
  prUrl?: string;
  startingRef?: string;
  url?: string;
}
export interface RunLimits {
  maxCostUsd?: number;
  maxTokens?: Int64;
  timeoutMs?: Int64;
}
export interface LocalAgentOptions {
  autoReview?: boolean;
  customTools?: {
    [k: string]: CustomToolDefinition;
  };
  /**
   * One folder. Absent: the bridge's workspace.
   */
  cwd?: string[];
  dirs?: string[];
  sandboxOptions?: SandboxOptions;
  /**
   * With `SETTING_SOURCE_PROJECT` or `SETTING_SOURCE_ALL`, the repository's hooks are trusted.
   */
  settingSources?: string[];
  store?: LocalAgentStoreConfig;
  /**
   * For an untrusted repository: true applies its files, and false skips them with warnings.
   */
  trust?: boolean;
}
export interface CustomToolDefinition {
  annotations?: ToolAnnotations;
  description?: string;
  inputSchema?: {
    [k: string]: unknown;
  };
}
export interface ToolAnnotations {
  readOnlyHint?: boolean;
}
export interface SandboxOptions {
  enabled?: boolean;
}
export interface LocalAgentStoreConfig {
  /**
   * Only `sqlite`.
   */
  type?: string;
}
export interface StdioMcpServerConfig {
  args?: string[];
  command?: string;
  cwd?: string;
  env?: {
    [k: string]: string;
  };
}
export interface HttpMcpServerConfig {
  auth?: McpAuthConfig;
  headers?: {
    [k: string]: string;
  };
  /**
   * `HTTP_MCP_TRANSPORT_TYPE_HTTP` or `HTTP_MCP_TRANSPORT_TYPE_SSE`.
   */
  type?: string;
  url?: string;
}
export interface McpAuthConfig {
  clientId?: string;
  clientSecret?: string;
  scopes?: string[];
}
export interface ToolList {
  names?: string[];
}
/**
 * For `ListAgents`, and every method that is about one agent.
 */
export interface AgentRequest {
  agentId?: string;
  options?: CallOptions;
  /**
   * For `DownloadArtifact`.
   */
  path?: string;
  /**
   * For `GetUsage`: count this run alone.
   */
  runId?: string;
}
export interface CallOptions {
  agentId?: string;
  apiKey?: string;
  cursor?: string;
  cwd?: string;
  includeArchived?: boolean;
  limit?: number;
  offset?: number;
  prUrl?: string;
  runtime?: Runtime;
}
export interface AgentUsage {
  cost?: UsageCost;
  runs: RunUsage[];
  usage: TokenUsage;
}
export interface UsageCost {
  chargedCents: number;
  rawCostCents: number;
}
export interface RunUsage {
  cost?: UsageCost;
  runId: string;
  usage: TokenUsage;
}
export interface TokenUsage {
  cacheReadTokens: Int64;
  cacheWriteTokens: Int64;
  inputTokens: Int64;
  outputTokens: Int64;
  reasoningTokens: Int64;
  totalTokens: Int64;
}
export interface CloudAgentInfo {
  env: CloudEnvironment;
  repos: string[];
}
export interface CloudSendOptions {
  envVars?: {
    [k: string]: string;
  };
}
export interface ConversationStep {
  step: {
    [k: string]: unknown;
  };
  type: string;
}
export interface CreateAgentRequest {
  idempotencyKey?: string;
  options?: AgentOptions;
}
/**
 * Also the reply to `ResumeAgent`.
 */
export interface CreateAgentResponse {
  agentId: string;
  model?: ModelSelection;
}
/**
 * For the methods of `SdkCursorService`.
 */
export interface CursorRequest {
  options?: CallOptions;
}
export interface DownloadArtifactChunk {
  /**
   * Base64.
   */
  data: string;
}
export interface GetAgentResponse {
  agent: SdkAgentInfo;
}
export interface SdkAgentInfo {
  agentId: string;
  archived: boolean;
  cloud?: CloudAgentInfo;
  createdAt: string;
  lastModified: string;
  local?: LocalAgentInfo;
  name: string;
  status: AgentInfoStatus;
  summary: string;
}
export interface LocalAgentInfo {
  cwd: string;
}
export interface GetRunConversationResponse {
  conversationJson: string;
}
export interface GetRunResponse {
  run: RunResult;
}
/**
 * A run as it stands, or as it ended.
 */
export interface RunResult {
  agentId: string;
  /**
   * Absent if a model has no price.
   */
  costUsd?: number;
  createdAt: string;
  durationMs: Int64;
  errorCode?: string;
  errorMessage?: string;
  git?: RunGitInfo;
  model?: ModelSelection;
  /**
   * The answer, once it has finished.
   */
  result: string;
  runId: string;
  status: RunLifecycleStatus;
  usage?: TokenUsage;
  /**
   * Those of its stream.
   */
  warnings?: string[];
}
export interface RunGitInfo {
  branches: RunGitBranchInfo[];
}
export interface RunGitBranchInfo {
  branch: string;
  prUrl?: string;
  repoUrl: string;
}
export interface GetUsageResponse {
  usage: AgentUsage;
}
export interface GetVersionResponse {
  bridgeVersion: string;
  capabilities: string[];
  protocolVersion: string;
}
export interface InteractionUpdate {
  type: string;
  update: {
    [k: string]: unknown;
  };
}
export interface ListAgentMessagesResponse {
  messages: AgentMessage[];
}
export interface ListAgentsResponse {
  items: SdkAgentInfo[];
  nextCursor?: string;
}
export interface ListArtifactsResponse {
  artifacts: SdkArtifact[];
}
export interface SdkArtifact {
  path: string;
  sizeBytes: Int64;
  updatedAt: string;
}
export interface ListModelsResponse {
  items: SdkModel[];
}
export interface SdkModel {
  aliases: string[];
  displayName: string;
  id: string;
}
export interface ListRepositoriesResponse {
  items: SdkRepository[];
}
export interface SdkRepository {
  url: string;
}
export interface ListRunsResponse {
  items: RunResult[];
  nextCursor?: string;
}
export interface LocalSendOptions {
  /**
   * In place of the agent's, for this run.
   */
  customTools?: {
    [k: string]: CustomToolDefinition;
  };
  /**
   * Cancel the agent's run first, if it has one.
   */
  force?: boolean;
}
export interface MeResponse {
  user: SdkUser;
}
export interface SdkUser {
  apiKeyName: string;
  createdAt: string;
  userEmail?: string;
  userFirstName?: string;
  userId?: Int64;
}
export interface ResumeAgentRequest {
  agentId: string;
  options?: AgentOptions;
}
/**
 * For every method that is about one run.
 */
export interface RunRequest {
  /**
   * For `ObserveRun`, as are the next two.
   */
  afterOffset?: string;
  /**
   * Needed for a cloud run that this bridge has not yet seen.
   */
  agentId?: string;
  /**
   * Absent: as the run's `Send` had it.
   */
  enableDeltas?: boolean;
  enableSteps?: boolean;
  options?: CallOptions;
  runId?: string;
}
export interface RunStreamDone {
  agentId: string;
  runId: string;
}
/**
 * It holds one of its five kinds, or as a keepalive none.
 */
export interface RunStreamMessage {
  done?: RunStreamDone;
  interactionUpdate?: InteractionUpdate;
  /**
   * For `afterOffset`.
   */
  offset?: string;
  result?: RunStreamResult;
  sdkMessage?: SdkMessage;
  step?: ConversationStep;
}
export interface RunStreamResult {
  agentId: string;
  errorCode?: string;
  result: RunResult;
  runId: string;
  status: RunLifecycleStatus;
}
export interface SdkMessage {
  message: {
    [k: string]: unknown;
  };
  type: string;
}
/**
 * Either `data`, or for a cloud agent `url`.
 */
export interface SdkImage {
  data?: SdkImageData;
  url?: SdkImageUrl;
}
export interface SdkImageData {
  /**
   * Base64.
   */
  data: string;
  mimeType?: string;
}
export interface SdkImageUrl {
  url: string;
}
export interface SendOptions {
  cloud?: CloudSendOptions;
  enableDeltas?: boolean;
  enableSteps?: boolean;
  local?: LocalSendOptions;
  /**
   * In place of the agent's, for this run.
   */
  mcpServers?: {
    [k: string]: McpServerConfig;
  };
  mode?: AgentModeOption;
  model?: ModelSelection;
}
export interface SendRequest {
  agentId: string;
  idempotencyKey?: string;
  message: UserMessage;
  options?: SendOptions;
}
export interface UserMessage {
  images?: SdkImage[];
  text?: string;
}
export interface SetToolCallbackRequest {
  authToken?: string;
  /**
   * On loopback. Empty: none.
   */
  url?: string;
}
export interface ShutdownRequest {
  /**
   * How long local runs may go on before they are cancelled.
   */
  graceSeconds?: number;
}
export interface SteerRequest {
  message: UserMessage;
  runId: string;
}
export interface SteerResponse {
  /**
   * False if the run is ending, and the message has to be sent as a follow-up.
   */
  delivered: boolean;
}
export interface WaitLiveRunResponse {
  result: RunResult;
}
