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
    channelPosts?: { allow: readonly string[]; posts?: "top-level" | "all"; debounceMs?: number };
  };
  policy?: { blockExternals?: boolean; respondTo?: "anyone" | "author" };
  /** Gives each top-level direct message a session of its own. */
  continuation?: "slack.dmthread/v2";
  /** Asks for approvals with buttons in the thread. */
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

/** The message's author. */
export function defaultSlackAuth(
  message: SlackMessage,
  _context?: SlackBinding,
): AuthContext | null {
  const { author, channelId, threadTs, teamId } = message;
  if (!author) return null;
  return {
    authenticator: "slack",
    principalId: `slack:${author.userId}`,
    principalType: author.isBot ? "service" : "user",
    attributes: {
      user_id: author.userId,
      user_name: author.userName,
      channel_id: channelId,
      thread_ts: threadTs,
      team_id: teamId,
    },
  };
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
