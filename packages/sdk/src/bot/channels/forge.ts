// What the channels of all forges share.

import type { ForgeName } from "../clients/forge.js";
import type { AuthContext, HostContext } from "../context.js";
import type { Untyped } from "../definition.js";
import type { ChannelOptions, HandlerResult } from "./index.js";

export type * from "../clients/forge.js";

export interface ForgeUser {
  /** On Bitbucket a UUID in braces, and elsewhere a number. */
  id: number | string;
  login: string;
  type: string;
}

export interface ForgeContext {
  /** Where it happened. In an eval's fixture, that is `github` for every channel. */
  forge: ForgeName;
  /** On GitLab, `owner` may be nested groups. */
  repository: { owner: string; name: string; fullName: string; defaultBranch?: string };
  sender: ForgeUser;
  conversation: {
    kind: "pull_request" | "issue" | "repository";
    pullRequestNumber?: number;
    issueNumber?: number;
  };
  deliveryId: string;
  /** The forge's name for the event, such as `pull_request`. */
  eventName: string;
  payload: Untyped;
  /** Comments on the pull request or the issue. */
  thread: { post(body: string): Promise<{ id: number; url: string }> };
  host: HostContext;
}

interface Happening {
  action: string;
  /** The webhook's whole body. */
  raw: Untyped;
}

export interface ForgeIssue extends Happening {
  number: number;
  title: string;
  body: string;
  url: string;
  state: string;
  authorLogin: string;
  labels: string[];
  /** The one that was added or removed. */
  label?: string;
}

export interface ForgePullRequest extends ForgeIssue {
  draft: boolean;
  merged: boolean;
  headRef: string;
  headSha: string;
  baseRef: string;
  baseSha?: string;
  baseRefChangedFrom?: string;
}

export interface ForgeComment extends Happening {
  id: number;
  body: string;
  url: string;
  author: ForgeUser;
  authorLogin: string;
  /** Of a comment on a diff. */
  path?: string;
  line?: number;
}

/** A check suite, a check run, a workflow run or a job. */
export interface ForgeCheck extends Happening {
  id: number;
  name: string;
  status: string;
  conclusion: string | null;
  url: string;
  headSha: string;
  headBranch?: string;
  pullRequests: { number: number; url: string }[];
}

export interface ForgeStatus extends Happening {
  sha: string;
  state: string;
  context: string;
  description?: string;
  targetUrl?: string;
}

export interface ForgeReview extends Happening {
  /** `approved`, `changes_requested` or `commented`. */
  state: string;
  body: string;
  author: ForgeUser;
  /** The one that was reviewed. Bitbucket may give only its first twelve digits. */
  commit: string;
  pullRequest: Omit<ForgePullRequest, keyof Happening>;
}

/** To a branch that has no open pull request. */
export interface ForgePush extends Happening {
  branch: string;
  before: string;
  after: string;
}

export interface ForgeEvent extends Happening {
  /** The forge's name for it, such as `push`. */
  eventName: string;
  payload: Untyped;
}

export type ForgeHandler<Context, Event> = (context: Context, event: Event) => HandlerResult;

export interface ForgeChannel<Context> extends ChannelOptions {
  /** With no handler for comments, one that mentions this name starts a turn. */
  botName?: string;
  /** Whether each turn's last message is posted as a comment. Default: true. */
  deliverReplies?: boolean;
  onReview?: ForgeHandler<Context, ForgeReview>;
  onPush?: ForgeHandler<Context, ForgePush>;
  /** For what no other handler takes. */
  onEvent?: ForgeHandler<Context, ForgeEvent>;
}

/** The event's sender. */
export function defaultForgeAuth({ forge, sender, repository }: ForgeContext): AuthContext {
  return {
    authenticator: forge,
    principalId: `${forge}:${sender.id}`,
    principalType: sender.type === "Bot" ? "service" : "user",
    attributes: { login: sender.login, repository: repository.fullName },
  };
}
