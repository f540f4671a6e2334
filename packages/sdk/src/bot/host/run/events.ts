// Tells hooks, and the session's own channel, of an event.

import type { Untyped } from "../../definition.js";
import type { HookContext } from "../../hooks.js";
import { project, report } from "../project.js";
import type { Requests } from "../protocol.js";
import { artifactsOf, hostOf, type Scope, withoutNulls } from "./services.js";
import { sessionOf, steerOf } from "./sessions.js";

export async function dispatchEvent(
  scope: Scope,
  params: Requests["event"]["params"],
): Promise<Requests["event"]["result"]> {
  const event = withoutNulls(params.event);
  const session = sessionOf(params.session);
  const context: HookContext = {
    session,
    agent: { name: project.index.name },
    channel: { id: session.channelId, continuationToken: session.continuationKey ?? null },
    host: hostOf(scope, session),
    artifacts: artifactsOf(scope, session),
    stateRoot: project.stateRoot,
    steer: steerOf(scope, session.id),
  };

  const failures: string[] = [];
  async function tell(whom: string, handlers: Untyped, ...args: unknown[]): Promise<void> {
    for (const type of [event.type, "*"]) {
      try {
        await handlers?.[type]?.(event, ...args);
      } catch (error) {
        const what = `${whom} threw on ${event.type}`;
        failures.push(what);
        report(what, error);
      }
    }
  }

  const channel = scope.bot.channels.get(session.channelId);
  const before = JSON.stringify(params.state ?? channel?.state ?? {});
  const handle = { ...context.channel, state: JSON.parse(before) };
  await tell(`The channel ${session.channelId}`, channel?.events, handle, context);
  for (const [name, hook] of scope.bot.hooks) await tell(`The hook ${name}`, hook.events, context);
  return {
    ...(JSON.stringify(handle.state) !== before && { state: handle.state }),
    ...(failures.length > 0 && { failures }),
  };
}
