// Agents on a server, which need no binary here.

import assert from "node:assert/strict";
import { once } from "node:events";
import { Agent, AuthenticationError, Drover, NetworkError, type SDKMessage } from "@drover/sdk";
import { latch, NEVER } from "./support/model.js";
import { type Allowance, relay } from "./support/relay.js";
import { git, hear, it, KEY, messagesOf, model, remote, serve, textOf } from "./support/world.js";

const server = await serve();
Drover.configure({ local: { binary: "/nowhere/drover" } });

async function behindRelay(allowance: Allowance) {
  Drover.configure({ url: await relay(server.url, allowance) });
  return Agent.create({ cloud: {} }).finally(() => Drover.configure({ url: null }));
}

it("a run reports the branch that it pushed", async () => {
  const { url, path } = remote();
  const { prompt } = model.script({ call: ["shell", { command: "echo $A $B > new.txt" }] });
  const cloud = { repos: [{ url }], envVars: { A: "one" }, metadata: { ticket: "7" } };
  await using agent = await Agent.create({ cloud });
  const { agentId } = agent;
  const run = await (await agent.send(prompt, { cloud: { envVars: { B: "two" } } })).wait();
  assert.equal(agent.agentId, agentId);
  assert(run.requestId);
  assert.equal(git(path, "show", `${run.git?.branches[0]?.branch}:new.txt`), "one two\n");
  const info = await Agent.get(agentId);
  assert(info.runtime === "cloud");
  assert.deepEqual([info.repos, info.metadata], [[url], { ticket: "7" }]);

  await using again = await Agent.resume(agentId, { cloud });
  assert.equal(again.agentId, agentId);
  const elsewhere = Agent.resume(agentId, { cloud: { repos: [{ url: remote().url }] } });
  await assert.rejects(elsewhere, /`cloud.repos` of a cloud agent cannot change/);
});

it("a run that waits for approval says so, and goes on at the answer", async () => {
  const hook = { command: `echo '{"permission": "ask", "user_message": "Deploy?"}'` };
  const hooks = JSON.stringify({ version: 1, hooks: { beforeShellExecution: [hook] } });
  const { url } = remote({ ".cursor/hooks.json": hooks });
  await using agent = await Agent.create({ cloud: { repos: [{ url }] } });
  const warned = once(process, "warning");
  const run = await agent.send(model.script({ call: ["shell", { command: "true" }] }).prompt);
  const statuses = [];
  for await (const message of run.stream()) {
    if (message.type !== "request") continue;
    const headers = { authorization: `Bearer ${KEY}`, "content-type": "application/json" };
    const answer = { method: "POST", headers, body: '{"allow": true}' };
    statuses.push((await fetch(`${server.url}/v1/approvals/${message.request_id}`, answer)).status);
  }
  assert.deepEqual([statuses, run.status], [[200], "finished"]);
  assert.match((await warned)[0].message, /Deploy\?.*drover approval allow/);
});

it("artifacts are listed and downloaded", async () => {
  const command = "mkdir artifacts; printf '\\377hi' > 'artifacts/a &é.bin'";
  await using agent = await Agent.create({ cloud: {} });
  assert.deepEqual(await agent.listArtifacts(), []);
  await (await agent.send(model.script({ call: ["shell", { command }] }).prompt)).wait();
  const [artifact] = await agent.listArtifacts();
  assert.deepEqual([artifact?.path, artifact?.sizeBytes], ["artifacts/a &é.bin", 3]);
  assert.deepEqual(
    await agent.downloadArtifact("artifacts/a &é.bin"),
    Buffer.from([255, 104, 105]),
  );
  await assert.rejects(agent.downloadArtifact("artifacts/none"), { code: "artifact_not_found" });
});

it("a stream that is cut at any byte resumes, with nothing doubled or lost", async () => {
  const { prompt } = model.script(
    { reasoning: "Hm.", text: "Caffè ", call: ["ls", {}] },
    { text: "latte" },
  );
  let connections = 0;
  // Cuts fall inside events, and between an event and its twin.
  await using agent = await behindRelay((_, path) =>
    path.endsWith("/stream") ? 250 + 71 * connections++ : Infinity,
  );
  const deltas: string[] = [];
  const run = await agent.send(prompt, {
    onDelta: ({ update }) => update.type === "text-delta" && deltas.push(update.text),
  });
  const messages = await messagesOf(run);
  assert(connections > 5);
  assert.equal(deltas.join(""), "Caffè latte");

  const whole = await Agent.getRun(run.id, { agentId: agent.agentId });
  const story = (all: SDKMessage[]) => ({
    text: textOf(all),
    rest: all.filter(({ type }) => !["status", "assistant", "thinking"].includes(type)),
  });
  assert.deepEqual(story(messages), story(await messagesOf(whole)));
  const statuses = messages.flatMap((it) => (it.type === "status" && !it.warning ? it.status : []));
  assert.deepEqual(statuses, [...new Set(statuses)]);
  assert.equal(statuses.at(-1), "FINISHED");
});

it("a request whose reply is lost starts one run", async () => {
  let losses = 4;
  await using agent = await behindRelay((method) =>
    method === "POST" && losses-- > 0 ? 0 : Infinity,
  );
  const { prompt } = model.script();
  await assert.rejects(agent.send(prompt), (it) => it instanceof NetworkError && it.isRetryable);
  await (await agent.send(prompt)).wait();
  assert.equal((await Agent.listRuns(agent.agentId)).items.length, 1);
});

it("the same key and prompt give the same agent", async () => {
  const options = { cloud: {}, idempotencyKey: "nightly" };
  assert.equal((await Agent.prompt("Go", options)).id, (await Agent.prompt("Go", options)).id);
});

it("closing an agent leaves its run at work", async () => {
  const { opened, open } = latch();
  const agent = await Agent.create({ cloud: {} });
  const run = await agent.send(model.script({ text: ["Still ", opened, "here"] }).prompt);
  await hear(run, "Still ");
  await agent[Symbol.asyncDispose]();
  open();
  assert.equal(textOf(await messagesOf(run)), "Still here");
  assert.equal(run.status, "finished");
});

it("a key is checked, and kept out of errors", async () => {
  assert.equal((await Drover.me()).userFirstName, "admin");
  assert.deepEqual(await Drover.repositories.list(), []);
  await assert.rejects(Drover.me({ apiKey: "wrong" }), (error) => {
    return error instanceof AuthenticationError && error.status === 401 && !!error.requestId;
  });
  await assert.rejects(Drover.me({ apiKey: `${KEY}\nx` }), (error) => {
    return error instanceof AuthenticationError && !error.message.includes(KEY);
  });
  const pool = Agent.prompt("Go", { cloud: { env: { type: "pool" } } });
  await assert.rejects(pool, { name: "FeatureUnavailableError" });
});

it("a stream outlives its server", async () => {
  const { prompt } = model.script({ text: ["Before ", NEVER] }, { text: "Before and after" });
  await using agent = await Agent.create({ cloud: {} });
  const run = await agent.send(prompt);
  await hear(run, "Before ");
  await server.restart();
  assert.equal(textOf(await messagesOf(run)), "Before and after");
});
