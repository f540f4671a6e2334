//! Taking deliveries in, and showing what became of them.

use drover_testkit::github::Failure;
use drover_testkit::{Latch, ScriptedModel, Step};
use serde_json::{Value, json};

use super::{REPO, Team, names, run_of};
use crate::support::{Launch, assert_contains, wait_until};

fn on_labels() -> Value {
    json!({"repos": [REPO], "triggers": [{"on": "github.issue_label"}]})
}

fn on_calls() -> Value {
    json!({"triggers": [{"on": "webhook"}]})
}

#[test]
fn a_delivery_starts_one_run_however_often_it_arrives() {
    let mut team = Team::start([]);
    team.bot("triage", on_labels());
    let issue = team.repo.open_issue("alice", "It crashes").number();
    let hook = team.repo.label(issue, "alice", "bug");

    assert_eq!(hook.send_forged(), 401);
    assert_eq!(team.deliveries(), [] as [Value; 0]);
    team.process().wait_for_stderr("refused a delivery");

    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| assert_eq!(hook.send(), 202));
        }
    });
    team.admin().finish(&team.started("triage", 1));
    team.restart();
    assert_eq!((hook.send(), hook.with_new_id().send()), (202, 202));

    let outcomes = team.outcomes("triage", 2);
    assert_eq!(names(&outcomes), ["started", "ignored"]);
    let first = team.deliveries()[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(outcomes[1]["reason"], format!("it repeats {first}"));
    assert_eq!(team.model.requests().len(), 1);
}

#[test]
fn an_acknowledged_delivery_outlasts_an_outage_and_a_kill() {
    let mut team = Team::start([]);
    team.bot("triage", on_labels());
    let caller = team.bot("pager", on_calls());
    let issue = team.repo.open_issue("alice", "It crashes").number();
    team.hub.set_down(true);
    assert_eq!(team.repo.label(issue, "alice", "first").send(), 202);
    assert_eq!(team.repo.label(issue, "alice", "second").send(), 202);
    let delayed = team.outcomes_when("triage", |all| names(all) == ["delayed"]);
    assert_contains(delayed[0]["reason"].as_str().unwrap(), "GitHub");

    // The outage holds up no other service.
    team.caller_of(&caller).post("/hooks/bots/pager", json!({})).is(202);
    team.admin().finish(&team.started("pager", 1));

    team.server.kill();
    team.hub.set_down(false);
    team.restart();
    team.admin().finish(&team.started("triage", 2));
    let prompts = team.model.requests().pop().unwrap().user_texts();
    assert_contains(&prompts[0], "labels: first");
    assert_contains(&prompts[1], "labels: second");
}

#[test]
fn a_delivery_that_cannot_be_routed_blocks_nothing_and_can_be_sent_again() {
    let team = Team::start([]);
    let trigger = json!({"on": "github.pr_label", "paths": ["src"]});
    team.bot("labeller", json!({"repos": [REPO], "triggers": [trigger]}));
    team.repo.push("fix", "alice", &[("src/cart.rs", "// Empty.\n")]);
    let number = team.repo.open_pr("fix", "alice", "Empty the cart").number();
    team.hub.fail(&format!("/pulls/{number}/files"), Failure::Status(422), 1);
    team.repo.label(number, "alice", "one").send();
    team.repo.label(number, "alice", "two").send();

    assert_eq!(names(&team.outcomes("labeller", 2)), ["failed", "started"]);
    let failed = team.deliveries().remove(0);
    assert_eq!(failed["status"], "failed");
    assert_contains(failed["bots"][0]["reason"].as_str().unwrap(), "422");

    team.admin().finish(&team.started("labeller", 1));
    let id = failed["id"].as_str().unwrap();
    let shown = team.cli(&["delivery", "redeliver", id]).finish().exits(0);
    assert_contains(&shown.stdout, "started");
    team.admin().finish(&team.started("labeller", 2));
}

#[test]
fn what_wakes_nobody_is_listed_with_the_reason() {
    let team = Team::start([]);
    let mut hook = team.repo.open_issue("alice", "It crashes");
    team.repo.label(hook.number(), "alice", "bug").send();
    hook.event = "sponsorship";
    assert_eq!(hook.send(), 202);
    let mut broken = hook.with_new_id();
    (broken.event, broken.payload) = ("pull_request", json!({"pull_request": 7}));
    assert_eq!(broken.send(), 202);

    wait_until("all are sorted", || team.deliveries().iter().all(|it| it["status"] == "ignored"));
    let listed = team.cli(&["delivery", "list", "--outcome=ignored"]).finish().exits(0).stdout;
    assert_contains(&listed, "ignored: no bot listens for it");
    assert_contains(&listed, "ignored: no trigger is for the event \"sponsorship\"");
    assert_contains(&listed, "its payload is not that of pull_request");

    let id = listed.lines().nth(1).unwrap().split(' ').next().unwrap();
    let shown = team.cli(&["delivery", "show", "--json", id]).finish().exits(0).json();
    assert_eq!(shown["payload"], broken.payload);
    let metrics = team.admin().get("/metrics").text;
    assert_contains(&metrics, "drover_deliveries_total{service=\"github\",result=\"stored\"} 3\n");
    assert_contains(&metrics, "drover_deliveries_unrouted 0\n");
}

#[test]
fn a_bots_webhook_needs_its_key_and_honours_an_idempotency_key() {
    let team = Team::start([]);
    let (pager, other) = (team.bot("pager", on_calls()), team.bot("other", on_calls()));
    let (caller, path) = (team.caller_of(&pager), "/hooks/bots/pager");
    for stranger in [team.anonymous(), team.admin(), team.caller_of(&other)] {
        stranger.post(path, json!({})).fails(401, "unauthorized");
    }
    caller.post("/hooks/bots/nobody", json!({})).fails(401, "unauthorized");
    caller.post("/hooks/gitlub", json!({})).fails(404, "not_found");
    caller.send("POST", path, &"x".repeat(1024 * 1024 + 1)).fails(413, "payload_too_large");
    caller
        .with("drover-topic", &"x".repeat(201))
        .post(path, json!({}))
        .fails(400, "validation_error");
    assert_eq!(team.deliveries(), [] as [Value; 0]);

    let keyed = caller.with("idempotency-key", "alert-1");
    let first = keyed.send("POST", path, "The disk is full").is(202);
    assert_eq!(keyed.send("POST", path, "The disk is full").is(202), first);
    keyed.send("POST", path, "All is well").fails(409, "idempotency_conflict");
    team.admin().finish(&team.started("pager", 1));
    assert_eq!(team.deliveries().len(), 1);
    assert_contains(&team.model.requests()[0].user_texts()[0], "The disk is full");

    team.admin().post("/v1/automations/pager/disable", json!({})).is(200);
    caller.post(path, json!({})).is(202);
    assert_eq!(team.outcomes("pager", 2)[1]["reason"], "the bot is disabled");
}

#[test]
fn each_user_sees_only_the_part_of_the_bots_that_they_see() {
    let team = Team::start([]);
    let (ann, bob) = (team.new_member("ann", &[&team.repo.clone_url()]).0, team.member("bob"));
    let mut shared = on_labels();
    shared["scope"] = json!("team_visible");
    team.bot_of(&ann, "hers", on_labels());
    team.bot("shared", shared);
    let secret = team.bot("secret", on_calls());
    let issue = team.repo.open_issue("alice", "It crashes").number();
    team.repo.label(issue, "alice", "bug").send();
    let call = team.caller_of(&secret).post("/hooks/bots/secret", json!({})).is(202);
    for bot in ["hers", "shared", "secret"] {
        team.admin().finish(&run_of(&team.outcomes(bot, 1)[0]));
    }

    let bots = |page: &Value| -> Vec<Value> {
        let all = page["items"].as_array().unwrap().iter();
        all.flat_map(|it| it["bots"].as_array().unwrap()).map(|it| it["bot"].clone()).collect()
    };
    assert_eq!(bots(&ann.get("/v1/deliveries").is(200)), ["hers", "shared"]);
    let seen = bob.get("/v1/deliveries").is(200);
    assert_eq!(bots(&seen), ["shared"]);
    let path = format!("/v1/deliveries/{}", seen["items"][0]["id"].as_str().unwrap());
    assert!(bob.get(&path).is(200)["payload"].is_null());
    bob.post(&format!("{path}/redeliver"), json!({})).fails(403, "role_forbidden");
    bob.delete("/v1/automations/shared/backlog").fails(403, "role_forbidden");
    bob.get(&format!("/v1/deliveries/{}", call["id"].as_str().unwrap())).fails(404, "not_found");
    bob.get("/v1/deliveries?bot=hers").fails(404, "not_found");
    bob.get("/v1/deliveries?outcome=lost").fails(400, "validation_error");
}

#[test]
fn a_paused_bots_backlog_can_be_seen_and_dropped_and_is_never_too_old() {
    let settings = "[automations]\ndelivery_retention = \"1s\"";
    let team = Team::with(ScriptedModel::start([]), settings);
    let caller = team.caller_of(&team.bot("pager", on_calls()));
    team.cli(&["pause", "pager"]).finish().exits(0);
    let ids =
        ["one", "two", "three"].map(|text| caller.send("POST", "/hooks/bots/pager", text).is(202));
    team.outcomes_when("pager", |all| names(all) == ["waiting"; 3]);
    team.repo.open_issue("alice", "Nobody listens for this").send();
    wait_until("what was dealt with has gone", || team.deliveries().len() == 3);

    let backlog = team.cli(&["delivery", "backlog", "pager"]).finish().exits(0).stdout;
    assert_eq!(backlog.matches("waiting: the bot is paused").count(), 3, "{backlog}");
    let drop_one = ["delivery", "drop", "pager", ids[1]["id"].as_str().unwrap()];
    team.cli(&drop_one).finish().exits(0).says("Dropped 1");
    team.cli(&drop_one).finish().exits(1).says("is not in the backlog");
    team.cli(&["delivery", "drop", "pager"]).finish().exits(0).says("Dropped 2");

    caller.send("POST", "/hooks/bots/pager", "four").is(202);
    team.cli(&["resume", "pager"]).finish().exits(0);
    wait_until("all is done", || team.deliveries().is_empty());
    let requests = team.model.requests();
    assert_eq!(requests.len(), 1);
    assert_contains(&requests[0].user_texts()[0], "four");
}

#[test]
fn dropping_a_backlog_cancels_the_run_that_the_pause_suspended() {
    let team = Team::start([Step::hang()]);
    team.caller_of(&team.bot("pager", on_calls())).post("/hooks/bots/pager", json!({})).is(202);
    team.model.wait_for_requests(1);
    let backlog = "/v1/automations/pager/backlog";
    assert_eq!(team.admin().delete(backlog).is(200)["dropped"], 0);

    team.cli(&["pause", "pager"]).finish().exits(0);
    team.outcomes_when("pager", |all| all[0]["runStatus"] == "queued");
    team.admin().delete(&format!("{backlog}?delivry=1")).fails(400, "validation_error");
    assert_eq!(team.admin().delete(backlog).is(200)["dropped"], 1);
    assert_eq!(team.admin().wait(&team.started("pager", 1))["status"], "CANCELLED");
}

#[test]
fn what_arrives_during_a_drain_runs_after_the_next_start() {
    let latch = Latch::new();
    let mut team = Team::start([Step::text("done").held_until(&latch)]);
    let pager = team.bot("pager", on_calls());
    team.caller_of(&pager).post("/hooks/bots/pager", json!({})).is(202);
    team.model.wait_for_requests(1);
    team.drain();
    team.caller_of(&pager).post("/hooks/bots/pager", json!({})).is(202);
    latch.open();
    team.server.wait().exits(0);

    team.restart();
    team.admin().finish(&team.started("pager", 2));
}

#[test]
fn a_full_queue_makes_deliveries_wait() {
    let latch = Latch::new();
    let model = ScriptedModel::start([Step::text("done").held_until(&latch)]);
    let team = Team::with(model, "max_runs = 1\nmax_queued_runs = 1");
    let caller = team.caller_of(&team.bot("pager", on_calls()));
    for _ in 0..4 {
        caller.post("/hooks/bots/pager", json!({})).is(202);
    }
    team.outcomes_when("pager", |all| all.len() == 4 && names(all).contains(&"started"));
    team.model.wait_for_requests(1);
    latch.open();
    for outcome in team.outcomes("pager", 4) {
        team.admin().finish(&run_of(&outcome));
    }
}
