// How a call fails. A run that fails is no error: its result says so.

import { compact } from "./objects.js";

export interface ErrorDetails {
  code?: string;
  status?: number;
  help?: string;
  isRetryable?: boolean;
  requestId?: string;
  retryAfterMs?: number;
  /** The route or the bridge's method that failed. */
  endpoint?: string;
  cause?: unknown;
}

export class CursorSdkError extends Error {
  override name = "CursorSdkError";
  /** Stable, such as `invalid_model`, `folder_not_found` or `binary_not_found`. */
  declare readonly code?: string;
  /** The server's HTTP status. */
  declare readonly status?: number;
  /** What to do next. The message ends with it. */
  declare readonly help?: string;
  declare readonly helpUrl?: string;
  readonly isRetryable: boolean;
  declare readonly requestId?: string;
  declare readonly retryAfterMs?: number;
  declare readonly endpoint?: string;
  declare readonly operation?: string;

  constructor(message: string, { cause, isRetryable = false, ...details }: ErrorDetails = {}) {
    super(details.help ? `${message}\n${details.help}` : message, cause ? { cause } : {});
    this.isRetryable = isRetryable;
    Object.assign(this, compact(details));
  }
}

export class CursorAgentError extends CursorSdkError {
  override name = "CursorAgentError";
}

/** Something in the call, or in the settings, has to change. */
export class ConfigurationError extends CursorAgentError {
  override name = "ConfigurationError";
}

export class AgentNotFoundError extends ConfigurationError {
  override name = "AgentNotFoundError";
}

export class IntegrationNotConnectedError extends ConfigurationError {
  override name = "IntegrationNotConnectedError";
  declare readonly provider?: string;
}

export class UnsupportedRunOperationError extends ConfigurationError {
  override name = "UnsupportedRunOperationError";
  override readonly operation: string;

  constructor(operation: string, reason: string) {
    super(`\`${operation}\` is not supported`, { code: "unsupported_operation", help: reason });
    this.operation = operation;
  }
}

export class AuthenticationError extends CursorAgentError {
  override name = "AuthenticationError";
}

export class AgentBusyError extends CursorAgentError {
  override name = "AgentBusyError";
}

export class FeatureUnavailableError extends CursorAgentError {
  override name = "FeatureUnavailableError";
}

export class RateLimitError extends CursorAgentError {
  override name = "RateLimitError";
}

/** The server or the bridge could not be reached, or failed. */
export class NetworkError extends CursorAgentError {
  override name = "NetworkError";
}

export class UnknownAgentError extends CursorAgentError {
  override name = "UnknownAgentError";
}

const BY_CODE = new Map<string | undefined, typeof CursorAgentError>([
  ["agent_busy", AgentBusyError],
  ["agent_not_found", AgentNotFoundError],
  ["feature_unavailable", FeatureUnavailableError],
  ["integration_not_connected", IntegrationNotConnectedError],
]);

/** The error for a reply with this HTTP status. */
export function refusal(status: number, message: string, details: ErrorDetails): CursorAgentError {
  const isRetryable = status === 408 || status === 429 || (status >= 500 && status !== 501);
  const Kind = BY_CODE.get(details.code) ?? kindOf(status);
  return new Kind(message, { isRetryable, ...details });
}

function kindOf(status: number): typeof CursorAgentError {
  if (status === 401) return AuthenticationError;
  if (status === 429) return RateLimitError;
  if (status === 408 || status >= 500) return NetworkError;
  return status === 403 || status < 400 ? UnknownAgentError : ConfigurationError;
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof CursorSdkError && error.code === code;
}

/** The innermost message, as `fetch` says only "fetch failed". */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  if (error instanceof AggregateError && !error.message) return describe(error.errors[0]);
  return error.cause instanceof Error ? describe(error.cause) : error.message;
}

export function warn(message: string): void {
  process.emitWarning(message, "DroverWarning");
}
