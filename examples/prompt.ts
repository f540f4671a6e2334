// One prompt on a local tree.
//
//   npx tsx prompt.ts FOLDER "PROMPT"

import { Agent } from "@drover/sdk";

const [cwd = ".", prompt = "What does this project do?"] = process.argv.slice(2);

const run = await Agent.prompt(prompt, { local: { cwd } });

if (run.status === "finished") {
  console.log(run.result);
  console.log(`${run.model?.id}, ${run.usage?.totalTokens} tokens, ${run.durationMs} ms`);
} else {
  console.error(run.error?.message ?? run.status);
  process.exitCode = 1;
}
