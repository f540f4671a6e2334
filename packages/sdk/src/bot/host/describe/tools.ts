// Tools, and the connections that bring more of them.

import type {
  ConnectionDefinition,
  InlineConnection,
  RemoteConnection,
  StdioConnection,
} from "../../connections.js";
import type { ToolDefinition } from "../../tools.js";
import { asToolInput } from "../json-schema.js";
import type { ConnectionManifest, McpServer, ToolManifest } from "../protocol.js";
import * as is from "./rules.js";
import type { Source } from "./source.js";

const TOOL: is.Shape = {
  description: is.required(is.words),
  inputSchema: is.schema,
  outputSchema: is.schema,
  execution: is.oneOf("server", "agent"),
  effect: is.either(is.oneOf("read", "write", "idempotent"), is.callable),
  needsApproval: is.either(is.flag, is.callable),
  dryRunResult: is.callable,
  timeArgs: is.texts,
};
const SERVER_TOOL = { ...TOOL, execute: is.required(is.callable) };
const AGENT_TOOL = { ...TOOL, script: is.required(is.words) };

/** `prefix` is the tool's place within its definition. */
export async function describeTool(
  tool: ToolDefinition,
  source: Source,
  prefix = "",
): Promise<ToolManifest | undefined> {
  const shape = tool.execution === "agent" ? AGENT_TOOL : SERVER_TOOL;
  if (!source.check("defineTool", tool, shape, prefix)) return undefined;
  const { description, effect, needsApproval } = tool;
  const inputSchema = await source.schema(
    `${prefix}inputSchema`,
    tool.inputSchema ?? {},
    asToolInput,
  );
  const outputSchema = await source.schema(`${prefix}outputSchema`, tool.outputSchema);
  if (!inputSchema) return undefined;
  for (const name of tool.timeArgs ?? []) {
    if (Object.hasOwn(inputSchema.properties as object, name)) continue;
    source.error(`${prefix}timeArgs`, `\`timeArgs\` names \`${name}\`, which the input lacks`);
  }
  const fixedApproval = needsApproval ? "always" : "never";
  return {
    ...source.origin,
    description,
    inputSchema,
    outputSchema,
    effect: typeof effect === "function" ? "dynamic" : effect,
    needsApproval: typeof needsApproval === "function" ? "dynamic" : fixedApproval,
    script: tool.execution === "agent" ? tool.script : undefined,
    isHidden: false,
  };
}

const CONNECTION: is.Shape = {
  description: is.text,
  advertiseTools: is.flag,
  optional: is.flag,
  tools: is.texts,
  disallowedTools: is.texts,
  effects: is.oneOf("read"),
};
const REMOTE: is.Shape = {
  ...CONNECTION,
  url: is.required(is.words),
  headers: is.mapOf(is.text),
  oauth: is.flag,
  auth: is.callable,
};
const STDIO: is.Shape = {
  ...CONNECTION,
  command: is.required(is.words),
  args: is.texts,
  env: is.mapOf(is.text),
  cwd: is.text,
};

export function isInline(connection: ConnectionDefinition): connection is InlineConnection {
  return is.isObject(connection.tools);
}

/** The tools that its filters leave, by their short names. */
export function inlineTools(
  connection: InlineConnection,
  source: Source,
): [string, ToolDefinition][] {
  const shape = { ...CONNECTION, tools: is.mapOf(is.rule("an object", is.isObject)) };
  if (!source.check("defineConnection", connection, shape)) return [];
  return Object.entries(connection.tools).filter(
    ([name, tool]) =>
      !connection.disallowedTools?.includes(name) &&
      (!connection.effects || tool.effect === "read"),
  );
}

export function describeConnection(
  connection: Exclude<ConnectionDefinition, InlineConnection>,
  source: Source,
): Omit<ConnectionManifest, "isHidden"> | undefined {
  if ("cursorAccount" in connection || "agent" in connection) {
    const field = "agent" in connection ? "agent" : "cursorAccount";
    const help = "Connect to an MCP server by its `url` or its `command`.";
    source.lacks(
      field,
      `defineConnection.${field}`,
      connection.optional ? "warning" : "error",
      help,
    );
    return undefined;
  }
  if (!source.check("defineConnection", connection, "command" in connection ? STDIO : REMOTE)) {
    return undefined;
  }
  const { oauth = false, auth } = "url" in connection ? connection : {};
  if (oauth && auth) source.error("auth", "a connection takes `oauth` or `auth`, not both");
  return {
    ...source.origin,
    server: serverOf(connection),
    hasAuth: auth !== undefined,
    oauth,
    optional: connection.optional ?? false,
    tools: connection.tools && [...connection.tools],
    disallowedTools: [...(connection.disallowedTools ?? [])],
    readOnly: connection.effects === "read",
  };
}

export function serverOf(connection: RemoteConnection | StdioConnection): McpServer {
  if ("url" in connection) return { url: connection.url, headers: connection.headers ?? {} };
  const { command, args = [], env = {}, cwd } = connection;
  return { command, args: [...args], env, cwd };
}
