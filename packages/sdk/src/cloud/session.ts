// An open agent on a server, which exists there from its first run.

import { randomUUID } from "node:crypto";
import { modelOf, unsupported } from "../check.js";
import { NetworkError, warn } from "../errors.js";
import type { RunSource, Session } from "../runtime.js";
import type {
  AgentOptions,
  McpServerConfig,
  ModelSelection,
  SDKUserMessage,
  SendOptions,
} from "../types/options.js";
import type { AgentUsage, SDKArtifact } from "../types/results.js";
import type * as wire from "../wire/rest.js";
import { agentUsage } from "./objects.js";
import { CloudRun } from "./run.js";
import { route, type Server } from "./server.js";

const NO_TOKENS = {
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  totalTokens: 0,
};

export class CloudSession implements Session {
  readonly runtime = "cloud";
  agentId: string;
  readonly model: ModelSelection | undefined;
  readonly #server: Server;
  readonly #options: AgentOptions;
  readonly #isResumed: boolean;
  #exists: boolean;
  #hasSent = false;
  /** A request whose fate is unknown. Sending it again must not start a second run. */
  #unanswered: { body: string; key: string } | undefined;

  constructor(server: Server, options: AgentOptions, resumed?: string) {
    this.agentId = resumed ?? options.agentId ?? `bc-${randomUUID()}`;
    this.model = options.model;
    this.#server = server;
    this.#options = options;
    this.#isResumed = resumed !== undefined;
    this.#exists = this.#isResumed;
    mcpServers(options.mcpServers);
  }

  async send(prompt: SDKUserMessage, options: SendOptions): Promise<RunSource> {
    const [path, body] = this.#exists
      ? [route`/v1/agents/${this.agentId}/runs`, this.#followUp(prompt, options)]
      : ["/v1/agents", this.#creation(prompt, options)];
    const text = JSON.stringify(body);
    const repeated = this.#unanswered?.body === text ? this.#unanswered.key : undefined;
    const key = this.#givenKey(options) ?? repeated ?? randomUUID();
    const request = { method: "POST", body, idempotencyKey: key } as const;
    this.#unanswered = undefined;
    const reply = await this.#server.exchange<wire.CreatedRun>(path, request).catch((error) => {
      if (error instanceof NetworkError) this.#unanswered = { body: text, key };
      throw error;
    });
    const { run, warnings = [] } = reply.body;
    [this.agentId, this.#exists, this.#hasSent] = [run.agentId, true, true];
    for (const warning of warnings) warn(warning);
    return new CloudRun(this.#server, run, reply.requestId);
  }

  async artifacts(): Promise<SDKArtifact[]> {
    if (!this.#exists) return [];
    const path = route`/v1/agents/${this.agentId}/artifacts`;
    return (await this.#server.json<wire.PageArtifact>(path)).items;
  }

  async download(path: string): Promise<Buffer> {
    const links = route`/v1/agents/${this.agentId}/artifacts/download`;
    const link = await this.#server.json<wire.Link>(links, { query: { path } });
    return this.#server.download(link.url);
  }

  async usage(runId: string | undefined): Promise<AgentUsage> {
    if (!this.#exists && runId === undefined) return { usage: { ...NO_TOKENS }, runs: [] };
    const path = route`/v1/agents/${this.agentId}/usage`;
    return agentUsage(await this.#server.json(path, { query: { runId } }));
  }

  async close(): Promise<void> {}

  #givenKey(options: SendOptions): string | undefined {
    return options.idempotencyKey ?? (this.#hasSent ? undefined : this.#options.idempotencyKey);
  }

  #followUp(prompt: SDKUserMessage, options: SendOptions): wire.CreateRun {
    const { tools, disallowedTools, systemPrompt, limits, tuned, mode, cloud } = this.#options;
    // Those given to `resume` may not be the ones that the server holds.
    const variables = this.#isResumed ? cloud?.envVars : undefined;
    return {
      prompt,
      model: modelOf(options.model),
      mode: options.mode ?? (this.#hasSent ? undefined : mode),
      mcpServers: mcpServers(options.mcpServers ?? this.#options.mcpServers),
      envVars: { ...variables, ...options.cloud?.envVars },
      tools,
      disallowedTools,
      systemPrompt,
      limits,
      tuned,
    };
  }

  #creation(prompt: SDKUserMessage, options: SendOptions): wire.CreateAgent {
    const { name, agentId, agents = {}, cloud = {} } = this.#options;
    const { openAsCursorGithubApp: _ignored, ...place } = cloud;
    const { envVars: runEnvVars, ...run } = this.#followUp(prompt, options);
    // A repeat under the caller's key, even by another process, must be the same bytes.
    const serverPicksId = this.#givenKey(options) !== undefined;
    const customSubagents = Object.entries(agents).map(([name, agent]) => {
      const model = agent.model === "inherit" ? undefined : modelOf(agent.model);
      return { name, description: agent.description, prompt: agent.prompt, model };
    });
    return {
      ...run,
      ...place,
      name,
      agentId: serverPicksId ? agentId : this.agentId,
      runEnvVars,
      customSubagents,
    };
  }
}

function mcpServers(servers: Record<string, McpServerConfig> | undefined) {
  const list = Object.entries(servers ?? {}).map(([name, server]): wire.McpServer => {
    if ("cwd" in server && server.cwd !== undefined) {
      throw unsupported(`mcpServers.${name}.cwd`, "On a server it starts in the workspace.");
    }
    return { name, ...server };
  });
  return servers && list;
}
