/// <reference lib="esnext.disposable" preserve="true" />

export { Agent } from "./agent.js";
export * from "./bot/index.js";
export { type AuthStatus, Drover, Drover as Cursor } from "./drover.js";
export {
  AgentBusyError,
  AgentNotFoundError,
  AuthenticationError,
  ConfigurationError,
  CursorAgentError,
  CursorSdkError,
  CursorSdkError as DroverError,
  FeatureUnavailableError,
  IntegrationNotConnectedError,
  NetworkError,
  RateLimitError,
  UnknownAgentError,
  UnsupportedRunOperationError,
} from "./errors.js";
export type * from "./types/messages.js";
export type * from "./types/options.js";
// A bot's type of the same name is in `@drover/sdk/channels`.
export type { SendOptions } from "./types/options.js";
export type * from "./types/results.js";
export type * from "./types/updates.js";
