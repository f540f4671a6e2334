import { define } from "../definition.js";
import type * as forge from "./forge.js";

export { defaultForgeAuth as defaultGitLabAuth } from "./forge.js";

export interface GitLabContext extends forge.ForgeContext {
  gitlab: forge.ForgeApi;
}

type Handler<Event> = forge.ForgeHandler<GitLabContext, Event>;

export interface GitLabChannel extends forge.ForgeChannel<GitLabContext> {
  /** Whole paths, such as `group/team/name`. The bot hears of these, and may act on them. */
  projects?: readonly string[];
  /** Drover uses the server's own connection to GitLab, and takes `projects` from here too. */
  cursorAccount?: boolean | { projects?: readonly string[] };
  /** Not supported: the server's `[gitlab]` settings hold it. */
  webhookSecret?: { secretName: string };
  /** Not supported: the server's `[gitlab]` settings hold it. */
  apiBaseUrl?: string;
  onMergeRequest?: Handler<forge.ForgePullRequest>;
  /** Comments on merge requests and their diffs. */
  onNote?: Handler<forge.ForgeComment>;
  /** Each job that ends, and not the pipeline as a whole. */
  onPipeline?: Handler<forge.ForgeCheck>;
}

export function gitlabChannel(channel: GitLabChannel = {}): GitLabChannel {
  return define("gitlabChannel", channel);
}
