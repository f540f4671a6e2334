// The SDK's options as the bridge's.

import { resolve } from "node:path";
import { modelOf } from "../check.js";
import { mapValues } from "../objects.js";
import type {
  AgentModeOption,
  AgentOptions,
  McpServerConfig,
  SDKUserMessage,
  SendOptions,
} from "../types/options.js";
import type * as wire from "../wire/bridge.js";
import type { Tools } from "./tools.js";

const MODES: Record<AgentModeOption, wire.AgentModeOption> = {
  agent: "AGENT_MODE_OPTION_AGENT",
  plan: "AGENT_MODE_OPTION_PLAN",
  ask: "AGENT_MODE_OPTION_ASK",
};

export function agentOptions(options: AgentOptions): wire.AgentOptions {
  const { name, agentId, tools, disallowedTools, systemPrompt, tuned, limits } = options;
  const { cwd = [], dirs = [], settingSources, ...local } = options.local ?? {};
  const folders = new Set([cwd, dirs].flat().map((folder) => resolve(folder)));
  return {
    name,
    agentId,
    model: modelOf(options.model),
    mode: options.mode && MODES[options.mode],
    tools: tools && { names: tools },
    disallowedTools,
    systemPrompt,
    tuned,
    limits: limits && {
      timeoutMs: limits.timeoutMs?.toString(),
      maxTokens: limits.maxTokens?.toString(),
      maxCostUsd: limits.maxCostUsd,
    },
    mcpServers: mapValues(options.mcpServers, mcpServer),
    agents: mapValues(options.agents, ({ description, prompt, model }) => {
      return { description, prompt, model: model === "inherit" ? undefined : modelOf(model) };
    }),
    local: {
      cwd: [...folders],
      settingSources: settingSources?.map((source) => `SETTING_SOURCE_${source.toUpperCase()}`),
      // To the bridge, an empty list is one that was not given.
      trust: local.trust ?? (settingSources?.length === 0 ? false : undefined),
      sandboxOptions: local.sandboxOptions,
      autoReview: local.autoReview,
      customTools: customTools(local.customTools),
    },
  };
}

export function sendOptions({ model, mode, mcpServers, local }: SendOptions): wire.SendOptions {
  return {
    model: modelOf(model),
    mode: mode && MODES[mode],
    mcpServers: mapValues(mcpServers, mcpServer),
    local: { force: local?.force, customTools: customTools(local?.customTools) },
    enableDeltas: true,
    enableSteps: true,
  };
}

export function userMessage({ text, images = [] }: SDKUserMessage): wire.UserMessage {
  const sources = images.map((image) =>
    "url" in image
      ? { url: { url: image.url } }
      : { data: { data: image.data, mimeType: image.mimeType } },
  );
  return { text, images: sources };
}

function customTools(tools: Tools | undefined) {
  return mapValues(tools, ({ description, inputSchema, annotations }) => {
    return { description, inputSchema, annotations };
  });
}

function mcpServer(server: McpServerConfig): wire.McpServerConfig {
  if (!("url" in server)) {
    const { command, args, env, cwd } = server;
    return { stdio: { command, args, env, cwd: cwd && resolve(cwd) } };
  }
  const { type, url, headers, auth } = server;
  return {
    http: {
      type: type && `HTTP_MCP_TRANSPORT_TYPE_${type.toUpperCase()}`,
      url,
      headers,
      auth: auth && {
        clientId: auth.CLIENT_ID,
        clientSecret: auth.CLIENT_SECRET,
        scopes: auth.scopes,
      },
    },
  };
}
