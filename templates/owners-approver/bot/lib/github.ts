// What the policy needs to know of a pull request.

import type { Octokit } from "@drover/sdk/channels/github";
import { LOCATIONS, parse, type Rule } from "./codeowners.js";
import type { Change } from "./policy.js";

export type Pull = { owner: string; repo: string; pull_number: number };

/** How each of this bot's approvals begins. */
export const APPROVED = "**Approved under the owners policy.**";

/** Fails if `head` is not the newest commit, since the facts would then be another's. */
export async function readChange(github: Octokit, pull: Pull, head: string): Promise<Change> {
  const files = await github.paginate(github.pulls.listFiles, { ...pull, per_page: 100 });
  const reviews = await github.paginate(github.pulls.listReviews, { ...pull, per_page: 100 });
  const { data } = await github.pulls.get(pull);
  if (data.head.sha !== head) throw new Error("The pull request has a newer commit. Stop here.");

  // Each person's last verdict counts. A mere comment changes none.
  const verdicts = reviews.filter((review) => review.user && review.state !== "COMMENTED");
  const approvers = [...new Map(verdicts.map((review) => [review.user.login, review])).values()]
    .filter((review) => review.state === "APPROVED" && review.commit_id === head)
    .filter((review) => !review.body?.startsWith(APPROVED))
    .map((review) => review.user.login);
  const people: string[] = [data.user.login, ...approvers];
  const known = new Map<string, Promise<boolean>>();

  return {
    paths: files.flatMap((file) => [file.filename, file.previous_filename ?? []].flat()),
    files: files.length,
    lines: files.reduce((sum, file) => sum + file.additions + file.deletions, 0),
    isIntoDefaultBranch: data.base.ref === data.base.repo.default_branch,
    rules: await readRules(github, pull, data.base.ref),
    standsBehind(owner) {
      const answer = known.get(owner) ?? isAmong(github, owner, people);
      known.set(owner, answer);
      return answer;
    },
  };
}

export async function withdrawApprovals(github: Octokit, pull: Pull, message: string) {
  const reviews = await github.paginate(github.pulls.listReviews, { ...pull, per_page: 100 });
  for (const { id, state, body } of reviews) {
    if (state === "APPROVED" && body?.startsWith(APPROVED)) {
      await github.pulls.dismissReview({ ...pull, review_id: id, message });
    }
  }
}

async function readRules(github: Octokit, pull: Pull, ref: string): Promise<Rule[] | undefined> {
  for (const path of LOCATIONS) {
    const place = { owner: pull.owner, repo: pull.repo, path, ref };
    const file = await github.repos.getContent(place).catch(ifAbsent);
    if (file) return parse(Buffer.from(file.data.content, "base64").toString());
  }
  return undefined;
}

async function isAmong(github: Octokit, owner: string, people: string[]): Promise<boolean> {
  if (!owner.startsWith("@")) return false;
  const [name, team_slug] = owner.slice(1).toLowerCase().split("/");
  if (!team_slug) return people.some((login) => login.toLowerCase() === name);
  for (const username of people) {
    const asked = github.teams.getMembershipForUserInOrg({ org: name, team_slug, username });
    if ((await asked.catch(ifAbsent))?.data.state === "active") return true;
  }
  return false;
}

/** Any other failure must stop the decision: it says nothing of what is there. */
function ifAbsent(error: { status?: number }): undefined {
  if (error.status !== 404) throw error;
  return undefined;
}
