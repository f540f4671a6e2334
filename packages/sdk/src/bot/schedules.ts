import type { ArtifactsApi } from "./artifacts.js";
import type { AuthContext, CallTool, HostContext, Receive, WaitUntil } from "./context.js";
import { define } from "./definition.js";

export interface ScheduleContext {
  /** The principal for what the bot does on its own behalf. */
  appAuth: AuthContext;
  host: HostContext;
  artifacts: ArtifactsApi;
  receive: Receive;
  callTool: CallTool;
  waitUntil: WaitUntil;
}

export type ScheduleDefinition = {
  /** Five fields. */
  cron: string;
  /** An IANA name. Default: UTC. */
  timezone?: string;
} & ({ markdown: string; run?: never } | { markdown?: never; run(args: ScheduleContext): unknown });

export function defineSchedule(schedule: ScheduleDefinition): ScheduleDefinition {
  return define("schedule", schedule);
}
