// A run in the bridge, and its stream of envelopes.

import { hasCode, NetworkError } from "../errors.js";
import type { Piece, RunSource, RunState } from "../runtime.js";
import type { SDKMessage, SDKSystemMessage } from "../types/messages.js";
import type { SDKUserMessage } from "../types/options.js";
import type { ConversationStep, InteractionUpdate } from "../types/updates.js";
import type * as wire from "../wire/bridge.js";
import type { Bridge } from "./bridge.js";
import { runState } from "./objects.js";
import { userMessage } from "./requests.js";

type Envelopes = AsyncIterable<wire.RunStreamMessage>;

export class LocalRun implements RunSource {
  readonly state: RunState;
  readonly #bridge: Bridge;
  /** The stream of the `Send` that started it, until that is read. */
  #sent: Envelopes | undefined;
  #hasEnded: boolean;

  /** Resolves once the bridge has accepted the run. */
  static async send(bridge: Bridge, request: wire.SendRequest): Promise<LocalRun> {
    const envelopes = bridge.stream("Send", request);
    let opening: wire.RunStreamMessage = {};
    while (!opening.sdkMessage) {
      const next = await envelopes.next();
      if (next.done) throw new NetworkError("the bridge did not start the run");
      opening = next.value;
    }
    const { run_id, agent_id, model } = opening.sdkMessage.message as unknown as SDKSystemMessage;
    const state = { id: run_id, agentId: agent_id, model, createdAt: Date.now() };
    const run = new LocalRun(bridge, { ...state, status: "running" });
    run.#sent = (async function* () {
      yield opening;
      yield* envelopes;
    })();
    return run;
  }

  constructor(bridge: Bridge, state: RunState) {
    this.state = state;
    this.#bridge = bridge;
    this.#hasEnded = state.status !== "running";
  }

  /** As far as this process has heard. */
  get mayBeAtWork(): boolean {
    return !this.#hasEnded && !this.#bridge.hasExited;
  }

  async *follow(afterOffset: string | undefined, signal: AbortSignal): AsyncGenerator<Piece> {
    const request = { runId: this.state.id, afterOffset, enableDeltas: true, enableSteps: true };
    const envelopes = this.#sent ?? this.#bridge.stream("ObserveRun", request, signal);
    this.#sent = undefined;
    for await (const envelope of envelopes) {
      this.#hasEnded ||= envelope.result !== undefined;
      yield pieceOf(envelope);
    }
  }

  async cancel(): Promise<RunState> {
    const request = { runId: this.state.id };
    await this.#bridge.call("CancelRun", request).catch(async (error) => {
      // Another process's run cannot be cancelled either, and that must be said.
      const isLate = hasCode(error, "run_not_cancellable") && !(await this.isAtWork());
      if (!isLate) throw error;
    });
    return this.#fetch();
  }

  async isAtWork(): Promise<boolean> {
    return this.mayBeAtWork && (await this.#fetch()).status === "running";
  }

  async steer(message: SDKUserMessage): Promise<boolean> {
    const request = { runId: this.state.id, message: userMessage(message) };
    return (await this.#bridge.call("Steer", request)).delivered;
  }

  async #fetch(): Promise<RunState> {
    const state = runState((await this.#bridge.call("GetRun", { runId: this.state.id })).run);
    this.#hasEnded ||= state.status !== "running";
    return state;
  }
}

function pieceOf(envelope: wire.RunStreamMessage): Piece {
  const { offset, sdkMessage, interactionUpdate, step, result } = envelope;
  return {
    offset,
    messages: sdkMessage && [sdkMessage.message as unknown as SDKMessage],
    update: interactionUpdate?.update as InteractionUpdate | undefined,
    steps: step && [step.step as ConversationStep],
    end: result && runState(result.result),
  };
}
