// `ctx.host` and `ctx.artifacts`.

import type { ArtifactRecord, ArtifactsApi } from "../../artifacts.js";
import { createForgeApi, createPullRequestApi } from "../../clients/forge.js";
import { createOctokit } from "../../clients/github.js";
import { createSlackClient } from "../../clients/slack.js";
import type { HostContext, HostMcpApi, SessionInfo } from "../../context.js";
import { check } from "../../schema.js";
import type { Bot } from "../bot.js";
import type { Artifact, Json } from "../protocol.js";
import type { Call } from "../rpc.js";
import { remindersOf } from "./reminders.js";
import { base64, filesOf, kvOf } from "./storage.js";

/** What a handler runs within. */
export interface Scope {
  bot: Bot;
  call: Call;
}

type Present<T> = { [K in keyof T]: Exclude<T[K], null> };

/** Drover may send `null` for a field that is absent. */
export function withoutNulls<T extends object>(fields: T): Present<T> {
  return Object.fromEntries(Object.entries(fields).filter(([, it]) => it !== null)) as Present<T>;
}

export function hostOf(scope: Scope, session?: SessionInfo): HostContext {
  const { back } = scope.call;
  return {
    kv: kvOf(back),
    files: filesOf(back, session?.id),
    github: { getOctokit: async () => createOctokit(back) },
    gitlab: createForgeApi(back, "gitlab"),
    bitbucket: createForgeApi(back, "bitbucket"),
    gitea: createForgeApi(back, "gitea"),
    pullRequest: (id) => createPullRequestApi(back, id),
    slack: { getClient: async () => createSlackClient(back) },
    mcp: mcpOf(scope, session),
    reminders: remindersOf(scope, session),
  };
}

function mcpOf({ bot, call }: Scope, session?: SessionInfo): HostMcpApi {
  return {
    names: () => [...bot.connections.keys(), ...bot.inlineConnections].sort(),
    async listTools(name) {
      if (!bot.inlineConnections.has(name))
        return (await call.back("mcp.listTools", { name })).tools;
      const prefix = `${name}__`;
      const tools = bot.manifest.tools.filter((tool) => tool.name.startsWith(prefix));
      return tools.map(({ name, description, inputSchema }) => {
        return { name: name.slice(prefix.length), description, inputSchema };
      });
    },
    async callTool(name, tool, args = {}) {
      if (!bot.inlineConnections.has(name)) {
        return withoutNulls(await call.back("mcp.callTool", { name, tool, args: args as Json }));
      }
      const inline = { name: `${name}__${tool}`, input: args, sessionId: session?.id };
      const { content, isError, output } = await call.back("tool.call", inline);
      return { content, isError, structuredContent: output };
    },
  };
}

export function artifactsOf({ bot, call }: Scope, session?: SessionInfo): ArtifactsApi {
  const kinds = bot.artifacts?.kinds ?? {};
  const recordOf = (artifact: Artifact): ArtifactRecord => ({
    updatedAt: artifact.createdAt,
    ...withoutNulls(artifact),
  });
  return {
    async tag({ kind = "artifact", key, title, data, contents, contentType, sessionId, source }) {
      const names = Object.keys(kinds);
      if (names.length > 0 && !names.includes(kind)) {
        throw new TypeError(`\`${kind}\` is no kind of artifact: there are ${names.join(", ")}`);
      }
      const checked = await check(kinds[kind]?.schema, data);
      if (!checked.ok) throw new TypeError(`bad data for the artifact: ${checked.message}`);
      const artifact = await call.back("artifacts.tag", {
        kind,
        key,
        title,
        source,
        data: checked.value as Json,
        content: contents === undefined ? undefined : base64(contents),
        contentType,
        sessionId: sessionId ?? session?.id,
      });
      return recordOf(artifact);
    },
    async list({ kind, sessionId, limit } = {}) {
      return (await call.back("artifacts.list", { kind, sessionId, limit })).artifacts.map(
        recordOf,
      );
    },
  };
}
