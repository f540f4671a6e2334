// What ends with the calling program, and what does not.

import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Agent } from "@drover/sdk";
import { latch, NEVER, type Step } from "./support/model.js";
import * as world from "./support/world.js";

const { bridgesOf, firstLine, folder, it, model, processes, serve, start, until } = world;

function launch(program: string, ...args: string[]) {
  const path = fileURLToPath(new URL(`programs/${program}.js`, import.meta.url));
  const child = start(process.execPath, [path, ...args]);
  return { child, exited: once(child, "exit") };
}

async function caller(...steps: Step[]) {
  const { child, exited } = launch("caller", model.script(...steps).prompt, folder());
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

it("a program that has closed a cloud agent ends, and the run goes on", async () => {
  await serve();
  const { child, exited } = launch("launcher", model.script({ text: ["Working", NEVER] }).prompt);
  const agentId = await firstLine(child);
  assert.deepEqual(await exited, [0, null]);
  assert.equal((await Agent.get(agentId)).status, "running");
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
