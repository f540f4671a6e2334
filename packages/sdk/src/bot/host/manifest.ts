// The answer to `describe`. The conventions of protocol.ts hold here too.

export type JsonSchema = Record<string, unknown>;

/** What the TypeScript declares. Drover adds the Markdown and TOML files, and finds name clashes. */
export interface Manifest {
  /** Absent if there is no `agent.ts`. */
  agent?: AgentManifest;
  /** From `instructions.ts`, or from each module of `instructions/`. */
  instructions: (Origin & { markdown: string })[];
  tools: ToolManifest[];
  skills: SkillManifest[];
  subagents: SubagentManifest[];
  connections: ConnectionManifest[];
  channels: ChannelManifest[];
  hooks: HookManifest[];
  schedules: ScheduleManifest[];
  /** The handlers that a reminder can name. */
  reminders: Origin[];
  artifacts?: ArtifactsManifest;
  hosting: Hosting;
  /** A module that failed to load is here and in no other list. */
  problems: Problem[];
}

export interface Origin {
  name: string;
  file: string;
  /** Of the `define` call. */
  line: number;
}

export interface Problem {
  /** An error stops the bot from running. */
  severity: "error" | "warning";
  message: string;
  help?: string;
  file: string;
  line: number;
  /** The feature that Drover lacks, if that is the problem: `defineAgent.fs`, `teamsChannel`. */
  unsupported?: string;
}

export interface AgentManifest extends Origin {
  spec: BotSpec;
  /** `defineAgent({ name })`. */
  displayName?: string;
  instructions?: string;
  /** False for `skills: false`. */
  hasSkills: boolean;
  /** Whether `tools` has `reminders_create`, `reminders_list` and `reminders_cancel`. */
  reminderTools: boolean;
}

/** The fields of `agent.toml`, of which `defineAgent` takes each in camelCase. */
export interface BotSpec {
  description?: string;
  model?: string;
  repos?: string[];
  branch?: string;
  environment?: string;
  /** In Drover's names: Cursor's `edit` also gives `write`. */
  tools?: string[];
  extra_tools?: string[];
  disallowed_tools?: string[];
  require?: string[];
  ask?: string[];
  allow_approvals?: boolean;
  channels?: string[];
  run_mode?: string;
  timeout?: string;
  tool_timeout?: string;
  budget?: { run_usd?: number; day_usd?: number; run_tokens?: number; day_tokens?: number };
  triggers?: Trigger[];
}

/** With the other fields of a trigger in `agent.toml`. */
export interface Trigger {
  on: string;
  [filter: string]: unknown;
}

export interface Hosting {
  egressDomains: string[];
  /** Those of `hosting.secretNames`, and those that an auth policy names as `{ secretName }`. */
  secretNames: string[];
}

export type Effect = "read" | "write" | "idempotent";

/** The tools of an inline connection are here too, named `<connection>__<tool>`. */
export interface ToolManifest extends Origin {
  description: string;
  /** Always of `type: "object"`. */
  inputSchema: JsonSchema;
  outputSchema?: JsonSchema;
  /** `dynamic`: ask `tool.judge`. Absent: the author declared none. */
  effect?: Effect | "dynamic";
  needsApproval: "never" | "always" | "dynamic";
  /** Set for `execution: "agent"`: Drover runs it in the workspace, with the input on stdin. */
  script?: string;
  /** Only the bot's code may call it: it is from `host-connections/`. */
  isHidden: boolean;
}

export interface SkillManifest extends Origin {
  description: string;
  markdown: string;
  /** Text by path, relative to the skill's folder. */
  files: Record<string, string>;
}

export interface SubagentManifest extends Origin {
  description: string;
  /** From its `agent.ts` or its `instructions.ts`. */
  instructions?: string;
  model?: string;
}

/** An MCP server. */
export interface ConnectionManifest extends Origin {
  server: McpServer;
  /** Only the bot's code may call it: it is from `host-connections/`. */
  isHidden: boolean;
  /** Whether it has an `auth` function, so that each turn must ask `connection.auth`. */
  hasAuth: boolean;
  oauth: boolean;
  /** Whether a turn goes on if the server cannot be reached. */
  optional: boolean;
  /** The tools that the model sees. Absent: all. */
  tools?: string[];
  disallowedTools: string[];
  /** The model sees only the tools that are marked read-only. */
  readOnly: boolean;
}

/** As `mcp.json` would have it. `${NAME}` is left for Drover to expand from the bot's secrets. */
export type McpServer =
  | { url: string; headers: Record<string, string> }
  | { command: string; args: string[]; env: Record<string, string>; cwd?: string };

export type ForgeName = "github" | "gitlab" | "bitbucket" | "gitea";

export interface ChannelManifest extends Origin {
  kind: "custom" | ForgeName | "slack";
  routes: RouteManifest[];
  /** Of forges and Slack: what `channel.activity` is to be told of, as Drover's triggers. */
  triggers: Trigger[];
  /** The session events that its `events` handle. `*` is all. */
  events: string[];
  /** Whether Drover posts each turn's last message to the pull request or thread. */
  deliverReplies: boolean;
  /** The repositories that it names. The bot may act on them. */
  repos: string[];
  /** Whether it has `onStart` or `onStop`, for `channel.start` and `channel.stop`. */
  hasLifecycle: boolean;
}

export interface RouteManifest {
  method: string;
  /** Below `/v1/channels/<name>`. It starts with `/`, and may hold `:parameters`. */
  path: string;
  description?: string;
  bodySchema?: JsonSchema;
  querySchema?: JsonSchema;
  /** The names of its auth policies, which the program enforces. */
  auth: string[];
}

export interface HookManifest extends Origin {
  /** `*` is all. */
  events: string[];
}

export interface ScheduleManifest extends Origin {
  cron: string;
  timezone?: string;
  /** The prompt of a task session. Absent: call `schedule.run`. */
  markdown?: string;
}

export interface ArtifactsManifest extends Origin {
  kinds: Record<string, { description?: string; schema?: JsonSchema }>;
  /** Whether `tools` has `tag_artifact`. */
  agentTool: boolean;
  max: number;
}
