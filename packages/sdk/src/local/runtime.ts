// Agents on this machine, through the bridge.

import { resolve } from "node:path";
import { unsupported } from "../check.js";
import { compact } from "../objects.js";
import type { RunSource, Runtime, Session } from "../runtime.js";
import type {
  AgentOptions,
  GetAgentMessagesOptions,
  ListAgentsOptions,
  ListRunsOptions,
} from "../types/options.js";
import type {
  AgentMessage,
  AgentUsage,
  ListResult,
  SDKAgentInfo,
  SDKModel,
} from "../types/results.js";
import { Bridge } from "./bridge.js";
import { agentInfo, agentUsage, runState } from "./objects.js";
import { LocalRun } from "./run.js";
import { LocalSession } from "./session.js";

const runtime = "RUNTIME_LOCAL";

const call: Bridge["call"] = async (method, request) =>
  (await Bridge.shared()).call(method, request);

export class LocalRuntime implements Runtime {
  create(options: AgentOptions): Promise<Session> {
    return LocalSession.open(options);
  }

  resume(agentId: string, options: AgentOptions): Promise<Session> {
    return LocalSession.open(options, agentId);
  }

  async agent(agentId: string): Promise<SDKAgentInfo> {
    return agentInfo((await call("GetAgent", { agentId })).agent);
  }

  async agents(given: ListAgentsOptions): Promise<ListResult<SDKAgentInfo>> {
    if (given.prUrl) throw unsupported("prUrl", 'Only `runtime: "cloud"` has pull requests.');
    const { limit, cursor, cwd = ".", includeArchived = false } = given;
    const options = { runtime, limit, cursor, includeArchived, cwd: resolve(cwd) } as const;
    const page = await call("ListAgents", { options });
    return compact({ items: page.items.map(agentInfo), nextCursor: page.nextCursor });
  }

  async run(runId: string): Promise<RunSource> {
    const bridge = await Bridge.shared();
    const { run } = await bridge.call("GetRun", { runId, options: { runtime } });
    return new LocalRun(bridge, runState(run));
  }

  async runs(agentId: string, { limit, cursor }: ListRunsOptions): Promise<ListResult<RunSource>> {
    const bridge = await Bridge.shared();
    const page = await bridge.call("ListRuns", { agentId, options: { runtime, limit, cursor } });
    const items = page.items.map((run) => new LocalRun(bridge, runState(run)));
    return compact({ items, nextCursor: page.nextCursor });
  }

  async messages(agentId: string, given: GetAgentMessagesOptions): Promise<AgentMessage[]> {
    const options = { runtime, limit: given.limit, offset: given.offset } as const;
    const { messages } = await call("ListAgentMessages", { agentId, options });
    return messages.map(({ type, uuid, message }) => {
      return { type: type as AgentMessage["type"], uuid, agent_id: agentId, message };
    });
  }

  async usage(agentId: string, runId: string | undefined): Promise<AgentUsage> {
    return agentUsage((await call("GetUsage", { agentId, runId })).usage);
  }

  async setArchived(agentId: string, archived: boolean): Promise<void> {
    await call(archived ? "ArchiveAgent" : "UnarchiveAgent", { agentId });
  }

  async delete(agentId: string): Promise<void> {
    await call("DeleteAgent", { agentId });
  }

  async models(): Promise<SDKModel[]> {
    return (await call("ListModels", { options: { runtime } })).items;
  }
}
