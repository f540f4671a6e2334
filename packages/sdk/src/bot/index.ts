export { loadProject, overlayFs, readOnlyFs, serve, tempFs, unionFs } from "./absent.js";
export {
  type AgentConfig,
  defineAgent,
  defineInstructions,
  type InstructionsDefinition,
  type TriggerConfig,
} from "./agent.js";
export type { ArtifactRecord, ArtifactsApi } from "./artifacts.js";
export type * from "./context.js";
export type * from "./events.js";
export type { HookContext } from "./hooks.js";
export { prompt } from "./prompt.js";
export type { ReminderDefinition, ReminderFireContext, ReminderInfo } from "./reminders.js";
export type { ToolContext } from "./tools.js";
