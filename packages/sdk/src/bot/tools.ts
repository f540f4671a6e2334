import type { ArtifactsApi } from "./artifacts.js";
import type {
  AuthContext,
  ChannelSession,
  HostContext,
  SendOptions,
  SessionInfo,
  Steer,
} from "./context.js";
import { type Awaitable, define, type Untyped } from "./definition.js";
import type { Parsed, Schema } from "./schema.js";

export type ToolEffect = "read" | "write" | "idempotent";

export interface ToolContext {
  toolCallId: string;
  session: SessionInfo;
  /** Who allowed a call that needed approval. */
  approvedBy?: AuthContext;
  workspaceDir: string;
  /** A folder to write to. Keep what must last in `host.kv` or `host.files`. */
  stateRoot: string;
  host: HostContext;
  artifacts: ArtifactsApi;
  /** Aborts when the call is cancelled or runs out of time. */
  signal: AbortSignal;
  /** The session's `asOf`, if it has one. */
  now(): Date;
  send(channelId: string, message: string, options?: SendOptions): Promise<ChannelSession>;
  getSession(channelId: string, sessionId: string): Promise<(SessionInfo & ChannelSession) | null>;
  steer: Steer;
}

interface ToolBase<S> {
  description: string;
  /** Zod is enforced. JSON Schema is only shown to the model. */
  inputSchema?: S;
  /** Published, never enforced. */
  outputSchema?: Schema;
  /** Evals run reads and record the rest. Reads and idempotent calls are retried. */
  effect?: ToolEffect | ((input: Parsed<S>) => Awaitable<ToolEffect>);
  needsApproval?: boolean | ((input: Parsed<S>) => Awaitable<boolean>);
  /** What the model is told when the call is recorded instead of run. */
  dryRunResult?: (input: Parsed<S>) => unknown;
  /** Fields that must be instants no later than the session's `asOf`. */
  timeArgs?: readonly string[];
}

export interface ServerTool<S = Untyped, Result = unknown> extends ToolBase<S> {
  execution?: "server";
  /** Returns a string, JSON, or `{ content, isError?, structuredContent? }`. */
  execute(input: Parsed<S>, context: ToolContext): Result;
}

export interface AgentTool<S = Untyped> extends ToolBase<S> {
  execution: "agent";
  /** Runs in the workspace, with the input on stdin. Its stdout is the result. */
  script: string;
}

export type ToolDefinition<S = Untyped> = ServerTool<S> | AgentTool<S>;

export function defineTool<S extends Schema = Record<string, unknown>, Result = unknown>(
  tool: ServerTool<S, Result>,
): ServerTool<S, Result>;
export function defineTool<S extends Schema = Record<string, unknown>>(
  tool: AgentTool<S>,
): AgentTool<S>;
export function defineTool(tool: object): object {
  return define("tool", tool);
}
