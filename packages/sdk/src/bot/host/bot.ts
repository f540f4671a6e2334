// The bot as this process has loaded it: its definitions by name, and their manifest.

import type { AgentConfig } from "../agent.js";
import type { ArtifactsDefinition } from "../artifacts.js";
import type { ChannelOptions } from "../channels/index.js";
import type { ConnectionDefinition, RemoteConnection, StdioConnection } from "../connections.js";
import type { DefinitionKind, Untyped } from "../definition.js";
import type { HookDefinition } from "../hooks.js";
import { journalHooks, readJournal } from "../memory.js";
import type { ReminderDefinition } from "../reminders.js";
import type { ScheduleDefinition } from "../schedules.js";
import type { ToolDefinition } from "../tools.js";
import { describeAgent, describeSubagent } from "./describe/agent.js";
import { describeCustom, describeForge, describeSlack } from "./describe/channels.js";
import { type Loaded, loadModule } from "./describe/loading.js";
import * as others from "./describe/others.js";
import { Source } from "./describe/source.js";
import { describeConnection, describeTool, inlineTools, isInline } from "./describe/tools.js";
import { failure, project } from "./project.js";
import type { Manifest, ModuleKind, Origin, Problem } from "./protocol.js";
import { refusal } from "./rpc.js";
import { artifactTool, REMINDER_TOOLS } from "./run/builtin-tools.js";
import { policiesOf } from "./run/routes.js";

/** What each kind of module may export, and the function that makes it. */
const EXPORTS: Partial<Record<ModuleKind, [maker: string, ...DefinitionKind[]]>> = {
  agent: ["defineAgent", "agent"],
  subagent: ["defineAgent", "agent"],
  instructions: ["defineInstructions", "instructions"],
  subagentInstructions: ["defineInstructions", "instructions"],
  tool: ["defineTool", "tool"],
  skill: ["defineSkill", "skill"],
  connection: ["defineConnection", "connection"],
  hostConnection: ["defineConnection", "connection"],
  channel: [
    "defineChannel",
    "customChannel",
    "githubChannel",
    "gitlabChannel",
    "bitbucketChannel",
    "giteaChannel",
    "slackChannel",
  ],
  hook: ["defineHook", "hook"],
  schedule: ["defineSchedule", "schedule"],
  reminder: ["defineReminder", "reminder"],
  artifacts: ["defineArtifacts", "artifacts"],
  extension: ["defineExtension"],
};

/** Definitions of one kind, by name. */
class Named<T> extends Map<string, T> {
  readonly #kind: string;

  constructor(kind: string) {
    super();
    this.#kind = kind;
  }

  need(name: string): T {
    const found = this.get(name);
    if (found) return found;
    throw refusal(`unknown_${this.#kind}`, `the bot has no ${this.#kind} \`${name}\``);
  }

  /** Takes a name, or what a module exports. */
  nameOf(wanted: unknown): string {
    if (typeof wanted === "string") return this.need(wanted) && wanted;
    for (const [name, definition] of this) if (definition === wanted) return name;
    throw new TypeError(`that is not the default export of a module in \`${this.#kind}s/\``);
  }
}

export class Bot {
  readonly tools = new Named<ToolDefinition>("tool");
  readonly connections = new Named<RemoteConnection | StdioConnection>("connection");
  readonly inlineConnections = new Set<string>();
  readonly channels = new Named<ChannelOptions>("channel");
  readonly hooks = new Named<HookDefinition>("hook");
  readonly schedules = new Named<ScheduleDefinition>("schedule");
  readonly reminders = new Named<ReminderDefinition>("reminder");
  artifacts?: ArtifactsDefinition;
  readonly manifest: Manifest = {
    instructions: [],
    tools: [],
    skills: [],
    subagents: [],
    connections: [],
    channels: [],
    hooks: [],
    schedules: [],
    reminders: [],
    hosting: { egressDomains: [], secretNames: [] },
    problems: [],
  };
  readonly #subagentInstructions = new Map<string, string>();

  static async load(): Promise<Bot> {
    const bot = new Bot();
    const modules = project.index.modules.filter(({ kind }) => kind in EXPORTS);
    for (const loaded of await Promise.all(modules.map(loadModule))) {
      try {
        if (loaded.source.isSound && isExpected(loaded)) await bot.#add(loaded);
      } catch (error) {
        loaded.source.error("", failure(error).message);
      }
      for (const problem of loaded.source.problems) bot.#note(problem);
    }
    await bot.#finish();
    return bot;
  }

  /** A broken module of `lib/` fails each one that imports it, and is reported once. */
  #note(problem: Problem): void {
    const isSame = ({ file, line, message }: Problem) =>
      file === problem.file && line === problem.line && message === problem.message;
    if (!this.manifest.problems.some(isSame)) this.manifest.problems.push(problem);
  }

  async #add({ module, source, mark, ...loaded }: Loaded): Promise<void> {
    const value: Untyped = loaded.value;
    const { manifest } = this;
    const keep = <T>(entry: T | undefined, list: T[], named?: Named<Untyped>) => {
      if (!entry || !source.isSound) return;
      list.push(entry);
      named?.set(module.name, value);
    };
    switch (module.kind) {
      case "agent":
        manifest.agent = describeAgent(value, source);
        if (manifest.agent) this.#host((value as AgentConfig).hosting);
        return;
      case "subagent":
        return keep(describeSubagent(value, source), manifest.subagents);
      case "instructions":
        return keep(others.describeInstructions(value, source), manifest.instructions);
      case "subagentInstructions": {
        const { markdown } = others.describeInstructions(value, source);
        if (source.isSound) this.#subagentInstructions.set(module.name, markdown);
        return;
      }
      case "tool":
        return keep(await describeTool(value, source), manifest.tools, this.tools);
      case "skill":
        return keep(others.describeSkill(value, source), manifest.skills);
      case "connection":
      case "hostConnection":
        return this.#connect(value, source, module.kind === "hostConnection");
      case "channel": {
        const packaged = mark?.kind === "slackChannel" ? describeSlack : describeForge;
        const isCustom = mark?.kind === "customChannel";
        keep(
          await (isCustom ? describeCustom : packaged)(value, source),
          manifest.channels,
          this.channels,
        );
        if (!isCustom || !source.isSound) return;
        return this.#host({ secretNames: policiesOf(value).flatMap((it) => it.secretName ?? []) });
      }
      case "hook":
        return keep(others.describeHook(value, source), manifest.hooks, this.hooks);
      case "schedule":
        return keep(others.describeSchedule(value, source), manifest.schedules, this.schedules);
      case "reminder":
        return keep(others.describeReminder(value, source), manifest.reminders, this.reminders);
      case "artifacts":
        manifest.artifacts = await others.describeArtifacts(value, source);
        if (manifest.artifacts) this.artifacts = value;
    }
  }

  #host({ egressDomains = [], secretNames = [] }: AgentConfig["hosting"] = {}): void {
    const { hosting } = this.manifest;
    hosting.egressDomains = [...new Set([...hosting.egressDomains, ...egressDomains])];
    hosting.secretNames = [...new Set([...hosting.secretNames, ...secretNames])];
  }

  async #connect(connection: ConnectionDefinition, source: Source, isHidden: boolean) {
    const { name } = source.origin;
    if (!isInline(connection)) {
      const entry = describeConnection(connection, source);
      if (!entry || !source.isSound) return;
      this.manifest.connections.push({ ...entry, isHidden });
      this.connections.set(name, connection as RemoteConnection | StdioConnection);
      return;
    }
    this.inlineConnections.add(name);
    for (const [short, tool] of inlineTools(connection, source)) {
      const entry = await describeTool(tool, source, `tools.${short}.`);
      if (!entry) continue;
      this.manifest.tools.push({ ...entry, name: `${name}__${short}`, isHidden });
      this.tools.set(`${name}__${short}`, tool);
    }
  }

  /** Adds what depends on more than one module. */
  async #finish(): Promise<void> {
    const { agent, artifacts, hooks, subagents } = this.manifest;
    for (const subagent of subagents) {
      subagent.instructions =
        this.#subagentInstructions.get(subagent.name) ?? subagent.instructions;
    }
    if (agent?.reminderTools) await this.#provide(agent, REMINDER_TOOLS);
    if (artifacts?.agentTool)
      await this.#provide(artifacts, { tag_artifact: artifactTool(artifacts) });
    const journal = hooks.find(({ name }) => journalHooks.has(this.hooks.need(name)));
    if (journal) await this.#provide(journal, { read_journal: readJournal });
  }

  /** The author's own tool of the same name wins. */
  async #provide({ file, line }: Origin, tools: Record<string, ToolDefinition>): Promise<void> {
    for (const [name, tool] of Object.entries(tools).filter(([name]) => !this.tools.has(name))) {
      const entry = await describeTool(tool, new Source({ name, file, line }));
      if (entry) this.manifest.tools.push(entry);
      this.tools.set(name, tool);
    }
  }
}

function isExpected({ module, value, mark, source }: Loaded): boolean {
  const [maker, ...kinds] = EXPORTS[module.kind] ?? [""];
  if (mark && kinds.includes(mark.kind)) return true;
  if (typeof value === "string" && kinds.includes("instructions")) return true;
  if (mark?.kind === "unsupported") {
    const { feature, help } = value as Untyped;
    source.lacks("", feature, "error", help);
  } else {
    const help = "Code that defines nothing belongs in `bot/lib/`.";
    source.error("", `the default export must be \`${maker}(...)\``, help);
  }
  return false;
}
