//! Limits on time and cost.

use super::*;

/// It never finishes, and like a real model it writes no more than it is allowed.
pub(super) fn spendthrift(request: &Received) -> Step {
    let allowed = ["max_tokens", "max_completion_tokens"].map(|name| request.body[name].as_u64());
    let count = request.tool_results().len();
    let step = Step::shell(format!("echo {count}"));
    match allowed.into_iter().flatten().find(|allowed| *allowed < 1000) {
        Some(allowed) => step.with_usage(100, allowed).cut_off(),
        None => step.with_usage(100, 1000),
    }
}

#[track_caller]
pub(super) fn assert_spent(results: &Value, limit: f64) {
    let spent = results["spent_usd"].as_f64().unwrap();
    assert!(limit - 0.01 < spent && spent < limit + 1e-9, "{spent} of {limit}");
}

#[test]
fn the_total_holds_across_parallel_trials_and_resumes() {
    let fixture = with_model(spendthrift);
    fixture.set_tasks(&[task("a", json!({})), task("b", json!({}))]);
    let results = fixture.results(&["--trials=3", "--max-cost=1.05"], 1);
    assert_spent(&results, 1.05);
    assert_eq!(statuses(&results), json!(vec!["unfinished"; 6]));
    assert_eq!(results["models"][0]["pass_rate"], Value::Null);

    let calls = fixture.model.requests().len();
    fixture.bench(&["--trials=3", "--max-cost=1.05"]).finish().exits(1).says("reached --max-cost");
    assert_eq!(fixture.model.requests().len(), calls);
    assert_spent(&fixture.results(&["--trials=3", "--max-cost=1.5"], 1), 1.5);
}

#[test]
fn a_trial_that_needs_more_than_an_even_share_gets_it() {
    let fixture = with_model(|request| match request.user_texts()[0].as_str() {
        "long" if request.tool_results().len() < 6 => spendthrift(request),
        _ => Step::text("done"),
    });
    fixture
        .set_tasks(&["long", "b", "c"].map(|id| task(id, json!({"prompt": id, "check": "true"}))));
    let results = fixture.results(&["--max-cost=0.9"], 0);
    assert_eq!(statuses(&results), json!(vec!["passed"; 3]));
    assert_eq!(results["trials"][0]["stopped"], Value::Null);
}

#[test]
fn a_trials_own_limits_are_the_models_failure() {
    let fixture = with_model(spendthrift);
    fixture.set_tasks(&[task("a", json!({}))]);
    let results = fixture.results(&["--trials=2", "--max-trial-cost=0.25", "--max-cost=9"], 0);
    assert_spent(&results, 0.5);
    assert_eq!(statuses(&results), json!(vec!["failed"; 2]));
    assert_eq!(results["trials"][0]["stopped"], "the agent reached a trial's cost limit");

    let fixture = with_model(|_| Step::hang());
    fixture.set_tasks(&[task("a", json!({"check": "sleep 1000"}))]);
    let trial = &fixture.results(&["--timeout=0.2", "--check-timeout=0.2"], 0)["trials"][0];
    assert_eq!(trial["status"], "failed");
    assert_eq!(trial["stopped"], "the agent ran out of time");
    assert_eq!(trial["reason"], "the check was stopped after 200ms");
}
