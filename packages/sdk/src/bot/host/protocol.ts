// What Drover and the host program say to each other.
//
// Drover starts `node <compiled host main> <compiled project folder>`. Each side writes one JSON
// object a line: Drover to the program's stdin, the program to its stdout. Its stderr goes to the
// bot's log, as does a line on stdout that is neither empty nor a frame. The program ends when its
// stdin closes.
//
// Names are camelCase, but for the types that mirror Rust's own (`BotSpec`, `Trigger`, `Activity`).
// In what Drover sends, `null` may stand for an absent field. Times are RFC 3339 strings.

import type { Effect, ForgeName, JsonSchema, Manifest, McpServer } from "./manifest.js";

export type * from "./manifest.js";

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
type Nothing = Record<string, never>;

// Frames

/** Each side numbers its own requests. One with no `id` gets no answer. */
export interface RequestFrame {
  id?: number;
  method: string;
  /** Drover's token for one request. Each call back that the request leads to repeats it. */
  scope?: string;
  params?: unknown;
}

export interface ResponseFrame {
  id: number;
  result?: unknown;
  error?: Failure;
  /** Work goes on (`waitUntil`, a handler's `task`): the scope lasts until `scope.end`. */
  background?: true;
}

/** A line for the bot's log. On stderr, it could arrive after the answer that it came before. */
export interface PrintedFrame {
  printed: string;
}

export interface Failure {
  message: string;
  /** Such as `unknown_method`, `unknown_tool`, `cancelled` or `session_busy`. */
  code?: string;
  /** The author's own file, relative to the project. */
  file?: string;
  line?: number;
}

// The compiled project

/** Drover writes it into the compiled project folder. */
export const INDEX_FILE = "drover-index.json";

/** What the scan found. The program reads it as it starts, so a restart needs no `describe`. */
export interface Index {
  /** The bot's name. */
  name: string;
  modules: Module[];
  /** A folder that the bot's code may write to. Absent: the temporary folder. */
  stateRoot?: string;
}

export interface Module {
  kind: ModuleKind;
  /** From its path: `tools/lookup.ts` is `lookup`, `subagents/critic/agent.ts` is `critic`. */
  name: string;
  /** The author's file, relative to the project: `bot/tools/lookup.ts`. */
  file: string;
  /** Its JavaScript, relative to the compiled folder. */
  compiled: string;
}

export type ModuleKind =
  | "agent"
  | "instructions"
  | "tool"
  | "skill"
  | "subagent"
  /** `subagents/<name>/instructions.ts`. */
  | "subagentInstructions"
  | "connection"
  /** From `host-connections/`. */
  | "hostConnection"
  | "channel"
  | "hook"
  | "schedule"
  | "reminder"
  | "artifacts"
  | "extension"
  /** These two are loaded only by the `eval.*` methods. */
  | "eval"
  | "evalConfig";

// Sessions

/** On whose behalf something is done. */
export interface Principal {
  authenticator: string;
  principalId: string;
  principalType: string;
  attributes?: Record<string, unknown>;
}

export interface SessionInfo {
  /** The agent's id. */
  id: string;
  /** A channel's name, or `http`, `eval`, `schedule` or `trigger`. */
  channelId: string;
  mode: "chat" | "task";
  purpose: "live" | "eval";
  auth?: Principal | null;
  title?: string | null;
  /** Without the channel's name in front. */
  continuationKey?: string | null;
  /** The instant that `ctx.now()` gives. */
  asOf?: string | null;
  dryRun?: boolean | null;
}

export interface SessionEvent {
  type: string;
  index: number;
  sessionId: string;
  turnId?: string | null;
  at: string;
  data: unknown;
}

/** A message that starts a turn, or joins one. */
export interface Message {
  channelId: string;
  message: string;
  /** Absent: a new session. */
  continuationKey?: string;
  /** Or the session itself. */
  sessionId?: string;
  /** While a turn runs: cancel it, or join it. */
  admission: "preempt" | "coalesce";
  mode?: "chat" | "task";
  auth?: Principal;
  /** The channel's state, if the session is new. */
  state?: Json;
  title?: string;
  purpose?: "live" | "eval";
  dryRun?: boolean;
  asOf?: string;
  /** A second message with the same one starts nothing. */
  deliveryId?: string;
  /** Text by path, relative to the workspace. */
  workspaceFiles?: Record<string, string>;
}

export interface Sent {
  sessionId: string;
  /** The run's id. */
  turnId?: string | null;
  continuationKey?: string | null;
  isNew: boolean;
  coalesced?: boolean | null;
  /** Where a person can watch it. */
  url?: string | null;
}

export interface TurnOutcome {
  status: "completed" | "failed" | "cancelled";
  /** The last message, or what went wrong. */
  result?: string | null;
}

// Requests to the host program

export interface Requests {
  /** Answered even while the bot loads. */
  ping: { params: Nothing; result: null };
  describe: { params: Nothing; result: Manifest };
  /** Bad input and a throw are results with `isError`. Reads and idempotent tools are retried. */
  "tool.call": { params: ToolCall; result: ToolResult };
  /** Bad input is an error with the code `invalid_input`. */
  "tool.judge": {
    params: { name: string; input: unknown };
    result: { effect: Effect; needsApproval: boolean };
  };
  /** Has no `id`. Aborts that request's `ctx.signal`, and it fails at once as `cancelled`. */
  cancel: { params: { id: number }; result: null };
  /** The program matches the route, authenticates and validates: pass on all below the channel. */
  "channel.request": { params: HttpRequest; result: HttpResponse };
  "channel.activity": { params: ChannelActivity; result: ChannelDecision };
  /** Runs `onStart`. Its scope lasts until `channel.stop`. Send it again after a restart. */
  "channel.start": { params: { channel: string }; result: null };
  "channel.stop": { params: { channel: string }; result: null };
  /**
   * Runs the hooks, and the `events` of the session's channel. Send a session's events one at a
   * time. A throw is only logged. `state` is in the result if a handler changed it.
   */
  event: {
    params: { event: SessionEvent; session: SessionInfo; state?: Json };
    result: { state?: Json; failures?: string[] };
  };
  "schedule.run": { params: { name: string }; result: null };
  "reminder.run": {
    params: { name: string; reminder: Reminder; session?: SessionInfo | null };
    /** `stop`: the handler wants no more of this reminder. */
    result: { stop: boolean };
  };
  /** The server as a process with secrets sees it, with the headers of its `auth` function. */
  "connection.auth": { params: { name: string; session?: SessionInfo | null }; result: McpServer };
  // `eval.*` is in ../evals/protocol.ts.
}

export interface ToolCall {
  name: string;
  input: unknown;
  callId: string;
  /** A call outside any session has a stand-in, whose `id` is empty or the `callId`. */
  session: SessionInfo;
  approvedBy?: Principal | null;
  /** Absent if the program cannot see the workspace. */
  workspaceDir?: string | null;
  /** Check the input, and answer with `dryRunResult` or a stock text instead of running the tool. */
  stub?: boolean | null;
}

export interface ToolResult {
  /** For the model. */
  content: Content[];
  isError: boolean;
  /** What `execute` returned, or its `structuredContent`: for events and direct callers. */
  output?: Json;
  /** Set if the schema refused the input, so that the tool never ran. */
  isInvalidInput?: true;
  /** Where it threw. */
  file?: string;
  line?: number;
}

export type Content =
  | { type: "text"; text: string }
  /** `data` is base64. */
  | { type: "image"; data: string; mimeType: string };

export interface HttpRequest {
  channel: string;
  method: string;
  /** Below `/v1/channels/<name>`, still percent-encoded, without the query. */
  path: string;
  /** The whole address, with its query. */
  url: string;
  headers: [string, string][];
  /** Base64. */
  body: string;
  /** The peer's IP address. */
  peer?: string | null;
  /** Whether this is `drover dev` or an eval. Only then do the `localDev` policies admit anyone. */
  isDev: boolean;
  /** Who the caller is, if the request has a Drover API key. A route with no `auth` admits them. */
  caller?: Principal | null;
}

export interface HttpResponse {
  status: number;
  headers: [string, string][];
  /** Base64. */
  body: string;
}

/** A delivery that Drover has verified, and that matched one of the channel's triggers. */
export interface ChannelActivity {
  channel: string;
  activity: Activity;
  deliveryId: string;
  /** The service's name for it, such as GitHub's `X-GitHub-Event`. */
  event?: string | null;
  /** The body as the service sent it. If absent, the program makes one up from `activity`. */
  payload?: unknown;
  /** The name by which people mention this server's app, for a channel with no `botName`. */
  botName?: string | null;
}

/** The fields of Rust's `Activity` that the program reads. */
export interface Activity {
  kinds: string[];
  summary: string;
  text: string;
  url?: string | null;
  actor?: { id: string; name: string; standing: string } | null;
  place?: { id: string; name?: string | null } | null;
  topic?: { service: string; kind: string; place: string; id: string } | null;
  pull_request?: {
    number: number;
    url: string;
    title: string;
    body: string;
    author: string;
    base_branch: string;
    head_branch: string;
    head_commit: string;
    merge_commit?: string | null;
    is_open: boolean;
    is_draft: boolean;
  } | null;
  message_id?: string | null;
  reply_to?: string | null;
  branch?: string | null;
  commit?: string | null;
  labels?: string[];
  facts?: Record<string, string>;
}

export type ChannelDecision =
  | { action: "skip" }
  /** The handler's own code runs in the background, and may call `session.send`. */
  | { action: "task" }
  /**
   * Start a turn as a trigger would. With no `message`, Drover words the prompt from the activity.
   * `context` goes after either. Keys: `pr:owner/repo#1`, `issue:owner/repo#1`, `<channel>:<ts>`
   * for a Slack thread, and `<channel>` for a whole direct conversation.
   */
  | { action: "turn"; turn: Omit<Message, "message"> & { message?: string; context: string[] } };

// Calls back to Drover

export interface Callbacks {
  /** Has no `id`. The work that a `background` response announced is over. */
  "scope.end": { params: { error?: Failure }; result: null };

  /** `version` is opaque, and changes with each write. The result is `null` if there is no entry. */
  "kv.get": { params: { key: string }; result: { value: Json; version: string } | null };
  /** With `ifVersion`, only if the entry has that version, or for `null` if there is none. */
  "kv.put": {
    params: { key: string; value: Json; ifVersion?: string | null };
    result: { written: boolean };
  };
  "kv.delete": { params: { key: string; ifVersion?: string }; result: { deleted: boolean } };
  /** Sorted. */
  "kv.list": { params: { prefix: string }; result: { keys: string[] } };

  /** `data` is base64. The result is `null` if there is no such file. */
  "files.read": { params: FilePlace & { path: string }; result: { data: string } | null };
  "files.write": { params: FilePlace & { path: string; data: string }; result: null };
  "files.delete": { params: FilePlace & { path: string }; result: { deleted: boolean } };
  "files.list": { params: FilePlace & { prefix: string }; result: { paths: string[] } };

  "github.request": ForgeRequest;
  "gitlab.request": ForgeRequest;
  "bitbucket.request": ForgeRequest;
  "gitea.request": ForgeRequest;
  /** A write answers with `id` and `url`. A refusal, the forge's too, is an error. */
  "pull.call": { params: PullCall; result: Json };
  /** `method` is such as `chat.postMessage`. The result is Slack's body, with its `ok`. */
  "slack.call": { params: { method: string; args: Record<string, Json> }; result: Json };

  /** The program serves inline connections itself. */
  "mcp.listTools": { params: { name: string }; result: { tools: McpTool[] } };
  "mcp.callTool": { params: { name: string; tool: string; args: Json }; result: McpResult };

  /** A second one with the same `key` replaces the first. */
  "artifacts.tag": { params: NewArtifact; result: Artifact };
  "artifacts.list": {
    params: { kind?: string; sessionId?: string; limit?: number };
    result: { artifacts: Artifact[] };
  };

  "reminders.create": { params: NewReminder; result: Reminder };
  "reminders.list": { params: Nothing; result: { reminders: Reminder[] } };
  "reminders.cancel": { params: { id: string }; result: { cancelled: boolean } };

  "session.send": { params: Message; result: Sent };
  "session.get": {
    params: { channelId: string; sessionId?: string; continuationKey?: string };
    result: SessionInfo | null;
  };
  "session.steer": {
    params: { sessionId: string; message: string; deliveryId?: string };
    result: { outcome: "steered" | "no_turn" | "not_delivered" };
  };
  /** Answers when that turn has ended. With no `turnId`, the session's latest. */
  "session.wait": { params: { sessionId: string; turnId?: string }; result: TurnOutcome };

  /** A handler's `callTool`. It passes Drover so that capture and approvals hold. */
  "tool.call": {
    params: { name: string; input: unknown; sessionId?: string; auth?: Principal };
    result: ToolResult;
  };
}

/** Any answer of the forge's is a result. A refusal of Drover's is an error. */
interface ForgeRequest {
  /** `path` is encoded and has its query: `/repos/acme/shop/pulls?page=2`. */
  params: { method: string; path: string; body?: Json; accept?: string };
  /** `data` is text if the answer is not JSON. Of the headers, `link` is needed for paging. */
  result: { status: number; headers?: Record<string, string>; data: Json };
}

/** With the arguments of that method of `host.pullRequest`. */
export interface PullCall {
  action: "get" | "files" | "comment" | "review" | "requestReviewers";
  forge: ForgeName;
  repo: string;
  number: number;
  isIssue?: boolean;
  body?: string;
}

export interface FilePlace {
  /** Absent: the files that all sessions share. */
  sessionId?: string;
}

export interface McpTool {
  name: string;
  description?: string;
  inputSchema: JsonSchema;
  annotations?: Record<string, unknown>;
}

export interface McpResult {
  content: Content[];
  isError?: boolean;
  structuredContent?: Json;
}

export interface NewArtifact {
  kind: string;
  key?: string;
  title?: string;
  data?: Json;
  /** Base64, served at `/v1/artifacts/:id/content`. */
  content?: string;
  contentType?: string;
  sessionId?: string;
  /** Absent: `host`. */
  source?: string;
}

export interface Artifact extends Omit<NewArtifact, "content"> {
  id: string;
  source: string;
  createdAt: string;
}

/** It has one of `everyMs`, `cron` and `at`, and one of `prompt` and `handler`. */
export interface NewReminder {
  purpose: string;
  channelId: string;
  /** Whom it wakes: one of these two. */
  continuationKey?: string;
  sessionId?: string;
  everyMs?: number;
  cron?: string;
  at?: string;
  prompt?: string;
  /** In words, for the model: when to cancel the reminder. */
  until?: string;
  /** The name of a module of `reminders/`. */
  handler?: string;
  args?: Json;
  /** A second one with the same key replaces the first. */
  key?: string;
}

export interface Reminder extends NewReminder {
  id: string;
  nextAt?: string | null;
}
