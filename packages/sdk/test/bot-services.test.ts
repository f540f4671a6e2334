// What a bot's code asks of Drover through its context.

import assert from "node:assert/strict";
import { it } from "node:test";
import { Host, type Json, SESSION, tool } from "./support/host.js";

it("updates that race all count, and compareAndSwap has one winner", async (test) => {
  const host = new Host(test, {
    "tools/add": tool(`execute: (_, { host }) => host.kv.update("n", (n = 0) => n + 1)`),
    "tools/claim": tool(
      `execute: ({ from, to }, { host }) => host.kv.compareAndSwap("owner", from, to)`,
    ),
  });
  const entries = new Map<string, Json>();
  let writes = 0;
  host.answers["kv.get"] = ({ key }) => entries.get(key) ?? null;
  host.answers["kv.put"] = ({ key, value, ifVersion }) => {
    const written = ifVersion === (entries.get(key)?.version ?? null);
    if (written) entries.set(key, { value, version: `${++writes}` });
    return { written };
  };
  host.answers["kv.delete"] = ({ key, ifVersion }) => ({
    deleted: entries.get(key).version === ifVersion && entries.delete(key),
  });
  const ten = [...Array(10).keys()];
  await Promise.all(ten.map(() => host.call("add")));
  assert.equal(entries.get("n").value, 10);
  const claims = await Promise.all(ten.map((id) => host.call("claim", { to: { id } })));
  assert.deepEqual(
    ten.filter((id) => claims[id].output),
    [entries.get("owner").value.id],
  );
  assert.equal((await host.call("claim", { from: entries.get("owner").value })).output, true);
  assert(!entries.has("owner"));
});

it("a client that a module keeps acts for the call that uses it", async (test) => {
  const execute = `async execute(_, { host }) {
    slack ??= await host.slack.getClient();
    await slack.chat.postMessage({ channel: "C1", text: "Hi" });
  }`;
  const host = new Host(test, { "tools/post": tool(execute, "let slack;") });
  host.answers["slack.call"] = () => ({ ok: host.asked.length === 1, error: "is_archived" });
  assert(!(await host.call("post")).isError);
  assert.equal(
    (await host.call("post")).content[0].text,
    "Slack refused chat.postMessage: is_archived",
  );
  assert.deepEqual(
    host.asked.map((it) => it.scope),
    ["scope-1", "scope-2"],
  );
});

it("the GitHub client encodes, pages and fails as Octokit does", async (test) => {
  const execute = `async execute({ path }, { host }) {
    const { rest, paginate } = await host.github.getOctokit();
    const repo = { owner: "acme", repo: "shop" };
    const runs = await paginate(rest.checks.listForRef, { ...repo, ref: "a/b", per_page: 1 });
    const file = rest.repos.getContent({ ...repo, path, ref: "x&y", mediaType: { format: "raw" } });
    return [runs, await file.catch((error) => error.status ?? error.message)];
  }`;
  const host = new Host(test, { "tools/read": tool(execute) });
  const link =
    '<https://forge.test/repositories/9/commits/a/check-runs?per_page=1&page=2>; rel="next"';
  host.answers["github.request"] = ({ path }) => {
    if (path.includes("contents")) return { status: 404, data: { message: "Not Found" } };
    const isLast = path.endsWith("page=2");
    return {
      status: 200,
      headers: isLast ? {} : { link },
      data: { total_count: 2, check_runs: [isLast] },
    };
  };
  assert.deepEqual((await host.call("read", { path: "docs/a #1.md" })).output, [
    [false, true],
    404,
  ]);
  assert.deepEqual(host.paramsOf("github.request").slice(1), [
    { method: "GET", path: "/repos/acme/shop/commits/a/b/check-runs?per_page=1&page=2" },
    {
      method: "GET",
      path: "/repos/acme/shop/contents/docs/a%20%231.md?ref=x%26y",
      accept: "application/vnd.github.raw",
    },
  ]);
  assert.match((await host.call("read", { path: "../keys" })).output[1], /must not lead out/);
});

it("a schedule hands work to a channel, and a reminder's handler follows up or stops", async (test) => {
  const host = new Host(test, {
    "channels/desk": `import { defineChannel } from "@drover/sdk/channels"; export default defineChannel({ routes: [] });`,
    "reminders/poll": `import { defineReminder } from "@drover/sdk/reminders";
      export default defineReminder({ run: ({ args, followup }) => args.done ? { action: "stop" } : followup({ message: "Again" }) });`,
    "schedules/daily": `import { defineSchedule } from "@drover/sdk/schedules";
      import desk from "../channels/desk.js"; import handler from "../reminders/poll.js";
      export default defineSchedule({ cron: "0 9 * * *", async run({ receive, host }) {
        await receive(desk, { message: "Report", continuationToken: "k" });
        await host.reminders.create({ purpose: "poll", channelId: "desk", continuationToken: "k", every: "1h30m", handler });
      } });`,
  });
  host.answers["session.send"] = () => ({ sessionId: "s1", isNew: true });
  host.answers["reminders.create"] = (reminder) => ({ ...reminder, id: "m1" });
  await host.request("schedule.run", { name: "daily" });
  const [reminder] = host.paramsOf("reminders.create");
  assert.deepEqual(reminder, {
    purpose: "poll",
    channelId: "desk",
    continuationKey: "k",
    everyMs: 5_400_000,
    handler: "poll",
  });
  const fire = (args: Json) =>
    host.request("reminder.run", { name: "poll", reminder: { ...reminder, args } });
  assert.deepEqual(
    [await fire(null), await fire({ done: true })],
    [{ stop: false }, { stop: true }],
  );
  const sent = host
    .paramsOf("session.send")
    .map((it) => [it.channelId, it.continuationKey, it.message, it.auth?.principalId]);
  assert.deepEqual(sent, [
    ["desk", "k", "Report", "schedule:daily"],
    ["desk", "k", "Again", undefined],
  ]);
});

it("the memory hook keeps every turn of sessions that end together, for the model to search", async (test) => {
  const host = new Host(test, {
    "hooks/memory": `import { memoryHook } from "@drover/sdk/memory"; export default memoryHook({ maxTextLength: 5 });`,
  });
  const files = new Map<string, string>();
  host.answers["files.read"] = ({ path }) => (files.has(path) ? { data: files.get(path) } : null);
  host.answers["files.write"] = ({ path, data }) => void files.set(path, data);
  host.answers["files.list"] = () => ({ paths: [...files.keys()] });
  const turn = async (id: string) => {
    const session = { ...SESSION, id };
    await host.request("event", {
      session,
      event: { type: "message.received", data: { text: `${id} asks` } },
    });
    await host.request("event", {
      session,
      event: { type: "turn.completed", data: { result: "Yes" } },
    });
  };
  await Promise.all(["ada", "bob"].map(turn));
  assert.equal((await host.call("read_journal")).output.split("\n").length, 2);
  const { userMessage, result } = JSON.parse(
    (await host.call("read_journal", { query: "BOB" })).output,
  );
  assert.deepEqual([userMessage, result], ["bob a", "Yes"]);
});

it("an artifact is held against its kind's schema", async (test) => {
  const host = new Host(test, {
    artifacts: `import { defineArtifacts } from "@drover/sdk/artifacts"; import { z } from "zod4";
      export default defineArtifacts({ agentTool: true,
        kinds: { score: { description: "A score", schema: z.object({ n: z.coerce.number() }) } } });`,
  });
  host.answers["artifacts.tag"] = (artifact) => ({ ...artifact, id: "a1" });
  assert((await host.call("tag_artifact", { kind: "other", data: {} })).isError);
  assert((await host.call("tag_artifact", { kind: "score", data: { n: "many" } })).isError);
  await host.call("tag_artifact", { kind: "score", data: { n: "3" } });
  assert.deepEqual(host.paramsOf("artifacts.tag"), [
    { kind: "score", data: { n: 3 }, sessionId: "s1", source: "model" },
  ]);
  const outside = { session: { ...SESSION, id: "c1" } };
  await host.call("tag_artifact", { kind: "score", data: { n: 1 } }, outside);
  assert.equal(host.paramsOf("artifacts.tag")[1].sessionId, undefined);
});
