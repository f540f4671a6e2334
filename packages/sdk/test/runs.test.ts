// What holds for a run wherever it works.

import assert from "node:assert/strict";
import { Agent, AgentBusyError, type ConversationStep, type InteractionUpdate } from "@drover/sdk";
import { latch, NEVER } from "./support/model.js";
import { hear, it, messagesOf, model, PLACES, serve, textOf, until } from "./support/world.js";

await serve();

/** The log does not say when reasoning ended, so a replay times it otherwise. */
function untimed(turns: unknown): unknown {
  const skip = (key: string, value: unknown) => (key === "thinkingDurationMs" ? undefined : value);
  return JSON.parse(JSON.stringify(turns, skip));
}

for (const [place, options] of Object.entries(PLACES)) {
  it(`${place}: a prompt gives its answer, model, duration and usage`, async () => {
    const { prompt } = model.script({ call: ["ls", {}] }, { text: "Nothing here, é." });
    const run = await Agent.prompt(prompt, { ...options(), model: { id: "second" } });
    assert.equal(run.status, "finished");
    assert.equal(run.result, "Nothing here, é.");
    assert.deepEqual(run.model, { id: "lab/other" });
    assert.equal(typeof run.durationMs, "number");
    assert.equal(run.usage?.inputTokens, 200);
    assert.equal(run.usage?.totalTokens, 220);
  });

  it(`${place}: a prompt may be cut inside a character`, async () => {
    const { prompt, requests } = model.script();
    await Agent.prompt(`${prompt} 😀😀`.slice(0, -1), options());
    assert.deepEqual(requests[0]?.said("user"), [`${prompt} 😀\ufffd`]);
  });

  it(`${place}: messages, updates, steps and turns tell one story`, async () => {
    const { prompt } = model.script(
      { reasoning: "Hm.", text: "Looking. ", call: ["shell", { command: "echo hi" }] },
      { call: ["read", { path: "absent" }] },
      { text: "Done." },
    );
    const [updates, steps]: [InteractionUpdate[], ConversationStep[]] = [[], []];
    await using agent = await Agent.create(options());
    const run = await agent.send(prompt, {
      onDelta: ({ update }) => updates.push(update),
      onStep: ({ step }) => steps.push(step),
    });
    const statuses: string[] = [];
    run.onDidChangeStatus((status) => statuses.push(status));
    const messages = await messagesOf(run);

    assert.equal(messages[0]?.type, "system");
    assert(messages.every((it) => it.agent_id === agent.agentId && it.run_id === run.id));
    assert.equal(textOf(messages), "Looking. Done.");
    assert.equal(messages.map((it) => (it.type === "thinking" ? it.text : "")).join(""), "Hm.");
    assert.deepEqual(
      messages.flatMap((it) => (it.type === "tool_call" ? `${it.name} ${it.status}` : [])),
      [
        "run_terminal_cmd running",
        "run_terminal_cmd completed",
        "read_file running",
        "read_file error",
      ],
    );
    const ids = { agent_id: agent.agentId, run_id: run.id };
    assert.deepEqual(messages.slice(-2), [
      { type: "usage", usage: run.usage, ...ids },
      { type: "status", status: "FINISHED", ...ids },
    ]);
    assert.deepEqual(await messagesOf(run), messages);
    assert.deepEqual(statuses, ["finished"]);

    const deltas = updates.map((it) => (it.type === "text-delta" ? it.text : ""));
    assert.equal(deltas.join(""), "Looking. Done.");
    assert.deepEqual(
      steps.map((step) => (step.type === "toolCall" ? step.message.type : step.message.text)),
      ["Hm.", "Looking. ", "shell", "read", "Done."],
    );
    const turn = { type: "agentConversationTurn", turn: { userMessage: { text: prompt }, steps } };
    assert.deepEqual(await run.conversation(), [turn]);

    await agent[Symbol.asyncDispose]();
    const fetched = await Agent.getRun(run.id, { agentId: agent.agentId });
    assert.equal(fetched.result, "Done.");
    assert.deepEqual(untimed(await fetched.conversation()), untimed([turn]));
    assert.deepEqual((await messagesOf(fetched)).slice(-2), messages.slice(-2));
  });

  it(`${place}: a resumed agent remembers, and keeps its model`, async () => {
    const { prompt, requests } = model.script({ text: "One." }, { text: "Two." });
    const first = await Agent.create(options());
    const { agentId } = first;
    await (await first.send(prompt, { model: { id: "lab/other" } })).wait();
    assert.deepEqual(first.model, { id: "lab/other" });
    await first[Symbol.asyncDispose]();
    await assert.rejects(first.send("More"), { code: "agent_closed" });

    await using agent = await Agent.resume(agentId);
    assert.equal((await (await agent.send("And?")).wait()).result, "Two.");
    assert.equal(requests[1]?.model, "other");
    assert.match(requests[1]?.said("user").at(-1) ?? "", /And\?/);

    const runs = await Agent.listRuns(agentId, { limit: 1 });
    const older = await Agent.listRuns(agentId, { cursor: runs.nextCursor });
    assert.deepEqual([runs.items[0]?.result, older.items[0]?.result], ["Two.", "One."]);
    const usage = await agent.getUsage();
    assert.deepEqual([usage.usage.totalTokens, usage.runs.length], [220, 2]);
  });

  it(`${place}: a cancelled run keeps what it had said`, async () => {
    const { prompt } = model.script({ text: ["Half a th", NEVER] });
    await using agent = await Agent.create(options());
    const run = await agent.send(prompt);
    await hear(run, "Half a th");
    await assert.rejects(agent.send("Another"), AgentBusyError);
    await run.cancel();
    assert.equal(run.status, "cancelled");
    const { status, result } = await run.wait();
    assert.deepEqual([status, result], ["cancelled", "Half a th"]);
    assert.equal(textOf(await messagesOf(run)), "Half a th");
    await run.cancel();
    assert.equal((await (await agent.send("Again")).wait()).status, "finished");
  });

  it(`${place}: a callback can cancel its run, and what it throws is not lost`, async () => {
    await using agent = await Agent.create(options());
    const run = await agent.send(model.script({ text: ["Stop", NEVER] }).prompt, {
      onDelta: async ({ update }) => {
        if (update.type === "text-delta") await run.cancel();
      },
    });
    assert.equal((await run.wait()).status, "cancelled");
    const mistake = new Error("a mistake of the caller's");
    const next = await agent.send("Again", { onStep: () => Promise.reject(mistake) });
    await assert.rejects(next.wait(), mistake);
  });

  it(`${place}: steering reaches the run at work, and no other`, async () => {
    const { opened, open } = latch();
    const { prompt, requests } = model.script({ text: ["Wait", opened], call: ["ls", {}] });
    await using agent = await Agent.create(options());
    const run = await agent.send(prompt);
    await hear(run, "Wait");
    assert.equal(await run.steer("Use tabs"), "complete_delivered");
    open();
    const turns = await run.conversation();
    assert.match(requests[1]?.said("user").at(-1) ?? "", /Use tabs/);
    assert.equal(turns.length, 2);
    assert.equal(await run.steer("Too late"), "revert_to_followup");
    assert.equal((await Agent.listRuns(agent.agentId)).items.length, 1);
  });

  it(`${place}: a reply that broke off is in no step`, async () => {
    const { opened, open } = latch();
    const { prompt } = model.script({ text: ["Void", opened], breaksOff: true }, { text: "Real" });
    await using agent = await Agent.create(options());
    const run = await agent.send(prompt);
    await hear(run, "Void");
    open();
    const [first] = await run.conversation();
    assert(first?.type === "agentConversationTurn");
    assert.deepEqual(first.turn.steps, [{ type: "assistantMessage", message: { text: "Real" } }]);
  });

  it(`${place}: a failed run is a result with its cause`, async () => {
    const refused = await Agent.prompt(model.script({ status: 400 }).prompt, options());
    assert.deepEqual([refused.status, refused.error?.code], ["error", "model"]);
    assert.match(refused.error?.message ?? "", /no such luck/);
    const { prompt } = model.script({ text: [NEVER] });
    const late = await Agent.prompt(prompt, { ...options(), limits: { timeoutMs: 50 } });
    assert.equal(late.error?.code, "timeout");
  });

  it(`${place}: a repeated idempotency key starts no second run`, async () => {
    const { prompt, requests } = model.script({ text: "One." }, { text: ["Two.", NEVER] });
    await using agent = await Agent.create(options());
    await (await agent.send(prompt)).wait();
    const run = await agent.send("Next", { idempotencyKey: `${prompt} é` });
    await until(() => requests.length === 2);
    assert.equal((await agent.send("Next", { idempotencyKey: `${prompt} é` })).id, run.id);
    await Agent.cancelRun(run.id, { agentId: agent.agentId });
    assert.equal((await run.wait()).status, "cancelled");
  });
}
