import { define } from "../definition.js";
import type * as forge from "./forge.js";

export { defaultForgeAuth as defaultBitbucketAuth } from "./forge.js";

export interface BitbucketContext extends forge.ForgeContext {
  bitbucket: forge.ForgeApi;
}

type Handler<Event> = forge.ForgeHandler<BitbucketContext, Event>;

export interface BitbucketChannel extends forge.ForgeChannel<BitbucketContext> {
  /** `workspace/name`. The bot hears of these, and may act on them. */
  repos?: readonly string[];
  /** Drover uses the server's own connection to Bitbucket, and takes `repos` from here too. */
  cursorAccount?: boolean | { repos?: readonly string[] };
  /** Not supported: the server's `[bitbucket]` settings hold it. */
  webhookSecret?: { secretName: string };
  /** Not supported: the server's `[bitbucket]` settings hold it. */
  token?: { secretName: string };
  /** Not supported: the server's `[bitbucket]` settings hold it. */
  apiBaseUrl?: string;
  onPullRequest?: Handler<forge.ForgePullRequest>;
  onPullRequestComment?: Handler<forge.ForgeComment>;
  onStatus?: Handler<forge.ForgeStatus>;
}

export function bitbucketChannel(channel: BitbucketChannel = {}): BitbucketChannel {
  return define("bitbucketChannel", channel);
}
