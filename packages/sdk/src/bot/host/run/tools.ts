// Runs a tool, and puts what it returns or throws into words for the model.

import { setTimeout as sleep } from "node:timers/promises";
import type { Untyped } from "../../definition.js";
import { type Checked, check } from "../../schema.js";
import type { ToolContext, ToolDefinition, ToolEffect } from "../../tools.js";
import { failure, project, report } from "../project.js";
import type { Content, Requests, ToolCall, ToolResult } from "../protocol.js";
import { refusal } from "../rpc.js";
import { artifactsOf, hostOf, type Scope } from "./services.js";
import { getSession, send, sessionOf, steerOf } from "./sessions.js";

const ATTEMPTS = 3;
const FIRST_WAIT_MS = 200;
const PASSING_CODES = /^(ECONNRESET|ETIMEDOUT|EPIPE|EAI_AGAIN|UND_ERR_(SOCKET|\w+_TIMEOUT))$/;
const INSTANT = /^\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)$/;

export async function judgeTool({ bot }: Scope, { name, input }: Requests["tool.judge"]["params"]) {
  const tool = bot.tools.need(name);
  const checked = await check(tool.inputSchema, input ?? {});
  if (!checked.ok) throw refusal("invalid_input", `Invalid input: ${checked.message}`);
  const { needsApproval } = tool;
  const asks =
    typeof needsApproval === "function"
      ? await needsApproval(checked.value as Untyped)
      : needsApproval;
  return { effect: await effectOf(tool, checked.value), needsApproval: Boolean(asks) };
}

async function effectOf({ effect }: ToolDefinition, input: Untyped): Promise<ToolEffect> {
  const said = typeof effect === "function" ? await effect(input) : effect;
  return said === "read" || said === "idempotent" ? said : "write";
}

export async function callTool(scope: Scope, request: ToolCall): Promise<ToolResult> {
  const tool = scope.bot.tools.need(request.name);
  try {
    const checked = await checkInput(tool, request);
    if (!checked.ok) {
      const content = [text(`Invalid input: ${checked.message}`)];
      return { content, isError: true, isInvalidInput: true };
    }
    const input: Untyped = checked.value;
    if (request.stub) {
      return resultOf(
        tool.dryRunResult ? await tool.dryRunResult(input) : "Operation acknowledged.",
      );
    }
    if (tool.execution === "agent") throw new Error("this tool runs only in a session's workspace");
    const context = contextOf(scope, request);
    for (let attempt = 1; ; attempt += 1) {
      try {
        return resultOf(await tool.execute(input, context));
      } catch (error) {
        const mayRepeat = attempt < ATTEMPTS && isPassing(error);
        if (!mayRepeat || (await effectOf(tool, input)) === "write") throw error;
        report(`The tool ${request.name} is tried again`, error);
        await sleep(FIRST_WAIT_MS * attempt, undefined, { signal: scope.call.signal });
      }
    }
  } catch (error) {
    if (!scope.call.signal.aborted) report(`The tool ${request.name} threw`, error);
    const { message, file, line } = failure(error);
    return { content: [text(message)], isError: true, file, line };
  }
}

async function checkInput(tool: ToolDefinition, { input, session }: ToolCall): Promise<Checked> {
  const { asOf } = session;
  for (const name of asOf ? (tool.timeArgs ?? []) : []) {
    const value = String((input as Untyped)?.[name]);
    if (INSTANT.test(value) && Date.parse(value) <= Date.parse(asOf ?? "")) continue;
    return { ok: false, message: `${name}: must be a time with its zone, no later than ${asOf}` };
  }
  return check(tool.inputSchema, input ?? {});
}

function isPassing(error: Untyped): boolean {
  return [error, error?.cause].some(
    (it) =>
      it?.isRetryable === true ||
      it?.name === "TimeoutError" ||
      [408, 429, 502, 503, 504].includes(it?.status ?? it?.statusCode) ||
      PASSING_CODES.test(String(it?.code)),
  );
}

function contextOf(scope: Scope, request: ToolCall): ToolContext {
  const session = sessionOf(request.session);
  const stored = ["", request.callId].includes(session.id) ? undefined : session;
  const context: Omit<ToolContext, "workspaceDir"> = {
    toolCallId: request.callId,
    session,
    approvedBy: request.approvedBy ?? undefined,
    stateRoot: project.stateRoot,
    host: hostOf(scope, stored),
    artifacts: artifactsOf(scope, stored),
    signal: scope.call.signal,
    now: () => new Date(session.asOf ?? Date.now()),
    send: (channelId, message, options) =>
      send(scope, channelId, message, { auth: session.auth, ...options }),
    getSession: (channelId, sessionId) => getSession(scope, channelId, sessionId),
    steer: stored ? steerOf(scope, stored.id) : async () => "no_turn",
  };
  if (request.workspaceDir) return { ...context, workspaceDir: request.workspaceDir };
  // Not enumerable, so that only code which asks for it by name fails.
  return Object.defineProperty(context as ToolContext, "workspaceDir", {
    get() {
      throw new Error("this call has no `ctx.workspaceDir`: keep files in `ctx.host.files`");
    },
  });
}

const text = (text: string): Content => ({ type: "text", text });

function resultOf(value: Untyped): ToolResult {
  if (typeof value === "string") return { content: [text(value)], isError: false, output: value };
  const json = JSON.stringify(value ?? null, (_key, it) => (typeof it === "bigint" ? `${it}` : it));
  const output = JSON.parse(json ?? "null");
  if (!isEnvelope(output)) return { content: [text(json ?? "null")], isError: false, output };
  const content = output.content.map(contentOf);
  return { content, isError: output.isError === true, output: output.structuredContent ?? output };
}

/** A result of the author's own that merely has a field named `content` is not one. */
function isEnvelope(value: Untyped): boolean {
  const fields = ["content", "isError", "structuredContent", "_meta"];
  return (
    Array.isArray(value?.content) &&
    value.content.every((part: Untyped) => typeof part?.type === "string") &&
    Object.keys(value).every((name) => fields.includes(name))
  );
}

function contentOf(part: Untyped): Content {
  const { type, data, mimeType } = part;
  if (type === "image" && typeof data === "string" && typeof mimeType === "string") {
    return { type, data, mimeType };
  }
  return text(type === "text" ? String(part.text) : JSON.stringify(part));
}
