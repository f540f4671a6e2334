//! `drover bench --cloud`

use drover_testkit::Latch;
use rustix::process::Signal;

use super::*;
use crate::support::{ADMIN_KEY, Server};

/// From a home apart from the server's, which knows no model.
fn bench(server: &Server, args: &[&str]) -> Command {
    let mut command = server.bench(&["--cloud", "--json"]);
    command.args(args).env("DROVER_HOME", server.root.join("laptop"));
    command.env("DROVER_URL", &server.url).env("DROVER_API_KEY", ADMIN_KEY);
    command
}

#[test]
fn the_server_gets_the_set_up_and_nothing_of_the_check() {
    let server = Server::start(with_model(obey));
    let mut task = secrecy::guarded_task(&server, "a");
    task["setup"] = "echo 42 > given".into();
    task["prompt"] = format!("{}; cp given answer || rm answer", secrecy::search(&server)).into();
    server.set_tasks(&[task]);
    let results = bench(&server, &["--trials=2"]).finish().exits(0).json();
    secrecy::assert_nothing_was_seen(&server, &results);
    let patch = server.output("trials/a/lab__coder/2/patch.diff");
    assert_eq!(patch.matches("diff --git").count(), 1, "{patch}");
    bench(&server, &["-m", "nowhere/coder"]).finish().exits(2).says("nowhere");
}

#[test]
fn a_run_that_outlives_a_killed_bench_is_picked_up() {
    let latch = Latch::new();
    let server = Server::start(resuming::stalling(&latch));
    let running = bench(&server, &["--jobs=1"]).start();
    server.model.wait_for_requests(4);
    running.signal(Signal::KILL);
    running.wait();
    latch.open();
    let results = bench(&server, &[]).finish().exits(0).json();
    assert_eq!(statuses(&results), json!(vec!["passed"; 3]));
    assert_eq!(server.model.requests().len(), 6);
}

#[test]
fn an_interruption_cancels_the_run_and_the_same_agent_goes_on() {
    let latch = Latch::new();
    let server = Server::start(resuming::stalling(&latch));
    let running = bench(&server, &["--jobs=1"]).start();
    server.model.wait_for_requests(4);
    running.signal(Signal::INT);
    let before = running.wait().exits(130).json();
    assert_eq!(statuses(&before), json!(["passed", "unfinished", "unfinished"]));
    latch.open();
    let after = bench(&server, &[]).finish().exits(0).json();
    assert_eq!(statuses(&after), json!(vec!["passed"; 3]));
    assert_eq!(after["trials"][1]["agent"], before["trials"][1]["agent"]);
}

#[test]
fn the_total_holds_on_a_server() {
    let server = Server::start(with_model(limits::spendthrift));
    server.set_tasks(&[task("a", json!({}))]);
    let results = bench(&server, &["--trials=3", "--max-cost=0.75"]).finish().exits(1).json();
    limits::assert_spent(&results, 0.75);
    assert_eq!(statuses(&results), json!(vec!["unfinished"; 3]));
}
