// An open local agent.

import { resolve } from "node:path";
import { AgentBusyError, UnsupportedRunOperationError } from "../errors.js";
import type { RunSource, Session } from "../runtime.js";
import type {
  AgentOptions,
  ModelSelection,
  SDKUserMessage,
  SendOptions,
} from "../types/options.js";
import type { AgentUsage, SDKArtifact } from "../types/results.js";
import type * as wire from "../wire/bridge.js";
import { Bridge } from "./bridge.js";
import { agentUsage } from "./objects.js";
import { agentOptions, sendOptions, userMessage } from "./requests.js";
import { LocalRun } from "./run.js";
import type { Tools } from "./tools.js";

/** The bridge keeps one set of options for an agent, however many handles it has here. */
const attached = new Map<string, { session: LocalSession; bridge: Bridge; options: object }>();
/** Each agent's latest run, whichever session sent it. */
const latest = new Map<string, Promise<LocalRun | undefined>>();

export class LocalSession implements Session {
  readonly runtime = "local";
  agentId = "";
  model: ModelSelection | undefined;
  readonly #options: wire.AgentOptions;
  readonly #tools: Tools;
  /** The idempotency keys that have been sent. */
  readonly #keys = new Set<string>();
  /** Whether the agent is in Drover's database, as it is from its first run. */
  #isStored: boolean;
  #bridge: Bridge | undefined;
  #run: LocalRun | undefined;

  static async open(options: AgentOptions, resumed?: string): Promise<LocalSession> {
    // The bridge would otherwise use the folder in which it was started.
    const cwd = options.local?.cwd ?? (resumed ? undefined : resolve());
    const session = new LocalSession({ ...options, local: { ...options.local, cwd } }, resumed);
    await session.#attach(await Bridge.shared(), session.#options, options.idempotencyKey);
    session.model = options.model ?? session.model;
    return session;
  }

  private constructor(options: AgentOptions, resumed: string | undefined) {
    this.agentId = resumed ?? options.agentId ?? "";
    this.#options = agentOptions(options);
    this.#tools = options.local?.customTools ?? {};
    this.#isStored = resumed !== undefined;
  }

  send(message: SDKUserMessage, options: SendOptions): Promise<RunSource> {
    const before = latest.get(this.agentId) ?? Promise.resolve(undefined);
    const sent = before.then((run) => this.#sendAfter(run, message, options));
    latest.set(
      this.agentId,
      sent.catch(() => before),
    );
    return sent;
  }

  async artifacts(): Promise<SDKArtifact[]> {
    return [];
  }

  async download(): Promise<never> {
    const reason = "A local agent's files are in its folder.";
    throw new UnsupportedRunOperationError("downloadArtifact", reason);
  }

  async usage(runId: string | undefined): Promise<AgentUsage> {
    const bridge = await Bridge.shared();
    return agentUsage((await bridge.call("GetUsage", { agentId: this.agentId, runId })).usage);
  }

  async close(): Promise<void> {
    const { agentId } = this;
    if (this.#run?.mayBeAtWork) await this.#run.cancel();
    const { session, bridge } = attached.get(agentId) ?? {};
    if (session !== this || !bridge || (await latest.get(agentId))?.mayBeAtWork) return;
    for (const map of [attached, latest, bridge.tools.byAgent]) map.delete(agentId);
    if (!bridge.hasExited) await bridge.call("CloseAgent", { agentId });
  }

  async #sendAfter(before: LocalRun | undefined, message: SDKUserMessage, options: SendOptions) {
    const { agentId } = this;
    const bridge = await Bridge.shared();
    const { idempotencyKey } = options;
    const tools = options.local?.customTools ?? this.#tools;
    // The bridge would refuse too, but by then the run at work would have lost its tools.
    const isRepeat = idempotencyKey !== undefined && this.#keys.has(idempotencyKey);
    if (before && !isRepeat && (await before.isAtWork())) {
      if (!options.local?.force) throw busy(before);
      await before.cancel();
    }
    const holder = attached.get(agentId);
    if (options.mcpServers && !hasAny(options.mcpServers)) {
      // To the bridge, an empty map is one that was not given.
      await this.#attach(bridge, { ...this.#options, mcpServers: {} });
    } else if (holder?.options !== this.#options || holder.bridge !== bridge) {
      await this.#attach(bridge, this.#options);
    }
    if (hasAny(tools)) await bridge.tools.listen();
    if (!isRepeat) bridge.tools.byAgent.set(agentId, tools);
    const request = { message: userMessage(message), options: sendOptions(options) };
    this.#run = await LocalRun.send(bridge, { agentId, idempotencyKey, ...request });
    this.#isStored = true;
    if (idempotencyKey) this.#keys.add(idempotencyKey);
    this.#options.mode = options.mode ? request.options.mode : this.#options.mode;
    return this.#run;
  }

  async #attach(bridge: Bridge, given: wire.AgentOptions, idempotencyKey?: string): Promise<void> {
    const { agentId } = this;
    const options = { ...given, agentId };
    if (hasAny(this.#tools)) await bridge.tools.listen();
    const isKnown = this.#isStored || this.#bridge === bridge;
    const reply = isKnown
      ? await bridge.call("ResumeAgent", { agentId, options })
      : await bridge.call("CreateAgent", { options, idempotencyKey });
    [this.agentId, this.#bridge] = [reply.agentId, bridge];
    this.model ??= reply.model && { id: reply.model.id };
    attached.set(reply.agentId, { session: this, bridge, options: given });
  }
}

function busy({ state }: LocalRun): AgentBusyError {
  return new AgentBusyError(`${state.agentId} is still at work on ${state.id}`, {
    code: "agent_busy",
    help: "Wait for that run, steer it, or send with `local: { force: true }`.",
  });
}

function hasAny(record: object | undefined): boolean {
  return Object.keys(record ?? {}).length > 0;
}
