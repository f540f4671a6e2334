// Options that code written for Cursor passes, and that Drover can do without.

import assert from "node:assert/strict";
import { Agent, type AgentOptions } from "@drover/sdk";
import { folder, it, KEY, serve, until } from "./support/world.js";

await serve();

it("they are ignored, each with one warning", async () => {
  const warnings: string[] = [];
  process.on("warning", ({ message }) =>
    warnings.push(/^`(.*?)` is ignored/.exec(message)?.[1] ?? message),
  );
  const shared: AgentOptions = {
    model: { id: "second", params: [{ id: "fast", value: "true" }], maxMode: true },
    teamId: 7,
    agents: { critic: { description: "A", prompt: "B", mcpServers: ["docs"] } },
  };
  const envVars = { TOKEN: process.env.NO_SUCH_VARIABLE as string };
  const places: AgentOptions[] = [
    { apiKey: "key_of_another_service", local: { cwd: folder(), enableAgentRetries: false } },
    { apiKey: KEY, cloud: { openAsCursorGithubApp: true, envVars } },
  ];
  for (const place of places) {
    const { status, model } = await Agent.prompt("Go", { ...shared, ...place });
    assert.deepEqual([status, model?.id], ["finished", "lab/other"]);
  }
  await until(() => warnings.includes("cloud.openAsCursorGithubApp"));
  assert.deepEqual(warnings, [
    "model.params",
    "model.maxMode",
    "teamId",
    "agents.critic.mcpServers",
    "local.enableAgentRetries",
    "cloud.openAsCursorGithubApp",
  ]);
});
