// Requests in both directions, over stdin and stdout.

import { AsyncLocalStorage } from "node:async_hooks";
import type { Awaitable } from "../definition.js";
import { takePrinted } from "./printing.js";
import { failure, report } from "./project.js";
import type {
  Callbacks,
  Failure,
  PrintedFrame,
  RequestFrame,
  Requests,
  ResponseFrame,
} from "./protocol.js";

export type Back = <M extends keyof Callbacks>(
  method: M,
  params: Callbacks[M]["params"],
) => Promise<Callbacks[M]["result"]>;

export type Methods = {
  [M in keyof Requests]?: (
    params: Requests[M]["params"],
    call: Call,
  ) => Awaitable<Requests[M]["result"]>;
};

/** An error with a code for the other side. */
export function refusal(code: string | undefined, message: string): Error {
  return Object.assign(new Error(message), { code });
}

const running = new AsyncLocalStorage<Call>();
const unanswered = new Map<number, Call>();
const awaited = new Map<number, (frame: ResponseFrame) => void>();
let lastId = 0;
let writeOut: NodeJS.WriteStream["write"];
let finishLine: () => void;

function write(frame: RequestFrame | ResponseFrame | PrintedFrame): void {
  let text = JSON.stringify(frame);
  // Half of a surrogate pair, which `slice` can leave, is no text that Drover could read.
  if (text.includes("\\ud")) {
    text = text.replace(/\\(\\|ud[89a-f]..)/g, (found) => (found.length > 2 ? "\ufffd" : found));
  }
  // The first newline ends whatever a child process or `writeSync(1, ...)` left unfinished.
  writeOut(`\n${text}\n`);
}

/** One request of Drover's, and the work that descends from it. */
export class Call {
  readonly #request: RequestFrame;
  readonly #abort = new AbortController();
  #state: "answering" | "background" | "over" = "answering";
  #pending = 0;
  #failure?: Failure;

  constructor(request: RequestFrame) {
    this.#request = request;
  }

  get signal(): AbortSignal {
    return this.#abort.signal;
  }

  /**
   * Calls Drover for the request that is running. That need not be this one: a client that a module
   * keeps from an earlier call must not lend that call's rights to the next.
   */
  readonly back: Back = (method, params) => {
    const current = running.getStore();
    return (current && current.#state !== "over" ? current : this).#ask(method, params) as never;
  };

  readonly waitUntil = (work: Promise<unknown>): void => {
    this.#pending += 1;
    Promise.resolve(work)
      .catch((error) => {
        report("Work in the background failed", error);
        this.#failure ??= failure(error);
      })
      .finally(() => this.#release());
  };

  async #ask(method: string, params: unknown): Promise<unknown> {
    if (this.#state === "over") {
      this.signal.throwIfAborted();
      throw refusal("scope_ended", `${method} came after its handler had ended: use \`waitUntil\``);
    }
    const id = ++lastId;
    write({ id, method, scope: this.#request.scope, params });
    this.#pending += 1;
    const { result, error } = await new Promise<ResponseFrame>((done) => awaited.set(id, done));
    this.#release();
    if (error) throw refusal(error.code ?? undefined, error.message);
    return result ?? null;
  }

  #release(): void {
    this.#pending -= 1;
    if (this.#state !== "background") return;
    // What was waiting for that answer may be about to ask again.
    setImmediate(() => {
      if (this.#pending > 0 || this.#state !== "background") return;
      this.#state = "over";
      write({ method: "scope.end", scope: this.#request.scope, params: { error: this.#failure } });
    });
  }

  /** Only the first answer counts. */
  answer(outcome: { result: unknown } | { error: Failure }): void {
    if (this.#state !== "answering") return;
    const { id } = this.#request;
    const background = (this.#pending > 0 && !this.signal.aborted) || undefined;
    this.#state = background ? "background" : "over";
    if (id === undefined) {
      if ("error" in outcome) console.error(`${this.#request.method}: ${outcome.error.message}`);
      return;
    }
    unanswered.delete(id);
    // Another call could be halfway through a secret, which is hidden only when it is whole.
    if (unanswered.size === 0 && !background) finishLine();
    try {
      write({ id, ...outcome, background });
    } catch (error) {
      write({ id, error: failure(error), background });
    }
  }

  cancel(): void {
    const error = refusal("cancelled", "the call was cancelled");
    this.#abort.abort(error);
    this.answer({ error: failure(error) });
  }
}

type Dispatch = (method: string, params: unknown, call: Call) => Promise<unknown>;

function receive(line: string, dispatch: Dispatch): void {
  const frame = JSON.parse(line) as RequestFrame | ResponseFrame;
  if (!("method" in frame)) {
    awaited.get(frame.id)?.(frame);
    awaited.delete(frame.id);
  } else if (frame.method === "cancel") {
    unanswered.get((frame.params as Requests["cancel"]["params"]).id)?.cancel();
  } else {
    const call = new Call({ ...frame, id: frame.id ?? undefined });
    if (frame.id != null) unanswered.set(frame.id, call);
    running.run(call, dispatch, frame.method, frame.params ?? {}, call).then(
      (result) => call.answer({ result: result ?? null }),
      (error) => call.answer({ error: failure(error) }),
    );
  }
}

/** Takes stdout for itself, and answers requests until stdin closes. */
export function listen(dispatch: Dispatch): void {
  const { stdin, stdout, stderr } = process;
  writeOut = stdout.write.bind(stdout);
  finishLine = takePrinted((printed) => write({ printed }), writeOut);
  stdout.on("error", () => process.exit(1));
  stderr.on("error", () => {});

  process.on("unhandledRejection", (error) => report("Nothing awaited a rejected promise", error));
  process.on("uncaughtException", (error) => {
    report("Nothing caught an error", error);
    // It was thrown in a timer or a listener, for which the call may wait for ever.
    running.getStore()?.answer({ error: failure(error) });
  });

  let unfinished = "";
  stdin.setEncoding("utf8");
  stdin.on("data", (chunk: string) => {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines.filter(Boolean)) {
      try {
        receive(line, dispatch);
      } catch (error) {
        report("A line on stdin was no request", error);
      }
    }
  });
  stdin.on("end", () => process.exit(0));
}
