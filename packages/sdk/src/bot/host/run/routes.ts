// Answers a request to a custom channel.

import { unescape as decode } from "node:querystring";
import { type AuthPolicy, localDevStrict } from "../../channels/auth.js";
import type { ChannelDefinition, Route } from "../../channels/index.js";
import type { AuthContext } from "../../context.js";
import { type Checked, check } from "../../schema.js";
import { report } from "../project.js";
import type { HttpRequest, HttpResponse } from "../protocol.js";
import type { Scope } from "./services.js";
import { channelArgs } from "./sessions.js";

export function policiesOf(channel: ChannelDefinition): AuthPolicy[] {
  return [channel.auth ?? localDevStrict()].flat();
}

export async function answerRoute(scope: Scope, request: HttpRequest): Promise<HttpResponse> {
  const channel = scope.bot.channels.need(request.channel) as ChannelDefinition;
  try {
    return await toWire(await respond(scope, channel, request));
  } catch (error) {
    // The caller may be a stranger, so the reason goes only to the log.
    report(`The route ${request.method} ${request.path} of ${request.channel} threw`, error);
    return toWire(refuse(500, "handler_failed", "The handler failed. The bot's log says why."));
  }
}

async function toWire(response: Response): Promise<HttpResponse> {
  const body = Buffer.from(await response.arrayBuffer()).toString("base64");
  return { status: response.status, headers: [...response.headers], body };
}

function refuse(status: number, error: string, message: string): Response {
  return Response.json({ ok: false, error, message }, { status });
}

async function respond(scope: Scope, channel: ChannelDefinition, incoming: HttpRequest) {
  const { method, path, url, headers } = incoming;
  const bytes = Buffer.from(incoming.body, "base64");
  // A body can be read once, so each reader gets a request of its own.
  const fresh = () => {
    const body = method === "GET" || method === "HEAD" ? undefined : bytes;
    return new Request(url, { method, headers, body, signal: scope.call.signal });
  };

  const auth = await authenticate(channel, incoming, fresh);
  if (!auth)
    return refuse(401, "unauthorized", "No auth policy of this channel admits the request.");
  const matching = (channel.routes ?? []).filter((route) => parameters(route, path));
  const route = matching.find((route) => route.method === method);
  if (!route && matching.length === 0) return refuse(404, "not_found", "There is no such route.");
  if (!route) {
    const allowed = matching.map((route) => route.method).join(", ");
    const response = refuse(405, "method_not_allowed", `This route takes ${allowed}.`);
    response.headers.set("allow", allowed);
    return response;
  }

  const request = fresh();
  const query = await check(route.querySchema, fieldsOf(new URL(url).searchParams));
  if (!query.ok) return refuse(400, "invalid_query", query.message);
  const body = await readBody(route, bytes.toString(), request.headers.get("content-type") ?? "");
  if (!body.ok) return refuse(400, "invalid_body", body.message);

  const response = await route.handler(request, {
    ...channelArgs(scope, incoming.channel, { auth }),
    body: body.value,
    query: query.value,
    params: parameters(route, path) ?? {},
    auth,
    requestIp: incoming.peer ?? null,
    sessionUrls(_request, sessionId) {
      const page = new URL(`/agents/${encodeURIComponent(sessionId)}`, url).href;
      return { playgroundUrl: page, traceUrl: page };
    },
  });
  if (response instanceof Response) return response;
  throw new TypeError("a route's handler must return a Response");
}

async function authenticate(
  channel: ChannelDefinition,
  { caller, peer, isDev }: HttpRequest,
  fresh: () => Request,
): Promise<AuthContext | undefined> {
  if (caller && !channel.auth) return caller;
  for (const policy of policiesOf(channel)) {
    const principal = await policy(fresh(), { requestIp: peer ?? null, isDev });
    if (typeof principal?.principalId === "string") return principal;
  }
  return undefined;
}

/** `undefined` if the path is not the route's. */
function parameters(route: Route, path: string): Record<string, string> | undefined {
  const [pattern = [], steps = []] = [route.path, path].map((it) => it.split("/").filter(Boolean));
  if (pattern.length !== steps.length) return undefined;
  const found: Record<string, string> = {};
  for (const [index, wanted] of pattern.entries()) {
    const step = decode(steps[index] ?? "");
    if (wanted.startsWith(":")) found[wanted.slice(1)] = step;
    else if (wanted !== step) return undefined;
  }
  return found;
}

/** A name that is repeated gives a list. */
function fieldsOf(params: URLSearchParams): Record<string, unknown> {
  const fields = new Map<string, string[]>();
  for (const [name, value] of params) {
    if (!fields.has(name)) fields.set(name, []);
    fields.get(name)?.push(value);
  }
  return Object.fromEntries(
    [...fields].map(([name, all]) => [name, all.length > 1 ? all : all[0]]),
  );
}

/** JSON is taken whatever its type says, as `curl -d` calls everything a form. */
async function readBody(route: Route, text: string, type: string): Promise<Checked> {
  if (text === "") {
    const absent = await check(route.bodySchema, undefined);
    return absent.ok ? absent : check(route.bodySchema, {});
  }
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    if (type.includes("json")) return { ok: false, message: "The body is not JSON." };
    value = type.includes("x-www-form-urlencoded") ? fieldsOf(new URLSearchParams(text)) : text;
  }
  return check(route.bodySchema, value);
}
