// Sends a prompt and forgets about it: it neither waits for the run nor closes the agent.

import { Agent } from "@drover/sdk";

const [prompt = "", cwd] = process.argv.slice(2);
const agent = await Agent.create({
  local: { cwd, customTools: { ping: { execute: () => "pong" } } },
});
await agent.send(prompt);
console.log(agent.agentId);
