import { defineTool } from "@drover/sdk/tools";
import { approve, withdrawApproval } from "../lib/approvals.js";
import { readChange } from "../lib/change.js";
import { judge } from "../lib/policy.js";

const MAX_OBSTACLES_SHOWN = 10;

// It declares no `effect`, so that evals run this code and capture its writes. With
// `effect: "write"` they would record the call and skip the policy.
export default defineTool({
  description:
    "Applies the owners policy to this pull request, and posts the review. " +
    "It approves only if the policy allows that and the risk is low.",
  inputSchema: {
    type: "object",
    properties: {
      risk: { type: "string", enum: ["low", "high"] },
      reason: { type: "string", description: "One or two sentences for the author" },
    },
    required: ["risk", "reason"],
  },

  async execute({ risk, reason }, ctx) {
    if (!["low", "high"].includes(risk) || typeof reason !== "string") {
      throw new Error('Give a `risk` of "low" or "high", and a `reason`.');
    }
    const { pull, head } = ctx.session.auth?.attributes ?? {};
    if (ctx.session.channelId !== "forge" || !pull) {
      throw new Error("No pull request began this turn, so there is nothing to decide.");
    }
    const { host } = ctx;
    const { obstacles, awaited } = await judge(await readChange(host, pull, head));
    if (risk !== "low") obstacles.unshift("Its risk is not low.");

    if (obstacles.length === 0) {
      await approve(host, pull, head, reason);
      return { approved: true };
    }

    await withdrawApproval(host, pull, "The owners policy no longer allows it.");
    const shown = obstacles.slice(0, MAX_OBSTACLES_SHOWN);
    const hidden = obstacles.length - shown.length;
    const list = [...shown, ...(hidden > 0 ? [`And ${hidden} more.`] : [])].join("\n- ");
    const body = `**This needs a person's review.**\n\n- ${list}\n\n${reason}`;
    await host.pullRequest(pull).review({ commit: head, body });

    const names = awaited.filter((it) => it.startsWith("@")).map((it) => it.slice(1));
    const people = names.filter((name) => !name.includes("/"));
    const teams = names.filter((name) => name.includes("/"));
    // A forge refuses to ask an owner who has left. The decision stands all the same.
    const notAsked: string[] = [];
    for (const reviewers of [people, teams].filter((it) => it.length > 0)) {
      const asking = host.pullRequest(pull).requestReviewers(reviewers);
      await asking.catch((error: Error) => notAsked.push(error.message));
    }
    return { approved: false, obstacles: shown, awaited, notAsked };
  },
});
