//! What a server needs of GitHub itself: credentials, and news that no webhook brought.

use std::time::Duration;

use drover_testkit::github::{Failure, GitHub, Kind};
use drover_testkit::{Latch, ScriptedModel, Site, Step};
use serde_json::{Value, json};

use super::{REPO, Team};
use crate::support::{Fixture, Launch, assert_contains, wait_until};

fn reviewer() -> Value {
    let triggers = json!([{"on": "github.pr_opened"}]);
    json!({"repos": [REPO], "extra_tools": ["review_pr"], "require": ["review_pr"], "triggers": triggers})
}

fn reviewing(settings: impl FnOnce(&GitHub) -> String) -> Team {
    let comments = json!([{"path": "NEW.md", "line": 1, "body": "Why?"}]);
    let review = Step::call("review_pr", json!({"body": "A look.", "comments": comments}));
    let mut team = Team::stopped(ScriptedModel::start([review]), |hub, _| settings(hub));
    team.repo.push("fix", "alice", &[("NEW.md", "new\n")]);
    team.restart();
    team.bot("reviewer", reviewer());
    team
}

fn wait_for_request(team: &Team, path: &str) {
    wait_until(path, || team.hub.requests().iter().any(|call| call.path.contains(path)));
}

#[track_caller]
fn assert_reviewed_once(team: &Team) {
    team.admin().finish(&team.started("reviewer", 1));
    assert_eq!((team.hub.count(Kind::Review), team.repo.review_comments(1).len()), (1, 1));
}

#[test]
fn a_run_that_outlives_its_token_pushes_with_a_fresh_one_that_the_model_never_sees() {
    let expired = Latch::new();
    let team = Team::start([
        Step::shell("echo fixed > FIX.md; env; git config --list; git remote -v"),
        Step::call("create_pr", json!({"title": "Fix it"})).held_until(&expired),
    ]);
    team.hub.set_token_life(Duration::from_mins(10));
    team.bot("fixer", json!({"repos": [REPO], "triggers": [{"on": "github.issue_label"}]}));
    let issue = team.repo.open_issue("alice", "It is broken").number();
    assert_eq!(team.repo.label(issue, "alice", "fix-me").send(), 202);
    let run = team.started("fixer", 1);

    team.model.wait_for_requests(2);
    team.hub.expire_app_tokens();
    expired.open();
    team.admin().finish(&run);

    let [pull] = &team.repo.pulls()[..] else { panic!("{:?}", team.last_request().tool_results()) };
    let branch = pull["head"]["ref"].as_str().unwrap();
    assert_eq!(team.repo.file(branch, "FIX.md").as_deref(), Some("fixed\n"));
    let requests: String = team.model.requests().iter().map(|it| it.body.to_string()).collect();
    assert_contains(&requests, "PATH=");
    let seen = format!("{requests}{:?}{}", team.admin().events(&run), team.log());
    assert!(team.hub.app_tokens().iter().all(|token| !seen.contains(token)));
}

#[test]
fn a_webhook_that_came_while_the_server_was_down_is_fetched_when_it_starts() {
    let mut team = reviewing(|hub| format!("{}catch_up = \"100ms\"", hub.app_settings()));
    wait_for_request(&team, "/app/hook/deliveries");
    team.server.kill();
    // Not to the dead server's port, which another test may get.
    let gateway = Site::start(|_| (502, String::new()));
    team.hub.send_hooks_to(gateway.url("/hooks/github"));
    assert_eq!(team.repo.open_pr("fix", "alice", "Fix it").send(), 502);
    team.restart();
    assert_reviewed_once(&team);
}

#[test]
fn a_server_that_polls_reviews_once_even_if_the_webhook_comes_too() {
    let team = reviewing(|hub| format!("{}poll = \"100ms\"", hub.settings()));
    wait_for_request(&team, "/activity");
    let opened = team.repo.open_pr("fix", "alice", "Fix it");
    assert_reviewed_once(&team);
    assert_eq!(opened.send(), 202);
    let outcomes = team.outcomes("reviewer", 2);
    assert_eq!(outcomes.iter().filter(|it| it["outcome"] == "started").count(), 1, "{outcomes:?}");
    assert_reviewed_once(&team);
}

#[test]
fn a_token_that_may_do_little_but_review_still_reviews() {
    let team = reviewing(GitHub::settings);
    for route in ["GET /repos", "GET /user", "/graphql", "/statuses/"] {
        team.hub.fail(route, Failure::Status(404), usize::MAX);
    }
    assert_eq!(team.repo.open_pr("fix", "alice", "Fix it").send(), 202);
    assert_reviewed_once(&team);
}

#[test]
fn setup_guides_and_then_checks() {
    let (fixture, hub) = (Fixture::new([]), GitHub::start());
    let setup = |args: &[&str]| {
        let mut command = fixture.command(&[&["github", "setup"], args].concat());
        command.envs(GitHub::VARIABLES).finish()
    };
    assert_contains(&setup(&[]).exits(1).stdout, "poll = \"1m\"");
    fixture.add_config("[server]\npublic_url = \"https://drover.test\"\n");
    let guide = setup(&["--org", "acme"]).exits(1).stdout;
    assert_contains(&guide, "https://github.com/organizations/acme/settings/apps/new?");
    assert_contains(&guide, "webhook_url=https%3A%2F%2Fdrover.test%2Fhooks%2Fgithub");

    hub.repo(REPO, &[("a", "")]);
    fixture.add_config(&hub.app_settings());
    assert_contains(
        &setup(&[REPO]).exits(0).stdout,
        "Add one for https://drover.test/hooks/github",
    );
    hub.send_hooks_to(hub.url("/hooks/github"));
    assert!(setup(&[REPO]).exits(0).stdout.ends_with("Ready.\n"));
    let report = setup(&["acme/other", "--json"]).exits(1).json();
    let last = report["checks"].as_array().unwrap().last().unwrap();
    assert_eq!(last["message"], "the GitHub App is not installed on acme/other");
}
