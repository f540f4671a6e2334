// What a caller gets back.

import type { SDKMessage } from "./messages.js";
import type {
  GetUsageOptions,
  ModelParameterValue,
  ModelSelection,
  SDKUserMessage,
  SendOptions,
} from "./options.js";
import type { ConversationTurn } from "./updates.js";

/** A conversation and its workspace. It works on one run at a time. */
export interface SDKAgent extends AsyncDisposable {
  readonly agentId: string;
  readonly model: ModelSelection | undefined;
  send(message: string | SDKUserMessage, options?: SendOptions): Promise<Run>;
  /** Begins disposal, which cancels a local run and leaves a cloud run at work. */
  close(): void;
  /** Has nothing to do, as every run reads its settings afresh. */
  reload(): Promise<void>;
  /** Always rejects: Drover summarises when the context fills. */
  summarize(): Promise<never>;
  /** Empty for a local agent, whose files are in its folder. */
  listArtifacts(): Promise<SDKArtifact[]>;
  downloadArtifact(path: string): Promise<Buffer>;
  getUsage(options?: GetUsageOptions): Promise<AgentUsage>;
}

export type RunStatus = "running" | "finished" | "error" | "cancelled";

export type RunOperation = "stream" | "wait" | "cancel" | "conversation" | "steer";

/** `revert_to_followup`: the run has ended and the text went nowhere, so `send` it. */
export type SteerAckOutcome = "complete_delivered" | "revert_to_followup";

export interface RunResult {
  id: string;
  /** Names the request that started a cloud run, as the server's log does. */
  requestId?: string;
  status: Exclude<RunStatus, "running">;
  /** The answer, or for a run that did not finish, the last thing that the model said. */
  result?: string;
  error?: RunError;
  model?: ModelSelection;
  durationMs?: number;
  usage?: TokenUsage;
  git?: RunGitInfo;
}

/** One prompt's work. */
export interface Run extends Readonly<Omit<RunResult, "status">> {
  readonly agentId: string;
  readonly status: RunStatus;
  /** In milliseconds since 1970. */
  readonly createdAt?: number;
  /** Every message from the run's start. Each call gets them all. */
  stream(): AsyncGenerator<SDKMessage, void>;
  /** A run that fails still resolves, with `status: "error"`. */
  wait(): Promise<RunResult>;
  /** Does nothing if the run has ended. */
  cancel(): Promise<void>;
  /** Hands the run a message, which the model reads before its next step. */
  steer(message: string | SDKUserMessage): Promise<SteerAckOutcome>;
  /** Waits for the run's end. */
  conversation(): Promise<ConversationTurn[]>;
  supports(operation: RunOperation): boolean;
  unsupportedReason(operation: RunOperation): string | undefined;
  /** Returns the function that removes the listener. */
  onDidChangeStatus(listener: (status: RunStatus) => void): () => void;
}

export interface RunError {
  /** The cause, and what to do about it. */
  message: string;
  /** Such as `model`, `timeout`, `over_budget`, `setup` or `push`. */
  code?: string;
}

export interface RunGitInfo {
  branches: Array<{ repoUrl: string; branch?: string; commit?: string; prUrl?: string }>;
}

export interface TokenUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  /** The sum of the four above. */
  totalTokens: number;
  /** A part of `outputTokens`. */
  reasoningTokens?: number;
}

export interface UsageCost {
  rawCostCents: number;
  chargedCents: number;
}

export interface RunUsage {
  runId: string;
  usage: TokenUsage;
  /** Absent if a model has no price. */
  cost?: UsageCost;
}

export interface AgentUsage extends Omit<RunUsage, "runId"> {
  runs: RunUsage[];
}

export interface SDKArtifact {
  path: string;
  sizeBytes: number;
  updatedAt: string;
}

export interface ListResult<T> {
  items: T[];
  /** Absent on the last page. */
  nextCursor?: string;
}

export type SDKAgentInfo = {
  agentId: string;
  name: string;
  summary: string;
  lastModified: number;
  status?: "running" | "finished" | "error";
  createdAt?: number;
  archived?: boolean;
} & (
  | { runtime: "local"; cwd?: string }
  | {
      runtime: "cloud";
      env?: { type: "cloud" | "pool" | "machine"; name?: string };
      repos?: string[];
      metadata?: Record<string, string>;
    }
);

export interface AgentMessage {
  type: "user" | "assistant";
  uuid: string;
  agent_id: string;
  message: unknown;
}

export interface SDKUser {
  apiKeyName: string;
  createdAt: string;
  userId?: number;
  userEmail?: string;
  userFirstName?: string;
  userLastName?: string;
}

export interface SDKRepository {
  url: string;
}

/** Drover's models have no `parameters` or `variants`. */
export interface SDKModel {
  id: string;
  displayName: string;
  description?: string;
  aliases?: string[];
  parameters?: ModelParameterDefinition[];
  variants?: ModelVariant[];
}

export type ModelListItem = SDKModel;

export interface ModelParameterDefinition {
  id: string;
  displayName?: string;
  values: Array<{ value: string; displayName?: string }>;
}

export interface ModelVariant {
  params: ModelParameterValue[];
  displayName: string;
  description?: string;
  isDefault?: boolean;
}
