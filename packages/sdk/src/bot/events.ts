// The events of a session, as hooks and channels get them.

import type { Awaitable, Untyped } from "./definition.js";

export interface TurnUsage {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
  reasoningTokens?: number;
}

export interface ActionResult {
  callId: string;
  toolName: string;
  output?: Untyped;
  isError: boolean;
  /** The write was recorded, not made. */
  stubbed?: boolean;
  parentCallId?: string;
}

type Open = Record<string, Untyped>;

export interface SessionEventData {
  "session.started": Open;
  "session.waiting": Open;
  "session.completed": Open;
  "session.failed": Open;
  "message.received": { text: string; deliveryIds?: string[] };
  "nudge.delivered": { deliveryId: string };
  "turn.queued": Open;
  "turn.started": Open;
  "turn.completed": {
    result?: string;
    usage?: TurnUsage;
    cost?: { totalUsd: number; model: string };
  };
  "turn.failed": { message: string; code?: string; status?: "error" | "cancelled" };
  "step.started": Open;
  "step.completed": Open;
  "model_call.completed": Open;
  "reasoning.appended": Open;
  "reasoning.completed": Open;
  "message.appended": Open;
  /** `finishReason` is `tool_call` for text on the way to the answer. */
  "message.completed": { text: string; finishReason: string };
  "actions.requested": {
    calls: { callId: string; toolName: string; args?: Untyped; parentCallId?: string }[];
    parentCallId?: string;
  };
  "action.result": ActionResult;
  "actions.completed": { results: ActionResult[]; parentCallId?: string };
  "action.tool_retry": { callId: string; toolName: string; attempt: number; reason: string };
  "subagent.called": Open;
  "subagent.completed": Open;
  "artifact.tagged": {
    id: string;
    kind: string;
    key?: string;
    title?: string;
    data: Untyped;
    source: string;
  };
  /** A call waits for a person's approval. */
  "input.requested": Open;
  "input.resolved": Open;
  "effect.made": Open;
  "connection.refused": { host: string; port: number; reason: string };
  warning: { message: string };
}

export type SessionEventType = keyof SessionEventData;

export type SessionEvent<Type extends SessionEventType = SessionEventType> = {
  [T in Type]: {
    type: T;
    index: number;
    sessionId: string;
    turnId?: string;
    at: string;
    data: SessionEventData[T];
  };
}[Type];

/** By the event's type, or `*` for all. */
export type EventHandlers<Args extends unknown[]> = {
  [T in SessionEventType]?: (event: SessionEvent<T>, ...args: Args) => Awaitable<unknown>;
} & { "*"?: (event: SessionEvent, ...args: Args) => Awaitable<unknown> };
