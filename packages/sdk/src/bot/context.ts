// What Drover lends to a bot's code.

import type { ForgeApi, PullRequestApi, PullRequestId } from "./clients/forge.js";
import type { Octokit } from "./clients/github.js";
import type { SlackClient } from "./clients/slack.js";
import type { Awaitable, Untyped } from "./definition.js";
import type { Json, McpTool } from "./host/protocol.js";
import type { RemindersApi } from "./reminders.js";

export type JsonValue = Json;
export type JsonObject = { [key: string]: JsonValue };

/** On whose behalf something is done. */
export interface AuthContext {
  authenticator: string;
  principalId: string;
  principalType: string;
  attributes?: Record<string, Untyped>;
}

export interface SessionInfo {
  readonly id: string;
  readonly channelId: string;
  readonly mode: "chat" | "task";
  readonly purpose: "live" | "eval";
  readonly auth: AuthContext | null;
  readonly title?: string;
  readonly continuationKey?: string;
  readonly dryRun?: boolean;
  readonly asOf?: string;
}

export interface HostContext {
  kv: HostKvApi;
  files: HostFilesApi;
  github: { getOctokit(): Promise<Octokit> };
  gitlab: ForgeApi;
  bitbucket: ForgeApi;
  gitea: ForgeApi;
  /** What works alike on all four forges. */
  pullRequest(id: PullRequestId): PullRequestApi;
  slack: { getClient(): Promise<SlackClient> };
  mcp: HostMcpApi;
  reminders: RemindersApi;
}

/** JSON that all of the bot's sessions and revisions share. */
export interface HostKvApi {
  get<T = JsonValue>(key: string): Promise<T | undefined>;
  put(key: string, value: JsonValue): Promise<void>;
  delete(key: string): Promise<void>;
  /** The keys, sorted. */
  list(prefix?: string): Promise<string[]>;
  /** Writes `next` only if the value equals `expected`. `undefined` stands for no entry. */
  compareAndSwap(
    key: string,
    expected: JsonValue | undefined,
    next: JsonValue | undefined,
  ): Promise<boolean>;
  /** Calls `change` again if another write came between, so it must have no effects of its own. */
  update<T = JsonValue>(key: string, change: (value: T | undefined) => Awaitable<T>): Promise<T>;
}

export interface FileOptions {
  /** `deployment`: the files that all sessions share. Default: this session's. */
  scope?: "session" | "deployment";
  /** Not supported. */
  ifMatch?: string | null;
}

export interface HostFilesApi {
  read(path: string, options?: FileOptions): Promise<string | undefined>;
  readBytes(path: string, options?: FileOptions): Promise<Uint8Array | undefined>;
  write(path: string, contents: string | Uint8Array, options?: FileOptions): Promise<void>;
  remove(path: string, options?: FileOptions): Promise<void>;
  list(prefix?: string, options?: FileOptions): Promise<{ path: string }[]>;
  /** The files of another session, or of one where the handler has none. */
  forSession(sessionId: string): HostFilesApi;
}

export interface HostMcpApi {
  names(): string[];
  listTools(name: string): Promise<McpTool[]>;
  callTool(
    name: string,
    tool: string,
    args?: Record<string, unknown>,
  ): Promise<{ content: Untyped[]; isError?: boolean; structuredContent?: Untyped }>;
}

export interface SendOptions<State = unknown> {
  /** The channel's own key for a conversation: a known one resumes it, a new one starts it. */
  continuationToken?: string;
  /** While a turn runs: cancel it (the default), or join it. */
  admission?: "preempt" | "coalesce";
  /** Text by path, written into the workspace before the turn. */
  workspaceFiles?: Record<string, string>;
  /** Not supported. */
  workspaceDir?: string;
  auth?: AuthContext | null;
  /** The channel's state, if the session is new. */
  state?: State;
  title?: string;
  purpose?: "live" | "eval";
  dryRun?: boolean;
  asOf?: string;
  /** A second message with the same one starts nothing. */
  deliveryId?: string;
}

export interface ChannelSession {
  id: string;
  continuationToken: string | null;
  isNew: boolean;
  coalesced?: boolean;
  waitForCompletion(): Promise<{ status: "completed" | "failed" | "cancelled"; result?: string }>;
}

export type Steer = (
  message: string,
  options?: { deliveryId?: string },
) => Promise<"steered" | "no_turn" | "not_delivered">;

/** Starts or resumes a session on the channel that a module of `channels/` exports. */
export type Receive = (
  channel: object | string,
  input: SendOptions & {
    message: string;
    /** For a Slack channel: where the replies go. */
    target?: { channelId: string; threadTs?: string; teamId?: string };
  },
) => Promise<ChannelSession>;

export interface ToolOutcome {
  toolName: string;
  callId: string;
  isError: boolean;
  result: Untyped;
  durationMs: number;
}

/** Runs one of the bot's tools with no model turn. */
export type CallTool = (
  name: string,
  input?: unknown,
  options?: { sessionId?: string; continuationToken?: string; auth?: AuthContext | null },
) => Promise<ToolOutcome>;

/** Keeps `host` and the rest usable until `work` ends, although the handler has returned. */
export type WaitUntil = (work: Promise<unknown>) => void;
