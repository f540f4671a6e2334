// Custom routes, and the GitHub and Slack channels.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { it } from "node:test";
import { Host, type Json, SESSION } from "./support/host.js";

const custom = (
  fields: string,
) => `import * as c from "@drover/sdk/channels"; import { z } from "zod";
  export default c.defineChannel({ ${fields} });`;

async function http(host: Host, channel: string, line: string, more: Json = {}) {
  const [method, target = ""] = line.split(" ");
  const { status, body } = await host.request("channel.request", {
    channel,
    method,
    path: target.split("?")[0],
    url: `http://localhost:3000/v1/channels/${channel}${target}`,
    peer: "127.0.0.1",
    isDev: true,
    ...more,
    headers: Object.entries(more.headers ?? {}),
    body: Buffer.from(more.body ?? "").toString("base64"),
  });
  return { status, text: Buffer.from(body, "base64").toString() };
}

it("each auth policy admits whom it says, and nobody without its secret", async (test) => {
  const policies = {
    usual: "undefined",
    dev: "c.localDev()",
    loopback: "c.loopbackOnly()",
    open: "[c.bearerAuth(undefined), c.publicEndpoint()]",
    bearer: `[c.bearerAuth("t1"), c.bearerAuth((token) => token === "t2"), c.bearerAuth({ secretName: "KEYS" })]`,
    shared: `c.sharedSecretAuth({ header: "X-Key", secret: "KEYS" })`,
    unset: `[c.sharedSecretAuth({ header: "X-Key", secret: "UNSET" }), c.bearerAuth(process.env.UNSET), () => true]`,
    hmac: `c.hmacSignatureAuth({ header: "X-Sig", secret: "KEYS", prefix: "v1=", separator: "," })`,
  };
  const route = `routes: [c.POST("/", { handler: async (request) => new Response(await request.text()) })]`;
  const files = Object.entries(policies).map(([name, auth]) => [
    `channels/${name}`,
    custom(`auth: ${auth}, ${route}`),
  ]);
  const host = new Host(test, Object.fromEntries(files), { KEYS: "old\nnew\n" });
  assert.deepEqual((await host.request("describe")).hosting.secretNames, ["KEYS", "UNSET"]);

  const sign = (key: string, body = "é") => createHmac("sha256", key).update(body).digest("hex");
  const caller = { authenticator: "drover", principalId: "ada", principalType: "user" };
  const cases: [keyof typeof policies, boolean, Json][] = [
    ["usual", true, {}],
    ["usual", false, { isDev: false }],
    ["usual", true, { isDev: false, caller }],
    ["usual", false, { peer: "192.0.2.1" }],
    ["usual", false, { headers: { host: "tunnel.test" } }],
    ["usual", false, { headers: { "x-forwarded-for": "192.0.2.1" } }],
    ["dev", true, { headers: { host: "tunnel.test" } }],
    ["loopback", true, { peer: "::1", headers: { forwarded: "for=192.0.2.1" } }],
    ["loopback", false, { peer: null }],
    ["open", true, { peer: "192.0.2.1" }],
    ["bearer", true, { headers: { authorization: "Bearer t1" } }],
    ["bearer", true, { headers: { authorization: "bearer t2" } }],
    ["bearer", true, { headers: { authorization: "Bearer old" } }],
    ["bearer", false, { headers: { authorization: "Bearer t3" }, caller }],
    ["shared", true, { headers: { "x-key": "new" } }],
    ["shared", false, { headers: { "x-key": "KEYS" } }],
    ["shared", false, {}],
    ["unset", false, { headers: { "x-key": "", authorization: "Bearer undefined" } }],
    ["hmac", true, { headers: { "x-sig": `v1=00, v1=${sign("new")}` } }],
    ["hmac", false, { headers: { "x-sig": sign("new") } }],
    ["hmac", false, { headers: { "x-sig": `v1=${sign("")}` } }],
    ["hmac", false, { headers: { "x-sig": `v1=${sign("new", "other")}` } }],
  ];
  for (const [channel, isAdmitted, more] of cases) {
    const { status, text } = await http(host, channel, "POST /", { body: "é", ...more });
    assert.equal(
      status === 200 ? text : status,
      isAdmitted ? "é" : 401,
      channel + JSON.stringify(more),
    );
  }
});

it("a route checks its input, sends in the background, and replies through events", async (test) => {
  const host = new Host(test, {
    "channels/desk": custom(`state: { replies: 0 },
      routes: [
        c.POST("/tickets/:id", { bodySchema: z.object({ text: z.string() }),
          handler(_, { body, params, send, waitUntil }) {
            waitUntil(send(body.text, { continuationToken: params.id }).then((it) => it.waitForCompletion()));
            return new Response(null, { status: 202 });
          } }),
        c.GET("/count", { querySchema: z.object({ n: z.coerce.number() }),
          handler(_, { query }) { if (query.n < 0) throw new Error("private"); return Response.json(query); } }),
      ],
      events: { "message.completed"(_, channel) { channel.state.replies += 1; }, "*"() { throw new Error("oops"); } }`),
  });
  host.answers["session.send"] = () => ({ sessionId: "s1", turnId: "r1", isNew: true });
  host.answers["session.wait"] = () => ({ status: "completed" });
  const status = async (line: string, more?: Json) => (await http(host, "desk", line, more)).status;
  assert.equal(await status("POST /tickets/a%2Fb", { body: '{"text":"Help"}' }), 202);
  await host.until(() => host.asked.length === 3);
  assert.deepEqual(
    host.asked.map((it) => `${it.method} ${it.scope}`),
    ["session.send scope-1", "session.wait scope-1", "scope.end scope-1"],
  );
  const { auth, ...sent } = host.paramsOf("session.send")[0];
  assert.deepEqual(sent, {
    channelId: "desk",
    continuationKey: "a/b",
    message: "Help",
    admission: "preempt",
    state: { replies: 0 },
  });
  assert.equal(auth.authenticator, "localDevStrict");

  assert.equal(await status("POST /tickets/1", { body: '{"text":1}' }), 400);
  assert.equal(
    await status("POST /tickets/1", { body: "{", headers: { "content-type": "application/json" } }),
    400,
  );
  assert.deepEqual([await status("GET /tickets/1"), await status("GET /none")], [405, 404]);
  assert.equal(await status("GET /count?n=x"), 400);
  assert.equal((await http(host, "desk", "GET /count?n=2")).text, '{"n":2}');
  const failed = await http(host, "desk", "GET /count?n=-1");
  assert(failed.status === 500 && !failed.text.includes("private"));

  const session = { ...SESSION, channelId: "desk" };
  const tell = (type: string) =>
    host.request("event", { event: { type }, session, state: { replies: 4 } });
  assert.deepEqual(await tell("message.completed"), {
    state: { replies: 5 },
    failures: ["The channel desk threw on message.completed"],
  });
  assert.deepEqual(await tell("turn.started"), {
    failures: ["The channel desk threw on turn.started"],
  });
  await host.until(() => host.log.includes("private") && host.log.includes("oops"));
});

const ON_PULL = {
  summary: "",
  text: "",
  actor: { id: "7", name: "ada", standing: "member" },
  place: { id: "acme/shop" },
  topic: { service: "github", kind: "pull_request", place: "acme/shop", id: "12" },
  pull_request: { number: 12, url: "https://forge.test/acme/shop/pull/12", head_commit: "abc" },
};

it("the GitHub channel calls the handler for each event, and by default wants a mention", async (test) => {
  const host = new Host(test, {
    "channels/github": `import * as g from "@drover/sdk/channels/github";
      export default g.githubChannel({ botName: "Helper", cursorAccount: { repos: ["acme/shop"] },
        onPullRequest: (ctx, pr) => g.defaultGitHubPullRequestDispatch(ctx, pr) &&
          { context: pr.action, workspaceFiles: async () => ({ head: pr.headSha }) },
        onCheckSuite: (ctx, suite) => ({ task: async ({ send }) => {
          await ctx.thread.post(suite.conclusion); await send(suite.pullRequests[0].url); } }),
      });`,
  });
  const [channel] = (await host.request("describe")).channels;
  assert.deepEqual(channel.repos, ["acme/shop"]);
  const heard = channel.triggers.map((it: Json) => it.on.slice(7)).join(" ");
  assert.equal(
    heard,
    "draft_opened pr_opened pr_pushed pr_merged pr_label pr_comment issue_comment review_comment workflow_completed",
  );
  const hear = (kind: string, fields: Json = {}, more: Json = {}) =>
    host.request("channel.activity", {
      channel: "github",
      activity: { ...ON_PULL, kinds: [`github.${kind}`], ...fields },
      ...more,
    });

  const { turn } = await hear("pr_pushed");
  assert.deepEqual(
    [turn.continuationKey, turn.context, turn.workspaceFiles, turn.auth.attributes.login],
    ["pr:acme/shop#12", ["synchronize"], { head: "abc" }, "ada"],
  );
  const payload = { action: "reopened", pull_request: { number: 12, head: {}, base: {} } };
  assert.deepEqual((await hear("pr_opened", {}, { event: "pull_request", payload })).turn.context, [
    "reopened",
  ]);
  assert.equal((await hear("pr_merged")).action, "skip");
  assert.equal((await hear("pr_comment", { text: "Look, @helper." })).action, "turn");
  assert.equal(
    (await hear("pr_comment", { text: "@helper-two, a@helper, @helper/team" })).action,
    "skip",
  );

  host.answers["pull.call"] = () => ({ id: 1, url: "" });
  host.answers["session.send"] = () => ({ sessionId: "s1", isNew: false });
  assert.equal(
    (await hear("workflow_completed", { facts: { conclusion: "failure" } })).action,
    "task",
  );
  await host.until(() => host.paramsOf("scope.end").length > 0);
  assert.deepEqual(host.paramsOf("pull.call"), [
    {
      forge: "github",
      repo: "acme/shop",
      number: 12,
      isIssue: false,
      action: "comment",
      body: "failure",
    },
  ]);
  const [{ message, continuationKey }] = host.paramsOf("session.send");
  assert.deepEqual([message, continuationKey], [ON_PULL.pull_request.url, "pr:acme/shop#12"]);
});

it("the other forges' channels tell reviews from comments, and know a name with spaces", async (test) => {
  const channel = (forge: string, fields: string) =>
    `import { ${forge}Channel } from "@drover/sdk/channels/${forge}";
    export default ${forge}Channel({ ${fields} });`;
  const host = new Host(test, {
    "channels/bitbucket": channel("bitbucket", ""),
    "channels/gitea": channel(
      "gitea",
      `onReview: (_, it) => ({ context: [it.state, it.commit] }),
      onComment: (_, it) => ({ context: [it.action, it.body] }),
      onIssue: (_, it) => ({ context: [it.action, it.label, it.title] })`,
    ),
  });
  const hear = async (channel: string, kinds: string[], fields: Json, more: Json = {}) => {
    const activity = { ...ON_PULL, kinds: kinds.map((it) => `${channel}.${it}`), ...fields };
    return (await host.request("channel.activity", { channel, activity, ...more })).turn;
  };
  const review = (state: string) =>
    hear("gitea", ["review_submitted", "review_comment"], {
      facts: { state },
      text: "Why?",
      commit: "old",
    });
  assert.deepEqual((await review("approved")).context, ["approved", "old"]);
  assert.deepEqual((await review("commented")).context, ["created", "Why?"]);

  const topic = { ...ON_PULL.topic, kind: "issue" };
  const labeled = { topic, pull_request: null, labels: ["bug"], facts: { change: "added" } };
  const turn = await hear("gitea", ["issue_label"], labeled, {
    payload: { issue: { title: "Slow" } },
  });
  assert.deepEqual(
    [turn.continuationKey, ...turn.context],
    ["issue:acme/shop#12", "labeled", "bug", "Slow"],
  );

  const say = (text: string) =>
    hear("bitbucket", ["pr_comment"], { text }, { botName: "Shop Bot (CI)" });
  assert.equal((await say("Look, @shop bot (CI).")).auth.principalId, "bitbucket:7");
  assert.equal(await say("Look, @Shop."), undefined);
});

it("the Slack channel keeps a session for each thread, and for each direct conversation", async (test) => {
  const slack = (fields: string) => `import { slackChannel } from "@drover/sdk/channels/slack";
    export default slackChannel({ ${fields} });`;
  const host = new Host(test, {
    "channels/usual": slack(""),
    "channels/strict": slack(`continuation: "slack.dmthread/v2", policy: { respondTo: "author" },
      engagement: { channelPosts: { allow: ["C1"] } }, onChannelPost: (_, it) => it.markdown === "Fire" ? {} : null`),
  });
  host.answers["session.get"] = ({ continuationKey }) =>
    continuationKey === "C1:1.0" ? { ...SESSION, auth: { attributes: { user_id: "U1" } } } : null;
  const keyOf = async (channel: string, kind: string, fields: Json = {}) => {
    const actor = { id: "U1", name: "ada", standing: "member" };
    const activity = {
      kinds: [`slack.${kind}`],
      text: "Hi",
      actor,
      place: { id: "C1" },
      message_id: "2.0",
      ...fields,
    };
    return (await host.request("channel.activity", { channel, activity })).turn?.continuationKey;
  };
  const direct = { place: { id: "D1" }, topic: { id: "D1" } };
  const fromAnother = { reply_to: "1.0", actor: { id: "U2" } };
  assert.equal(await keyOf("usual", "mention"), "C1:2.0");
  assert.equal(await keyOf("usual", "message", fromAnother), "C1:1.0");
  assert.equal(await keyOf("usual", "message", { reply_to: "0.5" }), undefined);
  assert.equal(await keyOf("usual", "direct_message", direct), "D1");
  assert.equal(await keyOf("strict", "direct_message", direct), "D1:2.0");
  assert.equal(await keyOf("strict", "mention", fromAnother), undefined);
  assert.equal(await keyOf("strict", "message", { reply_to: "1.0" }), "C1:1.0");
  assert.equal(await keyOf("strict", "message"), undefined);
  assert.equal(await keyOf("strict", "message", { text: "Fire" }), "C1:2.0");
});
