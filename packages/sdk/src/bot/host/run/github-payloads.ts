// Reads the body of a GitHub webhook into what a handler is given.

import type * as github from "../../channels/github.js";
import type { Untyped } from "../../definition.js";
import type { Activity } from "../protocol.js";

type Particulars<T> = Omit<T, "action" | "raw">;

export function user(account: Untyped): github.GitHubUser {
  return { id: account?.id ?? 0, login: account?.login ?? "", type: account?.type ?? "User" };
}

export function issue(payload: Untyped): Particulars<github.GitHubIssue> {
  const item = payload.pull_request ?? payload.issue;
  return {
    number: item.number,
    title: item.title ?? "",
    body: item.body ?? "",
    url: item.html_url ?? "",
    state: item.state ?? "open",
    authorLogin: user(item.user).login,
    labels: (item.labels ?? []).map((label: Untyped) => label.name),
    label: payload.label?.name,
  };
}

export function pullRequest(payload: Untyped): Particulars<github.GitHubPullRequest> {
  const { draft, merged, head, base } = payload.pull_request;
  return {
    ...issue(payload),
    draft: draft === true,
    merged: merged === true,
    headRef: head.ref,
    headSha: head.sha,
    baseRef: base.ref,
    baseSha: base.sha,
  };
}

export function comment({ comment }: Untyped): Particulars<github.GitHubComment> {
  const author = user(comment.user);
  return {
    id: comment.id,
    body: comment.body ?? "",
    url: comment.html_url ?? "",
    author,
    authorLogin: author.login,
    path: comment.path,
    line: comment.line ?? undefined,
  };
}

export function check(payload: Untyped): Particulars<github.GitHubCheck> {
  const run = payload.check_run ?? payload.workflow_run ?? payload.check_suite;
  return {
    id: run.id,
    name: run.name ?? run.app?.name ?? "",
    status: run.status ?? "completed",
    conclusion: run.conclusion ?? null,
    url: run.html_url ?? "",
    headSha: run.head_sha,
    headBranch: run.head_branch ?? run.check_suite?.head_branch ?? undefined,
    pullRequests: (run.pull_requests ?? []).map(({ number }: Untyped) => {
      return { number, url: `${payload.repository.html_url}/pull/${number}` };
    }),
  };
}

export function suite(payload: Untyped): Particulars<github.GitHubCheck> {
  const run = check(payload);
  return { ...run, id: payload.workflow_run?.check_suite_id ?? run.id };
}

export function status(payload: Untyped): Particulars<github.GitHubStatus> {
  const { sha, state, context, description, target_url } = payload;
  return {
    sha,
    state,
    context,
    description: description ?? undefined,
    targetUrl: target_url ?? undefined,
  };
}

const ACTIONS: Record<string, string> = {
  "github.draft_opened": "opened",
  "github.pr_opened": "opened",
  "github.pr_pushed": "synchronize",
  "github.pr_merged": "closed",
  "github.review_submitted": "submitted",
  "github.thread_resolved": "resolved",
  "github.thread_unresolved": "unresolved",
  "github.check_completed": "completed",
  "github.workflow_completed": "completed",
};

/** For news that came with no webhook: by polling, or in an eval. */
export function payloadOf(activity: Activity, event: string): Untyped {
  const { actor, pull_request: pull, facts = {}, url } = activity;
  const type = actor?.standing === "bot" || actor?.standing === "ourselves" ? "Bot" : "User";
  const sender = { id: Number(actor?.id) || 0, login: actor?.name, type };
  const labels = activity.labels?.map((name) => ({ name }));
  const labelling = facts.change && (facts.change === "added" ? "labeled" : "unlabeled");
  const payload: Untyped = {
    action: labelling ?? ACTIONS[activity.kinds[0] ?? ""] ?? "created",
    repository: { full_name: activity.place?.id, html_url: pull?.url.replace(/\/pull\/\d+$/, "") },
    sender,
    label: labelling && labels?.[0],
  };
  if (pull) {
    payload.pull_request = {
      number: pull.number,
      title: pull.title,
      body: pull.body,
      html_url: pull.url,
      state: pull.is_open ? "open" : "closed",
      user: { login: pull.author },
      draft: pull.is_draft,
      merged: Boolean(pull.merge_commit),
      head: { ref: pull.head_branch, sha: pull.head_commit },
      base: { ref: pull.base_branch },
      labels,
    };
  } else if (activity.topic) {
    payload.issue = { number: Number(activity.topic.id), html_url: url, labels };
  }
  const id = Number(activity.message_id) || 0;
  if (event.endsWith("_comment")) {
    payload.comment = { id, body: activity.text, html_url: url, user: sender };
  } else if (event.endsWith("_run")) {
    payload[event] = {
      id,
      name: facts.name,
      conclusion: facts.conclusion,
      html_url: url,
      head_sha: activity.commit,
      head_branch: activity.branch,
      pull_requests: pull ? [{ number: pull.number }] : [],
    };
  }
  return payload;
}
