// What starts a turn, on whichever forge.

import {
  defaultForgeAuth,
  type ForgeContext,
  type ForgePullRequest,
  type ForgeReview,
  type PullRequestId,
} from "@drover/sdk/channels/forge";
import { forget, noteApproval, withdrawApproval } from "./approvals.js";

const NEW_WORK = ["opened", "reopened", "ready_for_review", "synchronize"];

export async function onChange(ctx: ForgeContext, event: ForgePullRequest) {
  const { action, number, draft, headSha } = event;
  const pull = pullOf(ctx, number);
  if (action === "synchronize") await withdrawApproval(ctx.host, pull, "There are new commits.");
  if (action === "closed") await forget(ctx.host, pull);
  return NEW_WORK.includes(action) && !draft ? turn(ctx, pull, headSha) : null;
}

/** An owner's approval may be the last that was missing. */
export async function onVerdict(ctx: ForgeContext, review: ForgeReview) {
  const { number, state, draft, headSha } = review.pullRequest;
  if (review.state !== "approved" || state !== "open") return null;
  const pull = pullOf(ctx, number);
  await noteApproval(ctx.host, pull, review.author.id, review.commit);
  return draft ? null : turn(ctx, pull, headSha);
}

function pullOf({ forge, repository }: ForgeContext, number: number): PullRequestId {
  return { forge, repo: repository.fullName, number };
}

/** `decide` learns from here what it decides on, so the model cannot point it at anything else. */
function turn(ctx: ForgeContext, pull: PullRequestId, head: string) {
  return { auth: { ...defaultForgeAuth(ctx), attributes: { pull, head } } };
}
