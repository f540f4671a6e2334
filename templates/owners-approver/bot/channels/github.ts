import { defaultGitHubAuth, type GitHubContext, githubChannel } from "@drover/sdk/channels/github";
import { type Pull, withdrawApprovals } from "../lib/github.js";

const NEW_WORK = ["opened", "reopened", "ready_for_review", "synchronize"];

export default githubChannel({
  webhookEvents: ["pull_request", "pull_request_review"],
  // The review says it all.
  deliverReplies: false,

  async onPullRequest(ctx, { action, number, draft, headSha }) {
    if (action === "synchronize") {
      const github = await ctx.github.getOctokit();
      await withdrawApprovals(github, pullOf(ctx, number), "There are new commits.");
    }
    return NEW_WORK.includes(action) && !draft ? turn(ctx, number, headSha) : null;
  },

  // An owner's approval may be the last that was missing.
  onEvent(ctx, { payload: { review, pull_request: pull } }) {
    const isNews = review?.state === "approved" && pull.state === "open" && !pull.draft;
    return isNews ? turn(ctx, pull.number, pull.head.sha) : null;
  },
});

function pullOf({ repository }: GitHubContext, number: number): Pull {
  return { owner: repository.owner, repo: repository.name, pull_number: number };
}

/** `decide` learns from here what it decides on, so the model cannot point it at anything else. */
function turn(ctx: GitHubContext, number: number, head: string) {
  return { auth: { ...defaultGitHubAuth(ctx), attributes: { pull: pullOf(ctx, number), head } } };
}
