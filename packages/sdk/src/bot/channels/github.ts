import type { Octokit } from "../clients/github.js";
import type { AuthContext, HostContext } from "../context.js";
import { define, type Untyped } from "../definition.js";
import type { ChannelOptions, HandlerResult } from "./index.js";

export type { Octokit };

export interface GitHubUser {
  id: number;
  login: string;
  type: string;
}

export type GitHubHandle = HostContext["github"];

export interface GitHubContext {
  repository: { owner: string; name: string; fullName: string; defaultBranch?: string };
  sender: GitHubUser;
  conversation: {
    kind: "pull_request" | "issue" | "repository";
    pullRequestNumber?: number;
    issueNumber?: number;
  };
  deliveryId: string;
  /** GitHub's name for the event, such as `pull_request`. */
  eventName: string;
  payload: Untyped;
  github: GitHubHandle;
  /** Comments on the pull request or the issue. */
  thread: { post(body: string): Promise<{ id: number; url: string }> };
  host: HostContext;
}

interface Happening {
  action: string;
  /** The webhook's whole body. */
  raw: Untyped;
}

export interface GitHubIssue extends Happening {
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

export interface GitHubPullRequest extends GitHubIssue {
  draft: boolean;
  merged: boolean;
  headRef: string;
  headSha: string;
  baseRef: string;
  baseSha?: string;
  baseRefChangedFrom?: string;
}

export interface GitHubComment extends Happening {
  id: number;
  body: string;
  url: string;
  author: GitHubUser;
  authorLogin: string;
  /** Of a comment on a diff. */
  path?: string;
  line?: number;
}

/** A check suite, a check run or a workflow run. */
export interface GitHubCheck extends Happening {
  id: number;
  name: string;
  status: string;
  conclusion: string | null;
  url: string;
  headSha: string;
  headBranch?: string;
  pullRequests: { number: number; url: string }[];
}

export interface GitHubStatus extends Happening {
  sha: string;
  state: string;
  context: string;
  description?: string;
  targetUrl?: string;
}

export interface GitHubEvent extends Happening {
  /** GitHub's name for it, such as `push`. */
  eventName: string;
  payload: Untyped;
}

type Handler<Event> = (context: GitHubContext, event: Event) => HandlerResult;

export interface GitHubChannel extends ChannelOptions {
  /** With no `onComment`, a comment that mentions this name starts a turn. */
  botName?: string;
  /** `owner/name`. The bot hears of these, and may act on them. */
  repos?: readonly string[];
  /** Drover uses the server's own connection to GitHub, and takes `repos` from here too. */
  cursorAccount?: boolean | { repos?: readonly string[]; permissions?: string };
  /** Whether each turn's last message is posted as a comment. Default: true. */
  deliverReplies?: boolean;
  /** Only these webhook events. */
  webhookEvents?: readonly string[];
  /** A turn on a pull request is always shown as a check, and in no other way. */
  progress?: { commitStatus?: unknown; banner?: unknown; reactions?: boolean };
  /** Not supported: the server's `[github]` settings hold these. */
  api?: { apiBaseUrl?: string };
  /** Not supported: the server's `[github]` settings hold these. */
  credentials?: { token?: { secretName: string }; webhookSecret?: { secretName: string } };
  onPullRequest?: Handler<GitHubPullRequest>;
  onComment?: Handler<GitHubComment>;
  onIssue?: Handler<GitHubIssue>;
  onCheckSuite?: Handler<GitHubCheck>;
  onCheckRun?: Handler<GitHubCheck>;
  onWorkflowRun?: Handler<GitHubCheck>;
  onStatus?: Handler<GitHubStatus>;
  /** For what no other handler takes. */
  onEvent?: Handler<GitHubEvent>;
}

export function githubChannel(channel: GitHubChannel = {}): GitHubChannel {
  return define("githubChannel", channel);
}

/** The event's sender. */
export function defaultGitHubAuth({ sender, repository }: GitHubContext): AuthContext {
  return {
    authenticator: "github",
    principalId: `github:${sender.id}`,
    principalType: sender.type === "Bot" ? "service" : "user",
    attributes: { login: sender.login, repository: repository.fullName },
  };
}

const REVIEWED_ACTIONS = ["opened", "reopened", "ready_for_review", "synchronize"];

/** A turn for a pull request that is new or has new commits. */
export function defaultGitHubPullRequestDispatch(
  context: GitHubContext,
  pullRequest: GitHubPullRequest,
): { auth: AuthContext } | null {
  const isWanted = REVIEWED_ACTIONS.includes(pullRequest.action);
  return isWanted ? { auth: defaultGitHubAuth(context) } : null;
}

/** Reads `pr:owner/repo#12`. */
export function parseGitHubPrContinuationKey(
  key: string,
): { owner: string; repo: string; number: number } | undefined {
  const [, owner, repo, number] = /^pr:([^/\s]+)\/([^/#\s]+)#(\d+)$/.exec(key) ?? [];
  return owner && repo ? { owner, repo, number: Number(number) } : undefined;
}
