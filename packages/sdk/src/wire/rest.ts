// Generated from Drover's Rust types by `npm run wire`. Do not edit.

export type AnyMessage =
  | Agent
  | AgentUsage
  | CreateAgent
  | CreateRun
  | CreatedRun
  | ErrorDetail
  | Link
  | Me
  | PageAgentSummary
  | PageArtifact
  | PageModel
  | PageRepository
  | PageRun;
export type Agent = AgentSummary & {
  autoCreatePR: boolean;
  branchName: string;
  customSubagents?: CustomSubagent[];
  metadata?: {
    [k: string]: unknown;
  };
  repos: Repo[];
  skipReviewerRequest: boolean;
  workOnCurrentBranch: boolean;
};
/**
 * To the millisecond, as JavaScript writes it.
 */
export type Time = string;
export type EnvKind = "cloud" | "pool" | "machine";
export type AgentStatus = "ACTIVE" | "IDLE" | "ARCHIVED";
export type ModelChoice =
  | string
  | {
      id: string;
      /**
       * Ignored, with a warning.
       */
      params?: {
        [k: string]: unknown;
      }[];
    };
export type McpKind = "stdio" | "http" | "sse";
export type Mode = "agent" | "plan" | "ask";
/**
 * Has the run ask for approvals. There is no way to leave the sandbox.
 */
export type RunMode = "allowlist" | "auto-review";
/**
 * `steer` hands the prompt to the run at work, or else makes it the next run.
 */
export type Delivery = "steer";
export type RunStatus = "CREATING" | "RUNNING" | "FINISHED" | "ERROR" | "CANCELLED";
export type ErrorCode =
  | "validation_error"
  | "missing_body"
  | "invalid_model"
  | "invalid_branch_name"
  | "invalid_last_event_id"
  | "repository_access"
  | "repository_required"
  | "unauthorized"
  | "api_key_not_found"
  | "feature_unavailable"
  | "role_forbidden"
  | "service_account_required"
  | "invalid_signature"
  | "not_found"
  | "agent_not_found"
  | "run_not_found"
  | "artifact_not_found"
  | "approval_not_found"
  | "method_not_allowed"
  | "request_timeout"
  | "conflict"
  | "agent_busy"
  | "agent_archived"
  | "agent_id_conflict"
  | "run_not_cancellable"
  | "idempotency_conflict"
  | "payload_too_large"
  | "rate_limit_exceeded"
  | "too_many_open_streams"
  | "usage_limit_exceeded"
  | "internal_error"
  | "upstream_error"
  | "storage_unavailable"
  | "stream_unavailable"
  | "draining";

export interface AgentSummary {
  createdAt: Time;
  env: Env;
  id: string;
  latestRunId: string;
  name: string;
  status: AgentStatus;
  updatedAt: Time;
  url: string;
}
export interface Env {
  /**
   * The same as `name`.
   */
  id?: string;
  /**
   * One of the server's `[environments]`, or with the type `pool` a pool of its workers.
   */
  name?: string;
  type?: EnvKind;
}
export interface CustomSubagent {
  description: string;
  model?: ModelChoice;
  name: string;
  prompt: string;
}
export interface Repo {
  prUrl?: string;
  startingRef?: string;
  url?: string;
}
export interface AgentUsage {
  cost?: Cost;
  runs: RunUsage[];
  totalUsage: Tokens;
}
export interface Cost {
  /**
   * Always the same as `rawCostCents`.
   */
  chargedCents: number;
  rawCostCents: number;
}
export interface RunUsage {
  cost?: Cost;
  id: string;
  usage: Tokens;
}
export interface Tokens {
  cacheReadTokens: number;
  cacheWriteTokens: number;
  inputTokens: number;
  outputTokens: number;
  /**
   * A part of `outputTokens`.
   */
  reasoningTokens: number;
  totalTokens: number;
}
export interface CreateAgent {
  agentId?: string;
  /**
   * Stored only: Drover does not open pull requests yet.
   */
  autoCreatePR?: boolean;
  /**
   * An older name: false, with no `branchName`, means `workOnCurrentBranch`.
   */
  autoGenerateBranch?: boolean;
  /**
   * The branch to push, in place of a generated `drover/...` one.
   */
  branchName?: string;
  customSubagents?: CustomSubagent[];
  /**
   * Tools of any kind that are not on offer.
   */
  disallowedTools?: string[];
  env?: Env;
  envVars?: {
    [k: string]: string;
  };
  /**
   * The log of a conversation to go on from, as `drover agent show --json` prints it.
   */
  history?: {
    [k: string]: unknown;
  }[];
  limits?: RunLimits;
  mcpServers?: McpServer[];
  /**
   * Given back with the agent.
   */
  metadata?: {
    [k: string]: unknown;
  };
  mode?: Mode;
  model?: ModelChoice;
  name?: string;
  prompt: Prompt;
  repos?: Repo[];
  /**
   * For the first run only.
   */
  runEnvVars?: {
    [k: string]: string;
  };
  runMode?: RunMode;
  skipReviewerRequest?: boolean;
  /**
   * Takes the place of Drover's own system prompt.
   */
  systemPrompt?: string;
  /**
   * The only built-in tools on offer.
   */
  tools?: string[];
  /**
   * From `POST /v1/transfers`: commits and files to start with, on top of the one repository.
   */
  transfer?: string;
  /**
   * For an SDK's run: give the model the `edit_tool` of config.toml, not the one that all get.
   */
  tuned?: boolean;
  workOnCurrentBranch?: boolean;
}
/**
 * The server's own limits are both the defaults and the ceilings.
 */
export interface RunLimits {
  maxCostUsd?: number;
  maxTokens?: number;
  timeoutMs?: number;
}
/**
 * Either `command`, which runs in the sandbox, or `url`.
 */
export interface McpServer {
  args?: string[];
  auth?: {
    [k: string]: unknown;
  };
  command?: string;
  env?: {
    [k: string]: string;
  };
  headers?: {
    [k: string]: string;
  };
  name: string;
  type?: McpKind;
  url?: string;
}
export interface Prompt {
  images?: PromptImage[];
  text: string;
}
/**
 * A PNG, JPEG, GIF or WebP file of 15 MiB at most: `data` with `mimeType`, or `url`.
 */
export interface PromptImage {
  /**
   * Base64.
   */
  data?: string;
  mimeType?: string;
  url?: string;
}
export interface CreateRun {
  delivery?: Delivery;
  /**
   * Tools of any kind that are not on offer.
   */
  disallowedTools?: string[];
  /**
   * For this run only.
   */
  envVars?: {
    [k: string]: string;
  };
  limits?: RunLimits;
  /**
   * In place of the agent's, for this run.
   */
  mcpServers?: McpServer[];
  mode?: Mode;
  model?: ModelChoice;
  prompt: Prompt;
  runMode?: RunMode;
  /**
   * Takes the place of Drover's own system prompt.
   */
  systemPrompt?: string;
  /**
   * The only built-in tools on offer.
   */
  tools?: string[];
  /**
   * For an SDK's run: give the model the `edit_tool` of config.toml, not the one that all get.
   */
  tuned?: boolean;
}
export interface CreatedRun {
  run: Run;
  warnings?: string[];
}
export interface Run {
  agentId: string;
  createdAt: Time;
  durationMs?: number;
  error?: {
    [k: string]: unknown;
  };
  git?: Git;
  id: string;
  model?: RunModel;
  result?: string;
  status: RunStatus;
  updatedAt: Time;
  usage?: Tokens;
}
export interface Git {
  branches: GitBranch[];
}
export interface GitBranch {
  branch: string;
  commit: string;
  prUrl?: string;
  /**
   * Without `https://`.
   */
  repoUrl: string;
}
export interface RunModel {
  /**
   * `provider/model`, even if an alias was asked for.
   */
  id: string;
}
export interface ErrorDetail {
  code: ErrorCode;
  /**
   * What to do next.
   */
  help?: string;
  message: string;
  /**
   * What is wrong with which field, where that is known.
   */
  problems?: FieldProblem[];
}
export interface FieldProblem {
  /**
   * Such as `triggers[0].schedule`.
   */
  field: string;
  help?: string;
  message: string;
}
export interface Link {
  expiresAt: Time;
  url: string;
}
/**
 * A service account's key has no `user...` fields.
 */
export interface Me {
  apiKeyName: string;
  createdAt: Time;
  userEmail?: string;
  /**
   * The user's name on this server.
   */
  userFirstName?: string;
  userId?: number;
}
export interface PageAgentSummary {
  items: {
    createdAt: Time;
    env: Env;
    id: string;
    latestRunId: string;
    name: string;
    status: AgentStatus;
    updatedAt: Time;
    url: string;
  }[];
  /**
   * Absent on the last page.
   */
  nextCursor?: string;
}
export interface PageArtifact {
  items: {
    path: string;
    sizeBytes: number;
    updatedAt: Time;
  }[];
  /**
   * Absent on the last page.
   */
  nextCursor?: string;
}
export interface PageModel {
  items: {
    aliases: string[];
    displayName: string;
    id: string;
  }[];
  /**
   * Absent on the last page.
   */
  nextCursor?: string;
}
export interface PageRepository {
  items: {
    url: string;
  }[];
  /**
   * Absent on the last page.
   */
  nextCursor?: string;
}
export interface PageRun {
  items: {
    agentId: string;
    createdAt: Time;
    durationMs?: number;
    error?: {
      [k: string]: unknown;
    };
    git?: Git;
    id: string;
    model?: RunModel;
    result?: string;
    status: RunStatus;
    updatedAt: Time;
    usage?: Tokens;
  }[];
  /**
   * Absent on the last page.
   */
  nextCursor?: string;
}
