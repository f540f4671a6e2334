// The bridge's objects as the SDK's. Protobuf's JSON writes whole numbers as strings.

import { compact } from "../objects.js";
import type { RunState } from "../runtime.js";
import type { AgentUsage, RunStatus, SDKAgentInfo, TokenUsage } from "../types/results.js";
import type * as wire from "../wire/bridge.js";

const RUN_STATUSES: Record<wire.RunLifecycleStatus, RunStatus> = {
  RUN_LIFECYCLE_STATUS_CREATING: "running",
  RUN_LIFECYCLE_STATUS_RUNNING: "running",
  RUN_LIFECYCLE_STATUS_FINISHED: "finished",
  RUN_LIFECYCLE_STATUS_ERROR: "error",
  RUN_LIFECYCLE_STATUS_CANCELLED: "cancelled",
};

const AGENT_STATUSES: Record<wire.AgentInfoStatus, SDKAgentInfo["status"]> = {
  AGENT_INFO_STATUS_RUNNING: "running",
  AGENT_INFO_STATUS_FINISHED: "finished",
  AGENT_INFO_STATUS_ERROR: "error",
};

export function runState(run: wire.RunResult): RunState {
  const status = RUN_STATUSES[run.status];
  const hasEnded = status !== "running";
  return compact({
    id: run.runId,
    agentId: run.agentId,
    status,
    createdAt: Date.parse(run.createdAt),
    model: run.model && { id: run.model.id },
    result: run.result || undefined,
    error: run.errorMessage ? { message: run.errorMessage, code: run.errorCode } : undefined,
    durationMs: hasEnded ? Number(run.durationMs) : undefined,
    usage: run.usage && tokens(run.usage),
    git: run.git,
  });
}

export function agentInfo(agent: wire.SdkAgentInfo): SDKAgentInfo {
  const { agentId, name, summary, archived } = agent;
  return compact({
    runtime: "local",
    agentId,
    name,
    summary,
    archived,
    status: AGENT_STATUSES[agent.status],
    createdAt: Date.parse(agent.createdAt),
    lastModified: Date.parse(agent.lastModified),
    cwd: agent.local?.cwd,
  });
}

export function agentUsage({ usage, cost, runs }: wire.AgentUsage): AgentUsage {
  const each = runs.map((run) => ({ ...run, usage: tokens(run.usage) }));
  return compact({ usage: tokens(usage), cost, runs: each });
}

function tokens(usage: wire.TokenUsage): TokenUsage {
  return {
    inputTokens: Number(usage.inputTokens),
    outputTokens: Number(usage.outputTokens),
    cacheReadTokens: Number(usage.cacheReadTokens),
    cacheWriteTokens: Number(usage.cacheWriteTokens),
    reasoningTokens: Number(usage.reasoningTokens),
    totalTokens: Number(usage.totalTokens),
  };
}
