//! The channels of GitLab, Bitbucket and Gitea.

use drover_testkit::hosted::Hosted;
use drover_testkit::{ScriptedModel, Step};
use serde_json::Value;

use super::{BOT, Team};
use crate::support::{Fixture, Launch, assert_contains};

const FILES: &[(&str, &str)] = &[("README.md", "# Shop\n")];

/// Its words in capitals are a [`Dialect`]'s.
const CHANNEL: &str = r#"import { FORGEChannel } from "@drover/sdk/channels/FORGE";
const attempt = (work) => work.then((it) => it, (error) => error.message);
export default FORGEChannel({
  REPOS: ["NAME"],
  ON_PULL: (ctx, pr) => ({ context: `${ctx.sender.login} ${pr.action} ${pr.title} on ${pr.headRef}.` }),
  ON_CHECK: (ctx, it) => ({ task: () => ctx.thread.post(`${it.name ?? it.context} has ended`) }),
  onPush: (ctx, push) => ({ task: ({ send }) =>
    send(`Mind ${push.branch}.`, { continuationToken: `pr:${ctx.repository.fullName}#1` }) }),
  ON_COMMENT(ctx, { body }) {
    if (body !== "ping") return body === "why?" ? {} : null;
    return { task: async ({ host }) => {
      const { request, paginate } = ctx.FORGE;
      const place = { project: "NAME", owner: "acme", repo: "shop" };
      const pull = { forge: "FORGE", repo: "NAME", number: 1 };
      await request("POST COMMENTS", { ...place, ...SAID });
      await ctx.thread.post(JSON.stringify({
        files: (await host.pullRequest(pull).files()).map((it) => it.path),
        pulls: await attempt(paginate("GET PULLS", place).then((all) => all.length)),
        foreign: await attempt(request("GET PULLS", { ...place, project: "acme/vault", repo: "vault" })),
        other: await attempt(host.pullRequest({ ...pull, repo: "acme/vault" }).comment("Hello")),
        hooks: await attempt(request("GET ROOT/hooks", place)),
        removal: await attempt(request("DELETE ROOT", place)),
        sudo: await attempt(request("GET PULLS", { ...place, sudo: "bob" })),
        hasToken: JSON.stringify(process.env).includes("the-token-of"),
      }));
      const isFirst = await host.kv.compareAndSwap("tried", undefined, true);
      if (isFirst && ctx.forge === "FORGE") await ctx.thread.post("waiting").then(() => new Promise(() => {}));
    } };
  },
});"#;

const EVAL: &str = r#"[[cases]]
id = "ping"
delivery = { on = "FORGE.pr_comment", text = "ping" }
pull_request = { files = { "NEW.md" = "new" } }
expect = [
  { wrote = "request", data = { service = "FORGE", method = "POST" }, count = 1 },
  { wrote = "comment", data = { body = { includes = "NEW.md" } }, count = 1 },
]
"#;

struct Dialect {
    /// The option that names repositories, and the handlers of pull requests, comments and checks.
    names: [&'static str; 4],
    root: &'static str,
    pulls: &'static str,
    comments: &'static str,
    said: &'static str,
}

fn hears_acts_and_writes_once(host: &Hosted, dialect: &Dialect) {
    let Dialect { names: [repos, on_pull, on_comment, on_check], root, pulls, comments, said } =
        *dialect;
    let (name, pulls, comments) =
        (host.repo(), format!("ROOT/{pulls}"), format!("ROOT/{comments}"));
    let words = [
        ("FORGE", host.service()),
        ("REPOS", repos),
        ("NAME", name.as_str()),
        ("ON_PULL", on_pull),
        ("ON_COMMENT", on_comment),
        ("ON_CHECK", on_check),
        ("PULLS", pulls.as_str()),
        ("COMMENTS", comments.as_str()),
        ("ROOT", root),
        ("SAID", said),
    ];
    let filled =
        |text: &str| words.iter().fold(text.to_owned(), |text, (word, it)| text.replace(word, it));
    let model = ScriptedModel::start(["Read.", "Because.", "Minded."].map(Step::text));
    let mut team =
        Team::stopped(model, |hub, _| format!("{}{}", hub.app_settings(), host.settings()));
    let folder = team.root.join(BOT);
    team.write(folder.join("bot/instructions.md"), "Help.");
    team.write(folder.join("bot/channels/forge.ts"), filled(CHANNEL));
    team.write(folder.join("evals/forge.eval.toml"), filled(EVAL));
    team.server.args.extend(["--bot".to_owned(), folder.display().to_string()]);
    team.server.env.extend(Hosted::VARIABLES.map(|(name, it)| (name.into(), it.into())));
    let restart = |team: &mut Team| {
        team.restart();
        host.send_hooks_to(format!("{}/hooks/{}", team.url, host.service()));
    };
    restart(&mut team);
    let said = || -> Vec<String> {
        let notes = host.notes().into_iter().filter(|it| it.author == Hosted::TOKEN_USER);
        notes.map(|it| it.body.lines().next().unwrap().to_owned()).collect()
    };
    let has_said = |words: &str| said().iter().any(|it| it == words);

    host.push("fix", "alice", &[("NEW.md", "new\n")]);
    assert_eq!(host.open_pr("fix", "alice", "A fix").send(), 202);
    let first = team.started(BOT, 1);
    team.admin().finish(&first);
    assert_contains(&team.last_request().user_texts().concat(), "alice opened A fix on fix.");
    team.until("it has replied", |_| has_said("Read."));
    for (by, text) in [("reader", "why?"), ("bob", "chatter"), ("bob", "why?")] {
        assert_eq!(host.comment(1, by, text).send(), 202);
    }
    let second = team.started(BOT, 2);
    team.admin().finish(&second);
    assert_eq!(second.agent, first.agent);
    team.until("it has answered", |_| has_said("Because."));

    host.push("other", "bob", &[("OTHER.md", "other\n")]);
    host.open_pr("other", "bob", "Another");
    host.set_page_size(1);
    assert_eq!(host.comment(1, "bob", "ping").send(), 202);
    team.until("the task hangs", |_| has_said("waiting"));
    team.server.kill();
    restart(&mut team);
    team.outcomes_when(BOT, |all| all.iter().any(|it| it["outcome"] == "handled"));
    let all = said();
    let [_, _, raw, report, _] = &all[..] else { panic!("{all:?}") };
    let report: Value = serde_json::from_str(report).unwrap();
    assert_eq!((raw.as_str(), &report["files"][0]), ("raw", &Value::from("NEW.md")));
    assert_eq!((&report["pulls"], &report["hasToken"]), (&Value::from(2), &Value::from(false)));
    for (attempt, refusal) in [
        ("foreign", "outside the bot's `repos`"),
        ("other", "outside the bot's `repos`"),
        ("hooks", "cannot read"),
        ("removal", "cannot change"),
        ("sudo", "would lead out"),
    ] {
        assert_contains(report[attempt].as_str().unwrap(), refusal);
    }
    let is_barred = |path: &str| ["vault", "hooks", "sudo"].iter().any(|it| path.contains(it));
    assert!(!host.requests().iter().any(|it| it.method == "DELETE" || is_barred(&it.path)));

    assert_eq!(host.end_check("fix", "jenkins", false, None).send(), 202);
    team.until("it has heard of the check", |_| has_said("jenkins has ended"));
    assert_eq!(host.push("main", "bob", &[("MORE.md", "more\n")])[0].send(), 202);
    team.until("the push has woken the session", |_| has_said("Minded."));
    let conversation = team.last_request().user_texts().concat();
    assert_contains(&conversation, "Mind main.");
    assert_contains(&conversation, "why?");

    let before = said();
    team.cli(&["eval"]).envs(Hosted::VARIABLES).current_dir(&folder).finish().exits(0);
    assert_eq!(said(), before);
}

#[test]
#[ignore = "needs Node"]
fn gitlabs_channel_hears_acts_and_writes_once() {
    let dialect = Dialect {
        names: ["projects", "onMergeRequest", "onNote", "onPipeline"],
        root: "/projects/{project}",
        pulls: "merge_requests",
        comments: "merge_requests/1/notes",
        said: r#"{ body: "raw", owner: undefined, repo: undefined }"#,
    };
    hears_acts_and_writes_once(&Hosted::gitlab("acme/retail/shop", FILES), &dialect);
}

#[test]
#[ignore = "needs Node"]
fn bitbuckets_channel_hears_acts_and_writes_once() {
    let dialect = Dialect {
        names: ["repos", "onPullRequest", "onPullRequestComment", "onStatus"],
        root: "/repositories/{owner}/{repo}",
        pulls: "pullrequests",
        comments: "pullrequests/1/comments",
        said: r#"{ content: { raw: "raw" }, project: undefined }"#,
    };
    hears_acts_and_writes_once(&Hosted::bitbucket("acme/shop", FILES), &dialect);
}

#[test]
#[ignore = "needs Node"]
fn giteas_channel_hears_acts_and_writes_once() {
    let dialect = Dialect {
        names: ["repos", "onPullRequest", "onComment", "onStatus"],
        root: "/repos/{owner}/{repo}",
        pulls: "pulls",
        comments: "issues/1/comments",
        said: r#"{ body: "raw", project: undefined }"#,
    };
    hears_acts_and_writes_once(&Hosted::gitea("acme/shop", FILES), &dialect);
}

#[test]
#[ignore = "needs Node"]
fn validate_refuses_a_handler_that_the_forge_lacks_and_a_name_on_two_forges() {
    let fixture = Fixture::with_model(ScriptedModel::start([]), drover_protocol::Api::Chat);
    let write = |file: &str, forge: &str, fields: &str| {
        let text = format!(
            "import {{ {forge}Channel }} from \"@drover/sdk/channels/{forge}\";\n\
             export default {forge}Channel({{ {fields} }});"
        );
        fixture.write(format!("bot/channels/{file}.ts"), text);
    };
    let refusal = || {
        let finished = fixture.command(&["validate"]).finish().exits(1);
        format!("{}{}", finished.stdout, finished.stderr)
    };
    fixture.write("bot/instructions.md", "Help.");
    for (forge, handler) in
        [("gitlab", "onIssue"), ("bitbucket", "onIssue"), ("gitea", "onCheckSuite")]
    {
        write("one", forge, &format!("{handler}: () => null"));
        assert_contains(&refusal(), &format!("`{forge}Channel.{handler}`"));
    }
    write("one", "gitea", "repos: [\"acme/shop\"]");
    write("two", "gitlab", "projects: [\"acme/retail/shop\"]");
    fixture.command(&["validate"]).finish().exits(0);
    write("two", "gitlab", "projects: [\"acme/shop\"]");
    assert_contains(&refusal(), "on gitea or on gitlab");
}
