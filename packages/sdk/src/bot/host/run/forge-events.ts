// What each forge tells of, and the names of the handlers that hear it.

import { markOf, type Untyped } from "../../definition.js";
import type { ForgeName } from "../protocol.js";
import * as read from "./forge-payloads.js";

export interface Webhook {
  /** Drover's triggers, without the forge's name. */
  kinds: string[];
  /** The first that the channel has is called, and if it has none, `onEvent`. */
  handlers?: Record<string, (payload: Untyped) => object>;
}

const OF_PULL = ["draft_opened", "pr_opened", "pr_pushed", "pr_merged"];
const OF_LABELED_PULL = [...OF_PULL, "pr_label"];

const EVERYWHERE = {
  pull_request_review: { kinds: ["review_submitted"], handlers: { onReview: read.review } },
  push: { kinds: ["push"], handlers: { onPush: read.push } },
};

const comments = (handler: string, ...kinds: string[]) => ({
  issue_comment: { kinds: ["pr_comment", ...kinds], handlers: { [handler]: read.comment } },
  pull_request_review_comment: { kinds: ["review_comment"], handlers: { [handler]: read.comment } },
});

const AS_ON_GITHUB = {
  pull_request: { kinds: OF_LABELED_PULL, handlers: { onPullRequest: read.pullRequest } },
  ...comments("onComment", "issue_comment"),
  issues: { kinds: ["issue_label"], handlers: { onIssue: read.issue } },
};

const status = { kinds: ["check_completed"], handlers: { onStatus: read.status } };

/** By GitHub's names for them. */
export const WEBHOOKS: Record<ForgeName, Record<string, Webhook>> = {
  github: {
    ...AS_ON_GITHUB,
    check_run: { kinds: ["check_completed"], handlers: { onCheckRun: read.check } },
    status,
    // An Actions workflow run is one check suite. Drover hears of no others.
    workflow_run: {
      kinds: ["workflow_completed"],
      handlers: { onWorkflowRun: read.check, onCheckSuite: read.suite },
    },
    check_suite: { kinds: [], handlers: { onCheckSuite: read.suite } },
    pull_request_review_thread: { kinds: ["thread_resolved", "thread_unresolved"] },
    ...EVERYWHERE,
  },
  gitlab: {
    pull_request: { kinds: OF_LABELED_PULL, handlers: { onMergeRequest: read.pullRequest } },
    ...comments("onNote"),
    check_run: { kinds: ["check_completed"], handlers: { onPipeline: read.check } },
    ...EVERYWHERE,
  },
  bitbucket: {
    pull_request: { kinds: OF_PULL, handlers: { onPullRequest: read.pullRequest } },
    ...comments("onPullRequestComment"),
    status,
    ...EVERYWHERE,
  },
  gitea: {
    ...AS_ON_GITHUB,
    status,
    workflow_run: { kinds: ["workflow_completed"], handlers: { onWorkflowRun: read.check } },
    ...EVERYWHERE,
  },
};

export function forgeOf(channel: unknown): ForgeName | undefined {
  const forges = Object.keys(WEBHOOKS) as ForgeName[];
  return forges.find((forge) => markOf(channel)?.kind === `${forge}Channel`);
}

export function handlersOn(forge: ForgeName): string[] {
  const names = Object.values(WEBHOOKS[forge]).flatMap((it) => Object.keys(it.handlers ?? {}));
  return [...new Set(names), "onEvent"];
}
