//! Test runs, whose writes are captured.

use drover_testkit::github::Kind;
use drover_testkit::{Latch, Slack, Step};
use serde_json::{Value, json};

use super::{MARKUP, Team, Visitor, assert_inert, open_fix, reviewer};
use crate::support::{assert_contains, wait_until};

/// As the API has it, once its run has ended.
#[track_caller]
fn result(team: &Team, page: &str) -> Value {
    let fetch = || team.admin().get(&format!("/v1{page}")).is(200);
    wait_until("the test has ended", || {
        std::thread::sleep(std::time::Duration::from_millis(40));
        fetch()["run"]["durationMs"].is_number()
    });
    fetch()
}

fn review(body: &str) -> Step {
    let comments = json!([{"path": "NEW.md", "line": 1, "body": "Why this line?"}]);
    Step::call("review_pr", json!({"body": body, "comments": comments}))
}

fn kinds(test: &Value) -> Vec<&str> {
    test["writes"].as_array().unwrap().iter().map(|it| it["type"].as_str().unwrap()).collect()
}

#[test]
fn a_disabled_bot_is_tested_with_a_sample_and_sends_nothing() {
    let say = Step::call("send_to_slack", json!({"text": MARKUP}));
    let team = Team::start([say, Step::text("I have **told** them.")]);
    let spec = json!({
        "enabled": false, "extra_tools": ["send_to_slack"], "channels": [Slack::CHANNEL],
        "triggers": [{"on": "webhook"}],
    });
    team.bot("crier", spec);
    let admin = Visitor::admin(&team);
    admin.post("/automations/crier/tests", &[("on", "cron")]).refuses(400, "on");
    let sample = [("on", "webhook"), ("text", "Disk at 97%")];
    let page = admin.post("/automations/crier/tests", &sample).location();
    let test = result(&team, &page);
    assert_eq!(kinds(&test), ["message"], "{test:#}");

    let html = admin.page(&page);
    assert_contains(&html, "<strong>told</strong>");
    assert_inert(&html);
    assert_contains(&team.model.requests()[0].user_texts().concat(), "Disk at 97%");
    assert!(team.slack.posted().is_empty());
    assert_contains(&admin.page("/automations/crier/tests"), &page);
    assert_contains(&admin.page("/automations/crier/runs"), "writes captured");

    admin.submit("/automations/crier/enable", &[]);
    let again = format!("/deliveries/{}/redeliver", test["delivery"]["id"].as_str().unwrap());
    assert_contains(&admin.post(&again, &[]).html(400), "was a test");
}

#[test]
fn a_test_with_a_past_delivery_leaves_the_live_run_and_the_forge_alone() {
    let live = Latch::new();
    let steps = [review("Live.").held_until(&live), review("Tried."), Step::text("Tested.")];
    let steps = steps.into_iter().chain([Step::text("Reviewed."), review("Again.")]);
    let team = Team::start(steps);
    let mut spec = reviewer();
    spec["triggers"][0]["busy"] = json!("supersede");
    team.bot("reviewer", spec);
    open_fix(&team, "Fix it");
    let run = team.started("reviewer", 1);
    team.model.wait_for_requests(1);

    let (admin, past) = (Visitor::admin(&team), team.deliveries()[0]["id"].clone());
    let past = [("deliveryId", past.as_str().unwrap())];
    assert_contains(&admin.page("/automations/reviewer/tests"), past[0].1);
    let page = admin.post("/automations/reviewer/tests", &past).location();
    assert!(kinds(&result(&team, &page)).contains(&"review"));
    let html = admin.page(&page);
    ["Tried.", "NEW.md:1", "Why this line?"].iter().for_each(|it| assert_contains(&html, it));
    assert_eq!(team.hub.count(Kind::Review), 0);

    live.open();
    team.admin().finish(&run);
    assert_eq!((team.repo.reviews(1).len(), team.repo.checks().len()), (1, 1));
    assert_eq!(team.repo.review_comments(1).len(), 1);

    let page = admin.post("/automations/reviewer/tests", &past).location();
    result(&team, &page);
    assert_contains(&admin.page(&page), "Why this line?");
}

#[test]
fn a_sample_works_on_a_real_pull_request_and_a_past_delivery_meets_the_filters() {
    let team = Team::start([review("Tried.")]);
    open_fix(&team, "Fix it");
    let mut spec = reviewer();
    spec["triggers"][0]["paths"] = json!(["src/**"]);
    team.bot("reviewer", spec);
    let (admin, past) = (Visitor::admin(&team), team.deliveries()[0]["id"].clone());
    let tests = "/automations/reviewer/tests";
    let sample = |number| admin.post(tests, &[("on", "github.pr_opened"), ("pullRequest", number)]);
    for wrong in ["one", "7", "acme/other#1"] {
        sample(wrong).refuses(400, "pullRequest");
    }
    assert!(kinds(&result(&team, &sample("acme/shop#1").location())).contains(&"review"));
    assert_eq!((team.hub.count(Kind::Review), team.repo.checks().len()), (0, 0));

    let page = admin.post(tests, &[("deliveryId", past.as_str().unwrap())]).location();
    wait_until("it is filtered out", || admin.page(&page).contains("No changed file is among"));
}
