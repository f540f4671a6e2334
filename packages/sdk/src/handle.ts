import { checkId, checkOptions, checkSendOptions, toUserMessage } from "./check.js";
import { ConfigurationError, describe, UnsupportedRunOperationError, warn } from "./errors.js";
import { RunHandle } from "./run.js";
import type { Session } from "./runtime.js";
import type {
  GetUsageOptions,
  ModelSelection,
  SDKUserMessage,
  SendOptions,
} from "./types/options.js";
import type { AgentUsage, Run, SDKAgent, SDKArtifact } from "./types/results.js";

// Node has had this symbol since 20.4, under this name.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");

export class AgentHandle implements SDKAgent {
  readonly #session: Session;
  #model: ModelSelection | undefined;
  /** Requests go one at a time, so that a second `send` cannot create the agent again. */
  #queue: Promise<unknown> = Promise.resolve();
  /** Lets go of the latest run. Earlier ones have ended, and their streams end by themselves. */
  #release: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  constructor(session: Session) {
    this.#session = session;
    this.#model = session.model;
  }

  get agentId(): string {
    return this.#session.agentId;
  }

  get model(): ModelSelection | undefined {
    return this.#model;
  }

  async send(message: string | SDKUserMessage, options: SendOptions = {}): Promise<Run> {
    const checked = toUserMessage(message);
    checkSendOptions(options, this.#session.runtime);
    if (this.#closing) {
      const help = "Open it again with `Agent.resume`.";
      throw new ConfigurationError(`${this.agentId} is closed`, { code: "agent_closed", help });
    }
    return this.#inTurn(async () => {
      const source = await this.#session.send(checked, {
        ...options,
        model: options.model ?? this.#model,
      });
      const run = new RunHandle(source, options);
      this.#model = options.model ?? this.#model ?? run.model;
      this.#release = run.hold();
      return run;
    });
  }

  close(): void {
    this[Symbol.asyncDispose]().catch((error) => {
      warn(`cannot close ${this.agentId}: ${describe(error)}`);
    });
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#closing ??= this.#inTurn(() => {
      // A local run is about to be cancelled, and is followed to that end.
      if (this.#session.runtime === "cloud") this.#release?.();
      return this.#session.close();
    });
    return this.#closing;
  }

  async reload(): Promise<void> {}

  async summarize(): Promise<never> {
    const reason = "Drover summarises a conversation by itself, when the context fills.";
    throw new UnsupportedRunOperationError("summarize", reason);
  }

  listArtifacts(): Promise<SDKArtifact[]> {
    return this.#session.artifacts();
  }

  async downloadArtifact(path: string): Promise<Buffer> {
    checkId(path, "path");
    return this.#session.download(path);
  }

  async getUsage(options: GetUsageOptions = {}): Promise<AgentUsage> {
    checkOptions("usage", options);
    return this.#session.usage(options.runId);
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }
}
