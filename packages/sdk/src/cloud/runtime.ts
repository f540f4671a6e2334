// Agents on `drover serve`, over its REST API.

import { invalid, unsupported } from "../check.js";
import { UnsupportedRunOperationError } from "../errors.js";
import { compact } from "../objects.js";
import type { RunSource, Runtime, Session } from "../runtime.js";
import type { AgentOptions, ListAgentsOptions, ListRunsOptions } from "../types/options.js";
import type {
  AgentUsage,
  ListResult,
  SDKAgentInfo,
  SDKModel,
  SDKRepository,
  SDKUser,
} from "../types/results.js";
import type * as wire from "../wire/rest.js";
import { agentInfo, agentUsage } from "./objects.js";
import { CloudRun } from "./run.js";
import { route, Server } from "./server.js";
import { CloudSession } from "./session.js";

export class CloudRuntime implements Runtime {
  readonly #server: Server;

  constructor(apiKey: string | undefined) {
    this.#server = new Server(apiKey);
  }

  async create(options: AgentOptions): Promise<Session> {
    return new CloudSession(this.#server, options);
  }

  async resume(agentId: string, options: AgentOptions): Promise<Session> {
    const agent = await this.#server.json<wire.Agent>(route`/v1/agents/${agentId}`);
    checkUnchanged(options, agent);
    return new CloudSession(this.#server, options, agentId);
  }

  async agent(agentId: string): Promise<SDKAgentInfo> {
    const agent = await this.#server.json<wire.Agent>(route`/v1/agents/${agentId}`);
    const latest = route`/v1/agents/${agentId}/runs/${agent.latestRunId}`;
    return agentInfo(agent, await this.#server.json(latest));
  }

  async agents(options: ListAgentsOptions): Promise<ListResult<SDKAgentInfo>> {
    if (options.cwd) throw unsupported("cwd", "A cloud agent has no folder on this machine.");
    const { limit, cursor, prUrl, includeArchived = false } = options;
    const query = { limit, cursor, prUrl, includeArchived };
    const page = await this.#server.json<wire.PageAgentSummary>("/v1/agents", { query });
    // A summary tells neither an agent's repositories nor how its last run ended.
    const items = await Promise.all(page.items.map(({ id }) => this.agent(id)));
    return compact({ items, nextCursor: page.nextCursor });
  }

  async run(runId: string, agentId: string | undefined): Promise<RunSource> {
    if (!agentId) throw invalid("a cloud run is found by its `agentId`, which is missing");
    const path = route`/v1/agents/${agentId}/runs/${runId}`;
    return new CloudRun(this.#server, await this.#server.json(path));
  }

  async runs(agentId: string, { limit, cursor }: ListRunsOptions): Promise<ListResult<RunSource>> {
    const path = route`/v1/agents/${agentId}/runs`;
    const page = await this.#server.json<wire.PageRun>(path, { query: { limit, cursor } });
    const items = page.items.map((run) => new CloudRun(this.#server, run));
    return compact({ items, nextCursor: page.nextCursor });
  }

  async messages(): Promise<never> {
    const reason = "For a cloud agent, use `Agent.listRuns` and each run's `conversation()`.";
    throw new UnsupportedRunOperationError("messages.list", reason);
  }

  usage(agentId: string, runId: string | undefined): Promise<AgentUsage> {
    const path = route`/v1/agents/${agentId}/usage`;
    return this.#server.json<wire.AgentUsage>(path, { query: { runId } }).then(agentUsage);
  }

  async setArchived(agentId: string, archived: boolean): Promise<void> {
    const action = archived ? "archive" : "unarchive";
    await this.#server.json(route`/v1/agents/${agentId}/${action}`, { method: "POST" });
  }

  async delete(agentId: string): Promise<void> {
    await this.#server.json(route`/v1/agents/${agentId}`, { method: "DELETE" });
  }

  async models(): Promise<SDKModel[]> {
    return (await this.#server.json<wire.PageModel>("/v1/models")).items;
  }

  me(): Promise<SDKUser> {
    return this.#server.json<wire.Me>("/v1/me");
  }

  async repositories(): Promise<SDKRepository[]> {
    return (await this.#server.json<wire.PageRepository>("/v1/repositories")).items;
  }
}

/** Programs pass `resume` what they passed `create`. That is fine while it asks for no change. */
function checkUnchanged({ name, agents = {}, cloud = {} }: AgentOptions, agent: wire.Agent): void {
  const differs = (given: unknown, stored: unknown) => given !== undefined && given !== stored;
  const bare = (url: string | undefined) => url?.replace(/^https:\/\//, "");
  const changes = {
    name: differs(name, agent.name),
    agents: Object.entries(agents).some(([name, { prompt }]) =>
      differs(prompt, agent.customSubagents?.find((stored) => stored.name === name)?.prompt),
    ),
    "cloud.repos": cloud.repos?.some(
      ({ url, startingRef }, index) =>
        differs(bare(url), bare(agent.repos[index]?.url)) ||
        differs(startingRef, agent.repos[index]?.startingRef),
    ),
    "cloud.env": differs(cloud.env?.name, agent.env.name),
    "cloud.branchName": differs(cloud.branchName, agent.branchName),
    "cloud.workOnCurrentBranch": differs(cloud.workOnCurrentBranch, agent.workOnCurrentBranch),
    "cloud.autoCreatePR": differs(cloud.autoCreatePR, agent.autoCreatePR),
    "cloud.skipReviewerRequest": differs(cloud.skipReviewerRequest, agent.skipReviewerRequest),
    "cloud.metadata": Object.entries(cloud.metadata ?? {}).some(([key, value]) =>
      differs(value, agent.metadata?.[key]),
    ),
  };
  const changed = Object.entries(changes).find(([, isChanged]) => isChanged)?.[0];
  if (changed) throw invalid(`\`${changed}\` of a cloud agent cannot change once it is created`);
}
