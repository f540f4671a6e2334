// Requests to `drover serve`.

import { setTimeout as sleep } from "node:timers/promises";
import {
  AuthenticationError,
  ConfigurationError,
  type CursorAgentError,
  describe,
  NetworkError,
  refusal,
} from "../errors.js";
import { compact, parseJson, toJson } from "../objects.js";
import { setting } from "../settings.js";
import type * as wire from "../wire/rest.js";

const RETRY_PAUSES_MS = [100, 500];

export interface Request {
  method?: "GET" | "POST" | "DELETE";
  query?: Record<string, string | number | boolean | undefined>;
  body?: object;
  /** With one, a request whose reply is lost is safe to send again. */
  idempotencyKey?: string;
  lastEventId?: string;
  signal?: AbortSignal;
}

/** A route, with each value escaped. */
export function route(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export class Server {
  readonly #url: string;
  readonly #key: string;

  constructor(apiKey: string | undefined) {
    this.#url = baseUrl(setting("url"));
    this.#key = (apiKey || setting("apiKey") || "").trim();
    // `fetch` would put a key that it cannot send into its error's message.
    if (!/^[!-~]+$/.test(this.#key)) {
      const message = this.#key
        ? "the API key has characters that no key has"
        : "no API key is set";
      const help = "Set DROVER_API_KEY or pass `apiKey`. An admin makes one with `drover key`.";
      throw new AuthenticationError(message, { code: "missing_api_key", help });
    }
  }

  async json<T>(path: string, request: Request = {}): Promise<T> {
    return (await this.exchange<T>(path, request)).body;
  }

  async exchange<T>(path: string, request: Request): Promise<{ body: T; requestId?: string }> {
    const isRepeatable = !request.method || request.idempotencyKey !== undefined;
    for (const pauseMs of isRepeatable ? RETRY_PAUSES_MS : []) {
      try {
        return await this.#once(path, request);
      } catch (error) {
        if (!(error instanceof NetworkError) || error.status !== undefined) throw error;
        await sleep(pauseMs);
      }
    }
    return this.#once(path, request);
  }

  /** Gives a successful reply, whose body is still to be read. */
  async open(path: string, request: Request): Promise<Response> {
    const { method, query = {}, body, idempotencyKey, lastEventId, signal } = request;
    const url = new URL(this.#url + path);
    for (const [name, value] of Object.entries(compact(query))) {
      url.searchParams.set(name, String(value));
    }
    const headers = compact({
      authorization: `Bearer ${this.#key}`,
      "x-cursor-client-type": "sdk",
      "content-type": body && "application/json",
      "idempotency-key": idempotencyKey && encodeURI(idempotencyKey),
      "last-event-id": lastEventId,
    }) as Record<string, string>;
    return this.#fetch(url, { method, headers, body: body && toJson(body), signal });
  }

  /** A signed link needs no key, so it gets none. */
  async download(link: string): Promise<Buffer> {
    const response = await this.#fetch(new URL(link), {});
    return Buffer.from(await response.arrayBuffer().catch((cause) => this.lost(cause)));
  }

  lost(cause: unknown): never {
    throw new NetworkError(`cannot reach the server at ${this.#url}: ${describe(cause)}`, {
      code: "connection_failed",
      isRetryable: true,
      cause,
    });
  }

  async #once<T>(path: string, request: Request): Promise<{ body: T; requestId?: string }> {
    const response = await this.open(path, request);
    const body = parseJson<T>(await response.text().catch((cause) => this.lost(cause)));
    if (body === undefined) {
      const help = "Check DROVER_URL.";
      throw new ConfigurationError(`${this.#url} is not a Drover server`, {
        code: "bad_url",
        help,
      });
    }
    return { body, requestId: response.headers.get("x-request-id") ?? undefined };
  }

  async #fetch(url: URL, init: RequestInit): Promise<Response> {
    const sent = fetch(url, { ...init, redirect: "manual" });
    const response = await sent.catch((cause) => this.lost(cause));
    if (response.ok) return response;
    throw await refusalOf(response, `${init.method ?? "GET"} ${url.origin}${url.pathname}`);
  }
}

function baseUrl(given: string | undefined): string {
  const help = "Set DROVER_URL to the address of `drover serve`, such as http://127.0.0.1:7433.";
  if (!given) throw new ConfigurationError("no server is set", { code: "missing_url", help });
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search) {
    const message = "the server's address must be an HTTP URL, with no login or query";
    throw new ConfigurationError(message, { code: "bad_url", help });
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

async function refusalOf(response: Response, endpoint: string): Promise<CursorAgentError> {
  const { status, headers } = response;
  const text = await response.text().catch(() => "");
  const error = parseJson<{ error?: Partial<wire.ErrorDetail> }>(text)?.error;
  const seconds = Number(headers.get("retry-after") ?? Number.NaN);
  return refusal(status, error?.message ?? `${endpoint} answered ${status}`, {
    status,
    endpoint,
    code: error?.code,
    help: error?.help ?? undefined,
    requestId: headers.get("x-request-id") ?? undefined,
    retryAfterMs: Number.isFinite(seconds) ? seconds * 1000 : undefined,
  });
}
