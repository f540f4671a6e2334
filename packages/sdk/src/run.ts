import { setImmediate as nextTurn } from "node:timers/promises";
import { toUserMessage } from "./check.js";
import { warn } from "./errors.js";
import { follow } from "./follow.js";
import { compact } from "./objects.js";
import type { Piece, RunSource, RunState } from "./runtime.js";
import type { SDKMessage } from "./types/messages.js";
import type { ModelSelection, SDKUserMessage, SendOptions } from "./types/options.js";
import type {
  Run,
  RunError,
  RunGitInfo,
  RunOperation,
  RunResult,
  RunStatus,
  SteerAckOutcome,
  TokenUsage,
} from "./types/results.js";
import type { AgentConversationTurn, ConversationTurn } from "./types/updates.js";

type Callbacks = Pick<SendOptions, "onDelta" | "onStep">;

const OPERATIONS = ["stream", "wait", "cancel", "conversation", "steer"];

/**
 * All readers share one connection, which is open only while someone holds the run. So a run that
 * nobody looks at keeps no process alive.
 */
export class RunHandle implements Run {
  declare readonly id: string;
  declare readonly agentId: string;
  declare readonly status: RunStatus;
  declare readonly requestId?: string;
  declare readonly result?: string;
  declare readonly error?: RunError;
  declare readonly model?: ModelSelection;
  declare readonly durationMs?: number;
  declare readonly usage?: TokenUsage;
  declare readonly git?: RunGitInfo;
  declare readonly createdAt?: number;

  readonly #source: RunSource;
  readonly #callbacks: Callbacks;
  readonly #messages: SDKMessage[] = [];
  readonly #turns: AgentConversationTurn[] = [];
  readonly #listeners = new Set<(status: RunStatus) => void>();
  readonly #waiting: Array<() => void> = [];
  #offset: string | undefined;
  /** Whether the last piece has been taken in. `status` can know of the end sooner. */
  #isComplete = false;
  #holders = 0;
  #connection: AbortController | undefined;
  #reading: Promise<void> = Promise.resolve();
  /** Why reading stopped. The next holder tries again. */
  #lost: { error: unknown } | undefined;
  /** What one of the caller's own callbacks threw. */
  #thrown: { error: unknown } | undefined;

  constructor(source: RunSource, callbacks: Callbacks = {}) {
    this.#source = source;
    this.#callbacks = callbacks;
    Object.assign(this, compact(source.state));
  }

  /** Keeps the run's messages coming, until the function that it returns is called. */
  hold(): () => void {
    this.#holders += 1;
    if (!this.#connection && !this.#isComplete) {
      const connection = new AbortController();
      [this.#connection, this.#lost] = [connection, undefined];
      this.#reading = this.#reading.then(() => this.#read(connection.signal));
    }
    let isHeld = true;
    return () => {
      if (!isHeld) return;
      isHeld = false;
      this.#holders -= 1;
      if (this.#holders > 0) return;
      this.#connection?.abort();
      this.#connection = undefined;
    };
  }

  async *stream(): AsyncGenerator<SDKMessage, void> {
    const release = this.hold();
    try {
      for (let index = 0; ; index += 1) {
        await this.#until(() => index < this.#messages.length || this.#isComplete);
        const message = this.#messages[index];
        if (!message) return;
        yield message;
      }
    } finally {
      release();
    }
  }

  async wait(): Promise<RunResult> {
    const release = this.hold();
    await this.#until(() => this.#isComplete).finally(release);
    const { id, requestId, result, error, model, durationMs, usage, git } = this;
    const status = this.status as RunResult["status"];
    return compact({ id, requestId, status, result, error, model, durationMs, usage, git });
  }

  async conversation(): Promise<ConversationTurn[]> {
    await this.wait();
    return structuredClone(this.#turns).map((turn) => ({ type: "agentConversationTurn", turn }));
  }

  // It does not wait for the stream, so that a callback can await it.
  async cancel(): Promise<void> {
    if (this.status === "running") this.#learn(await this.#source.cancel());
  }

  async steer(message: string | SDKUserMessage): Promise<SteerAckOutcome> {
    const checked = toUserMessage(message);
    const isTaken = this.status === "running" && (await this.#source.steer(checked));
    return isTaken ? "complete_delivered" : "revert_to_followup";
  }

  supports(operation: RunOperation): boolean {
    return OPERATIONS.includes(operation);
  }

  unsupportedReason(operation: RunOperation): string | undefined {
    return this.supports(operation) ? undefined : `A run has no operation \`${operation}\`.`;
  }

  onDidChangeStatus(listener: (status: RunStatus) => void): () => void {
    const release = this.status === "running" ? this.hold() : undefined;
    this.#listeners.add(listener);
    return () => {
      this.#listeners.delete(listener);
      release?.();
    };
  }

  async #until(isReady: () => boolean): Promise<void> {
    for (;;) {
      if (this.#thrown) throw this.#thrown.error;
      if (isReady()) return;
      if (this.#lost) throw this.#lost.error;
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
  }

  #wake(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  async #read(signal: AbortSignal): Promise<void> {
    // A callback may use the run that `send` is about to return.
    await nextTurn();
    try {
      if (this.#isComplete) return;
      for await (const piece of follow(this.#source, this.#offset, signal)) await this.#take(piece);
    } catch (error) {
      if (!signal.aborted) [this.#lost, this.#connection] = [{ error }, undefined];
      this.#wake();
    }
  }

  async #take({ offset, messages = [], update, steps = [], end }: Piece): Promise<void> {
    this.#offset = offset ?? this.#offset;
    for (const message of messages) {
      if (message.type === "status" && message.warning) warn(message.message ?? "");
      // A program that only waits would otherwise seem to hang.
      if (message.type === "request" && this.status === "running") warn(message.text ?? "");
      if (message.type === "usage") Object.assign(this, { usage: message.usage });
      this.#messages.push(message);
    }
    if (update?.type === "user-message-appended") {
      this.#turns.push({ userMessage: { text: update.userMessage.text }, steps: [] });
    }
    this.#turns.at(-1)?.steps.push(...steps);
    if (update) await this.#call(() => this.#callbacks.onDelta?.({ update }));
    for (const step of steps) await this.#call(() => this.#callbacks.onStep?.({ step }));
    if (end) {
      this.#learn(end);
      this.#isComplete = true;
    }
    this.#wake();
  }

  #learn(state: RunState): void {
    if (state.status === "running") return;
    const isNews = this.status === "running";
    const partial = state.status === "finished" ? undefined : this.#lastReply();
    Object.assign(this, compact({ ...state, result: state.result ?? partial }));
    if (!isNews) return;
    for (const listener of [...this.#listeners]) void this.#call(() => listener(state.status));
  }

  #lastReply(): string | undefined {
    const steps = this.#turns.flatMap((turn) => turn.steps);
    return steps.findLast((step) => step.type === "assistantMessage")?.message.text;
  }

  async #call(callback: () => unknown): Promise<void> {
    try {
      if (!this.#thrown) await callback();
    } catch (error) {
      this.#thrown = { error };
      this.#wake();
    }
  }
}
