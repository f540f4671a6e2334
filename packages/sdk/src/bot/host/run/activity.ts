// Asks a forge's or Slack's channel what to do about a delivery.

import type { HandlerResult } from "../../channels/index.js";
import type { AuthContext } from "../../context.js";
import type { ChannelActivity, ChannelDecision } from "../protocol.js";
import { hearForge } from "./forge.js";
import { forgeOf } from "./forge-events.js";
import type { Scope } from "./services.js";
import { channelArgs, messageOf } from "./sessions.js";
import { hearSlack } from "./slack.js";

/** A handler's answer, with what holds unless it says otherwise. */
export interface Heard {
  result: Awaited<HandlerResult>;
  auth: AuthContext | null;
  continuationToken?: string;
}

export async function decide(scope: Scope, delivery: ChannelActivity): Promise<ChannelDecision> {
  const channel = scope.bot.channels.need(delivery.channel);
  const forge = forgeOf(channel);
  const { result, ...defaults } = await (forge
    ? hearForge(scope, forge, channel, delivery)
    : hearSlack(scope, channel, delivery));
  if (!result) return { action: "skip" };
  if ("task" in result) {
    const args = channelArgs(scope, delivery.channel, defaults);
    scope.call.waitUntil(Promise.resolve(args).then((args) => result.task(args)));
    return { action: "task" };
  }
  const { message, title, context = [], workspaceFiles: files } = result;
  const turn = messageOf(scope, delivery.channel, {
    ...defaults,
    auth: result.auth ?? defaults.auth,
    title,
    workspaceFiles: typeof files === "function" ? await files() : files,
  });
  return { action: "turn", turn: { ...turn, message, context: [context].flat() } };
}
