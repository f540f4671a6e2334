//! Fairness, cancelling, pausing and time limits.

use drover_protocol::{Api, EventBody};
use drover_testkit::{Latch, ScriptedModel, Step};
use serde_json::json;

use super::{count, replayable, work_on};
use crate::support::{Client, Fixture, Server, Sleeper, Started, assert_contains};

#[track_caller]
fn cancel(client: &Client, started: &Started) {
    client.post(&format!("{}/cancel", started.run_path()), json!({})).is(200);
    assert_eq!(client.wait(started)["status"], "CANCELLED");
}

fn member(server: &Server) -> Client {
    server.admin().post("/v1/users", json!({"name": "other"})).is(201);
    let key = server.admin().post("/v1/keys", json!({"user": "other", "name": "test"})).is(201);
    server.client(key["key"].as_str().unwrap())
}

fn prompts(server: &Server) -> Vec<String> {
    server.model.requests().iter().filter_map(|request| request.user_texts().pop()).collect()
}

#[test]
fn one_users_backlog_does_not_hold_up_another_user() {
    let server = Server::with(
        Fixture::with_model(ScriptedModel::respond_with(|_| Step::hang()), Api::Chat),
        "max_runs = 2",
    );
    let (busy, other) = (server.admin(), member(&server));
    let prompt = |number| busy.prompt(&format!("busy {number}"));
    let mut backlog = Vec::from([0, 1].map(prompt));
    server.model.wait_for_requests(2);
    backlog.extend([2, 3, 4].map(prompt));
    other.prompt("other");
    assert_eq!(busy.get(&backlog[2].run_path()).is(200)["status"], "CREATING");

    cancel(&busy, &backlog[0]);
    server.model.wait_for_requests(3);
    cancel(&busy, &backlog[1]);
    server.model.wait_for_requests(4);
    let mut next = prompts(&server).split_off(2);
    // Temporal has users take turns, and does not look at how many runs each has at work.
    if server.tenancy().is_some() {
        next.sort_by_key(|prompt| prompt != "other");
    }
    assert_eq!(next, ["other", "busy 2"]);
}

#[test]
fn a_queued_run_is_cancelled_without_waiting_for_a_slot() {
    let server = Server::with(Fixture::new([Step::hang()]), "max_runs = 1\nmax_queued_runs = 1");
    let admin = server.admin();
    admin.prompt("first");
    server.model.wait_for_requests(1);
    let queued = admin.prompt("second");
    assert_eq!(admin.post("/v1/agents", json!({"prompt": {"text": "third"}})).status, 429);
    cancel(&admin, &queued);
    assert_eq!(prompts(&server), ["first"]);
}

#[test]
fn a_cancelled_run_pushes_nothing_and_keeps_its_files_for_the_next() {
    let sleeper = Sleeper::new();
    let server =
        Server::start(replayable([Step::shell(format!("echo kept > f; {}", sleeper.command()))]));
    let (admin, remote) = (server.admin(), server.remote("shop"));
    let started = work_on(&admin, &remote);
    sleeper.wait_for_count(1);
    cancel(&admin, &started);
    assert_eq!(sleeper.count(), 0);
    assert_eq!(server.git_in(&remote, &["branch", "--list", "drover/*"]), "");

    let run = admin.finish(&admin.follow_up(&started, "finish up"));
    let branch = run["git"]["branches"][0]["branch"].as_str().unwrap();
    assert_eq!(server.git_in(&remote, &["show", &format!("{branch}:f")]), "kept\n");
}

#[test]
fn a_message_that_comes_too_late_for_a_run_starts_the_next() {
    let latch = Latch::new();
    let failure = Step::error(400, json!({"error": {"message": "No."}})).held_until(&latch);
    let server = Server::start(Fixture::new([failure]));
    let (admin, started) = (server.admin(), server.admin().prompt("first"));
    server.model.wait_for_requests(1);
    let steer = json!({"prompt": {"text": "late"}, "delivery": "steer"});
    admin.post(&format!("{}/runs", started.path()), steer).is(202);
    latch.open();
    assert_eq!(admin.wait(&started)["status"], "ERROR");
    server.model.wait_for_requests(2);
    assert_eq!(prompts(&server), ["first", "late"]);
}

#[test]
fn a_pause_stops_commands_at_once_holds_across_a_restart_and_loses_nothing() {
    let sleeper = Sleeper::new();
    let mut server = Server::start(Fixture::new([Step::shell(sleeper.command())]));
    let working = server.admin().prompt("first");
    sleeper.wait_for_count(1);
    server.admin().post("/v1/pause", json!({})).is(200);
    assert_eq!(sleeper.count(), 0);
    let queued = server.admin().prompt("second");
    server.restart();
    cancel(&server.admin(), &server.admin().prompt("third"));
    assert_eq!(server.model.requests().len(), 1);

    server.admin().post("/v1/resume", json!({})).is(200);
    server.admin().finish(&working);
    server.admin().finish(&queued);
    assert_eq!(
        count(&server.admin(), &working, |it| matches!(it, EventBody::CallStarted { .. })),
        1
    );
}

#[test]
fn time_spent_on_the_workspace_is_not_taken_from_the_run() {
    let fixture = replayable([Step::shell("echo work > f")]);
    fixture.set_repository_file("environment.json", json!({"install": "sleep 11"}));
    let server = Server::with(fixture, "run_timeout = \"10s\"");
    server.admin().finish(&work_on(&server.admin(), &server.remote("shop")));
}

#[test]
fn a_run_that_times_out_keeps_its_diff() {
    let sleeper = Sleeper::new();
    let fixture = replayable([Step::shell(format!("echo half > f; {}", sleeper.command()))]);
    let server = Server::with(fixture, "run_timeout = \"5s\"");
    let remote = server.remote("shop");
    let run = server.admin().wait(&work_on(&server.admin(), &remote));
    assert_eq!(run["status"], "ERROR");
    assert_contains(&run["error"].to_string(), "timed out");
    let branch = run["git"]["branches"][0]["branch"].as_str().unwrap();
    assert_eq!(server.git_in(&remote, &["show", &format!("{branch}:f")]), "half\n");
}

#[test]
fn set_up_has_a_time_limit_of_its_own() {
    let (fixture, sleeper) = (replayable([]), Sleeper::new());
    fixture.set_repository_file("environment.json", json!({"install": sleeper.command()}));
    let server = Server::with(fixture, "setup_timeout = \"3s\"");
    let run = server.admin().wait(&work_on(&server.admin(), &server.remote("shop")));
    assert_contains(&run["error"].to_string(), "setup_timeout");
    sleeper.wait_for_count(0);
}

#[test]
fn a_grant_that_is_revoked_stops_the_push_and_the_runs_that_wait() {
    let latch = Latch::new();
    let fixture = Fixture::new([Step::shell("touch new"), Step::text("done").held_until(&latch)]);
    let server = Server::with(fixture, "max_runs = 1");
    let (admin, remote) = (server.admin(), server.remote("shop"));
    let member = member(&server);
    admin.post("/v1/users/other/grants", json!({"pattern": remote.url})).is(200);
    let runs = [work_on(&member, &remote), work_on(&member, &remote)];
    server.model.wait_for_requests(2);
    admin.delete(&format!("/v1/users/other/grants?pattern={}", remote.url)).is(200);
    latch.open();
    for run in &runs {
        assert_contains(&admin.wait(run)["error"].to_string(), "may no longer use");
    }
    assert_eq!(server.git_in(&remote, &["branch", "--list", "drover/*"]), "");
    assert_eq!(server.model.requests().len(), 2);
}

#[test]
fn unfinished_work_never_reaches_a_shared_branch() {
    for field in [json!({"workOnCurrentBranch": true}), json!({"branchName": "main"})] {
        let failure = Step::error(400, json!({"error": {"message": "No."}}));
        let server = Server::start(Fixture::new([Step::shell("touch half"), failure]));
        let (admin, remote) = (server.admin(), server.remote("shop"));
        let mut body = field;
        (body["prompt"], body["repos"]) = (json!({"text": "go"}), json!([{"url": remote.url}]));
        let started = admin.create(body);
        assert_eq!(admin.wait(&started)["status"], "ERROR");
        let question = json!({"prompt": {"text": "why?"}, "mode": "ask"});
        admin.finish(&Started::of(
            &admin.post(&format!("{}/runs", started.path()), question).is(201),
        ));
        assert_eq!(server.git_in(&remote, &["rev-list", "--count", "--all"]), "1\n");
    }
}
