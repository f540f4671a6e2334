// Generates src/wire from the Rust types, as the binary in DROVER_BIN describes them.
// With --check it writes nothing, and fails if the files are stale.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { compile } from "json-schema-to-typescript";

const inPackage = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const binary = process.env.DROVER_BIN ?? inPackage("../../target/debug/drover");

/** What the SDK sends and reads. The server's other routes may change without making it stale. */
const REST_ROOTS = [
  "Agent",
  "AgentUsage",
  "CreateAgent",
  "CreateRun",
  "CreatedRun",
  "ErrorDetail",
  "Link",
  "Me",
  "Page_AgentSummary",
  "Page_Artifact",
  "Page_Model",
  "Page_Repository",
  "Page_Run",
];

async function restDocument() {
  const home = mkdtempSync(join(tmpdir(), "drover-wire-"));
  const env = { PATH: process.env.PATH, HOME: home, DROVER_HOME: home };
  const server = spawn(binary, ["serve", "--listen", "127.0.0.1:0"], { env, cwd: home });
  const ended = once(server, "close");
  let log = "";
  server.stderr.on("data", (chunk) => {
    log += chunk;
  });
  try {
    for await (const line of createInterface({ input: server.stdout })) {
      const url = /Listening on (\S+)/.exec(line)?.[1];
      if (url) return await (await fetch(`${url}/openapi.json`)).json();
    }
    throw new Error(`the server did not start:\n${log}`);
  } finally {
    server.kill("SIGKILL");
    await ended;
    rmSync(home, { recursive: true, force: true });
  }
}

/** No reply holds a null, and the SDK sends none, so `Option` only makes a field optional. */
function simplified(schema) {
  const isNull = (choice) => choice === "null" || choice.type === "null";
  const { default: _, minItems, maxItems, propertyNames, ...kept } = schema;
  if (Array.isArray(kept.type)) [kept.type] = kept.type.filter((type) => !isNull(type));
  for (const key of ["oneOf", "anyOf", "allOf"]) {
    if (kept[key]) kept[key] = kept[key].filter((choice) => !isNull(choice)).map(simplified);
  }
  if (kept.oneOf?.length === 1) return kept.oneOf[0];
  if (kept.$ref) return { $ref: kept.$ref.replace("#/components/schemas/", "#/definitions/") };
  if (kept.items) kept.items = simplified(kept.items);
  if (kept.additionalProperties) kept.additionalProperties = simplified(kept.additionalProperties);
  if (kept.properties) {
    const fields = Object.entries(kept.properties);
    kept.properties = Object.fromEntries(fields.map(([name, it]) => [name, simplified(it)]));
  } else if (kept.type === "object") {
    kept.additionalProperties ??= true;
  }
  return kept;
}

function typesOf({ components: { schemas } }, roots = Object.keys(schemas)) {
  const titled = ([name, it]) => [name, { ...simplified(it), title: name.replace("_", "") }];
  const definitions = Object.fromEntries(Object.entries(schemas).map(titled));
  const anyOf = roots.map((name) => ({ $ref: `#/definitions/${name}` }));
  return compile({ anyOf, definitions }, "AnyMessage", {
    additionalProperties: false,
    bannerComment: "// Generated from Drover's Rust types by `npm run wire`. Do not edit.",
    style: { printWidth: 100 },
  });
}

const files = {
  "src/wire/bridge.ts": await typesOf(JSON.parse(execFileSync(binary, ["bridge", "--openapi"]))),
  "src/wire/rest.ts": await typesOf(await restDocument(), REST_ROOTS),
};
for (const [path, text] of Object.entries(files)) {
  if (!process.argv.includes("--check")) writeFileSync(inPackage(path), text);
  else if (readFileSync(inPackage(path), "utf8") !== text) {
    console.error(`${path} is stale: run \`cargo build\`, then \`npm run wire\` in packages/sdk`);
    process.exitCode = 1;
  }
}
