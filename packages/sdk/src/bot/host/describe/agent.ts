// `agent.ts`, the bot's own and a subagent's.

import type { AgentConfig } from "../../agent.js";
import type { AgentManifest, BotSpec, SubagentManifest } from "../protocol.js";
import * as is from "./rules.js";
import type { Source } from "./source.js";

const MODEL = is.either(
  is.words,
  is.object({
    id: is.required(is.words),
    params: is.lacking(
      "warning",
      "Set `reasoning` or `extra_body` for the model in config.toml.",
      (params) => params?.length > 0,
    ),
  }),
);

const TRIGGER = is.object({
  on: is.required(is.text),
  schedule: is.text,
  timezone: is.text,
  missed: is.oneOf("once", "skip"),
  topic: is.text,
  channels: is.texts,
  paths: is.texts,
  base: is.texts,
  branches: is.texts,
  authors: is.texts,
  labels: is.texts,
  keywords: is.texts,
  regex: is.text,
  when: is.mapOf(is.texts),
  allowBots: is.texts,
  allowAnyone: is.flag,
  busy: is.oneOf("queue", "steer", "supersede"),
});

/** The fields of `agent.toml` that need only their names changed. */
const SETTINGS: is.Shape = {
  description: is.text,
  repos: is.texts,
  branch: is.text,
  environment: is.text,
  extraTools: is.texts,
  disallowedTools: is.texts,
  require: is.texts,
  ask: is.texts,
  allowApprovals: is.flag,
  channels: is.texts,
  runMode: is.oneOf("allowlist", "auto-review", "everything"),
  timeout: is.text,
  toolTimeout: is.text,
  budget: is.object({
    runUsd: is.amount,
    dayUsd: is.amount,
    runTokens: is.count,
    dayTokens: is.count,
  }),
  triggers: is.listOf(TRIGGER),
};

const FILES = "Put the files in `bot/sandbox/workspace/`, or name a repository in `repos`.";

const AGENT: is.Shape = {
  ...SETTINGS,
  name: is.text,
  instructions: is.text,
  model: MODEL,
  tools: is.texts,
  builtinTools: is.object({ reminders: is.flag }),
  concurrency: is.object({
    maxRunningTurns: is.lacking("warning", "The server's `max_runs` bounds all bots together."),
  }),
  hosting: is.object({
    egressDomains: is.texts,
    secretNames: is.texts,
    oidc: is.lacking("error", "Give the bot a secret instead."),
  }),
  local: is.object({
    sandbox: is.lacking("warning", "Tools always run in a sandbox.", (value) => value === false),
    cwd: is.lacking("warning", "Drover chooses where workspaces are."),
    workspaceDir: is.lacking("error", FILES),
  }),
  skills: is.lacking("error", "Put the skills in `bot/skills/`."),
  fs: is.lacking("error", FILES),
  root: is.lacking("error", FILES),
  workspace: is.lacking("warning", "The agent works at the root of its workspace."),
  persistent: is.lacking("error", "Remove it: every session is stored."),
};

export function describeAgent(config: AgentConfig, source: Source): AgentManifest | undefined {
  if (!source.check("defineAgent", config, AGENT)) return undefined;
  const spec = inSnakeCase(config, SETTINGS) as BotSpec;
  return {
    ...source.origin,
    spec: { ...spec, model: modelOf(config), tools: config.tools && toolsOf(config.tools) },
    displayName: config.name,
    instructions: config.instructions,
    hasSkills: config.skills !== false,
    reminderTools: config.builtinTools?.reminders === true,
  };
}

const SUBAGENT: is.Shape = {
  name: is.text,
  description: is.required(is.words),
  instructions: is.text,
  model: MODEL,
};

export function describeSubagent(
  config: AgentConfig,
  source: Source,
): SubagentManifest | undefined {
  if (!source.check("a subagent's defineAgent", config, SUBAGENT)) return undefined;
  const { description = "", instructions } = config;
  return { ...source.origin, description, instructions, model: modelOf(config) };
}

function modelOf({ model }: AgentConfig): string | undefined {
  return typeof model === "object" ? model.id : model;
}

/** Cursor's `edit` creates files too, and its agents read their skills with no tool for that. */
function toolsOf(names: readonly string[]): string[] {
  const implied = [names.includes("edit") ? "write" : [], names.includes("read") ? "skill" : []];
  return [...new Set([...names, ...implied.flat()])];
}

/** Only the fields that `shape` knows, as Drover refuses any other. */
function inSnakeCase(fields: object, shape: is.Shape): object {
  const entries = Object.entries(fields).flatMap(([name, value]) => {
    const rule = Object.hasOwn(shape, name) ? shape[name] : undefined;
    if (!rule || value === undefined) return [];
    const inner = rule.fields ?? rule.each?.fields;
    const rename = (item: object) => (inner ? inSnakeCase(item, inner) : item);
    const snake = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    return [[snake, Array.isArray(value) ? value.map(rename) : rename(value)]];
  });
  return Object.fromEntries(entries);
}
