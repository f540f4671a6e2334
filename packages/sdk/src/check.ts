// No option is dropped in silence. One of Cursor's that Drover can do without is a warning, and any
// other that it cannot honour is an error. Values are judged by the bridge or the server.

import { ConfigurationError, warn } from "./errors.js";
import type {
  AgentOptions,
  ModelSelection,
  RuntimeName,
  SDKUserMessage,
  SendOptions,
} from "./types/options.js";

type Check = (value: unknown, path: string) => void;

export function invalid(message: string, help?: string): ConfigurationError {
  return new ConfigurationError(message, { code: "validation_error", help });
}

export function unsupported(path: string, help: string): ConfigurationError {
  return new ConfigurationError(`\`${path}\` is not supported`, {
    code: "unsupported_option",
    help,
  });
}

function is(what: string, holds: (value: unknown) => boolean): Check {
  return (value, path) => {
    if (!holds(value)) throw invalid(`\`${path}\` must be ${what}`);
  };
}

const isObject = (value: unknown) => typeof value === "object" && !!value && !Array.isArray(value);
const object = is("an object", isObject);
const text = is("a string", (value) => typeof value === "string");
const name = is("a string that is not empty", (value) => typeof value === "string" && !!value);
const flag = is("true or false", (value) => typeof value === "boolean");
const callback = is("a function", (value) => typeof value === "function");
const amount = is("a number above zero", (value) => Number.isFinite(value) && Number(value) > 0);
const count = is("a whole number", (value) => Number.isSafeInteger(value) && Number(value) >= 0);

function oneOf(...choices: string[]): Check {
  return is(`one of ${choices.join(", ")}`, (value) => choices.includes(value as string));
}

function list(item: Check): Check {
  return (value, path) => {
    is("an array", Array.isArray)(value, path);
    for (const [index, each] of (value as unknown[]).entries()) item(each, `${path}[${index}]`);
  };
}

function record(item: Check): Check {
  return (value, path) => {
    object(value, path);
    for (const [key, each] of Object.entries(value as object)) item(each, `${path}.${key}`);
  };
}

function shape(fields: Record<string, Check>, required: string[] = []): Check {
  return (value, path) => {
    object(value, path || "options");
    const given = value as Record<string, unknown>;
    for (const key of new Set([...Object.keys(given), ...required])) {
      if (given[key] === undefined && !required.includes(key)) continue;
      const inner = path ? `${path}.${key}` : key;
      const check = Object.hasOwn(fields, key) ? fields[key] : undefined;
      if (!check) throw invalid(`there is no option \`${inner}\``, "Check its spelling.");
      check(given[key], inner);
    }
  };
}

function refused(help: string): Check {
  return (value, path) => {
    if (value !== null) throw unsupported(path, help);
  };
}

const warned = new Set<string>();

/** Warns once a process, unless the value asks for nothing. */
function ignored(why: string, harmless: unknown = null): Check {
  return (value, path) => {
    const isEmpty = Array.isArray(value) && value.length === 0;
    if (value === harmless || isEmpty || warned.has(path)) return;
    warned.add(path);
    warn(`\`${path}\` is ignored. ${why}`);
  };
}

function orElse(other: unknown, check: Check): Check {
  return (value, path) => value === other || check(value, path);
}

const MODEL_SETTINGS = 'A model\'s settings go under `[models."provider/model"]` in config.toml.';
const model = shape(
  { id: name, params: ignored(MODEL_SETTINGS), maxMode: ignored(MODEL_SETTINGS, false) },
  ["id"],
);
const mode = oneOf("agent", "plan", "ask");
const store = refused("Local agents are kept in Drover's own database. DROVER_HOME moves it.");
const teamId = ignored("A Drover server is one team.");
const runtime = oneOf("local", "cloud");
/** One that is copied from an unset variable is left out. */
const strings = record(orElse(undefined, text));

const stdioServer = shape(
  { type: oneOf("stdio"), command: name, args: list(text), env: strings, cwd: name },
  ["command"],
);
const auth = shape({ CLIENT_ID: name, CLIENT_SECRET: text, scopes: list(text) }, ["CLIENT_ID"]);
const httpServer = shape({ type: oneOf("http", "sse"), url: name, headers: strings, auth });
const mcpServers = record((server, path) =>
  (isObject(server) && "url" in (server as object) ? httpServer : stdioServer)(server, path),
);

const jsonSchema = is(
  "a JSON Schema (for Zod, use `z.toJSONSchema`)",
  (value) => isObject(value) && !("safeParse" in (value as object)),
);
const annotations = shape({
  title: text,
  readOnlyHint: flag,
  destructiveHint: flag,
  idempotentHint: flag,
  openWorldHint: flag,
});
const schemas = { inputSchema: jsonSchema, outputSchema: jsonSchema };
const customTools = record(
  shape({ description: text, ...schemas, annotations, execute: callback }, ["execute"]),
);

const subagent = shape(
  {
    description: name,
    prompt: name,
    model: orElse("inherit", model),
    mcpServers: ignored("A subagent has its parent's MCP servers."),
  },
  ["description", "prompt"],
);

const agentOptions = shape({
  model,
  apiKey: text,
  name,
  agentId: name,
  idempotencyKey: name,
  teamId,
  mode,
  mcpServers,
  agents: record(subagent),
  tools: list(name),
  disallowedTools: list(name),
  systemPrompt: name,
  limits: shape({ timeoutMs: count, maxCostUsd: amount, maxTokens: count }),
  tuned: flag,
  local: shape({
    cwd: (value, path) => (Array.isArray(value) ? list(name) : name)(value, path),
    dirs: list(name),
    settingSources: list(oneOf("project", "user", "team", "mdm", "plugins", "all")),
    trust: flag,
    sandboxOptions: shape({ enabled: flag }),
    autoReview: flag,
    customTools,
    enableAgentRetries: ignored("A model call that fails is always tried again.", true),
    store,
    fs: refused("Tools work on the real files of `local.cwd`."),
  }),
  cloud: shape({
    repos: list(shape({ url: name, startingRef: text, prUrl: text })),
    env: shape({ type: oneOf("cloud", "pool", "machine"), name }),
    branchName: name,
    workOnCurrentBranch: flag,
    autoCreatePR: flag,
    skipReviewerRequest: flag,
    openAsCursorGithubApp: ignored("The server acts as the account in its config.toml.", false),
    envVars: strings,
    metadata: strings,
  }),
});

const sendOptions = shape({
  model,
  mode,
  mcpServers,
  idempotencyKey: name,
  cloud: shape({ envVars: strings }),
  local: shape({ force: flag, customTools }),
  onDelta: callback,
  onStep: callback,
});

const image = shape({ url: name, data: name, mimeType: name, dimension: object });
const userMessage = shape({ text, images: list(image) }, ["text"]);

const lookUp = { apiKey: text, runtime, cwd: name, store, teamId };
const paging = { limit: count, cursor: text };

const CALLS = {
  account: shape({ apiKey: text, teamId }),
  models: shape({ apiKey: text, teamId, runtime }),
  agent: shape(lookUp),
  agents: shape({ ...lookUp, ...paging, prUrl: name, includeArchived: flag }),
  run: shape({ ...lookUp, agentId: name }),
  runs: shape({ ...lookUp, ...paging }),
  messages: shape({ ...lookUp, limit: count, offset: count }),
  usage: shape({ ...lookUp, runId: name }),
  configure: shape({
    url: orElse(null, name),
    apiKey: orElse(null, name),
    local: shape({
      binary: orElse(null, name),
      store,
      useHttp1ForAgent: orElse(null, flag),
      workspaceScanCacheTtlMs: ignored("Every run reads its workspace afresh."),
    }),
  }),
};

export function checkOptions(call: keyof typeof CALLS, options: unknown): void {
  CALLS[call](options, "");
}

export function checkId(id: unknown, path: string): void {
  name(id, path);
}

export function checkAgentOptions(options: AgentOptions): void {
  agentOptions(options, "");
  if (options.local && options.cloud) throw invalid("give `local` or `cloud`, not both");
}

export function checkSendOptions(options: SendOptions, agent: RuntimeName): void {
  sendOptions(options, "");
  const other = agent === "local" ? "cloud" : "local";
  if (Object.values(options[other] ?? {}).some((value) => value !== undefined && value !== false)) {
    throw unsupported(other, `This is a ${agent} agent.`);
  }
}

export function toUserMessage(given: string | SDKUserMessage): SDKUserMessage {
  const message = typeof given === "string" ? { text: given } : given;
  userMessage(message, "message");
  if (!message.text.trim()) throw invalid("the prompt is empty");
  return message;
}

/** `undefined` leaves the choice to config.toml. */
export function modelOf(selection: ModelSelection | undefined): { id: string } | undefined {
  const id = selection?.id;
  return id === undefined || id === "auto" || id === "default" ? undefined : { id };
}
