import type { SessionInfo } from "./context.js";
import { type Awaitable, define, type Untyped } from "./definition.js";
import type { Schema } from "./schema.js";
import type { ToolContext, ToolEffect } from "./tools.js";

interface ConnectionBase {
  description?: string;
  /** The model always sees a connection's tools by name. */
  advertiseTools?: boolean;
  /** A turn goes on if the server cannot be reached. */
  optional?: boolean;
  disallowedTools?: readonly string[];
  /** Only the tools that are marked read-only. */
  effects?: "read";
}

interface ServerConnection extends ConnectionBase {
  /** Only these tools. */
  tools?: readonly string[];
}

export interface RemoteConnection extends ServerConnection {
  url: string;
  /** `${NAME}` stands for a secret. */
  headers?: Record<string, string>;
  oauth?: boolean;
  /** Asked before each turn. Its headers go over the others. */
  auth?: (session: SessionInfo) => Awaitable<{ headers: Record<string, string> }>;
}

export interface StdioConnection extends ServerConnection {
  command: string;
  args?: readonly string[];
  /** `${NAME}` stands for a secret. */
  env?: Record<string, string>;
  cwd?: string;
}

export interface InlineTool {
  description: string;
  inputSchema?: Schema;
  effect?: ToolEffect;
  execute(input: Untyped, context: ToolContext): unknown;
}

export interface InlineConnection extends ConnectionBase {
  tools: Record<string, InlineTool>;
}

/** Not supported. */
export interface AccountConnection extends ServerConnection {
  cursorAccount: true;
  servers?: "*" | readonly string[];
  credentials?: "shared" | "individual";
}

/** Not supported. */
export interface PeerConnection extends ServerConnection {
  agent: string;
}

export type ConnectionDefinition =
  RemoteConnection | StdioConnection | InlineConnection | AccountConnection | PeerConnection;

export function defineConnection(connection: ConnectionDefinition): ConnectionDefinition {
  return define("connection", connection);
}
