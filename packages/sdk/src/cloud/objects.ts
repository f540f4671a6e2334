// The server's objects as the SDK's.

import { compact } from "../objects.js";
import type { RunState } from "../runtime.js";
import type { AgentUsage, RunError, RunStatus, SDKAgentInfo } from "../types/results.js";
import type * as wire from "../wire/rest.js";

const STATUSES: Record<wire.RunStatus, RunStatus> = {
  CREATING: "running",
  RUNNING: "running",
  FINISHED: "finished",
  ERROR: "error",
  CANCELLED: "cancelled",
};

export function runState(run: wire.Run): RunState {
  const { id, agentId, result, durationMs, git, model, usage } = run;
  const [status, createdAt] = [STATUSES[run.status], Date.parse(run.createdAt)];
  const error = run.error && runError(run.error);
  return compact({ id, agentId, status, createdAt, result, error, durationMs, git, model, usage });
}

/** As the bridge words it. */
function runError({ code, message, help }: Record<string, unknown>): RunError {
  return { code: String(code), message: help ? `${message}. ${help}` : String(message) };
}

export function agentInfo(agent: wire.Agent, latest: wire.Run): SDKAgentInfo {
  const status = STATUSES[latest.status];
  return compact({
    runtime: "cloud",
    agentId: agent.id,
    name: agent.name,
    summary: latest.result ?? "",
    status: status === "cancelled" ? "finished" : status,
    archived: agent.status === "ARCHIVED",
    createdAt: Date.parse(agent.createdAt),
    lastModified: Date.parse(agent.updatedAt),
    env: compact({ type: agent.env.type ?? "cloud", name: agent.env.name }),
    repos: agent.repos.flatMap((repo) => repo.url ?? []),
    metadata: agent.metadata as Record<string, string> | undefined,
  });
}

export function agentUsage({ totalUsage, cost, runs }: wire.AgentUsage): AgentUsage {
  const each = runs.map(({ id, usage, cost }) => compact({ runId: id, usage, cost }));
  return compact({ usage: totalUsage, cost, runs: each });
}
