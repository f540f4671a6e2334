// What `run.stream()` yields.

import type { ModelSelection } from "./options.js";
import type { TokenUsage } from "./results.js";

export type SDKMessage =
  | SDKSystemMessage
  | SDKUserMessageEvent
  | SDKAssistantMessage
  | SDKThinkingMessage
  | SDKToolUseMessage
  | SDKStatusMessage
  | SDKUsageMessage
  | SDKSummaryMessage
  | SDKTaskMessage
  | SDKRequestMessage;

interface Message<Type> {
  type: Type;
  agent_id: string;
  run_id: string;
}

export interface TextBlock {
  type: "text";
  text: string;
}

export interface ToolUseBlock {
  type: "tool_use";
  id: string;
  name: string;
  input: unknown;
}

/** Always the first. */
export interface SDKSystemMessage extends Message<"system"> {
  subtype?: "init";
  model?: ModelSelection;
  tools?: string[];
}

/** The prompt, and each steering message. */
export interface SDKUserMessageEvent extends Message<"user"> {
  message: { role: "user"; content: TextBlock[] };
}

/** The next piece of a reply. */
export interface SDKAssistantMessage extends Message<"assistant"> {
  message: { role: "assistant"; content: Array<TextBlock | ToolUseBlock> };
}

/** The next piece of the model's reasoning. */
export interface SDKThinkingMessage extends Message<"thinking"> {
  text: string;
  thinking_duration_ms?: number;
}

/** Comes when a call begins, and again when it ends. */
export interface SDKToolUseMessage extends Message<"tool_call"> {
  call_id: string;
  name: string;
  status: "running" | "completed" | "error";
  args?: unknown;
  result?: unknown;
  /** What was left out for its size. */
  truncated?: { args?: boolean; result?: boolean };
}

export interface SDKStatusMessage extends Message<"status"> {
  status: "CREATING" | "RUNNING" | "FINISHED" | "ERROR" | "CANCELLED" | "EXPIRED";
  message?: string;
  /** Whether `message` is a warning, such as that of a setting that was skipped. */
  warning?: boolean;
}

export interface SDKUsageMessage extends Message<"usage"> {
  usage: TokenUsage;
}

/** The conversation was summarised, to fit the context. */
export interface SDKSummaryMessage extends Message<"summary"> {
  status: string;
  fallback?: boolean;
}

/** Drover never sends it. */
export interface SDKTaskMessage extends Message<"task"> {
  status?: string;
  text?: string;
}

/** A cloud run has stopped, until a person answers with `drover approval`. */
export interface SDKRequestMessage extends Message<"request"> {
  /** The approval's id. */
  request_id: string;
  /** Why it asks, and how to answer. */
  text?: string;
}
