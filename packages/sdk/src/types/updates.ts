// What `onDelta`, `onStep` and `conversation()` give.

import type { TokenUsage } from "./results.js";

export type InteractionUpdate =
  | NestedTaskUpdate
  | ToolCallDeltaUpdate
  | ShellToolCallDeltaUpdate
  | ModelCallCompletedUpdate
  | TurnEndedUpdate
  | UserMessageAppendedUpdate
  | SummaryStartedUpdate
  | SummaryUpdate
  | SummaryCompletedUpdate
  | TokenDeltaUpdate
  | ShellOutputDeltaUpdate
  | ToolRequestsListedUpdate;

export type NestedTaskUpdate =
  | TextDeltaUpdate
  | ThinkingDeltaUpdate
  | ThinkingCompletedUpdate
  | ToolCallStartedUpdate
  | PartialToolCallUpdate
  | ToolCallCompletedUpdate
  | StepStartedUpdate
  | StepCompletedUpdate;

type Update<Type, Fields = unknown> = { type: Type } & Fields;
type OfCall<Type, Fields> = Update<Type, { callId: string; modelCallId: string } & Fields>;

export type TextDeltaUpdate = Update<"text-delta", { text: string }>;
export type ThinkingDeltaUpdate = Update<"thinking-delta", { text: string }>;
export type ThinkingCompletedUpdate = Update<"thinking-completed", { thinkingDurationMs: number }>;
export type StepStartedUpdate = Update<"step-started", { stepId: number }>;
export type StepCompletedUpdate = Update<
  "step-completed",
  { stepId: number; stepDurationMs: number }
>;
export type ToolCallStartedUpdate = OfCall<"tool-call-started", { toolCall: ToolCall }>;
export type ToolCallCompletedUpdate = OfCall<"tool-call-completed", { toolCall: ToolCall }>;
/** What a subagent does. */
export type ToolCallDeltaUpdate = OfCall<"tool-call-delta", { taskUpdate: NestedTaskUpdate }>;
/** A command's output as it comes. A slow reader misses some; the call's result has it all. */
export type ShellToolCallDeltaUpdate = OfCall<
  "shell-tool-call-delta",
  { stream: "stdout" | "stderr"; content: string }
>;
export type ModelCallCompletedUpdate = Update<
  "model-call-completed",
  { modelCallId: string; usage: TokenUsage }
>;
export type TurnEndedUpdate = Update<"turn-ended", { usage?: TokenUsage }>;
export type UserMessageAppendedUpdate = Update<
  "user-message-appended",
  { userMessage: UserMessage }
>;
export type SummaryStartedUpdate = Update<"summary-started">;
export type SummaryUpdate = Update<"summary", { summary: string }>;
export type SummaryCompletedUpdate = Update<"summary-completed">;

// Drover never sends these four. They are here so that code that handles them compiles.
export type PartialToolCallUpdate = OfCall<"partial-tool-call", { toolCall: ToolCall }>;
export type TokenDeltaUpdate = Update<"token-delta", { tokens: number }>;
export type ShellOutputDeltaUpdate = Update<
  "shell-output-delta",
  { event: Record<string, unknown> }
>;
export type ToolRequestsListedUpdate = Update<"tool-requests-listed", { callCount: number }>;

interface Call<Type, Args, Value = Record<string, unknown>> {
  type: Type;
  args: Args;
  /** Absent until it has ended. */
  result?: { status: "success"; value: Value } | { status: "error"; error: { message: string } };
}

/** Any other tool, a custom one too, is an `mcp` call. */
export type ToolCall =
  | Call<
      "shell",
      { command: string; workingDirectory?: string; timeout?: number },
      { exitCode: number; signal: string; stdout: string; stderr: string; executionTime: number }
    >
  | Call<"read", { path: string }, { content: string; totalLines: number; fileSize: number }>
  | Call<
      "write",
      { path: string; fileText: string },
      { path: string; linesCreated: number; fileSize: number }
    >
  | Call<
      "edit",
      { path: string },
      { linesAdded?: number; linesRemoved?: number; diffString?: string }
    >
  | Call<"delete", { path: string }, { fileSize: number }>
  | Call<
      "glob",
      { globPattern: string; targetDirectory?: string },
      { files: string[]; totalFiles: number; clientTruncated: boolean; ripgrepTruncated: boolean }
    >
  | Call<"grep", { pattern: string; path?: string; glob?: string }>
  | Call<"ls", { path: string }>
  | Call<
      "mcp",
      { providerIdentifier?: string; toolName?: string; args?: Record<string, unknown> },
      { content: Array<{ text?: { text: string }; image?: { data: string } }>; isError: boolean }
    >
  | Call<
      "task",
      { description: string; prompt: string; subagentType?: { kind: string; name?: string } }
    >
  | Call<"updateTodos", { todos: Array<{ content: string; status: string }> }>
  | Call<"createPlan", { plan: string }>
  | Call<
      "readLints" | "semSearch" | "generateImage" | "recordScreen" | "computerUse",
      Record<string, unknown>
    >;

export interface UserMessage {
  text: string;
}

export interface AssistantMessage {
  text: string;
}

export interface ThinkingMessage {
  text: string;
  thinkingDurationMs?: number;
}

export type ConversationStep =
  | { type: "assistantMessage"; message: AssistantMessage }
  | { type: "thinkingMessage"; message: ThinkingMessage }
  | { type: "toolCall"; message: ToolCall };

export interface AgentConversationTurn {
  userMessage?: UserMessage;
  steps: ConversationStep[];
}

export interface ShellConversationTurn {
  shellCommand?: { command: string; workingDirectory?: string };
  shellOutput?: { stdout: string; stderr: string; exitCode: number };
}

/** Drover's turns are all of the first kind. */
export type ConversationTurn =
  | { type: "agentConversationTurn"; turn: AgentConversationTurn }
  | { type: "shellConversationTurn"; turn: ShellConversationTurn };
