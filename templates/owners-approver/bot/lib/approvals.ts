// Who has approved which commit. GitLab and Bitbucket do not say, so it is noted as it happens.

import type { PullRequestId } from "@drover/sdk/channels/forge";
import { APPROVED, forgeOf, type Host } from "./forges.js";

const OWN = "own";

const keyOf = ({ forge, repo, number }: PullRequestId, who: string | number) =>
  `approvals/${forge}/${repo}#${number}/${who}`;

export function noteApproval(
  host: Host,
  pull: PullRequestId,
  who: string | number,
  commit: string,
) {
  return host.kv.put(keyOf(pull, who), commit);
}

export async function forget(host: Host, pull: PullRequestId) {
  for (const key of await host.kv.list(keyOf(pull, ""))) await host.kv.delete(key);
}

/** The names of those whose approval stands, and is of `head`. */
export async function approversOf(host: Host, pull: PullRequestId, head: string) {
  const names: string[] = [];
  for (const { id, name, commit } of await forgeOf(host, pull).approvals()) {
    const approved = commit ?? (await host.kv.get<string>(keyOf(pull, id)));
    // Bitbucket shortens it.
    if (approved && head.startsWith(approved)) names.push(name);
  }
  return names;
}

export async function approve(host: Host, pull: PullRequestId, commit: string, reason: string) {
  await noteApproval(host, pull, OWN, commit);
  const body = `${APPROVED}\n\n${reason}`;
  await host.pullRequest(pull).review({ verdict: "approve", commit, body });
}

export async function withdrawApproval(host: Host, pull: PullRequestId, message: string) {
  if (!(await host.kv.get(keyOf(pull, OWN)))) return;
  await forgeOf(host, pull).withdraw(message);
  await host.kv.delete(keyOf(pull, OWN));
}
