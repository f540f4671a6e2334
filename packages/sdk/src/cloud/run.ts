// A run on a server, and its stream of events.

import { randomUUID } from "node:crypto";
import { hasCode, refusal } from "../errors.js";
import { compact } from "../objects.js";
import type { Piece, RunSource, RunState } from "../runtime.js";
import type { SDKMessage, SDKStatusMessage, SDKToolUseMessage } from "../types/messages.js";
import type { SDKUserMessage } from "../types/options.js";
import type { InteractionUpdate } from "../types/updates.js";
import type * as wire from "../wire/rest.js";
import { runState } from "./objects.js";
import { route, type Server } from "./server.js";
import { serverEvents } from "./sse.js";
import { Steps } from "./steps.js";

/** The server speaks every 15 seconds, so a longer silence is a dead connection. */
const SILENCE_MS = 50_000;

type Body<Message = SDKMessage> = Message extends unknown
  ? Omit<Message, "agent_id" | "run_id">
  : never;

type CallEvent = Pick<SDKToolUseMessage, "name" | "status" | "args" | "truncated"> & {
  callId: string;
  result?: { error?: unknown };
};

export class CloudRun implements RunSource {
  readonly state: RunState;
  readonly #server: Server;
  readonly #path: string;
  readonly #steps = new Steps();
  /** What has been announced, as each connection opens with the status again. */
  readonly #told = new Set<string>();

  constructor(server: Server, run: wire.Run, requestId?: string) {
    this.state = { ...runState(run), requestId };
    this.#server = server;
    this.#path = route`/v1/agents/${run.agentId}/runs/${run.id}`;
  }

  async *follow(after: string | undefined, signal: AbortSignal): AsyncGenerator<Piece> {
    if (!this.#told.has("init")) {
      yield this.#once("init", { type: "system", subtype: "init", model: this.state.model });
    }
    // A plain event shares its id with the update that follows it, so it waits for that one.
    let held: Body[] = [];
    for await (const { id, event, data } of serverEvents(this.#chunks(after, signal))) {
      const body = JSON.parse(data);
      switch (event) {
        case "assistant":
          held = [{ type: "assistant", message: { role: "assistant", content: text(body.text) } }];
          break;
        case "thinking":
          held = [{ type: "thinking", text: body.text }];
          break;
        case "tool_call":
          held = [toolCall(body)];
          break;
        case "interaction_update": {
          const piece = this.#piece(...held.splice(0), ...messagesOf(body));
          yield { ...piece, offset: id, update: body, steps: this.#steps.add(body) };
          break;
        }
        case "retry":
          this.#steps.dropReply();
          break;
        case "warning": {
          const warning = { status: "RUNNING", message: body.text, warning: true } as const;
          yield { ...this.#piece({ type: "status", ...warning }), offset: id };
          break;
        }
        case "request": {
          const request = { request_id: body.requestId, text: body.text };
          yield { ...this.#piece({ type: "request", ...request }), offset: id };
          break;
        }
        case "status":
          yield this.#status(body.status);
          break;
        case "result":
        case "done":
          yield await this.#end();
          return;
        case "error":
          // The next connection's status says whether the trouble lasts.
          throw refusal(503, body.message, { code: body.code });
        default:
          yield {};
      }
    }
  }

  async cancel(): Promise<RunState> {
    await this.#server.json(`${this.#path}/cancel`, { method: "POST" }).catch((error) => {
      if (!hasCode(error, "run_not_cancellable")) throw error;
    });
    return runState(await this.#server.json(this.#path));
  }

  async steer(prompt: SDKUserMessage): Promise<boolean> {
    // The server would make it a run of its own, or hand it to a later one.
    if (runState(await this.#server.json(this.#path)).status !== "running") return false;
    const body: wire.CreateRun = { prompt, delivery: "steer" };
    const path = route`/v1/agents/${this.state.agentId}/runs`;
    await this.#server.json(path, { method: "POST", body, idempotencyKey: randomUUID() });
    return true;
  }

  async *#chunks(lastEventId: string | undefined, signal: AbortSignal): AsyncGenerator<Uint8Array> {
    signal.throwIfAborted();
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    const patiently = <T>(work: Promise<T>) => {
      const timer = setTimeout(() => connection.abort(new Error("it went silent")), SILENCE_MS);
      return work.finally(() => clearTimeout(timer));
    };
    signal.addEventListener("abort", hangUp);
    try {
      const request = { lastEventId, signal: connection.signal };
      const response = await patiently(this.#server.open(`${this.#path}/stream`, request));
      const reader = response.body?.getReader();
      while (reader) {
        const next = await patiently(reader.read()).catch((cause) => this.#server.lost(cause));
        if (next.done) return;
        yield next.value;
      }
    } finally {
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
  }

  /** An end is announced last, even by a connection that opens after it. */
  #status(status: SDKStatusMessage["status"]): Piece {
    const isActive = status === "CREATING" || status === "RUNNING";
    return isActive ? this.#once(status, { type: "status", status }) : {};
  }

  async #end(): Promise<Piece> {
    const run = await this.#server.json<wire.Run>(this.#path);
    const end = runState(run);
    const last = this.#piece({ type: "status", status: run.status, message: end.error?.message });
    return { ...last, end };
  }

  #once(key: string, body: Body): Piece {
    if (this.#told.has(key)) return {};
    this.#told.add(key);
    return this.#piece(body);
  }

  #piece(...bodies: Body[]): Piece {
    const ids = { agent_id: this.state.agentId, run_id: this.state.id };
    return { messages: bodies.map((body) => compact({ ...body, ...ids })) };
  }
}

function text(text: string) {
  return [{ type: "text" as const, text }];
}

function toolCall({ callId, status, ...call }: CallEvent): Body {
  const hasFailed = call.result?.error !== undefined;
  return { type: "tool_call", call_id: callId, ...call, status: hasFailed ? "error" : status };
}

/** The messages that have no plain event. */
function messagesOf(update: InteractionUpdate): Body[] {
  switch (update.type) {
    case "user-message-appended":
      return [{ type: "user", message: { role: "user", content: text(update.userMessage.text) } }];
    case "thinking-completed":
      return [{ type: "thinking", text: "", thinking_duration_ms: update.thinkingDurationMs }];
    case "turn-ended":
      return update.usage ? [{ type: "usage", usage: update.usage }] : [];
    case "summary-completed":
      return [{ type: "summary", status: "completed" }];
    default:
      return [];
  }
}
