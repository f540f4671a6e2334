// What the policy needs to know of a pull request.

import type { PullRequestId } from "@drover/sdk/channels/forge";
import { approversOf } from "./approvals.js";
import { LOCATIONS, parse, type Rule } from "./codeowners.js";
import { type Forge, forgeOf, type Host } from "./forges.js";
import type { Change } from "./policy.js";

/** Fails if `head` is not the newest commit, since the facts would then be another's. */
export async function readChange(host: Host, pull: PullRequestId, head: string): Promise<Change> {
  const forge = forgeOf(host, pull);
  const files = await host.pullRequest(pull).files();
  const approvers = await approversOf(host, pull, head);
  const { headSha, baseRef, authorLogin } = await host.pullRequest(pull).get();
  if (headSha !== head) throw new Error("The pull request has a newer commit. Stop here.");
  const people = [forge.author ? await forge.author() : authorLogin, ...approvers];
  const known = new Map<string, Promise<boolean>>();

  return {
    paths: files.flatMap((file) => [file.path, file.previousPath ?? []].flat()),
    files: files.length,
    lines: files.flatMap((file) => file.patch?.split("\n") ?? []).filter((it) => /^[+-]/.test(it))
      .length,
    unseen: files.filter((file) => !file.patch).map((file) => file.path),
    isIntoDefaultBranch: baseRef === (await forge.defaultBranch()),
    rules: await readRules(forge, baseRef),
    standsBehind(owner) {
      const answer = known.get(owner) ?? isAmong(forge, owner, people);
      known.set(owner, answer);
      return answer;
    },
  };
}

async function readRules(forge: Forge, branch: string): Promise<Rule[] | undefined> {
  for (const path of LOCATIONS) {
    const text = await forge.file(path, branch);
    if (text !== undefined) return parse(text);
  }
  return undefined;
}

async function isAmong(forge: Forge, owner: string, people: string[]): Promise<boolean> {
  if (!owner.startsWith("@")) return false;
  const [name = "", team] = owner.slice(1).toLowerCase().split("/");
  if (!team) return people.some((login) => login.toLowerCase() === name);
  for (const login of people) {
    if (await forge.isInTeam?.(name, team, login)) return true;
  }
  return false;
}
