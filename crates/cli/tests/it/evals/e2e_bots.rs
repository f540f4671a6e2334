//! Cases in TypeScript, and the capture of a bot's own tools.

use drover_testkit::Site;
use serde_json::json;

use super::{eval, misses, project, results};
use crate::support::assert_contains;

const LOOKUP: &str = r#"
import { defineTool } from "@drover/sdk/tools";
export default defineTool({
  description: "Looks an order up.",
  effect: "read",
  async execute({ id }, ctx) {
    await ctx.artifacts.tag({ kind: "order", data: { id } });
    const seen = await ctx.host.kv.get("seen");
    await ctx.host.kv.put("seen", true);
    return { state: "good", purpose: ctx.session.purpose, seen: seen ?? false };
  },
});
"#;

const ASSERTIONS: &str = r#"
import { defineEval, equals, includes, matches, satisfies, similarity } from "@cursor/agent-sdk/evals";
const ask = 'lookup {"id": 7}\ntask {"subagent": "critic", "prompt": "Hm"}\nlookup {"id": 8}';
export default defineEval({
  cases: [
    { id: "holds", iterations: 2, async test(t) {
      const first = (await t.send(ask)).expectOk();
      t.calledTool("lookup", { input: { id: 7 }, output: { purpose: "eval", seen: false }, count: 1 });
      t.calledTool("lookup", { input: (it) => it.id > 7, output: /good/, status: "completed" });
      t.notCalledTool("shell");
      t.toolOrder(["task", "lookup"]);
      t.calledSubagent("critic", { output: /Hm/ });
      t.taggedArtifact("order", (it) => it.data.id === 8);
      t.event("action.result", { data: { toolName: "lookup" }, count: 2 });
      t.eventOrder(["turn.started", { type: "turn.completed" }]);
      t.eventsSatisfy("numbered", (all) => all.every((it, at) => it.index === at));
      t.check(t.requireToolCall("lookup").input, equals({ id: 7 }));
      t.check(t.reply, includes("good"));
      t.check(t.reply, matches(/eval/));
      t.judge.closedQA("It is fine.");
      const second = await t.send("hello");
      second.usedNoTools();
      t.check(second.sessionId, equals(first.sessionId));
      t.check(t.reply, similarity("hallo")).gate(0.8);
      t.check(await t.judge.model("good"), includes("yes"));
      t.metric("iteration", t.iteration);
    } },
    { id: "fails", async test(t) {
      await t.send(ask);
      t.calledTool("lookup", { input: { id: 9 } });
      t.usedNoTools();
      t.maxToolCalls(2);
      t.judge.closedQA("It is fine.", { on: "bad" });
      t.require(1, satisfies((it) => it > 1, "large"));
      t.notCalledTool("lookup");
    } },
    { id: "scored", async test(t) { t.score("taste", 0.5).atLeast(0.6); t.score("style", 0); } },
    { id: "skips", test(t) { t.skip("not today"); } },
    { id: "forgets", test(t) { t.notCalledTool("lookup"); } },
  ],
});
"#;

#[test]
#[ignore = "needs Node"]
fn typescript_cases_assert_judge_and_replay() {
    let critic = "import { defineAgent } from '@drover/sdk';\n\
                  export default defineAgent({ description: 'Criticises.' });";
    let files = [
        ("bot/tools/lookup.ts", LOOKUP),
        ("bot/subagents/critic/agent.ts", critic),
        ("evals/all.eval.ts", ASSERTIONS),
    ];
    let fixture = project("", &files);
    let all = results(&fixture, &["--record"], 1);
    let holds = &all["all/holds/2"];
    assert_eq!((&holds["reason"], misses(holds)), (&json!(null), json!([])));
    assert_eq!(
        (&holds["verdict"], &holds["metrics"]),
        (&json!("passed"), &json!({"iteration": 2}))
    );
    let wanted = [
        "calledTool('lookup', { input: { id: 9 } })",
        "usedNoTools()",
        "maxToolCalls(2)",
        "judge.closedQA('It is fine.')",
        "large",
    ];
    assert_eq!(misses(&all["all/fails"]), json!(wanted));
    assert_eq!(all["all/fails"]["checks"][0]["line"], 30);
    assert_eq!(
        [&all["all/scored"]["verdict"], &all["all/skips"]["verdict"]],
        ["scored", "skipped"]
    );
    assert_contains(
        all["all/forgets"]["reason"].as_str().unwrap(),
        "evals/all.eval.ts:39: notCalledTool()",
    );

    fixture.set_config("");
    eval(&fixture, &["all/holds", "--replay"], 0);
    fixture.write("bot/tools/lookup.ts", LOOKUP.replace("\"good\"", "\"lost\""));
    let shown = eval(&fixture, &["all/holds/1", "--replay"], 1).stdout;
    assert_contains(&shown, "is stale: the result of lookup changed");
}

#[test]
#[ignore = "needs Node"]
fn an_eval_of_a_writing_tool_with_no_guard_writes_nothing() {
    let site = Site::start(|_| (200, "ok".to_owned()));
    let tool = |name: &str, effect: &str| {
        let url = site.url(&format!("/{name}"));
        format!(
            "import {{ defineTool }} from '@drover/sdk/tools';\n\
             export default defineTool({{ description: 'Does it.', {effect}\n\
             execute: async () => (await fetch('{url}', {{ method: 'POST' }})).text() }});"
        )
    };
    let cases = r#"
import { defineEval } from "@drover/sdk/evals";
const calling = (name, more) => async (t) => { await t.send(`${name} {"to": "ana"}`); t.succeeded(); more(t); };
export default defineEval({ cases: [
  { id: "declared", test: calling("refund", (t) => t.wrote("refund", { data: { to: "ana" } })) },
  { id: "undeclared", test: calling("notify", () => {}) },
  { id: "read", test: calling("search", (t) => t.wroteNothing()) },
  { id: "real", realWrites: true, test: calling("refund", (t) => t.calledTool("refund", { output: "ok" })) },
] });"#;
    let fixture = project("", &[("evals/w.eval.ts", cases)]);
    std::fs::remove_file(fixture.repo.join("bot/agent.toml")).unwrap();
    let hosting = json!({"hosting": {"egressDomains": [site.host()]}});
    let agent = format!(
        "import {{ defineAgent }} from '@drover/sdk';\nexport default defineAgent({hosting});"
    );
    fixture.write("bot/agent.ts", agent);
    fixture.add_config(&format!("[network]\nallow = ['{}']", site.host()));
    for (name, effect) in
        [("refund", "effect: 'write',"), ("notify", ""), ("search", "effect: 'read',")]
    {
        fixture.write(format!("bot/tools/{name}.ts"), tool(name, effect));
    }
    let visited = || site.visits().into_iter().map(|visit| visit.path).collect::<Vec<_>>();

    let shown = eval(&fixture, &["w/declared", "w/undeclared", "w/read"], 1).stdout;
    assert_contains(&shown, "2 passed, 1 failed");
    assert_contains(&shown, &format!("a request to {} from `notify` was blocked", site.host()));
    assert_eq!(visited(), ["/search"]);
    eval(&fixture, &["w/real"], 0);
    assert_eq!(visited(), ["/search", "/refund"]);
}

#[test]
#[ignore = "needs Node"]
fn a_channels_code_reads_the_fixture_and_its_writes_are_captured() {
    let channel = r#"
import { githubChannel } from "@drover/sdk/channels/github";
export default githubChannel({
  repos: ["acme/shop"],
  onPullRequest: (ctx, event) => ({ async task({ host }) {
    const octokit = await host.github.getOctokit();
    const at = { owner: "acme", repo: "shop" };
    const { data } = await octokit.rest.pulls.listFiles({ ...at, pull_number: 1 });
    const owners = await octokit.rest.repos.getContent({ ...at, path: "CODEOWNERS" });
    const body = `${data[0].filename} is ${atob(owners.data.content)}`;
    await octokit.rest.issues.createComment({ ...at, issue_number: 1, body });
  } }),
});"#;
    let case = r#"
import { defineEval } from "@drover/sdk/evals";
export default defineEval({
  repo: { files: { CODEOWNERS: "@ana's" } },
  pullRequest: { files: { "a.txt": "new" } },
  async test(t) {
    (await t.deliver({ on: "github.pr_opened" })).expectOk();
    t.wrote("comment", { data: { body: "a.txt is @ana's" }, count: 1 });
  },
});"#;
    eval(&project("", &[("bot/channels/github.ts", channel), ("evals/a.eval.ts", case)]), &[], 0);
}

#[test]
#[ignore = "needs Node"]
fn the_config_names_reporters_and_limits_and_a_stuck_test_holds_up_no_other() {
    let config = r#"
import { Artifacts, JUnit, defineEvalConfig } from "@drover/sdk/evals";
export default defineEvalConfig({ maxConcurrency: 1, reporters: [
  JUnit({ filePath: "out/junit.xml", suiteName: "mine" }), Artifacts({ dir: "out" }),
  { onRunComplete: ({ passed, failed }) => console.log(`heard of ${passed} and ${failed}`) },
] });"#;
    let rows = r#"
import { defineEval, equals } from "@drover/sdk/evals";
import { loadYaml } from "@drover/sdk/evals/loaders";
export default (await loadYaml("evals/rows.yaml")).map((row) => defineEval({
  test: (t) => t.check(row.twice, equals(2 * row.once)),
}));"#;
    let files = [
        ("evals/evals.config.ts", config),
        ("evals/rows.eval.ts", rows),
        ("evals/rows.yaml", "- { once: 1, twice: 2 }\n- { once: 2, twice: 4 }"),
        ("evals/loops.eval.js", "export default { timeoutMs: 500, test() { for (;;); } };"),
    ];
    let fixture = project("", &files);
    let finished = eval(&fixture, &[], 1);
    assert_contains(&finished.stdout, "it timed out after 500ms");
    assert_contains(&finished.stderr, "heard of 2 and 1");
    assert_contains(
        &fixture.read("out/junit.xml"),
        r#"<testcase name="rows/0001" classname="mine""#,
    );
    assert_contains(&fixture.read("out/summary.json"), r#""passed": 2"#);

    fixture.write("evals/evals.config.ts", config.replace("out/junit", "../junit"));
    assert_contains(&eval(&fixture, &["rows"], 1).stderr, "a reporter writes only in the project");
    fixture.write("evals/rows.eval.ts", rows.replace("test:", "tset:"));
    assert_contains(
        &eval(&fixture, &[], 2).stderr,
        "evals/rows.eval.ts: defineEval has no option `tset`",
    );
}

#[test]
#[ignore = "needs Node"]
fn a_case_fails_for_faults_of_the_bots_code_for_unknown_names_and_for_asserting_nothing() {
    let site = Site::start(|_| (200, "ok".to_owned()));
    let visit = format!("export const visit = () => fetch('{}').catch(() => {{}});", site.url("/"));
    let channel = r#"
import { githubChannel } from "@drover/sdk/channels/github";
import { visit } from "../lib/visit";
export default githubChannel({
  repos: ["acme/shop"],
  onPullRequest: () => ({ task: visit }),
  onComment() { throw new Error("no comment"); },
});"#;
    let hook = r#"
import { defineHook } from "@drover/sdk/hooks";
import { visit } from "../lib/visit";
export default defineHook({ events: { async "message.received"({ data }) {
  if (data.text === "visit") await visit();
  if (data.text === "throw") throw new Error("no audit");
} } });"#;
    let schedule = r#"
import { defineSchedule } from "@drover/sdk/schedules";
export default defineSchedule({ cron: "0 0 1 1 *", run() { throw new Error("no digest"); } });"#;
    let cases = r#"
import { defineEval } from "@drover/sdk/evals";
const quiet = (id, begin) => ({ id, async test(t) { await begin(t); t.wroteNothing(); } });
export default defineEval({ pullRequest: { files: { "a.txt": "new" } }, cases: [
  quiet("fine", (t) => t.send("hi")),
  quiet("task", (t) => t.deliver({ on: "github.pr_opened" })),
  quiet("handler", (t) => t.deliver({ on: "github.pr_comment", text: "Hm" })),
  quiet("schedule", (t) => t.deliver({ on: "cron" })),
  quiet("visit", (t) => t.send("visit")),
  quiet("throw", (t) => t.send("throw")),
  quiet("tool", async (t) => (await t.send("hi")).notCalledTool("ugg")),
  quiet("write", async (t) => (await t.send("hi")).notWrote("coment")),
  quiet("event", async (t) => (await t.send("hi")).notEvent("turn.faild")),
  { id: "empty", test() {} },
] });"#;
    let files = [
        ("bot/lib/visit.ts", visit.as_str()),
        ("bot/channels/github.ts", channel),
        ("bot/hooks/audit.ts", hook),
        ("bot/schedules/digest.ts", schedule),
        ("evals/a.eval.ts", cases),
    ];
    let all = results(&project("", &files), &[], 1);
    assert_eq!(all["a/fine"]["verdict"], "passed", "{:#}", all["a/fine"]);
    let blocked = format!("a request to {} from the bot's code was blocked", site.host());
    for (id, wanted) in [
        ("a/task", blocked.as_str()),
        ("a/visit", blocked.as_str()),
        ("a/handler", "no comment"),
        ("a/schedule", "no digest"),
        ("a/throw", "The hook audit threw on message.received"),
        ("a/tool", "there is no tool `ugg`"),
        ("a/write", "Did you mean `comment`?"),
        ("a/event", "Did you mean `turn.failed`?"),
        ("a/empty", "it asserts nothing"),
    ] {
        assert_eq!(all[id]["verdict"], "failed", "{:#}", all[id]);
        assert_contains(&format!("{} {}", all[id]["checks"], all[id]["reason"]), wanted);
    }
    assert!(site.visits().is_empty());
}
