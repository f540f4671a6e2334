// What an agent can be given, wherever it works.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { Agent, AgentNotFoundError, ConfigurationError, Cursor, Drover } from "@drover/sdk";
import { it, model, PLACES, serve } from "./support/world.js";

const MCP_SERVER = new URL("../../../crates/testkit/src/mcp/server.sh", import.meta.url);
const GIF = "R0lGODlh";

await serve();

for (const [place, options] of Object.entries(PLACES)) {
  const runtime = place as "local" | "cloud";

  it(`${place}: the model gets the tools and the system prompt that were asked for`, async () => {
    const { prompt, requests } = model.script();
    const given = {
      tools: ["read", "grep", "ls"],
      disallowedTools: ["ls"],
      systemPrompt: "Rhyme.",
    };
    await using agent = await Agent.create({ ...options(), ...given });
    await (await agent.send(prompt)).wait();
    await (await agent.send("Again")).wait();
    assert.equal(requests.length, 2);
    for (const request of requests) {
      assert.deepEqual(request.tools.sort(), ["grep", "read"]);
      assert.match(request.said("system").join(), /^Rhyme\./);
    }
    const misspelt = Agent.prompt(prompt, { ...options(), disallowedTools: ["shel"] });
    await assert.rejects(misspelt, { name: "ConfigurationError", message: /"shel"/ });
  });

  it(`${place}: a mode holds until another is given`, async () => {
    const { prompt, requests } = model.script();
    await using agent = await Agent.create({ ...options(), mode: "plan" });
    await (await agent.send(prompt)).wait();
    await (await agent.send("Go on")).wait();
    await (await agent.send("Build it", { mode: "agent" })).wait();
    await (await agent.send("Go on")).wait();
    const mayWrite = requests.map((request) => request.tools.includes("write"));
    assert.deepEqual(mayWrite, [false, false, true, true]);
  });

  it(`${place}: inline MCP servers serve each run, unless a run replaces them`, async () => {
    const call = ["shop__eval", { code: "say $GREETING" }] as [string, object];
    const { prompt, requests } = model.script({ call });
    const args = ["-c", readFileSync(MCP_SERVER, "utf8")];
    const shop = { command: "sh", args, env: { GREETING: "welcome" } };
    await using agent = await Agent.create({ ...options(), mcpServers: { shop } });
    await (await agent.send(prompt)).wait();
    assert.match(requests[1]?.said("tool").join() ?? "", /welcome/);
    await (await agent.send("Alone", { mcpServers: {} })).wait();
    await (await agent.send("Together")).wait();
    const isOffered = requests.map((request) => request.tools.includes("shop__eval"));
    assert.deepEqual(isOffered, [true, true, false, true]);
  });

  it(`${place}: a named subagent has its own prompt and model`, async () => {
    const inner = model.script({ text: "No faults." });
    const outer = model.script({ call: ["task", { prompt: inner.prompt, subagent: "critic" }] });
    const critic = { description: "Finds faults.", prompt: "Be harsh.", model: { id: "second" } };
    await Agent.prompt(outer.prompt, { ...options(), agents: { critic } });
    assert.equal(inner.requests[0]?.model, "other");
    assert.match(inner.requests[0]?.said("system").join() ?? "", /Be harsh\./);
    assert.match(outer.requests[1]?.said("tool").join() ?? "", /No faults\./);
  });

  it(`${place}: an image reaches the model`, async () => {
    const { prompt, requests } = model.script();
    await Agent.prompt({ text: prompt, images: [{ data: GIF, mimeType: "image/gif" }] }, options());
    assert.match(requests[0]?.said("user").join() ?? "", /data:image\/gif;base64,R0lGODlh/);
  });

  it(`${place}: agents are listed, archived and deleted`, async () => {
    await using agent = await Agent.create({ ...options(), name: "Tidy up" });
    const { agentId } = agent;
    await (await agent.send(model.script().prompt)).wait();
    const info = await Agent.get(agentId);
    assert.deepEqual([info.name, info.status, info.runtime], ["Tidy up", "finished", runtime]);
    const where = { runtime, cwd: info.runtime === "local" ? info.cwd : undefined };
    assert.deepEqual((await Agent.list({ ...where, limit: 1 })).items, [info]);
    assert.equal((await Agent.getUsage(agentId)).cost?.chargedCents.toFixed(2), "11.00");

    await Agent.archive(agentId);
    assert((await Agent.list(where)).items.every((it) => it.agentId !== agentId));
    await assert.rejects(agent.send("More"), { code: "agent_archived" });
    await Agent.unarchive(agentId);
    assert.equal((await Agent.get(agentId)).archived, false);
    await Agent.delete(agentId);
    await assert.rejects(Agent.get(agentId), AgentNotFoundError);
    await assert.rejects(Agent.resume(agentId), AgentNotFoundError);
  });

  it(`${place}: models are listed, and a missing one is named`, async () => {
    assert.equal(Cursor, Drover);
    const models = await Cursor.models.list({ runtime });
    assert.deepEqual(
      models.map(({ id }) => id),
      ["lab/coder", "lab/other"],
    );
    const auto = await Agent.prompt("Go", { ...options(), model: { id: "auto" } });
    assert.equal(auto.model?.id, "lab/coder");
    await assert.rejects(
      Agent.prompt("Go", { ...options(), model: { id: "nowhere/x1" } }),
      (error) => {
        assert(error instanceof ConfigurationError);
        assert.equal(error.code, "invalid_model");
        assert.match(error.message, /nowhere/);
        return true;
      },
    );
  });
}
