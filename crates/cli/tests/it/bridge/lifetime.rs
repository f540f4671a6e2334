//! Nothing of a local agent outlives its caller.

use std::process::Stdio;

use drover_testkit::Step;
use rustix::process::Signal;
use serde_json::json;

use super::{Bridge, CONTROL, run_id, status};
use crate::support::{Fixture, Launch, Sleeper};

/// Has `end` end a bridge whose agent is at work, and returns that run's status.
fn after(start: impl Fn(&Fixture) -> Bridge, end: impl Fn(&mut Bridge)) -> String {
    let sleeper = Sleeper::new();
    let fixture = Fixture::new([Step::shell(sleeper.command())]);
    let mut bridge = start(&fixture);
    let opening = bridge.send(&bridge.create(json!({})), "Go").until("tool_call");
    sleeper.wait_for_count(1);
    end(&mut bridge);
    sleeper.wait_for_count(0);
    bridge.process.wait();
    let ended = Bridge::start(&fixture).call("WaitLiveRun", json!({"runId": run_id(&opening)}));
    status(&ended["result"]).to_owned()
}

#[test]
fn agents_stop_when_the_caller_is_killed() {
    let under_a_shell = |fixture: &Fixture| {
        let script = ["-c", "\"$0\" bridge & wait", env!("CARGO_BIN_EXE_drover")];
        Bridge::of(fixture.program("sh").args(script))
    };
    assert_eq!(after(under_a_shell, |caller| caller.process.signal(Signal::KILL)), "CANCELLED");
}

#[test]
fn agents_stop_when_stdin_closes() {
    let watching = |fixture: &Fixture| {
        Bridge::of(fixture.command(&["bridge", "--watch-stdin"]).stdin(Stdio::piped()))
    };
    assert_eq!(after(watching, |bridge| drop(bridge.process.child.stdin.take())), "CANCELLED");
}

#[test]
fn agents_stop_with_the_bridge() {
    let ask = |bridge: &mut Bridge| drop(bridge.call(&format!("{CONTROL}/Shutdown"), json!({})));
    assert_eq!(after(Bridge::start, ask), "CANCELLED");
    assert_eq!(after(Bridge::start, |it| it.process.signal(Signal::TERM)), "CANCELLED");
    assert_eq!(after(Bridge::start, |it| it.process.signal(Signal::KILL)), "ERROR");
}

#[test]
fn closing_an_agent_or_forcing_a_send_cancels_its_run() {
    let fixture = Fixture::new([Step::hang(), Step::hang()]);
    let bridge = Bridge::start(&fixture);
    let agent = bridge.create(json!({}));
    let first = bridge.send(&agent, "One");
    fixture.model.wait_for_requests(1);
    let options = json!({"local": {"force": true}});
    let forced = json!({"agentId": agent, "message": {"text": "Two"}, "options": options});
    let second = bridge.stream("Send", forced);
    assert_eq!(status(&first.result()), "CANCELLED");
    bridge.call("CloseAgent", json!({"agentId": agent}));
    assert_eq!(status(&second.result()), "CANCELLED");
    bridge.send(&agent, "Three").fails("agent_not_found");
}

#[test]
fn bad_flags_are_refused_before_the_ready_line() {
    let fixture = Fixture::new([]);
    for (flags, named) in [
        (&["--host", "example.test"][..], "loopback"),
        (&["--workspace", "no-such-folder"], "no-such-folder"),
        (&["--tool-callback-url", "http://127.0.0.1:1"], "token"),
        (&["--local-store", r#"{"type":"custom"}"#], "SQLite"),
    ] {
        fixture.command(&["bridge"]).args(flags).finish().exits(2).says(named);
    }
}
