// The bridge's life, and its caller's.

import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Agent } from "@drover/sdk";
import { latch, type Step } from "./support/model.js";
import * as world from "./support/world.js";

const { bridgesOf, firstLine, folder, it, model, processes, start, until } = world;
const CALLER = fileURLToPath(new URL("programs/caller.js", import.meta.url));

async function caller(...steps: Step[]) {
  const child = start(process.execPath, [CALLER, model.script(...steps).prompt, folder()]);
  const exited = once(child, "exit");
  const agentId = await firstLine(child);
  const [bridge] = bridgesOf(child.pid);
  assert(bridge);
  const hasBridge = () => processes(" bridge ").some(({ pid }) => pid === bridge);
  return { child, exited, agentId, hasBridge };
}

it("a program ends once its runs have, and takes its bridge with it", async () => {
  const { opened, open } = latch();
  const { exited, agentId, hasBridge } = await caller({ text: [opened], call: ["ping", {}] });
  open();
  assert.deepEqual(await exited, [0, null]);
  await until(() => !hasBridge());
  assert.equal((await Agent.listRuns(agentId)).items[0]?.result, "done");
});

it("the caller's death stops its agents and their commands", async () => {
  const command = `sleep 600.${randomInt(1e9)}`;
  const { child, agentId, hasBridge } = await caller({ call: ["shell", { command }] });
  await until(() => processes(command).length > 0);
  child.kill("SIGKILL");
  await until(() => processes(command).length === 0 && !hasBridge());
  assert.equal((await Agent.listRuns(agentId)).items[0]?.status, "cancelled");
});

it("100 agents at once share one bridge", async () => {
  const { opened, open } = latch();
  const tasks = Array.from({ length: 100 }, (_, index) => {
    const write: Step = { text: [opened], call: ["write", { path: "n", content: `${index}` }] };
    return { cwd: folder(), ...model.script(write, { text: `Wrote ${index}` }) };
  });
  const runs = Promise.all(
    tasks.map(({ prompt, cwd }) => Agent.prompt(prompt, { local: { cwd } })),
  );
  await Promise.race([runs, until(() => tasks.every(({ requests }) => requests.length > 0))]);
  assert.equal(bridgesOf(process.pid).length, 1);
  open();
  const answers = (await runs).map((run) => run.result ?? run.error?.message);
  for (const [index, { cwd }] of tasks.entries()) {
    assert.equal(answers[index], `Wrote ${index}`);
    assert.equal(readFileSync(join(cwd, "n"), "utf8"), `${index}`);
  }
});
