// The smaller definitions.

import type { InstructionsDefinition } from "../../agent.js";
import type { ArtifactsDefinition } from "../../artifacts.js";
import type { SessionEventType } from "../../events.js";
import type { HookDefinition } from "../../hooks.js";
import type { ReminderDefinition } from "../../reminders.js";
import type { ScheduleDefinition } from "../../schedules.js";
import type { SkillDefinition } from "../../skills.js";
import type {
  ArtifactsManifest,
  HookManifest,
  ScheduleManifest,
  SkillManifest,
} from "../protocol.js";
import * as is from "./rules.js";
import type { Source } from "./source.js";

const NOT_SENT = is.lacking("warning", "Drover sends no such event to handlers.");

export const EVENTS = is.object({
  "*": is.callable,
  "session.started": is.callable,
  "session.waiting": is.callable,
  "session.completed": is.callable,
  "session.failed": is.callable,
  "message.received": is.callable,
  "nudge.delivered": is.callable,
  "turn.queued": is.callable,
  "turn.started": is.callable,
  "turn.completed": is.callable,
  "turn.failed": is.callable,
  "step.started": is.callable,
  "step.completed": is.callable,
  "model_call.completed": is.callable,
  "reasoning.appended": is.callable,
  "reasoning.completed": is.callable,
  "message.appended": is.callable,
  "message.completed": is.callable,
  "actions.requested": is.callable,
  "action.result": is.callable,
  "actions.completed": is.callable,
  "action.tool_retry": NOT_SENT,
  "subagent.called": is.callable,
  "subagent.completed": is.callable,
  "artifact.tagged": is.callable,
  "input.requested": is.callable,
  "input.resolved": is.callable,
  "effect.made": is.callable,
  "connection.refused": is.callable,
  warning: is.callable,
} satisfies Record<SessionEventType | "*", is.Rule>);

export function describeHook(hook: HookDefinition, source: Source): HookManifest | undefined {
  if (!source.check("defineHook", hook, { events: is.required(EVENTS) })) return undefined;
  const events = Object.keys(hook.events);
  if (events.length === 0) {
    source.add("events", { severity: "warning", message: "the hook handles no event" });
  }
  return { ...source.origin, events };
}

export function describeInstructions(given: InstructionsDefinition | string, source: Source) {
  const instructions = typeof given === "string" ? { markdown: given } : given;
  source.check("defineInstructions", instructions, { markdown: is.required(is.words) });
  return { ...source.origin, markdown: instructions.markdown };
}

const SKILL = {
  description: is.required(is.words),
  markdown: is.required(is.text),
  files: is.mapOf(is.text),
};

export function describeSkill(skill: SkillDefinition, source: Source): SkillManifest | undefined {
  if (!source.check("defineSkill", skill, SKILL)) return undefined;
  const { description, markdown, files = {} } = skill;
  for (const path of Object.keys(files)) {
    if (path.split("/").every((step) => step !== "" && step !== "..")) continue;
    source.error("files", `\`${path}\` is not a path within the skill's folder`);
  }
  return { ...source.origin, description, markdown, files };
}

const SCHEDULE = {
  cron: is.required(is.words),
  timezone: is.text,
  markdown: is.words,
  run: is.callable,
};

export function describeSchedule(schedule: ScheduleDefinition, source: Source): ScheduleManifest {
  const { cron, timezone, markdown, run } = schedule;
  if (source.check("defineSchedule", schedule, SCHEDULE) && !markdown === !run) {
    source.error("", "a schedule takes exactly one of `markdown` and `run`");
  }
  return { ...source.origin, cron, timezone, markdown };
}

export function describeReminder(reminder: ReminderDefinition, source: Source) {
  source.check("defineReminder", reminder, { run: is.required(is.callable) });
  return source.origin;
}

const ARTIFACTS = {
  kinds: is.mapOf(is.object({ description: is.text, schema: is.schema })),
  agentTool: is.flag,
  max: is.count,
};

export async function describeArtifacts(
  artifacts: ArtifactsDefinition,
  source: Source,
): Promise<ArtifactsManifest | undefined> {
  if (!source.check("defineArtifacts", artifacts, ARTIFACTS)) return undefined;
  const { agentTool = false, max = 1000 } = artifacts;
  const kinds: ArtifactsManifest["kinds"] = {};
  for (const [name, { description, schema }] of Object.entries(artifacts.kinds ?? {})) {
    kinds[name] = { description, schema: await source.schema(`kinds.${name}.schema`, schema) };
  }
  if (agentTool && Object.keys(kinds).length === 0) {
    source.error("agentTool", "`agentTool` needs at least one of `kinds`");
  }
  return { ...source.origin, kinds, agentTool, max };
}
