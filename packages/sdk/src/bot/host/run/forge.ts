// Which of a forge channel's handlers hears of what.

import { defaultForgeAuth, type ForgeContext } from "../../channels/forge.js";
import type { Untyped } from "../../definition.js";
import type { Activity, ChannelActivity, ForgeName, Trigger } from "../protocol.js";
import type { Heard } from "./activity.js";
import { WEBHOOKS } from "./forge-events.js";
import * as read from "./forge-payloads.js";
import { hostOf, type Scope } from "./services.js";

/** Comments have a handler even if the channel gives none: it waits for a mention. */
function handlerFor(forge: ForgeName, channel: Untyped, event: string): string | undefined {
  const names = Object.keys(WEBHOOKS[forge][event]?.handlers ?? {});
  const name =
    names.find((it) => channel[it] || event.endsWith("_comment")) ?? (channel.onEvent && "onEvent");
  const listed = name === "onCheckSuite" ? "check_suite" : event;
  return forge === "github" && channel.webhookEvents?.includes(listed) === false ? undefined : name;
}

export function forgeTriggers(forge: ForgeName, channel: object): Trigger[] {
  const webhooks = Object.entries(WEBHOOKS[forge]);
  const heard = webhooks.filter(([event]) => handlerFor(forge, channel, event));
  const kinds = new Set(heard.flatMap(([, { kinds }]) => kinds));
  return [...kinds].map((kind) => ({ on: `${forge}.${kind}` }));
}

/** News may be of two kinds: on Gitea, comments on a diff come as a review. */
function eventOf(forge: ForgeName, channel: object, activity: Activity): string {
  const kinds = read.kindsOf(activity);
  if (activity.facts?.state === "commented") kinds.reverse();
  const webhooks = Object.entries(WEBHOOKS[forge]);
  const events = kinds.flatMap(
    (kind) => webhooks.find(([, it]) => it.kinds.includes(kind))?.[0] ?? [],
  );
  return events.find((event) => handlerFor(forge, channel, event)) ?? events[0] ?? "";
}

export async function hearForge(
  scope: Scope,
  forge: ForgeName,
  channel: Untyped,
  delivery: ChannelActivity,
): Promise<Heard> {
  const { activity } = delivery;
  const sent: Untyped = delivery.payload;
  const isReadable = forge === "github" && Boolean(sent);
  const event = (isReadable ? delivery.event : undefined) ?? eventOf(forge, channel, activity);
  const payload: Untyped = isReadable ? sent : read.payloadOf(activity, event, sent?.issue);
  const eventName = (sent ? delivery.event : undefined) ?? event;
  const raw = sent ?? payload;
  const shared = contextOf(scope, delivery, payload);
  const context = { ...shared, eventName, payload: raw, [forge]: shared.host[forge] };
  const { repository, conversation } = context;
  const prefix = conversation.kind === "pull_request" ? "pr" : "issue";
  const number = conversation.pullRequestNumber ?? conversation.issueNumber;
  const heard = {
    auth: defaultForgeAuth(context),
    continuationToken: number ? `${prefix}:${repository.fullName}#${number}` : undefined,
  };

  const name = handlerFor(forge, channel, event);
  if (!name) return { ...heard, result: null };
  const handler = channel[name];
  if (!handler) {
    const isForUs = mentions(payload.comment?.body ?? "", channel.botName ?? delivery.botName);
    return { ...heard, result: isForUs ? {} : null };
  }
  const reader = WEBHOOKS[forge][event]?.handlers?.[name];
  const particulars = reader?.(payload) ?? { eventName, payload: raw };
  const happening = { action: payload.action ?? "", raw, ...particulars };
  return { ...heard, result: await handler(context, happening) };
}

/** A name may hold dots, and on Bitbucket spaces. */
function mentions(text: string, botName: string | null | undefined): boolean {
  const name = botName?.replace(/^@|\[bot\]$/gi, "").replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return !!name && new RegExp(`(?<![\\w/@.-])@${name}(?![\\w/-]|\\.\\w)`, "i").test(text);
}

function contextOf(
  scope: Scope,
  { activity, deliveryId }: ChannelActivity,
  payload: Untyped,
): Omit<ForgeContext, "eventName" | "payload"> {
  const forge = activity.kinds[0]?.split(".")[0] as ForgeName;
  const fullName: string = payload.repository?.full_name ?? activity.place?.id ?? "";
  const [, owner = "", name = ""] = /^(.*)\/(.*)$/.exec(fullName) ?? [];
  const { topic } = activity;
  const number = topic ? Number(topic.id) : undefined;
  const isPull = topic?.kind === "pull_request";
  return {
    forge,
    repository: { owner, name, fullName, defaultBranch: payload.repository?.default_branch },
    sender: read.user(payload.sender),
    conversation: {
      kind: isPull ? "pull_request" : topic ? "issue" : "repository",
      pullRequestNumber: isPull ? number : undefined,
      issueNumber: number,
    },
    deliveryId,
    host: hostOf(scope),
    thread: {
      async post(body): Promise<Untyped> {
        if (!number) throw new Error("this event belongs to no pull request or issue");
        const place = { forge, repo: fullName, number, isIssue: !isPull };
        return scope.call.back("pull.call", { ...place, action: "comment", body });
      },
    },
  };
}
