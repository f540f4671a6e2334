// What runs with no message: schedules, reminders, a channel's start and stop, a connection's auth.

import { UnsupportedError } from "../../definition.js";
import { serverOf } from "../describe/tools.js";
import type { McpServer, Requests } from "../protocol.js";
import { recordOf } from "./reminders.js";
import { artifactsOf, hostOf, type Scope } from "./services.js";
import { callToolOf, channelArgs, receiveOf, send, sessionOf } from "./sessions.js";

export async function runSchedule(scope: Scope, name: string): Promise<null> {
  const appAuth = {
    authenticator: "schedule",
    principalId: `schedule:${name}`,
    principalType: "service",
  };
  await scope.bot.schedules.need(name).run?.({
    appAuth,
    host: hostOf(scope),
    artifacts: artifactsOf(scope),
    receive: receiveOf(scope, appAuth),
    callTool: callToolOf(scope, appAuth),
    waitUntil: scope.call.waitUntil,
  });
  return null;
}

export async function runReminder(scope: Scope, params: Requests["reminder.run"]["params"]) {
  const reminder = recordOf(params.reminder);
  const session = params.session ? sessionOf(params.session) : undefined;
  const { channelId, continuationToken, sessionId } = reminder;
  const whom = {
    continuationToken,
    sessionId,
    auth: session?.auth,
    admission: "coalesce",
  } as const;
  let stop = false;
  const outcome = await scope.bot.reminders.need(params.name).run({
    args: (reminder.args ?? {}) as Record<string, unknown>,
    reminder,
    host: hostOf(scope, session),
    artifacts: artifactsOf(scope),
    followup: ({ message, ...options }) => send(scope, channelId, message, { ...whom, ...options }),
    async cancel() {
      stop = true;
    },
  });
  return { stop: stop || outcome?.action === "stop" };
}

/** By channel: ends the scope that its `onStart` was given. */
const started = new Map<string, () => void>();

export async function startChannel(scope: Scope, name: string): Promise<null> {
  const channel = scope.bot.channels.need(name);
  started.get(name)?.();
  scope.call.waitUntil(new Promise<void>((end) => started.set(name, end)));
  const absent = ["emitAssistantMessage", "isContinuationBusy", "interruptContinuation"].map(
    (it) => [
      it,
      () => Promise.reject(new UnsupportedError(it, "Use `send`, with its `admission`.")),
    ],
  );
  await channel.onStart?.({
    ...Object.fromEntries(absent),
    ...channelArgs(scope, name),
    hasContinuationSession: async (continuationKey: string) =>
      (await scope.call.back("session.get", { channelId: name, continuationKey })) !== null,
  });
  return null;
}

export async function stopChannel({ bot }: Scope, name: string): Promise<null> {
  try {
    await bot.channels.need(name).onStop?.();
    return null;
  } finally {
    started.get(name)?.();
    started.delete(name);
  }
}

export async function authorise(
  { bot }: Scope,
  { name, session }: Requests["connection.auth"]["params"],
): Promise<McpServer> {
  const connection = bot.connections.need(name);
  if (!("url" in connection) || !connection.auth || !session) return serverOf(connection);
  const { headers } = await connection.auth(sessionOf(session));
  const all = Object.entries({ ...connection.headers, ...headers });
  const lowered = all.map(([name, value]) => [name.toLowerCase(), String(value)]);
  return { url: connection.url, headers: Object.fromEntries(lowered) };
}
