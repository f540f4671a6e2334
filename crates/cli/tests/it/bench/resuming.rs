//! Running the same command again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use drover_testkit::Latch;
use rustix::process::Signal;

use super::*;

/// The fourth request, the second trial's last, waits for the latch.
pub(super) fn stalling(latch: &Latch) -> Fixture {
    let latch = latch.clone();
    let fixture = with_model(move |request| match request.user_texts()[0].ends_with("# slow") {
        true if !request.tool_results().is_empty() => obey(request).held_until(&latch),
        _ => obey(request),
    });
    let slow = json!({"prompt": "echo 42 >> answer # slow", "check": "test $(cat answer) = 42"});
    fixture.set_tasks(&[task("a", json!({})), task("b", slow), task("c", json!({}))]);
    fixture
}

#[test]
fn after_an_interruption_or_a_kill_no_reply_is_paid_for_twice() {
    for (signal, code) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let latch = Latch::new();
        let fixture = stalling(&latch);
        let running = fixture.bench(&["--jobs=1"]).start();
        fixture.model.wait_for_requests(4);
        fixture.bench(&[]).finish().exits(1).says("another `drover bench`");
        running.signal(signal);
        assert_eq!(running.wait().code, code);
        assert_eq!(fixture.suite("tasks-results/report.html").exists(), code.is_some());
        let ledger = fixture.output("ledger.jsonl") + r#"{"task": "half a li"#;
        fixture.write(fixture.suite("tasks-results/ledger.jsonl"), ledger);

        latch.open();
        fixture.bench(&[]).finish().exits(0).says("1 of 3 trials are done");
        let results = fixture.results(&[], 0);
        assert_eq!(statuses(&results), json!(vec!["passed"; 3]));
        assert_eq!(fixture.model.requests().len(), 7);
        limits::assert_spent(&results, 0.6);
    }
}

#[test]
fn a_providers_failure_is_not_the_models_and_is_retried() {
    let is_down = Arc::new(AtomicBool::new(true));
    let seen = Arc::clone(&is_down);
    let fixture = with_model(move |request| match request.tool_results().len() {
        1 if seen.load(Ordering::SeqCst) => Step::error(400, json!({"error": {"message": "down"}})),
        _ => obey(request),
    });
    fixture.set_tasks(&[task("a", json!({}))]);
    let score = &fixture.results(&[], 1)["models"][0];
    assert_eq!(
        [&score["errors"], &score["failed"], &score["pass_rate"]],
        [&json!(1), &json!(0), &Value::Null]
    );
    is_down.store(false, Ordering::SeqCst);
    assert_eq!(statuses(&fixture.results(&[], 0)), json!(["passed"]));
    assert_eq!(fixture.model.requests().len(), 3);
}

#[test]
fn a_changed_task_is_run_again_and_a_changed_check_only_checked_again() {
    let fixture = with_model(obey);
    let mut tasks = ["a", "b", "c"].map(|id| task(id, json!({})));
    fixture.set_tasks(&tasks);
    fixture.results(&[], 0);

    (tasks[0]["prompt"], tasks[1]["check"]) = ("echo 41 > answer".into(), "false".into());
    fixture.set_tasks(&tasks);
    let run = fixture.bench(&["--json"]).finish().exits(0);
    let run = run.says("start afresh: a").says("checked again: b");
    assert_eq!(statuses(&run.json()), json!(["failed", "failed", "passed"]));
    assert_eq!(fixture.model.requests().len(), 8);

    fixture.bench(&["--timeout=5m"]).finish().exits(2).says("--timeout 1800s");
    fixture.commit(&[("moved", "")]);
    fixture.bench(&[]).finish().exits(0).says("start afresh: a, b, c");
}
