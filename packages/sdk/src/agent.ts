import { checkAgentOptions, checkId, checkOptions, invalid, toUserMessage } from "./check.js";
import { CloudRuntime } from "./cloud/runtime.js";
import { AgentHandle } from "./handle.js";
import { LocalRuntime } from "./local/runtime.js";
import { RunHandle } from "./run.js";
import type { Runtime } from "./runtime.js";
import type {
  AgentOperationOptions,
  AgentOptions,
  GetAgentMessagesOptions,
  GetAgentOptions,
  GetRunOptions,
  GetUsageOptions,
  ListAgentsOptions,
  ListRunsOptions,
  SDKUserMessage,
} from "./types/options.js";
import type {
  AgentMessage,
  AgentUsage,
  ListResult,
  Run,
  RunResult,
  SDKAgent,
  SDKAgentInfo,
} from "./types/results.js";

function isCloudId(agentId: string | undefined): boolean {
  return agentId?.startsWith("bc-") ?? false;
}

function runtimeOf(agentId: string | undefined, options: AgentOperationOptions): Runtime {
  const isCloud = options.runtime ? options.runtime === "cloud" : isCloudId(agentId);
  return isCloud ? new CloudRuntime(options.apiKey) : new LocalRuntime();
}

function lookUp(
  call: Parameters<typeof checkOptions>[0],
  agentId: string,
  options: AgentOperationOptions,
): Runtime {
  checkId(agentId, "agentId");
  checkOptions(call, options);
  return runtimeOf(agentId, options);
}

function homeOf(agentId: string | undefined, options: AgentOptions): Runtime {
  const isCloud = agentId === undefined ? !!options.cloud : isCloudId(agentId);
  if (isCloud ? options.local : options.cloud) {
    const given = isCloud ? "local" : "cloud";
    const help = "The ids of cloud agents, and no others, begin with `bc-`.";
    throw invalid(`\`${given}\` does not fit the agent ${agentId}`, help);
  }
  return runtimeOf(agentId, { runtime: isCloud ? "cloud" : "local", apiKey: options.apiKey });
}

export const Agent = {
  /** Nothing runs, and nothing is stored, until the first `send`. */
  async create(options: AgentOptions = {}): Promise<SDKAgent> {
    checkAgentOptions(options);
    return new AgentHandle(await homeOf(options.agentId, options).create(options));
  },

  /** Goes on with a conversation. Pass MCP servers, custom tools and tool lists again. */
  async resume(agentId: string, options: AgentOptions = {}): Promise<SDKAgent> {
    checkId(agentId, "agentId");
    checkAgentOptions(options);
    if ((options.agentId ?? agentId) !== agentId) throw invalid("`agentId` names another agent");
    return new AgentHandle(await homeOf(agentId, options).resume(agentId, options));
  },

  /** Creates an agent, works one prompt to its end, and closes the agent. */
  async prompt(message: string | SDKUserMessage, options: AgentOptions = {}): Promise<RunResult> {
    const checked = toUserMessage(message);
    const agent = await Agent.create(options);
    try {
      return await (await agent.send(checked)).wait();
    } finally {
      await agent[Symbol.asyncDispose]();
    }
  },

  async get(agentId: string, options: GetAgentOptions = {}): Promise<SDKAgentInfo> {
    return lookUp("agent", agentId, options).agent(agentId);
  },

  /** Newest first. Those of a folder, unless `runtime` is `cloud`. */
  async list(options: ListAgentsOptions = {}): Promise<ListResult<SDKAgentInfo>> {
    checkOptions("agents", options);
    return runtimeOf(undefined, options).agents(options);
  },

  /** Newest first. */
  async listRuns(agentId: string, options: ListRunsOptions = {}): Promise<ListResult<Run>> {
    const page = await lookUp("runs", agentId, options).runs(agentId, options);
    return { ...page, items: page.items.map((source) => new RunHandle(source)) };
  },

  async getRun(runId: string, options: GetRunOptions = {}): Promise<Run> {
    checkId(runId, "runId");
    checkOptions("run", options);
    return new RunHandle(await runtimeOf(options.agentId, options).run(runId, options.agentId));
  },

  async cancelRun(runId: string, options: GetRunOptions = {}): Promise<void> {
    await (await Agent.getRun(runId, options)).cancel();
  },

  async archive(agentId: string, options: AgentOperationOptions = {}): Promise<void> {
    await lookUp("agent", agentId, options).setArchived(agentId, true);
  },

  async unarchive(agentId: string, options: AgentOperationOptions = {}): Promise<void> {
    await lookUp("agent", agentId, options).setArchived(agentId, false);
  },

  async delete(agentId: string, options: AgentOperationOptions = {}): Promise<void> {
    await lookUp("agent", agentId, options).delete(agentId);
  },

  async getUsage(
    agentId: string,
    options: GetUsageOptions & AgentOperationOptions = {},
  ): Promise<AgentUsage> {
    return lookUp("usage", agentId, options).usage(agentId, options.runId);
  },

  messages: {
    /** What the user and the model said to each other, in a local agent. */
    async list(agentId: string, options: GetAgentMessagesOptions = {}): Promise<AgentMessage[]> {
      return lookUp("messages", agentId, options).messages(agentId, options);
    },
  },
};
