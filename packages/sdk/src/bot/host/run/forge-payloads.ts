// Reads the body of a GitHub webhook into what a handler is given. Other forges' news is first
// put into that form.

import type * as forge from "../../channels/forge.js";
import type { Untyped } from "../../definition.js";
import type { Activity } from "../protocol.js";

type Particulars<T> = Omit<T, "action" | "raw">;

export function user(account: Untyped): forge.ForgeUser {
  return { id: account?.id ?? 0, login: account?.login ?? "", type: account?.type ?? "User" };
}

export function issue(payload: Untyped): Particulars<forge.ForgeIssue> {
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

export function pullRequest(payload: Untyped): Particulars<forge.ForgePullRequest> {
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

export function comment({ comment }: Untyped): Particulars<forge.ForgeComment> {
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

export function check(payload: Untyped): Particulars<forge.ForgeCheck> {
  const run = payload.check_run ?? payload.workflow_run ?? payload.check_suite;
  return {
    id: run.id,
    name: run.name ?? run.app?.name ?? "",
    status: run.status ?? "completed",
    conclusion: run.conclusion ?? null,
    url: run.html_url ?? "",
    headSha: run.head_sha,
    headBranch: run.head_branch ?? run.check_suite?.head_branch ?? undefined,
    pullRequests: (run.pull_requests ?? []).map(({ number, html_url }: Untyped) => {
      return { number, url: html_url ?? `${payload.repository.html_url}/pull/${number}` };
    }),
  };
}

export function suite(payload: Untyped): Particulars<forge.ForgeCheck> {
  const run = check(payload);
  return { ...run, id: payload.workflow_run?.check_suite_id ?? run.id };
}

export function status(payload: Untyped): Particulars<forge.ForgeStatus> {
  const { sha, state, context, description, target_url } = payload;
  return {
    sha,
    state,
    context,
    description: description ?? undefined,
    targetUrl: target_url ?? undefined,
  };
}

export function review(payload: Untyped): Particulars<forge.ForgeReview> {
  const { state, body, user: author, commit_id } = payload.review;
  return {
    state,
    body: body ?? "",
    author: user(author),
    commit: commit_id ?? "",
    pullRequest: pullRequest(payload),
  };
}

export function push({ ref, before, after }: Untyped): Particulars<forge.ForgePush> {
  return { branch: ref.replace(/^refs\/heads\//, ""), before, after };
}

/** Without the service in front. */
export function kindsOf({ kinds }: Activity): string[] {
  return kinds.map((kind) => kind.slice(kind.indexOf(".") + 1));
}

const ACTIONS: Record<string, string> = {
  draft_opened: "opened",
  pr_opened: "opened",
  pr_pushed: "synchronize",
  pr_merged: "closed",
  review_submitted: "submitted",
  thread_resolved: "resolved",
  thread_unresolved: "unresolved",
  check_completed: "completed",
  workflow_completed: "completed",
};

/**
 * For news that came with no webhook of GitHub's: by polling, or from another forge. Gitea
 * sends its `issue` as GitHub does.
 */
export function payloadOf(activity: Activity, event: string, issue?: object): Untyped {
  const { actor, pull_request: pull, facts = {}, url } = activity;
  const type = actor?.standing === "bot" || actor?.standing === "ourselves" ? "Bot" : "User";
  const sender = { id: Number(actor?.id) || (actor?.id ?? 0), login: actor?.name, type };
  const labels = activity.labels?.map((name) => ({ name }));
  const labelling = facts.change && (facts.change === "added" ? "labeled" : "unlabeled");
  const payload: Untyped = {
    action:
      labelling ??
      (event.endsWith("_comment") ? "created" : ACTIONS[kindsOf(activity)[0] ?? ""]) ??
      "",
    repository: {
      full_name: activity.place?.id,
      default_branch: facts.default_branch || undefined,
    },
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
    payload.issue = { ...issue, number: Number(activity.topic.id), html_url: url, labels };
  }
  const id = Number(activity.message_id) || 0;
  if (event.endsWith("_comment")) {
    payload.comment = { id, body: activity.text, html_url: url, user: sender };
  } else if (event === "pull_request_review") {
    const { text: body, commit: commit_id } = activity;
    payload.review = { id, state: facts.state, body, user: sender, commit_id };
  } else if (event === "push") {
    const ref = `refs/heads/${activity.branch}`;
    Object.assign(payload, { ref, before: facts.before ?? "", after: activity.commit });
  } else if (event === "status") {
    const { name: context, conclusion: state } = facts;
    const description = activity.text.split("\n\n").slice(1).join("\n\n") || undefined;
    Object.assign(payload, { sha: activity.commit, state, context, description, target_url: url });
  } else if (event.endsWith("_run")) {
    payload[event] = {
      id,
      name: facts.name,
      conclusion: facts.conclusion,
      html_url: url,
      head_sha: activity.commit,
      head_branch: activity.branch,
      pull_requests: pull ? [{ number: pull.number, html_url: pull.url }] : [],
    };
  }
  return payload;
}
