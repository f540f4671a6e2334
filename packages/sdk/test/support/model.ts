// A model on loopback that speaks Chat Completions. Each script answers one opening prompt, so
// that tests can share a model and run side by side.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

export interface Step {
  reasoning?: string;
  /** Sent a piece at a time. A promise among the pieces holds the reply until it settles. */
  text?: string | Array<string | Promise<unknown>>;
  call?: [name: string, args: object];
  /** An HTTP status to fail with. */
  status?: number;
  /** Closes the connection after the text. */
  breaksOff?: boolean;
}

interface Body {
  model: string;
  messages: Array<{ role: string; content: unknown }>;
  tools?: Array<{ function: { name: string } }>;
}

export interface Received {
  model: string;
  tools: string[];
  /** The contents of the messages in a role, each as JSON unless it is plain text. */
  said(role: "system" | "user" | "tool"): string[];
}

export interface Script {
  prompt: string;
  requests: Received[];
}

export const NEVER = new Promise<never>(() => {});

export function latch(): { opened: Promise<void>; open: () => void } {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

export class Model {
  readonly #scripts = new Map<string, Script & { steps: Step[] }>();
  readonly #server = createServer(async (request, response) => {
    const body = (await json(request)) as Body;
    const received = read(body);
    const script = this.#scripts.get(/Task \S{36}/.exec(received.said("user").join())?.[0] ?? "");
    script?.requests.push(received);
    await play(script?.steps.shift() ?? { text: "done" }, response);
  });

  async start(): Promise<string> {
    await once(this.#server.listen({ port: 0, host: "127.0.0.1", backlog: 1024 }), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/v1`;
  }

  /** After `steps`, the model says "done". Every reply counts 100 tokens in and 10 out. */
  script(...steps: Step[]): Script {
    const script = { prompt: `Task ${randomUUID()}`, requests: [], steps };
    this.#scripts.set(script.prompt, script);
    return script;
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }
}

function read({ model, messages, tools = [] }: Body): Received {
  const said = (role: string) =>
    messages
      .filter((message) => message.role === role)
      .map(({ content }) => (typeof content === "string" ? content : JSON.stringify(content)));
  return { model, tools: tools.map((tool) => tool.function.name), said };
}

async function play(step: Step, response: ServerResponse): Promise<void> {
  if (step.status) {
    response.writeHead(step.status).end('{"error":{"message":"no such luck"}}');
    return;
  }
  response.writeHead(200, { "content-type": "text/event-stream" });
  const send = (delta: object, more: object = {}, usage?: object) => {
    const chunk = { choices: [{ index: 0, delta, ...more }], usage };
    response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  };
  if (step.reasoning) send({ reasoning_content: step.reasoning });
  for (const piece of [step.text ?? []].flat()) {
    if (typeof piece === "string") send({ content: piece });
    else await piece;
  }
  if (step.breaksOff) {
    response.destroy();
    return;
  }
  if (step.call) {
    const call = { name: step.call[0], arguments: JSON.stringify(step.call[1]) };
    send({ tool_calls: [{ index: 0, id: randomUUID(), type: "function", function: call }] });
  }
  const usage = { prompt_tokens: 100, completion_tokens: 10 };
  send({}, { finish_reason: step.call ? "tool_calls" : "stop" }, usage);
  response.end("data: [DONE]\n\n");
}
