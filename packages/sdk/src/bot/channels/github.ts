import type { Octokit } from "../clients/github.js";
import type { AuthContext, HostContext } from "../context.js";
import { define } from "../definition.js";
import type * as forge from "./forge.js";
import { defaultForgeAuth } from "./forge.js";

export type {
  ForgeCheck as GitHubCheck,
  ForgeEvent as GitHubEvent,
  ForgeIssue as GitHubIssue,
  ForgePullRequest as GitHubPullRequest,
  ForgeStatus as GitHubStatus,
} from "./forge.js";
export type { Octokit };

export interface GitHubUser extends forge.ForgeUser {
  id: number;
}

export interface GitHubComment extends forge.ForgeComment {
  author: GitHubUser;
}

export type GitHubHandle = HostContext["github"];

export interface GitHubContext extends forge.ForgeContext {
  sender: GitHubUser;
  github: GitHubHandle;
}

type Handler<Event> = forge.ForgeHandler<GitHubContext, Event>;

export interface GitHubChannel extends forge.ForgeChannel<GitHubContext> {
  /** `owner/name`. The bot hears of these, and may act on them. */
  repos?: readonly string[];
  /** Drover uses the server's own connection to GitHub, and takes `repos` from here too. */
  cursorAccount?: boolean | { repos?: readonly string[]; permissions?: string };
  /** Only these webhook events. */
  webhookEvents?: readonly string[];
  /** A turn on a pull request is always shown as a check, and in no other way. */
  progress?: { commitStatus?: unknown; banner?: unknown; reactions?: boolean };
  /** Not supported: the server's `[github]` settings hold these. */
  api?: { apiBaseUrl?: string };
  /** Not supported: the server's `[github]` settings hold these. */
  credentials?: { token?: { secretName: string }; webhookSecret?: { secretName: string } };
  onPullRequest?: Handler<forge.ForgePullRequest>;
  onComment?: Handler<GitHubComment>;
  onIssue?: Handler<forge.ForgeIssue>;
  onCheckSuite?: Handler<forge.ForgeCheck>;
  onCheckRun?: Handler<forge.ForgeCheck>;
  onWorkflowRun?: Handler<forge.ForgeCheck>;
  onStatus?: Handler<forge.ForgeStatus>;
}

export function githubChannel(channel: GitHubChannel = {}): GitHubChannel {
  return define("githubChannel", channel);
}

export const defaultGitHubAuth = defaultForgeAuth;

const REVIEWED_ACTIONS = ["opened", "reopened", "ready_for_review", "synchronize"];

/** A turn for a pull request that is new or has new commits. */
export function defaultGitHubPullRequestDispatch(
  context: GitHubContext,
  pullRequest: forge.ForgePullRequest,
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
