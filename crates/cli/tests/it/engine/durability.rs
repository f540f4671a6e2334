//! `kill -9` and SIGTERM.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use drover_protocol::{CallStatus, Event, EventBody};
use drover_testkit::{Latch, Step};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{count, replayable, work_on};
use crate::support::{Fixture, Launch, Server, Sleeper, assert_contains, wait_until};

/// Nothing is lost or doubled. Returns the status of each call.
#[track_caller]
fn check_log(events: &[Event]) -> Vec<CallStatus> {
    assert!(events.iter().map(|event| event.seq).eq(1..=events.len() as u64));
    let mut kinds = BTreeMap::<_, usize>::new();
    for event in events {
        let event = serde_json::to_value(event).unwrap();
        *kinds.entry((event["type"].to_string(), event["call_id"].to_string())).or_default() += 1;
    }
    for ((kind, call), times) in &kinds {
        let once = call != "null"
            || ["user_message", "run_ended", "branch_pushed"].iter().any(|it| kind.contains(it));
        assert!(!once || *times == 1, "{kind} {call} is there {times} times");
    }
    let statuses = events.iter().filter_map(|event| match &event.body {
        EventBody::CallFinished { result, .. } => Some(result.status),
        _ => None,
    });
    statuses.collect()
}

fn branch(run: &Value) -> &str {
    run["git"]["branches"][0]["branch"].as_str().unwrap()
}

#[test]
fn a_run_finishes_whichever_event_the_server_dies_after() {
    let steps = (0..3).map(|step| Step::shell(format!("echo {step} >> steps")));
    let mut server = Server::start(replayable(steps));
    let remote = server.remote("shop");
    let undisturbed = work_on(&server.admin(), &remote);
    server.admin().finish(&undisturbed);
    let length = server.admin().events(&undisturbed).len();
    assert!(length > 20, "{length}");

    let mut most_attempts = 0;
    for last_seen in 1..length as u64 {
        let started = work_on(&server.admin(), &remote);
        let stream = format!("{}/events/stream?runId={}", started.path(), started.run);
        let is_last = |data: &Value| data["seq"] == last_seen || data["type"] == "run_ended";
        let frames = server.admin().stream(&stream, None).until(|frame| is_last(&frame.data));
        server.restart();

        let run = server.admin().finish(&started);
        let events = server.admin().events(&started);
        let seen = frames.into_iter().filter(|frame| frame.event == "event").map(|it| it.data);
        let seen: Vec<Event> = seen.map(|data| serde_json::from_value(data).unwrap()).collect();
        assert_eq!(events[..seen.len()], seen);
        most_attempts = most_attempts.max(events.last().unwrap().attempt);

        let statuses = check_log(&events);
        assert_eq!(statuses.len(), 3);
        let done = server.git_in(&remote, &["show", &format!("{}:steps", branch(&run))]);
        for (step, status) in statuses.into_iter().enumerate() {
            let times = done.lines().filter(|line| *line == step.to_string()).count();
            assert!(times == 1 || (times, status) == (0, CallStatus::Interrupted), "{done}");
        }
        assert_eq!(server.git_in(&remote, &["rev-list", "--count", branch(&run)]), "2\n");
    }
    assert!(most_attempts > 1, "no run was caught at work");
}

#[test]
fn a_command_that_a_kill_cut_short_is_reported_and_not_repeated() {
    let sleeper = Sleeper::new();
    let command = format!("echo once >> made; {}", sleeper.command());
    let mut server = Server::start(replayable([Step::shell(command), Step::shell("cat made")]));
    let started = server.admin().prompt("go");
    sleeper.wait_for_count(1);
    server.kill();
    sleeper.wait_for_count(0);
    server.restart();

    server.admin().finish(&started);
    let results = server.last_request().tool_results();
    assert_contains(&results[0], "interrupted");
    assert_eq!(results[1], "once");
}

#[test]
fn a_push_that_landed_as_the_server_died_is_reported_once() {
    let mut server = Server::start(replayable([Step::shell("echo new > file")]));
    let remote = server.remote("shop");
    let hook = remote.path.join("hooks/post-receive");
    server.write(
        &hook,
        "#!/bin/sh\necho >> pushes; for i in $(seq 600); do [ -e go ] || sleep .1; done",
    );
    fs::set_permissions(&hook, Permissions::from_mode(0o755)).unwrap();
    let started = work_on(&server.admin(), &remote);
    server.wait_for_file(remote.path.join("pushes"));
    server.kill();
    server.write(remote.path.join("go"), "");
    server.restart();

    let run = server.admin().finish(&started);
    check_log(&server.admin().events(&started));
    assert_eq!(server.git_in(&remote, &["show", &format!("{}:file", branch(&run))]), "new\n");
    assert_eq!(server.read(remote.path.join("pushes")), "\n");
    assert_eq!(server.model.requests().len(), 2);
}

#[test]
fn a_cancel_during_a_push_does_not_hide_the_branch() {
    let server = Server::start(replayable([Step::shell("echo new > file")]));
    let (admin, remote) = (server.admin(), server.remote("shop"));
    let hook = remote.path.join("hooks/post-receive");
    server.write(&hook, "#!/bin/sh\necho >> pushes; sleep 2");
    fs::set_permissions(&hook, Permissions::from_mode(0o755)).unwrap();
    let started = work_on(&admin, &remote);
    server.wait_for_file(remote.path.join("pushes"));
    admin
        .post(&format!("{}/cancel", started.run_path()), json!({}))
        .fails(409, "run_not_cancellable");
    let run = admin.finish(&started);
    assert_eq!(server.git_in(&remote, &["show", &format!("{}:file", branch(&run))]), "new\n");
}

#[test]
fn sandboxes_still_start_once_the_process_that_forks_them_is_killed() {
    let server = Server::start(replayable([Step::shell("nice")]));
    let id = server.worker().child.id();
    let nursery = server.read(format!("/proc/{id}/task/{id}/children"));
    let nursery = Pid::from_raw(nursery.trim().parse().unwrap()).unwrap();
    kill_process(nursery, Signal::KILL).unwrap();
    wait_until("it has ended", || server.read(format!("/proc/{nursery}/stat")).contains(") Z "));
    server.admin().finish(&server.admin().prompt("go"));
    let niceness: i32 = server.last_request().tool_results()[0].parse().unwrap();
    assert!(niceness >= 10, "{niceness}");
}

#[test]
fn queued_runs_and_accepted_messages_survive_a_kill() {
    let mut server = Server::with(Fixture::new([Step::hang()]), "max_runs = 1");
    let working = server.admin().prompt("first");
    server.model.wait_for_requests(1);
    let queued = server.admin().prompt("second");
    let steer = json!({"prompt": {"text": "and this"}, "delivery": "steer"});
    let reply = server.admin().post(&format!("{}/runs", working.path()), steer).is(202);
    assert_eq!(reply["delivery"], "steered");
    server.restart();

    server.admin().finish(&working);
    server.admin().finish(&queued);
    let mut asked: Vec<_> =
        server.model.requests().iter().map(|it| it.user_texts().join("+")).collect();
    // A cluster's queue moves on while the dead worker's heartbeat runs out.
    if server.tenancy().is_some() {
        asked.sort();
    }
    assert_eq!(asked, ["first", "first+and this", "second"]);
}

#[test]
fn a_steer_that_is_repeated_after_a_kill_is_read_once() {
    let mut server = Server::start(Fixture::new([Step::hang()]));
    let working = server.admin().prompt("first");
    server.model.wait_for_requests(1);
    let steer = |server: &Server, text| {
        let body = json!({"prompt": {"text": text}, "delivery": "steer"});
        let client = server.admin().with("idempotency-key", text);
        client.post(&format!("{}/runs", working.path()), body).is(202)
    };
    let taken = steer(&server, "and this");
    server.restart();
    assert_eq!(steer(&server, "and this"), taken);
    server.admin().finish(&working);

    let queued = steer(&server, "then that");
    assert_eq!((&taken["delivery"], &queued["delivery"]), (&json!("steered"), &json!("queued")));
    assert_eq!(steer(&server, "then that"), queued);
    server.model.wait_for_requests(3);
    assert_eq!(server.last_request().user_texts(), ["first", "and this", "then that"]);
}

#[test]
fn sigterm_lets_a_run_finish_and_starts_no_other() {
    let latch = Latch::new();
    let fixture = Fixture::new([Step::text("in time").held_until(&latch)]);
    let mut server = Server::with(fixture, "max_runs = 1");
    let working = server.admin().prompt("first");
    server.model.wait_for_requests(1);
    let queued = server.admin().prompt("second");
    server.drain();
    latch.open();
    server.wait().exits(0);
    assert_eq!(server.model.requests().len(), 1);

    server.restart();
    assert_eq!(server.admin().finish(&working)["result"], "in time");
    server.admin().finish(&queued);
}

#[test]
fn a_run_that_outlasts_the_drain_goes_on_at_the_next_start() {
    let mut server = Server::with(Fixture::new([Step::hang()]), "drain_timeout = \"1s\"");
    let started = server.admin().prompt("go");
    server.model.wait_for_requests(1);
    server.stop().exits(0);
    server.restart();
    server.admin().finish(&started);
    assert_eq!(count(&server.admin(), &started, |it| *it == EventBody::RunSuspended), 1);
}

#[test]
fn a_home_has_one_server_whose_agents_no_local_run_takes() {
    let server = Server::start(Fixture::new([Step::hang()]));
    let started = server.admin().prompt("go");
    server.command(&["serve", "--listen", "127.0.0.1:0"]).finish().exits(1).says("another server");
    server.run(&["--resume", &started.agent, "mine now"]).exits(2).says("--cloud");
}
