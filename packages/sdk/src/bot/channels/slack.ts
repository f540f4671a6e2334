import type { SlackClient } from "../clients/slack.js";
import type { AuthContext, HostContext } from "../context.js";
import { define, type Untyped } from "../definition.js";
import type { ChannelOptions, HandlerResult, TurnResult } from "./index.js";

export type { SlackClient };

export interface SlackBinding {
  slack: {
    channelId: string;
    threadTs: string;
    teamId?: string;
    getClient(): Promise<SlackClient>;
  };
  /** Answers in the message's thread. */
  thread: { post(markdown: string): Promise<{ ts?: string }> };
  host: HostContext;
}

export interface SlackMessage {
  text: string;
  markdown: string;
  ts: string;
  threadTs: string;
  channelId: string;
  teamId?: string;
  author?: { userId: string; userName: string; isBot: boolean };
  /** For `onReactionAdded`. */
  reaction?: { name: string };
  /** Slack's own event. */
  raw: Untyped;
}

export type SlackMessageHandler = (context: SlackBinding, message: SlackMessage) => HandlerResult;

export interface SlackChannel extends ChannelOptions {
  /** Drover uses the server's own Slack app. */
  envPrefix?: string;
  /** Only the mode `post` is supported. */
  reply?: { mode?: "post" | "stream" | "agentic"; [option: string]: unknown };
  /** Whether each turn's last message is posted in the thread. Default: true. */
  deliverReplies?: boolean;
  engagement?: {
    /** Channels in which a post needs no mention. */
    channelPosts?: {
      allow: readonly string[];
      posts?: "top-level" | "all";
      /** Not supported. */
      debounceMs?: number;
      /** Not supported. */
      replies?: string;
    };
  };
  policy?: { blockExternals?: boolean; respondTo?: "anyone" | "author" };
  /** Gives each top-level direct message a session of its own. */
  continuation?: "slack.dmthread/v2";
  /** Approvals are always asked for in the thread. */
  toolApprovals?: boolean;
  /** Not supported. */
  suggestedPrompts?: readonly { title: string; message: string }[];
  onAppMention?: SlackMessageHandler;
  onDirectMessage?: SlackMessageHandler;
  onChannelPost?: SlackMessageHandler;
  onReactionAdded?: SlackMessageHandler;
}

export function slackChannel(channel: SlackChannel = {}): SlackChannel {
  return define("slackChannel", channel);
}

export function buildSlackAuthContext(who: {
  channelId: string;
  threadTs?: string;
  teamId?: string;
  userId?: string;
  userName?: string;
  isBot?: boolean;
}): AuthContext {
  return {
    authenticator: "slack",
    principalId: `slack:${who.userId ?? who.channelId}`,
    principalType: who.userId && !who.isBot ? "user" : "service",
    attributes: {
      user_id: who.userId,
      user_name: who.userName,
      channel_id: who.channelId,
      thread_ts: who.threadTs,
      team_id: who.teamId,
    },
  };
}

/** The message's author. */
export function defaultSlackAuth(
  message: SlackMessage,
  _context?: SlackBinding,
): AuthContext | null {
  return message.author ? buildSlackAuthContext({ ...message, ...message.author }) : null;
}

/** A turn, as the message's author. */
export function defaultOnAppMention(
  context: SlackBinding,
  message: SlackMessage,
): TurnResult | null {
  const auth = defaultSlackAuth(message, context);
  return auth && { auth };
}

export const defaultOnDirectMessage = defaultOnAppMention;
