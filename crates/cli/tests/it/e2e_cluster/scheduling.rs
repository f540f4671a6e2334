//! What Temporal is told, and where it sends a run.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::support::{ADMIN_KEY, Fixture, Fleet, Server, assert_contains, wait_until};

/// Every string in it, and what each holds if it is base64, as payloads are.
fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => {
            let decoded = BASE64_STANDARD.decode(text).unwrap_or_default();
            format!("{text}\n{}\n", String::from_utf8_lossy(&decoded))
        }
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(fields) => fields.values().map(strings).collect(),
        _ => String::new(),
    }
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn temporals_histories_hold_ids_and_nothing_of_the_work() {
    let steps = [
        Step::shell("echo marker-output > marker-file; cat marker-file"),
        Step::hang(),
        Step::text("marker-answer"),
        Step::error(400, json!({"error": {"message": "marker-failure"}})),
    ];
    let mut fleet = Fleet::start(Server::stopped(Fixture::new(steps), ""), 1, 1);
    let (admin, remote) = (fleet.admin(), fleet.remote("marker-repository"));
    let first = admin.create(json!({
        "name": "marker-name",
        "prompt": {"text": "marker-prompt"},
        "repos": [{"url": remote.url}],
        "envVars": {"TOKEN": "marker-secret"},
    }));
    fleet.model.wait_for_requests(2);
    let steer = json!({"prompt": {"text": "marker-steer"}, "delivery": "steer"});
    admin.post(&format!("{}/runs", first.path()), steer).is(202);
    fleet.workers[0].restart();
    assert_eq!(admin.finish(&first)["result"], "marker-answer");
    let second = admin.follow_up(&first, "marker-follow-up");
    assert_eq!(admin.wait(&second)["status"], "ERROR");

    let ask = |args: &[&str]| -> Value {
        let flags = ["--output=json", "--no-json-shorthand-payloads"];
        serde_json::from_str(&fleet.tenancy().temporal(&[args, &flags].concat())).unwrap()
    };
    let installation = fleet.sql("select id from installation");
    let mut workflows = Vec::new();
    wait_until("Temporal lists both runs as closed", || {
        let query = format!("WorkflowId STARTS_WITH 'drover-{installation}'");
        workflows = serde_json::from_value(ask(&["workflow", "list", "--query", &query])).unwrap();
        workflows.iter().filter(|it: &&Value| it["closeTime"].is_string()).count() >= 2
    });
    let mut known = strings(&json!(workflows));
    for workflow in &workflows {
        let id = workflow["execution"]["workflowId"].as_str().unwrap();
        for view in ["show", "describe"] {
            known += &strings(&ask(&["workflow", view, "--workflow-id", id]));
        }
    }

    // A quoted id can only be from a payload, so this shows that those were decoded.
    for run in [&first, &second] {
        assert_contains(&known, &json!(run.run).to_string());
    }
    let (root, secret_key) = (fleet.root.to_str().unwrap(), &fleet.tenancy().secret_key);
    for private in ["marker-", root, ADMIN_KEY, secret_key, "postgres://"] {
        assert!(!known.contains(private), "{private} is in:\n{known}");
    }
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_pools_runs_wait_for_its_own_workers_while_those_are_busy_or_dead() {
    let steps = [Step::hang(), Step::text("done"), Step::hang()];
    let mut fleet = Fleet::start(Server::stopped(Fixture::new(steps), "max_runs = 1"), 1, 1);
    let doomed = fleet.add_worker_with(&["--pool", "gpu"]);
    let admin = fleet.admin();
    let in_pool = json!({"prompt": {"text": "Go"}, "env": {"type": "pool", "name": "gpu"}});
    let working = admin.create(in_pool.clone());
    fleet.model.wait_for_requests(1);
    let queued = admin.create(in_pool);
    // Each of these shows that the default pool's worker had room, and took a later run.
    let is_passed_over = |fleet: &Fleet| {
        let other = admin.prompt("Go");
        admin.finish(&other);
        let workers = [&other, &working, &queued].map(|run| fleet.worker_of(run));
        assert_eq!(workers, [Some(0), Some(doomed), None]);
    };
    is_passed_over(&fleet);

    // By the time that a run of the default pool is taken over, Temporal has missed both workers.
    let clock = admin.prompt("Go");
    fleet.model.wait_for_requests(3);
    fleet.workers[doomed].kill();
    fleet.workers[0].restart();
    admin.finish(&clock);
    is_passed_over(&fleet);

    let heir = fleet.add_worker_with(&["--pool", "gpu"]);
    for run in [&working, &queued] {
        admin.finish(run);
        assert_eq!(fleet.worker_of(run), Some(heir));
    }
}
