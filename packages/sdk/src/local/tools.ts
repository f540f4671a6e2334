// Serves custom tools to the bridge, on loopback and only to the holder of a token.

import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { toJson } from "../objects.js";
import type { SDKCustomTool, SDKJsonValue } from "../types/options.js";
import type * as wire from "../wire/bridge.js";

const ROUTE = "/sdk.v1.SdkCustomToolCallbackService/CallCustomTool";

export type Tools = Record<string, SDKCustomTool>;

interface Call {
  agentId: string;
  toolName: string;
  toolCallId?: string;
  args?: Record<string, SDKJsonValue>;
}

type Announce = (callback: wire.SetToolCallbackRequest) => Promise<unknown>;

export class ToolHost {
  /** The tools of each agent's latest run. */
  readonly byAgent = new Map<string, Tools>();
  readonly #announce: Announce;
  readonly #token = randomBytes(32).toString("hex");
  readonly #server = createServer((request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });
  #listening: Promise<unknown> | undefined;

  constructor(announce: Announce) {
    this.#announce = announce;
    // The run's stream is what keeps Node alive while a tool works.
    this.#server.unref().on("connection", (socket) => socket.unref());
  }

  /** No port is opened until some agent has a tool. */
  async listen(): Promise<void> {
    this.#listening ??= once(this.#server.listen(0, "127.0.0.1"), "listening").then(() => {
      const { port } = this.#server.address() as AddressInfo;
      return this.#announce({ url: `http://127.0.0.1:${port}`, authToken: this.#token });
    });
    await this.#listening;
  }

  close(): void {
    this.#server.close();
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const answer = (status: number, body: string) => {
      response.writeHead(status, { "content-type": "application/json" }).end(body);
    };
    const digest = (text = "") => createHash("sha256").update(text).digest();
    if (!timingSafeEqual(digest(request.headers.authorization), digest(`Bearer ${this.#token}`))) {
      return answer(401, '{"code":"unauthenticated"}');
    }
    if (request.url !== ROUTE) return answer(404, '{"code":"unimplemented"}');
    const abandoned = new AbortController();
    response.on("close", () => response.writableEnded || abandoned.abort());
    answer(200, await this.#execute((await json(request)) as Call, abandoned.signal));
  }

  async #execute({ agentId, toolName, toolCallId, args }: Call, signal: AbortSignal) {
    try {
      const tool = this.byAgent.get(agentId)?.[toolName];
      if (!tool) throw new Error(`the tool ${toolName} is no longer there`);
      const value = await tool.execute(args ?? {}, { toolCallId, signal });
      return toJson({ result: isEnvelope(value) ? value : { value: value ?? null } });
    } catch (error) {
      const text = error instanceof Error ? error.message : String(error);
      return toJson({ result: { content: [{ type: "text", text }], isError: true } });
    }
  }
}

/** Plain data may have a field called `content` too. */
function isEnvelope(value: unknown): boolean {
  const { content } = Object(value);
  const isBlock = (block?: { type?: unknown }) => block?.type === "text" || block?.type === "image";
  return Array.isArray(content) && content.every(isBlock) && content.length > 0;
}
