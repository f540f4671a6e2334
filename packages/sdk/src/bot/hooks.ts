import type { ArtifactsApi } from "./artifacts.js";
import type { HostContext, SessionInfo, Steer } from "./context.js";
import { define } from "./definition.js";
import type { EventHandlers } from "./events.js";

export interface HookContext {
  session: SessionInfo;
  agent: { name: string };
  channel: { id: string; continuationToken: string | null };
  host: HostContext;
  artifacts: ArtifactsApi;
  stateRoot: string;
  steer: Steer;
}

export interface HookDefinition {
  /** Each runs after its event is stored. A throw is logged, and changes nothing. */
  events: EventHandlers<[context: HookContext]>;
}

export function defineHook(hook: HookDefinition): HookDefinition {
  return define("hook", hook);
}
