// What a caller passes in.

import type { ConversationStep, InteractionUpdate } from "./updates.js";

export type SDKJsonValue =
  string | number | boolean | null | SDKJsonValue[] | { [key: string]: SDKJsonValue };

export interface ModelSelection {
  /** `provider/model` or an alias. `auto` and `default` mean the configured model. */
  id: string;
  /** Ignored, with a warning: a model's settings are in config.toml. */
  params?: ModelParameterValue[];
  /** Ignored, with a warning. */
  maxMode?: boolean;
}

export interface ModelParameterValue {
  id: string;
  value: string;
}

/** In `plan` and `ask` the agent changes nothing. */
export type AgentModeOption = "agent" | "plan" | "ask";

/** A built-in tool by Drover's name or Cursor's, `mcp`, or `server__tool`. */
export type ToolName = string;

export interface RunLimits {
  timeoutMs?: number;
  maxCostUsd?: number;
  maxTokens?: number;
}

export interface AgentOptions {
  /** Default: the model in config.toml. */
  model?: ModelSelection;
  /** The server's key, in place of `DROVER_API_KEY`. A local agent needs none. */
  apiKey?: string;
  name?: string;
  agentId?: string;
  /** Ignored, with a warning: a server is one team. */
  teamId?: string | number;
  /** The same key and first prompt give the same cloud agent, whose id is known after `send`. */
  idempotencyKey?: string;
  mode?: AgentModeOption;
  mcpServers?: Record<string, McpServerConfig>;
  /** Subagents, by name. */
  agents?: Record<string, AgentDefinition>;
  /** The only tools on offer. */
  tools?: ToolName[];
  disallowedTools?: ToolName[];
  systemPrompt?: string;
  /** For each run. */
  limits?: RunLimits;
  /** Give the model the editing tool that config.toml sets for it, not the one that all get. */
  tuned?: boolean;
  /** The default, unless `cloud` is given. */
  local?: LocalAgentOptions;
  cloud?: CloudAgentOptions;
}

export type SettingSource = "project" | "user" | "team" | "mdm" | "plugins" | "all";

export interface LocalAgentOptions {
  /** Default: the working directory. */
  cwd?: string | string[];
  dirs?: string[];
  settingSources?: SettingSource[];
  /** Whether the repository's hooks, MCP servers and permissions apply. Nothing is stored. */
  trust?: boolean;
  /** The sandbox is on unless this turns it off. */
  sandboxOptions?: { enabled: boolean };
  autoReview?: boolean;
  customTools?: Record<string, SDKCustomTool>;
  /** `false` is ignored, with a warning. */
  enableAgentRetries?: boolean;
}

export interface CloudAgentOptions {
  repos?: CloudRepository[];
  env?: { type: "cloud" | "pool" | "machine"; name?: string };
  /** The branch to push, in place of a generated one. */
  branchName?: string;
  workOnCurrentBranch?: boolean;
  autoCreatePR?: boolean;
  skipReviewerRequest?: boolean;
  /** `true` is ignored, with a warning: the server acts as the account in its config.toml. */
  openAsCursorGithubApp?: boolean;
  envVars?: Record<string, string>;
  metadata?: Record<string, string>;
}

export interface CloudRepository {
  url: string;
  startingRef?: string;
  prUrl?: string;
}

export type McpServerConfig =
  | {
      type?: "stdio";
      command: string;
      args?: string[];
      env?: Record<string, string>;
      /** For local agents. */
      cwd?: string;
    }
  | {
      type?: "http" | "sse";
      url: string;
      headers?: Record<string, string>;
      auth?: { CLIENT_ID: string; CLIENT_SECRET?: string; scopes?: string[] };
    };

export interface AgentDefinition {
  /** Tells the parent when to use it. */
  description: string;
  prompt: string;
  model?: ModelSelection | "inherit";
  /** Ignored, with a warning: a subagent has its parent's servers. */
  mcpServers?: Array<string | Record<string, McpServerConfig>>;
}

/** A function in your process, outside the sandbox, that a local agent may call. */
export interface SDKCustomTool {
  description?: string;
  /** A JSON Schema. The arguments are the model's, and are not checked against it. */
  inputSchema?: Record<string, SDKJsonValue>;
  /** The model is not shown it, and results are not checked against it. */
  outputSchema?: Record<string, SDKJsonValue>;
  /** MCP's hints, of which only `readOnlyHint` has an effect. */
  annotations?: {
    title?: string;
    /** A read-only tool may run beside others, and is offered in `plan` and `ask`. */
    readOnlyHint?: boolean;
    destructiveHint?: boolean;
    idempotentHint?: boolean;
    openWorldHint?: boolean;
  };
  /** What it throws reaches the model as the call's failure. */
  execute(
    args: Record<string, SDKJsonValue>,
    context: SDKCustomToolContext,
  ): SDKCustomToolResult | Promise<SDKCustomToolResult>;
}

export interface SDKCustomToolContext {
  toolCallId?: string;
  /** Aborts when the run no longer waits for this call. */
  signal: AbortSignal;
}

export type SDKCustomToolResult =
  | SDKJsonValue
  | {
      content: SDKCustomToolContent[];
      isError?: boolean;
      structuredContent?: Record<string, SDKJsonValue>;
    };

export type SDKCustomToolContent =
  { type: "text"; text: string } | { type: "image"; data: string; mimeType?: string };

export interface SDKUserMessage {
  text: string;
  images?: SDKImage[];
}

export type SDKImage =
  | { url: string; dimension?: SDKImageDimension }
  | { data: string; mimeType: string; dimension?: SDKImageDimension };

export interface SDKImageDimension {
  width: number;
  height: number;
}

export interface SendOptions {
  /** Holds for later runs too. */
  model?: ModelSelection;
  /** Holds for later runs too. */
  mode?: AgentModeOption;
  /** In place of the agent's, for this run. */
  mcpServers?: Record<string, McpServerConfig>;
  idempotencyKey?: string;
  cloud?: { envVars?: Record<string, string> };
  local?: {
    /** Cancel the agent's run first, if one is at work. */
    force?: boolean;
    /** In place of the agent's, for this run. */
    customTools?: Record<string, SDKCustomTool>;
  };
  /** The next update waits for it. */
  onDelta?: (args: { update: InteractionUpdate }) => unknown;
  /** The next update waits for it. */
  onStep?: (args: { step: ConversationStep }) => unknown;
}

export type RuntimeName = "local" | "cloud";

export interface CursorRequestOptions {
  apiKey?: string;
  /** Ignored, with a warning: a server is one team. */
  teamId?: string | number;
}

export interface ListModelsOptions extends CursorRequestOptions {
  /** Default: `cloud` if a server is set. */
  runtime?: RuntimeName;
}

export interface AgentOperationOptions extends CursorRequestOptions {
  /** Default: `cloud` for an agent whose id begins with `bc-`. */
  runtime?: RuntimeName;
  /** Whose local agents to list. Default: the working directory. An id is found in any folder. */
  cwd?: string;
}

export type GetAgentOptions = AgentOperationOptions;

export interface ListRunsOptions extends AgentOperationOptions {
  limit?: number;
  cursor?: string;
}

export interface ListAgentsOptions extends ListRunsOptions {
  prUrl?: string;
  includeArchived?: boolean;
}

export interface GetRunOptions extends AgentOperationOptions {
  /** A cloud run needs it. */
  agentId?: string;
}

export interface GetAgentMessagesOptions extends AgentOperationOptions {
  limit?: number;
  offset?: number;
}

export interface GetUsageOptions {
  runId?: string;
}

/** `null` clears a setting. */
export interface CursorConfigureOptions {
  /** In place of `DROVER_URL`. */
  url?: string | null;
  /** In place of `DROVER_API_KEY`. */
  apiKey?: string | null;
  local?: {
    /** In place of `DROVER_BIN`. It counts when the bridge starts. */
    binary?: string | null;
    store?: null;
    useHttp1ForAgent?: boolean | null;
    /** Ignored, with a warning. */
    workspaceScanCacheTtlMs?: number | null;
  };
}
