// Custom channels, and those of the forges and Slack.

import type { ChannelDefinition, ChannelOptions } from "../../channels/index.js";
import type { SlackChannel } from "../../channels/slack.js";
import type { Untyped } from "../../definition.js";
import type { ChannelManifest, ForgeName, RouteManifest } from "../protocol.js";
import { forgeTriggers } from "../run/forge.js";
import { forgeOf, handlersOn } from "../run/forge-events.js";
import { policiesOf } from "../run/routes.js";
import { slackTriggers } from "../run/slack.js";
import { EVENTS } from "./others.js";
import * as is from "./rules.js";
import type { Source } from "./source.js";

const CHANNEL: is.Shape = {
  state: is.anything,
  events: EVENTS,
  onStart: is.callable,
  onStop: is.callable,
};

function common(
  kind: ChannelManifest["kind"],
  channel: ChannelOptions,
  source: Source,
): ChannelManifest {
  return {
    ...source.origin,
    kind,
    routes: [],
    triggers: [],
    events: Object.keys(channel.events ?? {}),
    deliverReplies: false,
    repos: [],
    hasLifecycle: Boolean(channel.onStart ?? channel.onStop),
  };
}

const ROUTE = is.object({
  method: is.required(is.oneOf("GET", "POST", "PUT", "PATCH", "DELETE")),
  path: is.required(
    is.rule("a path that starts with /", (path) => is.text.accepts(path) && path[0] === "/"),
  ),
  description: is.text,
  bodySchema: is.schema,
  querySchema: is.schema,
  handler: is.required(is.callable),
});

const CUSTOM: is.Shape = {
  ...CHANNEL,
  routes: is.required(is.listOf(ROUTE)),
  auth: is.either(is.callable, is.listOf(is.callable)),
};

export async function describeCustom(channel: ChannelDefinition, source: Source) {
  if (!source.check("defineChannel", channel, CUSTOM)) return undefined;
  const auth = policiesOf(channel).map((policy) => policy.label ?? "custom");
  const routes: RouteManifest[] = [];
  for (const { method, path, description, ...schemas } of channel.routes) {
    if (routes.some((other) => other.method === method && other.path === path)) {
      source.error("routes", `there are two routes for ${method} ${path}`);
    }
    const bodySchema = await source.schema("routes.bodySchema", schemas.bodySchema);
    const querySchema = await source.schema("routes.querySchema", schemas.querySchema);
    routes.push({ method, path, description, bodySchema, querySchema, auth });
  }
  return { ...common("custom", channel, source), routes };
}

const SHOWN = "A turn on a pull request is always shown as a check.";
const own = (forge: ForgeName) =>
  is.lacking("warning", `The server's \`[${forge}]\` settings are used.`);
const account = (fields: is.Shape) => is.either(is.flag, is.object(fields));

const FORGES: Record<ForgeName, is.Shape> = {
  github: {
    repos: is.texts,
    cursorAccount: account({
      repos: is.texts,
      permissions: is.lacking("warning", "Limit the bot with `disallowedTools`."),
    }),
    webhookEvents: is.texts,
    progress: is.object({
      commitStatus: is.lacking("warning", SHOWN, (value) => value === false),
      banner: is.lacking("warning", SHOWN),
      reactions: is.lacking("warning", SHOWN),
    }),
    api: own("github"),
    credentials: own("github"),
  },
  gitlab: {
    projects: is.texts,
    cursorAccount: account({ projects: is.texts }),
    webhookSecret: own("gitlab"),
    apiBaseUrl: own("gitlab"),
  },
  bitbucket: {
    repos: is.texts,
    cursorAccount: account({ repos: is.texts }),
    webhookSecret: own("bitbucket"),
    token: own("bitbucket"),
    apiBaseUrl: own("bitbucket"),
  },
  gitea: { repos: is.texts },
};

const PARTLY_HEARD = {
  onIssue: "`onIssue` hears only of labels that are added or removed",
  onCheckSuite: "`onCheckSuite` hears only of the suites of GitHub Actions",
  onPipeline: "`onPipeline` hears of each job that ends, and not of the pipeline as a whole",
} as const;

export function describeForge(channel: Untyped, source: Source): ChannelManifest | undefined {
  const forge = forgeOf(channel) ?? "github";
  const [maker, handlers] = [`${forge}Channel`, handlersOn(forge)];
  const shape: is.Shape = {
    ...CHANNEL,
    ...FORGES[forge],
    botName: is.words,
    deliverReplies: is.flag,
  };
  for (const name of handlers) shape[name] = is.callable;
  // A handler that is never called must not pass with only a warning.
  const unheard = is.lacking("error", `Its handlers are ${handlers.join(", ")}.`);
  for (const name of Object.keys(channel).filter((it) => /^on[A-Z]/.test(it)))
    shape[name] ??= unheard;
  if (!source.check(maker, channel, shape)) return undefined;
  for (const [handler, message] of Object.entries(PARTLY_HEARD)) {
    if (!(handler in channel)) continue;
    source.add(handler, { severity: "warning", message, unsupported: `${maker}.${handler}` });
  }
  const field = "projects" in shape ? "projects" : "repos";
  return {
    ...common(forge, channel, source),
    triggers: forgeTriggers(forge, channel),
    deliverReplies: channel.deliverReplies ?? true,
    repos: [...(channel[field] ?? []), ...(channel.cursorAccount?.[field] ?? [])],
  };
}

const ONE_REPLY = "Each turn's answer is posted once, when the turn ends.";

const SLACK: is.Shape = {
  ...CHANNEL,
  envPrefix: is.lacking("warning", "The server's Slack app, of its `[slack]` settings, is used."),
  reply: is.object({ mode: is.lacking("warning", ONE_REPLY, (mode) => mode !== "post") }),
  deliverReplies: is.flag,
  engagement: is.object({
    channelPosts: is.object({
      allow: is.required(is.texts),
      posts: is.oneOf("top-level", "all"),
      debounceMs: is.lacking("warning", "A post that arrives during a turn joins that turn."),
    }),
  }),
  policy: is.object({ blockExternals: is.flag, respondTo: is.oneOf("anyone", "author") }),
  continuation: is.oneOf("slack.dmthread/v2"),
  toolApprovals: is.lacking(
    "warning",
    "Approvals are always asked for in the thread.",
    (value) => value === false,
  ),
  onAppMention: is.callable,
  onDirectMessage: is.callable,
  onChannelPost: is.callable,
  onReactionAdded: is.callable,
};

export function describeSlack(channel: SlackChannel, source: Source): ChannelManifest | undefined {
  if (!source.check("slackChannel", channel, SLACK)) return undefined;
  return {
    ...common("slack", channel, source),
    triggers: slackTriggers(channel),
    deliverReplies: channel.deliverReplies ?? true,
  };
}
