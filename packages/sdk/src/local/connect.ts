// The Connect protocol with JSON, as far as a client of the bridge needs it.

import { type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import {
  type CursorAgentError,
  CursorSdkError,
  describe,
  NetworkError,
  refusal,
} from "../errors.js";
import { parseJson, toJson } from "../objects.js";

const HEAD_BYTES = 5;
const LAST_FRAME = 2;

/** The HTTP status that stands for each of Connect's codes. Any other is a 500. */
const STATUSES: Record<string, number> = {
  invalid_argument: 400,
  failed_precondition: 400,
  out_of_range: 400,
  unauthenticated: 401,
  permission_denied: 403,
  not_found: 404,
  already_exists: 409,
  aborted: 409,
  resource_exhausted: 429,
  unimplemented: 501,
};

interface ConnectError {
  code?: string;
  message?: string;
  details?: Array<{ debug?: { code?: string; message?: string; help?: string } }>;
}

export interface Endpoint {
  url: string;
  token: string;
}

export async function unary<T>(endpoint: Endpoint, method: string, message: object): Promise<T> {
  try {
    const response = await post(endpoint, method, "application/json", toJson(message));
    return JSON.parse(await text(response));
  } catch (error) {
    throw typed(error, method);
  }
}

export async function* stream<T>(
  endpoint: Endpoint,
  method: string,
  message: object,
  signal?: AbortSignal,
): AsyncGenerator<T, void> {
  try {
    const body = frame(toJson(message));
    const response = await post(endpoint, method, "application/connect+json", body, signal);
    for await (const { flags, payload } of frames(response)) {
      if (!(flags & LAST_FRAME)) yield JSON.parse(payload);
      else if (parseJson<{ error?: ConnectError }>(payload)?.error) {
        throw refusalOf(JSON.parse(payload).error, method);
      }
    }
  } catch (error) {
    throw typed(error, method);
  }
}

// Not `fetch`, which a program may have pointed at a proxy that must not see the token.
async function post(
  { url, token }: Endpoint,
  method: string,
  type: string,
  body: string | Buffer,
  signal?: AbortSignal,
): Promise<IncomingMessage> {
  const headers = {
    authorization: `Bearer ${token}`,
    "content-type": type,
    "connect-protocol-version": "1",
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const options = { method: "POST", headers, signal, agent: false };
    request(`${url}/${method}`, options, resolve).on("error", reject).end(body);
  });
  if (response.statusCode === 200) return response;
  const fallback = { message: `the bridge answered ${response.statusCode}` };
  throw refusalOf(parseJson<ConnectError>(await text(response)) ?? fallback, method);
}

function frame(payload: string): Buffer {
  const head = Buffer.alloc(HEAD_BYTES);
  head.writeUInt32BE(Buffer.byteLength(payload), 1);
  return Buffer.concat([head, Buffer.from(payload)]);
}

async function* frames(chunks: AsyncIterable<Buffer>) {
  let held: Buffer[] = [];
  let [size, wanted] = [0, HEAD_BYTES];
  for await (const chunk of chunks) {
    held.push(chunk);
    size += chunk.length;
    if (size < wanted) continue;
    let bytes = Buffer.concat(held);
    for (;;) {
      wanted = HEAD_BYTES + (bytes.length < HEAD_BYTES ? 0 : bytes.readUInt32BE(1));
      if (bytes.length < wanted) break;
      yield { flags: bytes.readUInt8(0), payload: bytes.toString("utf8", HEAD_BYTES, wanted) };
      bytes = bytes.subarray(wanted);
    }
    [held, size] = [[bytes], bytes.length];
  }
}

function refusalOf(error: ConnectError, endpoint: string): CursorAgentError {
  const { code = error.code, message = error.message, help } = error.details?.[0]?.debug ?? {};
  const status = STATUSES[error.code ?? ""] ?? 500;
  return refusal(status, message ?? "the bridge failed", { code, help, endpoint });
}

function typed(cause: unknown, endpoint: string): CursorSdkError {
  if (cause instanceof CursorSdkError) return cause;
  const details = { code: "connection_failed", isRetryable: true, endpoint, cause };
  return new NetworkError(`cannot reach the bridge: ${describe(cause)}`, details);
}
