import { define } from "./definition.js";

export interface AgentConfig {
  name?: string;
  description?: string;
  instructions?: string;
  /** `params` are not supported. */
  model?: string | { id: string; params?: readonly { id: string; value: string }[] };
  /** The built-in tools that it has. Absent: all. */
  tools?: readonly string[];
  builtinTools?: { reminders?: boolean };
  /** Not supported. */
  concurrency?: { maxRunningTurns?: number };
  /** The only hosts and secrets that the bot's code gets. */
  hosting?: {
    egressDomains?: readonly string[];
    secretNames?: readonly string[];
    /** Not supported. */
    oidc?: { audiences?: readonly string[] };
  };
  /** Tools always run in a sandbox, in a workspace of Drover's choosing. */
  local?: { sandbox?: boolean; cwd?: string; workspaceDir?: string };
  /** A function is not supported. */
  skills?: false | ((context: never) => unknown);
  /** Not supported. */
  fs?: unknown;
  /** Not supported. */
  workspace?: string;

  // The rest are the fields of `agent.toml`.
  repos?: readonly string[];
  branch?: string;
  environment?: string;
  extraTools?: readonly string[];
  disallowedTools?: readonly string[];
  require?: readonly string[];
  ask?: readonly string[];
  allowApprovals?: boolean;
  channels?: readonly string[];
  runMode?: "allowlist" | "auto-review" | "everything";
  timeout?: string;
  toolTimeout?: string;
  budget?: { runUsd?: number; dayUsd?: number; runTokens?: number; dayTokens?: number };
  triggers?: readonly TriggerConfig[];
}

export interface TriggerConfig {
  /** `service.event`, `cron` or `webhook`. */
  on: string;
  schedule?: string;
  timezone?: string;
  missed?: "once" | "skip";
  topic?: string;
  channels?: readonly string[];
  paths?: readonly string[];
  base?: readonly string[];
  branches?: readonly string[];
  authors?: readonly string[];
  labels?: readonly string[];
  keywords?: readonly string[];
  regex?: string;
  when?: Record<string, readonly string[]>;
  allowBots?: readonly string[];
  allowAnyone?: boolean;
  busy?: "queue" | "steer" | "supersede";
}

export function defineAgent(config: AgentConfig = {}): AgentConfig {
  return define("agent", config);
}

export interface InstructionsDefinition {
  markdown: string;
}

export function defineInstructions(instructions: InstructionsDefinition): InstructionsDefinition {
  return define("instructions", instructions);
}
