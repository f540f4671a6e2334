// Runs tasks side by side on a server, and reports the branch that each pushed.
//
//   export DROVER_URL=... DROVER_API_KEY=...
//   npx tsx cloud.ts REPOSITORY_URL "TASK" "TASK"...

import { Agent } from "@drover/sdk";

const [url, ...tasks] = process.argv.slice(2);
if (!url || tasks.length === 0) {
  console.error("usage: cloud.ts REPOSITORY_URL TASK...");
  process.exit(2);
}

await Promise.all(
  tasks.map(async (task) => {
    const run = await Agent.prompt(task, { cloud: { repos: [{ url }] } });
    if (run.status === "finished") {
      console.log(`${task}: ${run.git?.branches[0]?.branch ?? "no change"}`);
    } else {
      console.error(`${task}: ${run.error?.message ?? run.status}`);
      process.exitCode = 1;
    }
  }),
);
