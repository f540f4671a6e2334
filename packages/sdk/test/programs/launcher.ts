// Starts a run on the server, and leaves.

import { Agent } from "@drover/sdk";

await using agent = await Agent.create({ cloud: {} });
const run = await agent.send(process.argv[2] ?? "");
for await (const message of run.stream()) if (message.type === "assistant") break;
console.log(agent.agentId);
