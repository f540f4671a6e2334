import { defineAgent } from "@drover/sdk";
import { CHANNEL, HOUR, REPOS, TIME_ZONE } from "./lib/settings.js";

export default defineAgent({
  description: "Posts a digest of pull requests each weekday",
  repos: REPOS,
  channels: [CHANNEL],

  tools: ["read", "grep", "glob", "ls"],
  extraTools: ["send_to_slack"],
  disallowedTools: ["create_pr", "read_slack", "memory"],
  // A digest that was written without the facts, or never posted, is a failed run.
  require: ["pull_requests", "send_to_slack"],
  timeout: "10m",

  // Dollars count for a model with a known price, and tokens for any.
  budget: { runUsd: 1, dayUsd: 5, runTokens: 2_000_000, dayTokens: 10_000_000 },

  triggers: [{ on: "cron", schedule: `0 ${HOUR} * * 1-5`, timezone: TIME_ZONE }],
});
