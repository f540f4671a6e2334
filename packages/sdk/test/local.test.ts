// Agents on this machine, which need no server and no key.

import assert from "node:assert/strict";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import type { ClientRequest } from "node:http";
import { join } from "node:path";
import { Agent, type SDKCustomTool, UnsupportedRunOperationError } from "@drover/sdk";
import { latch, NEVER } from "./support/model.js";
import { bridgesOf, folder, hear, it, messagesOf, model, textOf, until } from "./support/world.js";

const saying = (answer: string): SDKCustomTool => ({ execute: () => answer });

it("an agent works in its folder, and the sandbox keeps it there", async () => {
  const [cwd, outside] = [folder(), join(process.env.HOME ?? "", "escaped")];
  const { prompt } = model.script({
    call: ["shell", { command: `echo in > a; touch ${outside}` }],
  });
  await using agent = await Agent.create({ local: { cwd } });
  await (await agent.send(prompt)).wait();
  assert.equal(readFileSync(join(cwd, "a"), "utf8"), "in\n");
  assert(!existsSync(outside));
  const { items } = await Agent.list({ cwd });
  assert.deepEqual(
    items.map(({ agentId }) => agentId),
    [agent.agentId],
  );
  const said = await Agent.messages.list(agent.agentId);
  assert.deepEqual([said[0]?.type, said.at(-1)?.type], ["user", "assistant"]);
  assert.deepEqual(await agent.listArtifacts(), []);
  await assert.rejects(agent.downloadArtifact("a"), UnsupportedRunOperationError);
});

it("custom tools answer with text, data or what they throw", async () => {
  const customTools: Record<string, SDKCustomTool> = {
    add: {
      description: "Adds.",
      inputSchema: { type: "object", properties: { first_term: { type: "number" } } },
      execute: async ({ first_term }) => ({ content: [], sum: Number(first_term) + 1 }),
    },
    greet: saying("héllo"),
    refuse: { execute: () => ({ content: [{ type: "text", text: "not today" }], isError: true }) },
    crash: { execute: () => Promise.reject(new Error("out of ink")) },
  };
  const calls = Object.keys(customTools).map((name): [string, object] => [name, { first_term: 2 }]);
  const { prompt, requests } = model.script(...calls.map((call) => ({ call })));
  await using agent = await Agent.create({ local: { cwd: folder(), customTools } });
  const messages = await messagesOf(await agent.send(prompt));
  const results = requests.at(-1)?.said("tool") ?? [];
  for (const [index, text] of ['"sum":3', "héllo", "not today", "out of ink"].entries()) {
    assert(results[index]?.includes(text), `${text} is not in ${results[index]}`);
  }
  const ends = messages.flatMap((it) => (it.type === "tool_call" && it.result ? it.status : []));
  assert.deepEqual(ends, ["completed", "completed", "error", "error"]);
});

it("a run's own tools take the place of the agent's, for that run", async () => {
  const call = { call: ["who", {}] as [string, object] };
  const { prompt, requests } = model.script(call, { text: "One" }, call);
  await using agent = await Agent.create({
    local: { cwd: folder(), customTools: { who: saying("the agent's") } },
  });
  await (await agent.send(prompt, { local: { customTools: { who: saying("the run's") } } })).wait();
  await (await agent.send("Again")).wait();
  assert.deepEqual(requests.at(-1)?.said("tool"), ["the run's", "the agent's"]);
});

it("closing an agent cancels its run, and tells the tool at work", async () => {
  let signal: AbortSignal | undefined;
  const slow: SDKCustomTool = {
    execute: (_, context) => {
      signal = context.signal;
      return NEVER;
    },
  };
  const agent = await Agent.create({ local: { cwd: folder(), customTools: { slow } } });
  const run = await agent.send(model.script({ call: ["slow", {}] }).prompt);
  await until(() => signal);
  agent.close();
  assert.equal((await run.wait()).status, "cancelled");
  await until(() => signal?.aborted);
});

it("force takes the place of the run at work", async () => {
  await using agent = await Agent.create({ local: { cwd: folder() } });
  const stuck = await agent.send(model.script({ text: ["Stuck", NEVER] }).prompt);
  await hear(stuck, "Stuck");
  const next = await agent.send("Instead", { local: { force: true } });
  assert.deepEqual(
    [(await stuck.wait()).status, (await next.wait()).result],
    ["cancelled", "done"],
  );
});

it("two handles of one agent each keep their own options", async () => {
  const { prompt, requests } = model.script();
  await using reader = await Agent.create({ local: { cwd: folder() }, tools: ["read"] });
  await (await reader.send(prompt)).wait();
  const lister = await Agent.resume(reader.agentId, { tools: ["ls"] });
  await (await lister.send("List")).wait();
  await (await reader.send("Read")).wait();
  await (await lister.send("List")).wait();
  await lister[Symbol.asyncDispose]();
  await (await reader.send("Read")).wait();
  assert.deepEqual(
    requests.flatMap(({ tools }) => tools),
    ["read", "ls", "read", "ls", "read"],
  );
});

it("a repository's hooks are never skipped unasked", async () => {
  const hooks = { version: 1, hooks: { beforeShellExecution: [{ command: "exit 2" }] } };
  const cwd = folder({ ".cursor/hooks.json": JSON.stringify(hooks) });
  await assert.rejects(Agent.create({ local: { cwd } }), { code: "untrusted_repository" });
  const touch = () => model.script({ call: ["shell", { command: "touch made" }] }).prompt;
  await Agent.prompt(touch(), { local: { cwd, settingSources: ["project"] } });
  assert(!existsSync(join(cwd, "made")));
  const warned = once(process, "warning");
  await Agent.prompt(touch(), { local: { cwd, trust: false } });
  assert.equal((await warned)[0].name, "DroverWarning");
  assert(existsSync(join(cwd, "made")));
  await (await Agent.create({ local: { cwd, settingSources: [] } }))[Symbol.asyncDispose]();
});

it("a tool may have all of MCP's hints, and may cut its result inside a character", async () => {
  const cut: SDKCustomTool = {
    annotations: { title: "Cut", destructiveHint: false, idempotentHint: true },
    outputSchema: { type: "object" },
    execute: () => "ok 😀".slice(0, 4),
  };
  const { prompt, requests } = model.script({ call: ["cut", {}] });
  await Agent.prompt(prompt, { local: { cwd: folder(), customTools: { cut } } });
  assert.deepEqual(requests[1]?.said("tool"), ["ok \ufffd"]);
});

it("a dropped stream resumes without doubling", async (context) => {
  const streams: ClientRequest[] = [];
  const note = (message: unknown) => {
    const { request } = message as { request: ClientRequest };
    if (/\/(Send|ObserveRun)$/.test(request.path)) streams.push(request);
  };
  subscribe("http.client.request.start", note);
  context.after(() => unsubscribe("http.client.request.start", note));
  const [first, second] = [latch(), latch()];
  const { prompt } = model.script({ text: ["one ", first.opened, "two ", second.opened, "three"] });
  await using agent = await Agent.create({ local: { cwd: folder() } });
  const run = await agent.send(prompt);
  for (const [heard, { open }] of [["one ", first] as const, ["two ", second] as const]) {
    await hear(run, heard);
    streams.at(-1)?.socket?.destroy();
    open();
  }
  const messages = await messagesOf(run);
  assert.equal(streams.length, 3);
  assert.equal(textOf(messages), "one two three");
  assert.equal(messages.filter(({ type }) => type === "system" || type === "user").length, 2);
});

it("the bridge's death fails its runs, and the agent goes on in a new one", async () => {
  await using agent = await Agent.create({ local: { cwd: folder() } });
  const run = await agent.send(model.script({ text: ["Working", NEVER] }).prompt);
  await hear(run, "Working");
  for (const pid of bridgesOf(process.pid)) process.kill(pid, "SIGKILL");
  await assert.rejects(run.wait(), { name: "NetworkError", code: "bridge_exited" });
  assert.equal((await (await agent.send("Go on")).wait()).result, "done");
});
