//! Against `emulate`, whose stand-ins for GitHub and Slack were written by others.

use std::path::Path;
use std::process::{Command, Stdio};

use drover_testkit::github::GitHub;
use drover_testkit::{ScriptedModel, Slack, SlackMessage, Step};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{REPO, Team};
use crate::support::{Client, Launch, Running, assert_contains, wait_until};

/// Starts one service, which lasts as long as the process that is returned.
fn emulate(team: &Team, mut options: Value) -> (Running, String) {
    let conda = std::env::var_os("DROVER_E2E_CONDA").expect("what `cargo xtask e2e` sets");
    let file = team.root.join("emulate-address");
    options["addressFile"] = json!(file);
    let mut node = Command::new(Path::new(&conda).join("bin/node"));
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/automations/emulate.mjs"));
    node.arg(options.to_string()).stdin(Stdio::piped()).stdout(Stdio::null());
    let running = node.start();
    team.wait_for_file(&file);
    (running, team.read(&file))
}

fn client(url: &str, token: &str) -> Client {
    Client::new(url).with("authorization", &format!("Bearer {token}"))
}

/// It serves no git. So its first commit is made again here, and put in our own stand-in.
fn serve_commit(team: &Team, seeded: &Value) -> String {
    let field = |path| seeded.pointer(path).unwrap().as_str().unwrap();
    let time: Timestamp = field("/commit/author/date").parse().unwrap();
    team.write("README.md", "# shop\n");
    let mut git = team.program("git");
    for role in ["AUTHOR", "COMMITTER"] {
        git.env(format!("GIT_{role}_NAME"), field("/commit/author/name"));
        git.env(format!("GIT_{role}_EMAIL"), field("/commit/author/email"));
        git.env(format!("GIT_{role}_DATE"), format!("@{} +0000", time.as_second()));
    }
    git.args([
        "commit",
        "--all",
        "--amend",
        "--reset-author",
        "--message",
        field("/commit/message"),
    ]);
    git.finish().exits(0);
    let url = team.repo.clone_url().replace("://", &format!("://git:{}@", GitHub::TOKEN));
    team.git(&["push", "--force", &url, "main", "main:fix"]);
    assert_eq!(team.repo.head("fix").unwrap(), field("/sha"));
    field("/sha").to_owned()
}

#[test]
#[ignore = "needs Node 24 and emulate"]
fn an_app_reviews_a_pull_request() {
    let comments = json!([{"path": "README.md", "line": 1, "body": "A finding."}]);
    let review = Step::call("review_pr", json!({"body": "A look.", "comments": comments}));
    let mut team = Team::stopped(ScriptedModel::start([review]), |_, _| String::new());
    let (key, git_url) = (team.hub.key_file(), team.hub.url(""));
    let app = json!({
        "app_id": 7,
        "slug": "drover",
        "name": "Drover",
        "private_key": team.read(&key),
        "permissions": {"checks": "write", "contents": "write", "issues": "write", "pull_requests": "write"},
        "installations": [{"installation_id": 70, "account": "acme", "repository_selection": "all"}],
    });
    let github = json!({
        "users": [{"login": "acme"}],
        "repos": [{"owner": "acme", "name": "shop", "auto_init": true}],
        "apps": [app],
    });
    let seed = json!({"tokens": {"owners-token": {"login": "acme"}}, "github": github});
    let options = json!({"service": "github", "seed": seed, "baseUrl": git_url});
    let (_node, url) = emulate(&team, options);
    let owner = client(&format!("{url}/repos/{REPO}"), "owners-token");
    let commit = serve_commit(&team, &owner.get("/commits/main").is(200));
    team.add_config(&format!(
        "[git.{git_url:?}]\ntoken_env = \"GITHUB_TOKEN\"\n\
         [github]\napi_url = {url:?}\ngit_url = {git_url:?}\napp_id = 7\n\
         private_key_file = {key:?}\nwebhook_secret_env = \"GITHUB_WEBHOOK_SECRET\"\n"
    ));
    team.restart();
    let triggers = json!([{"on": "github.pr_opened"}]);
    let spec = json!({"repos": [REPO], "extra_tools": ["review_pr"], "require": ["review_pr"], "triggers": triggers});
    team.bot("reviewer", spec);

    let hook =
        json!({"url": format!("{}/hooks/github", team.url), "secret": GitHub::WEBHOOK_SECRET});
    owner.post("/hooks", json!({"name": "web", "events": ["*"], "config": hook})).is(201);
    owner.post("/pulls", json!({"title": "Fix it", "head": "fix", "base": "main"})).is(201);
    team.admin().finish(&team.started("reviewer", 1));

    let reviews = owner.get("/pulls/1/reviews").is(200);
    let [review] = &reviews.as_array().unwrap()[..] else { panic!("{reviews:#}") };
    assert_eq!(
        [&review["user"]["login"], &review["commit_id"]],
        [&json!("drover[bot]"), &json!(commit)]
    );
    // It has no diffs, so the finding cannot be anchored.
    assert_contains(review["body"].as_str().unwrap(), "A finding.");
    let checks = format!("/commits/{commit}/check-runs");
    wait_until("the check passes", || {
        owner.get(&checks).is(200)["check_runs"][0]["conclusion"] == "success"
    });
}

#[test]
#[ignore = "needs Node 24 and emulate"]
fn a_mention_in_slack_is_answered_in_its_thread() {
    let model = ScriptedModel::start([Step::text("It is **fine**.")]);
    let mut team = Team::stopped(model, |_, _| String::new());
    let bot_token = Slack::ENV[0].1;
    let slack = json!({
        "users": [{"name": "alice"}, {"name": "drover"}],
        "channels": [{"name": "eng"}],
        "tokens": [{"token": "alices-token", "user": "alice"}, {"token": bot_token, "user": "drover"}],
    });
    let (_node, url) = emulate(&team, json!({"service": "slack", "seed": {"slack": slack}}));
    team.add_config(&team.slack.config().replace(&team.slack.api_url(), &format!("{url}/api")));
    team.restart();
    team.bot("helper", json!({"triggers": [{"on": "slack.mention", "channels": ["#eng"]}]}));

    let alice = client(&format!("{url}/api"), "alices-token");
    let bot = client(&url, bot_token).post("/api/auth.test", json!({})).is(200);
    let text = format!("<@{}> how is it?", bot["user_id"].as_str().unwrap());
    let posted = alice.post("/chat.postMessage", json!({"channel": "eng", "text": text})).is(200);
    let [channel, ts] = ["channel", "ts"].map(|key| posted[key].as_str().unwrap().to_owned());
    let thread = json!({"channel": channel, "ts": ts});
    // It sends no `app_mention`, so our own stand-in signs one for its message.
    let message =
        SlackMessage { channel, ts, thread_ts: None, text, json: posted["message"].clone() };
    assert_eq!(team.slack.mention_event(&message).send(&team.url) / 100, 2);
    team.admin().finish(&team.started("helper", 1));

    let replies =
        || alice.post("/conversations.replies", thread.clone()).is(200)["messages"].take();
    wait_until("the answer is posted", || replies()[1].is_object());
    let [_, answer] = &replies().as_array().unwrap().clone()[..] else { panic!("{:#}", replies()) };
    assert_eq!([&answer["user"], &answer["text"]], [&bot["user_id"], &json!("It is *fine*.")]);
}
