// The manifest of a folder, and its problems.

import assert from "node:assert/strict";
import { it } from "node:test";
import { Host, type Json, SESSION, tool } from "./support/host.js";

/** A module whose default export is one call, with its first argument from line 2 on. */
const defines = (subpath: string, maker: string, argument: string) =>
  `import { ${maker} } from "@drover/sdk${subpath}";\nexport default ${maker}(${argument});`;

const brief = ({ severity, file, line, unsupported, message }: Json) =>
  `${severity} ${file}:${line} ${unsupported ?? message}`;

it("every kind of module is described, with agent.ts in the fields of agent.toml", async (test) => {
  const host = new Host(test, {
    agent: defines(
      "",
      "defineAgent",
      `{ model: { id: "lab/coder", params: [] }, tools: ["read", "edit"], extraTools: ["review_pr"],
        budget: { runUsd: 2 }, triggers: [{ on: "slack.reaction", allowAnyone: true, when: { in_thread: ["true"] } }],
        builtinTools: { reminders: true }, hosting: { egressDomains: ["shop.test"], secretNames: ["SHOP"] } }`,
    ),
    instructions: `import { prompt } from "@drover/sdk"; export default prompt\`\n  Be \${"brief\\nand"}\n    kind.\n\`;`,
    artifacts: defines(
      "/artifacts",
      "defineArtifacts",
      `{ kinds: { note: { description: "A note" } }, agentTool: true }`,
    ),
    "skills/triage": defines(
      "/skills",
      "defineSkill",
      `{ description: "Triage", markdown: "Sort it." }`,
    ),
    "subagents/critic/agent": defines("", "defineAgent", `{ description: "Finds fault" }`),
    "hooks/memory": defines("/memory", "memoryHook", ""),
    "schedules/daily": defines(
      "/schedules",
      "defineSchedule",
      `{ cron: "0 9 * * *", markdown: "Report." }`,
    ),
    "host-connections/units": defines(
      "/connections",
      "defineConnection",
      `{ tools: { feet: { description: "To feet", execute: ({ m }) => m * 3 } } }`,
    ),
    "mcp-connections/crm": defines(
      "/connections",
      "defineConnection",
      `{ url: "https://crm.test", headers: { Authorization: "none", a: "b" }, effects: "read", auth: ({ id }) => ({ headers: { authorization: id } }) }`,
    ),
  });
  const manifest = await host.request("describe");
  assert.deepEqual(manifest.problems, []);
  assert.deepEqual(manifest.agent.spec, {
    model: "lab/coder",
    tools: ["read", "edit", "write", "skill"],
    extra_tools: ["review_pr"],
    budget: { run_usd: 2 },
    triggers: [{ on: "slack.reaction", allow_anyone: true, when: { in_thread: ["true"] } }],
  });
  assert.deepEqual(manifest.hosting, { egressDomains: ["shop.test"], secretNames: ["SHOP"] });
  assert.equal(manifest.instructions[0].markdown, "Be brief\nand\n  kind.");
  const names = (list: Json[]) => list.map((entry) => entry.name).join(" ");
  assert.equal(
    names(manifest.tools),
    "units__feet reminders_create reminders_list reminders_cancel tag_artifact read_journal",
  );
  assert(manifest.tools[0].isHidden && manifest.connections[0].readOnly);
  const { skills, subagents, hooks, schedules, connections } = manifest;
  assert.deepEqual([skills, subagents, hooks, schedules, connections].map(names), [
    "triage",
    "critic",
    "memory",
    "daily",
    "crm",
  ]);
  assert.equal((await host.call("units__feet", { m: 2 })).output, 6);
  const { headers } = await host.request("connection.auth", { name: "crm", session: SESSION });
  assert.deepEqual(headers, { authorization: "s1", a: "b" });
});

it("what Drover lacks is named, at its line", async (test) => {
  const host = new Host(test, {
    agent: `import { defineAgent, tempFs } from "@drover/sdk";
      export default defineAgent({
        // The fs is small.
        fs: tempFs({}),
        local: { sandbox: true,
          cwd: "/tmp" },
        hologram: true });`,
    "channels/lab": defines("/channels/gitlab", "gitlabChannel", "{ onIssue() {} }"),
    "channels/slack": defines("/channels/slack", "slackChannel", `{\nreply: { mode: "stream" } }`),
    "extensions/notes": defines("/extensions", "cursorPlugin", "{}"),
    "mcp-connections/account": defines(
      "/connections",
      "defineConnection",
      "{ cursorAccount: true }",
    ),
    "tools/serves": `import { serve } from "@drover/sdk";\n\nserve(".");`,
    "tools/imports": `\nimport { postMessage } from "@drover/sdk/channels/slack";`,
    "tools/subpath": `\nimport "@drover/sdk/channels/discord";`,
  });
  assert.deepEqual((await host.request("describe")).problems.map(brief), [
    "warning bot/agent.js:6 defineAgent.local.cwd",
    "error bot/agent.js:4 defineAgent.fs",
    "warning bot/agent.js:7 defineAgent.hologram",
    "error bot/channels/lab.js:2 gitlabChannel.onIssue",
    "warning bot/channels/slack.js:3 slackChannel.reply.mode",
    "error bot/extensions/notes.js:2 cursorPlugin",
    "error bot/mcp-connections/account.js:2 defineConnection.cursorAccount",
    "error bot/tools/serves.js:3 serve()",
    "error bot/tools/imports.js:2 postMessage",
    "error bot/tools/subpath.js:2 channels/discord",
  ]);
});

it("a faulty module is a problem, and the others still load", async (test) => {
  const zod = `import { z } from "zod";`;
  const host = new Host(test, {
    agent: defines("", "defineAgent", `{ triggers: [{\nbusy: "wait" }] }`),
    "lib/shared": `\nthrow new Error("no settings");`,
    "tools/one": `import "../lib/shared.js";`,
    "tools/two": `import "../lib/shared.js";`,
    "tools/package": `\nimport "left-out";`,
    "tools/module": `\nimport "../lib/gone.js";`,
    "tools/bare": "\nexport default { execute() {} };",
    "tools/slip": tool("execute() {},\nneedApproval: true"),
    "tools/scalar": tool("execute() {}, inputSchema: z.string()", zod),
    "tools/unwrapped": tool("execute() {}, inputSchema: { id: z.string() }", zod),
    "tools/plain": tool(`execute() {}, inputSchema: { properties: { id: { type: "text" } } }`),
    "tools/good": tool("execute() {}"),
    "schedules/idle": defines("/schedules", "defineSchedule", `{ cron: "* * * * *" }`),
    "skills/out": defines(
      "/skills",
      "defineSkill",
      `{ description: "x", markdown: "", files: { "../a": "" } }`,
    ),
  });
  const { problems, tools, agent, schedules, skills } = await host.request("describe");
  assert.deepEqual(problems.map(brief), [
    "error bot/agent.js:2 `triggers[0].on` is missing",
    'error bot/agent.js:3 `triggers[0].busy` must be "queue" or "steer" or "supersede"',
    "error bot/lib/shared.js:2 no settings",
    "error bot/tools/package.js:2 the package `left-out` is not installed",
    "error bot/tools/module.js:2 there is no module `bot/lib/gone.js`",
    "error bot/tools/bare.js:2 the default export must be `defineTool(...)`",
    "error bot/tools/slip.js:3 defineTool has no `needApproval`",
    "error bot/tools/scalar.js:2 `inputSchema` is a bad schema: it must describe an object",
    "error bot/tools/unwrapped.js:2 `inputSchema` is a bad schema: its fields must be wrapped in `z.object(...)`",
    "error bot/tools/plain.js:2 `inputSchema` is a bad schema: `properties.id.type` must be one of object, array, string, number, integer, boolean, null",
    "error bot/schedules/idle.js:2 a schedule takes exactly one of `markdown` and `run`",
    "error bot/skills/out.js:2 `../a` is not a path within the skill's folder",
  ]);
  assert.deepEqual(
    [tools.length, tools[0].name, agent, schedules, skills],
    [1, "good", undefined, [], []],
  );
});
