import { define } from "../definition.js";
import type * as forge from "./forge.js";

export { defaultForgeAuth as defaultGiteaAuth } from "./forge.js";

export interface GiteaContext extends forge.ForgeContext {
  gitea: forge.ForgeApi;
}

type Handler<Event> = forge.ForgeHandler<GiteaContext, Event>;

export interface GiteaChannel extends forge.ForgeChannel<GiteaContext> {
  /** `owner/name`. The bot hears of these, and may act on them. */
  repos?: readonly string[];
  onPullRequest?: Handler<forge.ForgePullRequest>;
  onComment?: Handler<forge.ForgeComment>;
  onIssue?: Handler<forge.ForgeIssue>;
  onStatus?: Handler<forge.ForgeStatus>;
  onWorkflowRun?: Handler<forge.ForgeCheck>;
}

export function giteaChannel(channel: GiteaChannel = {}): GiteaChannel {
  return define("giteaChannel", channel);
}
