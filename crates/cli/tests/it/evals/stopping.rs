//! Runs that are started or stopped from outside: by a signal, or over `drover dev`'s API.

use drover_testkit::Step;
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Fixture, Launch, Server, assert_contains, wait_until};

fn project(steps: impl IntoIterator<Item = Step>) -> Fixture {
    let fixture = Fixture::new(steps);
    fixture.write("bot/instructions.md", "Be brief.\n");
    for id in ["a", "b", "c"] {
        fixture.write(format!("evals/{id}.eval.toml"), "send = 'hi'\nrepo.files.x = 'y'");
    }
    fixture
}

#[test]
fn an_interrupted_run_reports_what_had_ended_and_leaves_nothing_behind() {
    let fixture = project([Step::text("hello"), Step::hang()]);
    let running = fixture.command(&["eval", "-j1", "--record"]).start();
    fixture.model.wait_for_requests(2);
    running.signal(Signal::INT);
    assert_contains(&running.wait().exits(130).stdout, "1 passed, 2 not run");
    assert_eq!(std::fs::read_dir(fixture.repo.join("evals/recordings")).unwrap().count(), 1);
    assert_eq!(std::fs::read_dir(fixture.root.join("tmp")).unwrap().count(), 0);
}

#[test]
fn dev_runs_one_set_of_evals_at_a_time() {
    const EVALS: &str = "/bots/repo/v1/dev/evals";
    let mut server = Server::stopped(project([Step::hang()]), "");
    let mut command = server.command(&["dev", "--listen", "0", "--dir"]);
    command.arg(&server.repo);
    server.launch(command);
    let client = crate::support::Client::new(&server.url);
    let start = |id: &str| client.post(&format!("{EVALS}/runs"), json!({"filterIds": [id]}));
    let path = |run: serde_json::Value| format!("{EVALS}/runs/{}", run["runId"].as_str().unwrap());
    let reaches =
        |run: &str, status| wait_until(status, || client.get(run).is(200)["status"] == status);

    assert_eq!(client.get(EVALS).is(200)["evals"][2]["id"], "c");
    assert_eq!(start("z").is(400)["error"], "no_matching_eval");
    let first = path(start("a").is(202));
    server.model.wait_for_requests(1);
    start("b").is(409);
    client.post(&format!("{first}/cancel"), json!({})).is(200);
    reaches(&first, "cancelled");
    let second = path(start("b").is(202));
    reaches(&second, "passed");
    assert_eq!(client.get(&second).is(200)["results"][0]["id"], "b");
}
