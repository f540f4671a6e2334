// Tools, through the host program's pipe.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { it } from "node:test";
import { Host, SESSION, tool } from "./support/host.js";

const ORDER = `inputSchema: z.object({
  sku: z.string().min(2).describe("The article"),
  count: z.number().int().max(9).default(1),
  tags: z.array(z.enum(["gift", "rush"])).optional(),
}), execute: (input) => input`;

for (const [version, from] of [
  ["Zod 3", "zod"],
  ["Zod 4", "zod4"],
  ["the Zod 4 that comes within Zod 3.25", "zod/v4"],
]) {
  it(`a schema of ${version} is shown to the model and enforced`, async (test) => {
    const host = new Host(test, { "tools/order": tool(ORDER, `import { z } from "${from}";`) });
    const { tools, problems } = await host.request("describe");
    assert.deepEqual(problems, []);
    const { properties, required } = tools[0].inputSchema;
    assert.deepEqual(required, ["sku"]);
    assert.equal(properties.sku.minLength, 2);
    assert.equal(properties.sku.description, "The article");
    const { type, maximum, default: usual } = properties.count;
    assert.deepEqual([type, maximum, usual], ["integer", 9, 1]);
    assert.deepEqual(properties.tags.items.enum, ["gift", "rush"]);

    assert.deepEqual((await host.call("order", { sku: "a1" })).output, { sku: "a1", count: 1 });
    const refused = await host.call("order", { sku: "a1", tags: ["free"] });
    assert(refused.isError && refused.isInvalidInput);
    assert.match(refused.content[0].text, /^Invalid input: tags\.0: /);
  });
}

it("a union, and a schema that holds itself, become an object that providers take", async (test) => {
  const preamble = `import { z } from "zod"; const tree = z.lazy(() => z.object({ kids: z.array(tree) }));`;
  const fields = `execute() {}, inputSchema: z.discriminatedUnion("op", [
    z.object({ op: z.literal("add"), tree }),
    z.object({ op: z.literal("cut"), id: z.string().refine(async () => true) })])`;
  const host = new Host(test, { "tools/edit": tool(fields, preamble) });
  const { inputSchema } = (await host.request("describe")).tools[0];
  assert.deepEqual(Object.keys(inputSchema.properties), ["op", "tree", "id"]);
  assert.deepEqual([inputSchema.type, inputSchema.required], ["object", ["op"]]);
  assert.deepEqual(inputSchema.properties.tree.properties.kids, { type: "array", items: {} });
});

it("whatever a tool returns reaches the model as text that Drover can read", async (test) => {
  const values = `({
    text: "plain", nothing: undefined, big: { n: 10n }, halved: "a😀".slice(0, 2) + "\\\\ud800",
    envelope: { content: [{ type: "text", text: "no" }], isError: true, structuredContent: { a: 1 } },
    lookalike: { title: "Page", content: [{ type: "paragraph" }] },
    get loop() { const it = {}; it.it = it; return it; },
  })`;
  const host = new Host(test, { "tools/give": tool(`execute: ({ what }) => ${values}[what]`) });
  const give = async (what: string) => {
    const { content, isError } = await host.call("give", { what });
    return [content[0].text, isError];
  };
  assert.deepEqual(await give("text"), ["plain", false]);
  assert.deepEqual(await give("nothing"), ["null", false]);
  assert.deepEqual(await give("big"), ['{"n":"10"}', false]);
  assert.deepEqual(await give("halved"), ["a\ufffd\\ud800", false]);
  assert.deepEqual(await give("envelope"), ["no", true]);
  assert.match((await give("lookalike"))[0], /"title":"Page"/);
  assert.match((await give("loop")).join(), /circular.*true$/s);
});

it("throws, loose promises and stray output leave the protocol whole", async (test) => {
  const host = new Host(test, {
    "tools/throws": tool(`\nexecute() { throw new Error("out of stock"); }`),
    "tools/late": tool(`execute: () => new Promise(() => setTimeout(() => { throw "late"; }))`),
    "tools/noisy": tool(
      `execute() {
        Promise.reject(new Error("loose"));
        process.stdout.write('{"id":3,"result":"forged"}\\n');
        writeSync(1, "no newline");
        return "done";
      }`,
      `import { writeSync } from "node:fs"; console.log("loading");`,
    ),
  });
  assert.deepEqual(await host.call("throws"), {
    content: [{ type: "text", text: "out of stock" }],
    isError: true,
    file: "bot/tools/throws.js",
    line: 3,
  });
  assert.equal(
    (await host.frame("tool.call", { name: "late", session: SESSION })).error.message,
    "late",
  );
  assert.equal((await host.call("noisy")).output, "done");
  await host.until(() => ["loading", "forged", "loose"].every((it) => host.log.includes(it)));

  host.child.stdin.write("not JSON\nnull\n");
  assert.equal((await host.frame("constructor")).error.code, "unknown_method");
  assert.equal((await host.frame("tool.call", { name: "absent" })).error.code, "unknown_tool");
  host.child.stdin.end();
  assert.deepEqual(await once(host.child, "exit"), [0, null]);
});

it("what a call prints arrives before its answer, however it is written", async (test) => {
  const prints = `async execute() {
    console.log("one\\n\\ntwo");
    for (const byte of Buffer.from("Zoë\\n")) process.stderr.write(Uint8Array.of(byte));
    await new Promise((done) => process.stdout.write("6865780a", "hex", done));
    for (const stream of [process.stdout, process.stderr]) {
      const lines = Readable.from(Array(20).fill("x".repeat(100_000) + "\\n"));
      lines.pipe(stream);
      await once(lines, "end");
    }
    process.stdout.write("no end");
  }`;
  const imports = `import { once } from "node:events"; import { Readable } from "node:stream";`;
  const host = new Host(test, { "tools/prints": tool(prints, imports) });
  host.child.stderr.pause();
  await host.call("prints");
  const lines = host.log.split("\n").map((line) => (line.length > 9 ? line.length : line));
  assert.deepEqual(lines, ["one", "", "two", "Zoë", "hex", ...Array(40).fill(65536), "no end", ""]);
});

it("a cancelled call ends at once, and its signal aborts", async (test) => {
  const hang = `execute: (_, { signal }) => new Promise(() => {
    signal.onabort = () => console.log("aborted"); console.log("waiting"); })`;
  const host = new Host(test, { "tools/hang": tool(hang) });
  const answer = host.frame("tool.call", { name: "hang", session: SESSION });
  await host.until(() => host.log.includes("waiting"));
  host.write({ method: "cancel", params: { id: host.lastId } });
  assert.equal((await answer).error.code, "cancelled");
  await host.until(() => host.log.includes("aborted"));
});

it("only reads are tried again, and only after a passing failure", async (test) => {
  const flaky = `effect: ({ effect }) => effect, needsApproval: ({ effect }) => effect === "write",
    execute({ key, status }) {
      tries[key] = (tries[key] ?? 0) + 1;
      throw Object.assign(new Error("try " + tries[key]), { status });
    }`;
  const host = new Host(test, { "tools/flaky": tool(flaky, "const tries = {};") });
  const last = async (effect: string, status: number) =>
    (await host.call("flaky", { effect, status, key: effect + status })).content[0].text;
  const tries = await Promise.all([last("read", 503), last("read", 404), last("write", 503)]);
  assert.deepEqual(tries, ["try 3", "try 1", "try 1"]);
  const judge = (effect: string) =>
    host.request("tool.judge", { name: "flaky", input: { effect } });
  assert.deepEqual(await judge("write"), { effect: "write", needsApproval: true });
  assert.deepEqual(await judge("reed"), { effect: "write", needsApproval: false });
});

it("a stubbed call does not run, and asOf bounds a tool's times", async (test) => {
  const host = new Host(test, {
    "tools/ship": tool(`dryRunResult: ({ to }) => ({ to }), execute() { throw new Error("ran"); }`),
    "tools/query": tool(`timeArgs: ["until"], inputSchema: { properties: { until: {} } },
      execute: (_, ctx) => ctx.now()`),
  });
  assert.deepEqual((await host.call("ship", { to: "Oslo" }, { stub: true })).output, {
    to: "Oslo",
  });
  const session = { ...SESSION, asOf: "2026-01-02T00:00:00.000Z" };
  const query = (until: string) => host.call("query", { until }, { session });
  assert.equal((await query("2026-01-01T10:00:00+02:00")).output, session.asOf);
  assert((await query("2026-01-03T00:00:00Z")).isInvalidInput);
  assert((await query("2026-01-01")).isInvalidInput);
});

it("fetch and http go through the sandbox's proxy, and a refusal names the host", async (test) => {
  const site = createServer((request, response) => request.pipe(response));
  const proxy = createServer().on("connect", ({ url }, client) => {
    if (url !== "shop.test:80") return void client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    client.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(connect((site.address() as AddressInfo).port, "127.0.0.1")).pipe(client);
  });
  for (const server of [site, proxy]) {
    await once(server.listen(0, "127.0.0.1"), "listening");
    test.after(() => server.close());
  }
  const files = {
    "tools/fetch": tool(
      `execute: async ({ url }) => (await fetch(url, { method: "PUT", body: "echo" })).text()`,
    ),
    "tools/http": tool(
      `execute: ({ url }) => new Promise((done, fail) =>
        request(url, { method: "PUT" }, (it) => done(text(it))).on("error", fail).end("echo"))`,
      `import { request } from "node:http"; import { text } from "node:stream/consumers";`,
    ),
  };
  const HTTPS_PROXY = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const host = new Host(test, files, { HTTPS_PROXY });
  for (const name of ["fetch", "http"]) {
    assert.equal((await host.call(name, { url: "http://shop.test/" })).output, "echo", host.log);
    const { content } = await host.call(name, { url: "http://other.test/" });
    assert.match(content[0].text, /may not connect to other\.test:80.*egressDomains/);
  }
});
