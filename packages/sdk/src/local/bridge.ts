// The one `drover bridge` process that all local agents share.

import { type ChildProcess, spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import { ConfigurationError, describe, NetworkError } from "../errors.js";
import { parseJson } from "../objects.js";
import { setting } from "../settings.js";
import type * as wire from "../wire/bridge.js";
import { type Endpoint, stream, unary } from "./connect.js";
import { ToolHost } from "./tools.js";

const READY = "cursor-sdk-bridge ready ";
const START_TIMEOUT_MS = 30_000;
const LINES_KEPT = 20;

/** Each method's request and reply. */
interface Methods {
  CreateAgent: [wire.CreateAgentRequest, wire.CreateAgentResponse];
  ResumeAgent: [wire.ResumeAgentRequest, wire.CreateAgentResponse];
  CloseAgent: [wire.AgentRequest, object];
  GetAgent: [wire.AgentRequest, wire.GetAgentResponse];
  ListAgents: [wire.AgentRequest, wire.ListAgentsResponse];
  ListAgentMessages: [wire.AgentRequest, wire.ListAgentMessagesResponse];
  ArchiveAgent: [wire.AgentRequest, object];
  UnarchiveAgent: [wire.AgentRequest, object];
  DeleteAgent: [wire.AgentRequest, object];
  GetUsage: [wire.AgentRequest, wire.GetUsageResponse];
  ListRuns: [wire.AgentRequest, wire.ListRunsResponse];
  GetRun: [wire.RunRequest, wire.GetRunResponse];
  CancelRun: [wire.RunRequest, object];
  Steer: [wire.SteerRequest, wire.SteerResponse];
  ListModels: [wire.CursorRequest, wire.ListModelsResponse];
  SetToolCallback: [wire.SetToolCallbackRequest, object];
}

interface Streams {
  Send: wire.SendRequest;
  ObserveRun: wire.RunRequest;
}

const SERVICES: Record<string, string> = {
  Steer: "drover.v1.BridgeService",
  ListModels: "sdk.v1.SdkCursorService",
  SetToolCallback: "sdk.v1.SdkBridgeControlService",
};

function pathOf(method: string): string {
  return `${SERVICES[method] ?? "sdk.v1.SdkAgentService"}/${method}`;
}

let shared: Promise<Bridge> | undefined;

export class Bridge {
  readonly tools = new ToolHost((callback) => this.call("SetToolCallback", callback));
  readonly #endpoint: Endpoint;
  #exit: NetworkError | undefined;

  /** Starts it at the first call, and again if it has died. */
  static shared(): Promise<Bridge> {
    shared ??= Bridge.#start(setting("binary") ?? "drover").catch((error) => {
      shared = undefined;
      throw error;
    });
    return shared;
  }

  static async #start(binary: string): Promise<Bridge> {
    // It ends when the pipe closes, however this process dies. In a session of its own it is
    // spared the terminal's Ctrl-C, which this program may mean to survive.
    const child = spawn(binary, ["bridge", "--watch-stdin"], {
      stdio: ["pipe", "ignore", "pipe"],
      detached: true,
    });
    const said: string[] = [];
    const account = () => {
      const how = child.signalCode ?? `status ${child.exitCode}`;
      return [`${binary} bridge ended with ${how}`, ...said].join("\n");
    };
    const exited = new Promise((resolve) => child.on("exit", resolve));
    try {
      const bridge = new Bridge(await ready(child, said, account));
      void exited.then(() => {
        shared = undefined;
        bridge.#exit = new NetworkError(account(), { code: "bridge_exited" });
        bridge.tools.close();
      });
      // From here on, only a request in flight keeps Node alive.
      for (const handle of [child, child.stdin as Socket, child.stderr as Socket]) handle.unref();
      return bridge;
    } catch (error) {
      child.kill("SIGKILL");
      throw startFailure(binary, error);
    }
  }

  private constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  get hasExited(): boolean {
    return this.#exit !== undefined;
  }

  async call<Name extends keyof Methods>(
    method: Name,
    request: Methods[Name][0],
  ): Promise<Methods[Name][1]> {
    if (this.#exit) throw this.#exit;
    return unary(this.#endpoint, pathOf(method), request);
  }

  async *stream<Name extends keyof Streams>(
    method: Name,
    request: Streams[Name],
    signal?: AbortSignal,
  ): AsyncGenerator<wire.RunStreamMessage, void> {
    if (this.#exit) throw this.#exit;
    yield* stream(this.#endpoint, pathOf(method), request, signal);
  }
}

/** Keeps the latest lines of stderr in `said`, for as long as the process lives. */
async function ready(
  child: ChildProcess,
  said: string[],
  account: () => string,
): Promise<Endpoint> {
  let timer: NodeJS.Timeout | undefined;
  const line = await new Promise<string>((resolve, reject) => {
    timer = setTimeout(() => reject(new Error("it was not ready in 30 seconds")), START_TIMEOUT_MS);
    child.on("error", reject);
    child.on("close", () => reject(new Error(account())));
    createInterface({ input: child.stderr as Socket }).on("line", (line) => {
      if (line.startsWith(READY)) resolve(line.slice(READY.length));
      else if (said.push(line) > LINES_KEPT) said.shift();
    });
  }).finally(() => clearTimeout(timer));
  const { url, authTokenFile } = parseJson<{ url?: string; authTokenFile?: string }>(line) ?? {};
  if (!url || !authTokenFile) throw new Error("it gave no address");
  return { url: url.replace(/\/$/, ""), token: (await readFile(authTokenFile, "utf8")).trim() };
}

function startFailure(binary: string, cause: unknown): ConfigurationError {
  const { code, syscall } = cause as NodeJS.ErrnoException;
  if (!syscall?.startsWith("spawn")) {
    const message = `cannot start the bridge: ${describe(cause)}`;
    return new ConfigurationError(message, { code: "bridge_failed" });
  }
  const message =
    code === "ENOENT" ? `cannot find the program ${binary}` : `cannot run ${binary} (${code})`;
  const help = "Install Drover and put it on PATH, or set DROVER_BIN to its path.";
  return new ConfigurationError(message, { code: "binary_not_found", help, cause });
}
