// Bad input is a typed error that names what is wrong.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, ConfigurationError, CursorAgentError, Drover, DroverError } from "@drover/sdk";
import { folder, it, root } from "./support/world.js";

function refuses(call: Promise<unknown>, code: string, named: string): Promise<void> {
  return assert.rejects(call, (error) => {
    assert(error instanceof ConfigurationError, String(error));
    assert(error instanceof CursorAgentError && error instanceof DroverError);
    assert.deepEqual([error.code, error.isRetryable], [code, false], error.message);
    assert(error.message.includes(named), `${named} is not in: ${error.message}`);
    return true;
  });
}

// First, as it needs there to be no bridge yet.
it("a binary that is missing or does not start is named, and can be put right", async () => {
  Drover.configure({ local: { binary: "/nowhere/drover" } });
  await refuses(Agent.create(), "binary_not_found", "/nowhere/drover");
  Drover.configure({ local: { binary: root } });
  await refuses(Agent.create(), "binary_not_found", root);
  const broken = join(folder(), "drover");
  writeFileSync(broken, "#!/bin/sh\necho 'config.toml is torn' >&2\nexit 2\n", { mode: 0o755 });
  Drover.configure({ local: { binary: broken } });
  await refuses(Agent.create(), "bridge_failed", "config.toml is torn");
  Drover.configure({ local: { binary: null } });
  assert.equal((await Agent.prompt("Go", { local: { cwd: folder() } })).status, "finished");
});

it("a missing folder or model is named before anything runs", async () => {
  const cwd = join(root, "absent");
  await refuses(Agent.create({ local: { cwd } }), "folder_not_found", cwd);
  const options = { model: { id: "composer-9" }, local: { cwd: root } };
  await refuses(Agent.create(options), "invalid_model", "composer-9");
  await refuses(Agent.getRun("run-absent"), "run_not_found", "run-absent");
});

it("an option that Drover cannot honour, or does not know, is refused", async () => {
  const cases: Array<[object, string, string]> = [
    [{ local: { store: {} } }, "unsupported_option", "local.store"],
    [{ local: { fs: {} } }, "unsupported_option", "local.fs"],
    [{ disalowedTools: ["shell"] }, "validation_error", "disalowedTools"],
    [{ model: "lab/coder" }, "validation_error", "`model` must be an object"],
    [{ tools: "read" }, "validation_error", "`tools` must be an array"],
    [{ limits: { maxCostUsd: Number.NaN } }, "validation_error", "limits.maxCostUsd"],
    [{ local: { customTools: { a: {} } } }, "validation_error", "local.customTools.a.execute"],
    [{ mcpServers: { a: { args: [] } } }, "validation_error", "mcpServers.a.command"],
    [{ local: {}, cloud: {} }, "validation_error", "not both"],
    [{ cloud: {}, agentId: "mine" }, "validation_error", "mine"],
  ];
  for (const [options, code, named] of cases) await refuses(Agent.create(options), code, named);
  await assert.rejects(Agent.create({ local: { cwd: folder(), dirs: [folder()] } }), DroverError);

  await using agent = await Agent.create({ local: { cwd: folder() } });
  await refuses(
    agent.send("Go", { cloud: { envVars: { A: "b" } } }),
    "unsupported_option",
    "cloud",
  );
  await refuses(agent.send(" \n"), "validation_error", "empty");
  await refuses(agent.summarize(), "unsupported_operation", "summarize");
  await refuses(Drover.auth.login(), "unsupported_operation", "DROVER_API_KEY");
});

it("a cloud agent needs a server and a key, and there is no default", async () => {
  await refuses(Agent.create({ cloud: {} }), "missing_url", "DROVER_URL");
  assert.deepEqual(await Drover.auth.status(), { status: "logged-out" });
  Drover.configure({ url: "localhost:7433" });
  await refuses(Agent.create({ cloud: {} }), "bad_url", "HTTP");
  Drover.configure({ url: "http://127.0.0.1:7433" });
  await assert.rejects(Agent.create({ cloud: {} }), { name: "AuthenticationError" });
});
