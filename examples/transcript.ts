// Shows a run as it happens, and keeps its transcript as JSON.
//
//   npx tsx transcript.ts FOLDER "PROMPT" transcript.json

import { writeFile } from "node:fs/promises";
import { Agent } from "@drover/sdk";

const [cwd = ".", prompt = "Run the tests.", file = "transcript.json"] = process.argv.slice(2);

await using agent = await Agent.create({ local: { cwd } });
const run = await agent.send(prompt);
// After Ctrl-C, the transcript so far is still written.
process.once("SIGINT", () => void run.cancel());

for await (const message of run.stream()) {
  if (message.type === "assistant") {
    for (const block of message.message.content) {
      if (block.type === "text") process.stdout.write(block.text);
    }
  } else if (message.type === "tool_call" && message.status !== "running") {
    console.log(`\n[${message.name} ${JSON.stringify(message.args)}: ${message.status}]`);
  }
}

const result = await run.wait();
await writeFile(file, JSON.stringify({ ...result, turns: await run.conversation() }, null, 2));
console.log(`\n${result.error?.message ?? result.status}; the transcript is in ${file}`);
if (result.status !== "finished") process.exitCode = 1;
