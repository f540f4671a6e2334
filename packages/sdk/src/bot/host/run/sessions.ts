// Starting, finding and steering sessions.

import { randomUUID } from "node:crypto";
import type { ChannelArgs } from "../../channels/index.js";
import type {
  AuthContext,
  CallTool,
  ChannelSession,
  Receive,
  SendOptions,
  SessionInfo,
  Steer,
} from "../../context.js";
import { markOf, UnsupportedError } from "../../definition.js";
import type * as wire from "../protocol.js";
import { refusal } from "../rpc.js";
import { artifactsOf, hostOf, type Scope, withoutNulls } from "./services.js";

export function sessionOf(session: wire.SessionInfo): SessionInfo {
  return { ...withoutNulls(session), auth: session.auth ?? null };
}

function handleOf({ call }: Scope, sent: wire.Sent): ChannelSession {
  const { sessionId, turnId, continuationKey, isNew, coalesced } = withoutNulls(sent);
  return {
    id: sessionId,
    continuationToken: continuationKey ?? null,
    isNew,
    coalesced,
    waitForCompletion: async () =>
      withoutNulls(await call.back("session.wait", { sessionId, turnId })),
  };
}

/** Only what Drover knows is taken from the author's options. */
export function messageOf(
  { bot }: Scope,
  channelId: string,
  options: SendOptions,
): Omit<wire.Message, "message"> {
  if (options.workspaceDir !== undefined) {
    throw new UnsupportedError("workspaceDir", "Send the files as `workspaceFiles`.");
  }
  const channel = bot.channels.get(channelId);
  const { title, purpose, dryRun, asOf, deliveryId, workspaceFiles } = options;
  return {
    channelId,
    continuationKey: options.continuationToken,
    admission:
      options.admission ?? (markOf(channel)?.kind === "slackChannel" ? "coalesce" : "preempt"),
    auth: options.auth ?? undefined,
    state: (options.state ?? channel?.state) as wire.Json | undefined,
    title,
    purpose,
    dryRun,
    asOf,
    deliveryId,
    workspaceFiles,
  };
}

export async function send(
  scope: Scope,
  channelId: string,
  message: string,
  options: SendOptions & { sessionId?: string },
): Promise<ChannelSession> {
  if (typeof message !== "string" || !message.trim()) throw new TypeError("the message is empty");
  const sent = { ...messageOf(scope, channelId, options), sessionId: options.sessionId, message };
  return handleOf(scope, await scope.call.back("session.send", sent));
}

export async function getSession(scope: Scope, channelId: string, sessionId: string) {
  const found = await scope.call.back("session.get", { channelId, sessionId });
  if (!found) return null;
  const { continuationKey } = found;
  return { ...sessionOf(found), ...handleOf(scope, { sessionId, continuationKey, isNew: false }) };
}

export function steerOf({ call }: Scope, sessionId: string): Steer {
  return async (message, { deliveryId } = {}) =>
    (await call.back("session.steer", { sessionId, message, deliveryId })).outcome;
}

export function receiveOf(scope: Scope, auth?: AuthContext): Receive {
  return async (channel, { message, target, ...options }) => {
    const continuationToken =
      target && [target.channelId, target.threadTs].filter(Boolean).join(":");
    const channelId = scope.bot.channels.nameOf(channel);
    return send(scope, channelId, message, { auth, continuationToken, ...options });
  };
}

export function callToolOf({ call }: Scope, principal?: AuthContext): CallTool {
  return async (name, input = {}, options = {}) => {
    const started = performance.now();
    let { sessionId } = options;
    if (options.continuationToken !== undefined) {
      const [, channelId, continuationKey] =
        /^([^:]+):(.+)$/s.exec(options.continuationToken) ?? [];
      if (!channelId || sessionId) {
        const message = "give a `sessionId`, or a `continuationToken` such as `<channel>:<key>`";
        throw refusal("invalid_continuation_token", message);
      }
      sessionId = (await call.back("session.get", { channelId, continuationKey }))?.id;
    }
    const auth = options.auth ?? principal;
    const { isError, output, content } = await call.back("tool.call", {
      name,
      input,
      sessionId,
      auth,
    });
    const text = content.map((part) => (part.type === "text" ? part.text : "")).join("");
    const durationMs = Math.round(performance.now() - started);
    return { toolName: name, callId: randomUUID(), isError, result: output ?? text, durationMs };
  };
}

/** `defaults` hold for each `send` that does not say otherwise. */
export function channelArgs(
  scope: Scope,
  channelId: string,
  defaults: SendOptions = {},
): ChannelArgs {
  const auth = defaults.auth ?? undefined;
  return {
    host: hostOf(scope),
    artifacts: artifactsOf(scope),
    send: (message, options) => send(scope, channelId, message, { ...defaults, ...options }),
    getSession: (sessionId) => getSession(scope, channelId, sessionId),
    receive: receiveOf(scope, auth),
    callTool: callToolOf(scope, auth),
    waitUntil: scope.call.waitUntil,
  };
}
