import type { ArtifactsApi } from "../artifacts.js";
import type {
  AuthContext,
  CallTool,
  ChannelSession,
  HostContext,
  Receive,
  SendOptions,
  SessionInfo,
  WaitUntil,
} from "../context.js";
import { type Awaitable, define, type Untyped } from "../definition.js";
import type { EventHandlers } from "../events.js";
import type { HookContext } from "../hooks.js";
import type { Validator } from "../schema.js";
import type { AuthPolicy } from "./auth.js";

export type { AuthContext, ChannelSession, SendOptions } from "../context.js";
export * from "./auth.js";

/** What all of a channel's handlers get. */
export interface ChannelArgs<State = Untyped> {
  host: HostContext;
  artifacts: ArtifactsApi;
  /** Starts or resumes a session on this channel. */
  send(message: string, options?: SendOptions<State>): Promise<ChannelSession>;
  getSession(sessionId: string): Promise<(SessionInfo & ChannelSession) | null>;
  receive: Receive;
  callTool: CallTool;
  waitUntil: WaitUntil;
}

export interface RouteArgs<Body = unknown, Query = unknown> extends ChannelArgs {
  body: Body;
  query: Query;
  /** The path's `:parameters`. */
  params: Record<string, string>;
  auth: AuthContext;
  requestIp: string | null;
  sessionUrls(request: Request, sessionId: string): { playgroundUrl: string; traceUrl: string };
}

export interface StartArgs<State = Untyped> extends ChannelArgs<State> {
  hasContinuationSession(continuationToken: string): Promise<boolean>;
}

export interface RouteOptions<Body, Query> {
  description?: string;
  bodySchema?: Validator<Body>;
  querySchema?: Validator<Query>;
  handler(request: Request, args: RouteArgs<Body, Query>): Awaitable<Response>;
}

export interface Route extends RouteOptions<unknown, unknown> {
  method: string;
  path: string;
}

const verb =
  (method: string) =>
  <Body = unknown, Query = Record<string, string>>(
    path: string,
    options: RouteOptions<Body, Query>,
  ): Route =>
    ({ ...options, method, path }) as Route;

export const GET = verb("GET");
export const POST = verb("POST");
export const PUT = verb("PUT");
export const PATCH = verb("PATCH");
export const DELETE = verb("DELETE");

export interface ChannelHandle<State> {
  id: string;
  continuationToken: string | null;
  /** The session's own. What a handler changes is kept. */
  state: State;
}

/** What every kind of channel takes. */
export interface ChannelOptions<State = Untyped> {
  /** The state with which each session starts. */
  state?: State;
  /** For the sessions of this channel. This is how replies go out. */
  events?: EventHandlers<[channel: ChannelHandle<State>, context: HookContext]>;
  onStart?(args: StartArgs<State>): unknown;
  onStop?(): unknown;
}

export interface ChannelDefinition<State = Untyped> extends ChannelOptions<State> {
  routes: readonly Route[];
  /** The first that admits a request wins. Default: Drover's API keys, and `localDevStrict()`. */
  auth?: AuthPolicy | readonly AuthPolicy[];
}

export function defineChannel<State = Record<string, Untyped>>(
  channel: ChannelDefinition<State>,
): ChannelDefinition<State> {
  return define("customChannel", channel);
}

/** What a forge's or Slack's handler returns to start a turn. */
export interface TurnResult {
  auth?: AuthContext | null;
  /** Default: Drover's account of what happened. */
  message?: string;
  title?: string;
  /** Goes after the message. */
  context?: string | readonly string[];
  workspaceFiles?: Record<string, string> | (() => Awaitable<Record<string, string>>);
}

/** What it returns to run code instead. Its `send` goes to the event's conversation. */
export interface TaskResult {
  task(args: ChannelArgs): unknown;
}

/** `null` skips the event. */
export type HandlerResult = Awaitable<TurnResult | TaskResult | null | undefined>;
