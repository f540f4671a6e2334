// Which of a Slack channel's handlers hears of what.

import {
  defaultOnAppMention,
  defaultSlackAuth,
  type SlackBinding,
  type SlackChannel,
  type SlackMessage,
  type SlackMessageHandler,
} from "../../channels/slack.js";
import type { Untyped } from "../../definition.js";
import type { Activity, ChannelActivity, Trigger } from "../protocol.js";
import type { Heard } from "./activity.js";
import { hostOf, type Scope } from "./services.js";

export function slackTriggers(channel: SlackChannel): Trigger[] {
  const watched = channel.engagement?.channelPosts?.allow.filter((name) => name !== "*") ?? [];
  const triggers: Trigger[] = [
    { on: "slack.mention" },
    { on: "slack.direct_message" },
    // A reply continues its thread's session, with no mention.
    { on: "slack.message", when: { in_thread: ["true"] } },
  ];
  if (watched.length > 0) triggers.push({ on: "slack.message", channels: watched });
  if (channel.onReactionAdded) triggers.push({ on: "slack.reaction" });
  const isOpen = channel.policy?.blockExternals === false;
  return triggers.map((trigger) => (isOpen ? { ...trigger, allow_anyone: true } : trigger));
}

export async function hearSlack(
  scope: Scope,
  channel: SlackChannel,
  delivery: ChannelActivity,
): Promise<Heard> {
  const { activity } = delivery;
  const message = messageOf(delivery);
  const { channelId, threadTs, teamId } = message;
  const isWholeChat = activity.topic?.id === channelId && !channel.continuation;
  const continuationKey = isWholeChat ? channelId : `${channelId}:${threadTs}`;
  const heard = { auth: defaultSlackAuth(message), continuationToken: continuationKey };

  const isForAuthor = channel.policy?.respondTo === "author";
  const session =
    isForAuthor || activity.reply_to
      ? await scope.call.back("session.get", { channelId: delivery.channel, continuationKey })
      : null;
  const starter = session?.auth?.attributes?.user_id;
  const handler = handlerFor(channel, activity, session !== null);
  if (!handler || (isForAuthor && starter && starter !== message.author?.userId)) {
    return { ...heard, result: null };
  }

  const host = hostOf(scope);
  const context: SlackBinding = {
    slack: { channelId, threadTs, teamId, getClient: host.slack.getClient },
    host,
    thread: {
      async post(markdown_text) {
        const { chat } = await host.slack.getClient();
        const { ts } = await chat.postMessage({
          channel: channelId,
          thread_ts: threadTs,
          markdown_text,
        });
        return { ts };
      },
    },
  };
  return { ...heard, result: await handler(context, message) };
}

function handlerFor(
  channel: SlackChannel,
  { kinds, place, reply_to }: Activity,
  hasSession: boolean,
): SlackMessageHandler | undefined {
  if (kinds.includes("slack.reaction")) return channel.onReactionAdded;
  if (kinds.includes("slack.direct_message")) return channel.onDirectMessage ?? defaultOnAppMention;
  const onMention = channel.onAppMention ?? defaultOnAppMention;
  if (kinds.includes("slack.mention")) return onMention;

  const { allow = [], posts = "top-level" } = channel.engagement?.channelPosts ?? {};
  const isListed = allow.some((name) => name === place?.id || name === place?.name);
  // A top-level post is here only because a trigger found its channel in the list.
  const isWatched = reply_to
    ? allow.includes("*") || (isListed && posts === "all")
    : allow.length > 0;
  if (isWatched) return channel.onChannelPost ?? defaultOnAppMention;
  // Whoever `onAppMention` would turn away must not get in by replying.
  return hasSession ? onMention : undefined;
}

function messageOf({ activity, payload }: ChannelActivity): SlackMessage {
  const { actor, text, facts } = activity;
  const ts = activity.message_id ?? "";
  const body: Untyped = payload ?? {};
  const isBot = actor?.standing === "bot" || actor?.standing === "ourselves";
  return {
    text: body.event?.text ?? text,
    markdown: text,
    ts,
    threadTs: activity.reply_to ?? ts,
    channelId: activity.place?.id ?? "",
    teamId: body.team_id,
    author: actor ? { userId: actor.id, userName: actor.name, isBot } : undefined,
    reaction: facts?.emoji ? { name: facts.emoji } : undefined,
    raw: body.event ?? {},
  };
}
