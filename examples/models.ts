// Gives every model in config.toml the same task in a folder of its own, and checks what it left.
// For a whole set of tasks, see `drover bench`.
//
//   npx tsx models.ts

import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Agent, Drover } from "@drover/sdk";

const TASK = "Write the sum of the numbers in numbers.txt to sum.txt.";

for (const { id } of await Drover.models.list({ runtime: "local" })) {
  const cwd = await mkdtemp(join(tmpdir(), "drover-example-"));
  try {
    await writeFile(join(cwd, "numbers.txt"), "17\n4\n21\n");
    const limits = { timeoutMs: 120_000 };
    const run = await Agent.prompt(TASK, { model: { id }, limits, local: { cwd } });
    const sum = await readFile(join(cwd, "sum.txt"), "utf8").catch(() => "");
    const verdict = run.error ? `error (${run.error.code})` : sum.trim() === "42" ? "pass" : "fail";
    console.log(`${id}: ${verdict}, ${run.usage?.totalTokens} tokens, ${run.durationMs} ms`);
  } finally {
    await rm(cwd, { recursive: true });
  }
}
