//! A bot's folder: what `validate` says of it, and what it adds to a run.

mod e2e_bots;
mod without_code;

use drover_testkit::Step;
use serde_json::{Value, json};

use crate::support::{Finished, Fixture, Launch, Server, Started};

/// A fixture with the project `helper` in its repository. Paths are relative to its `bot/`.
fn project(steps: impl IntoIterator<Item = Step>, files: &[(&str, &str)]) -> Fixture {
    let fixture = Fixture::new(steps);
    for (path, text) in files {
        fixture.write(format!("helper/bot/{path}"), text);
    }
    fixture
}

#[track_caller]
fn drover(fixture: &Fixture, args: &[&str]) -> Finished {
    fixture.command(args).finish()
}

fn serve(fixture: Fixture, settings: &str) -> Server {
    let dir = fixture.repo.join("helper").to_str().unwrap().to_owned();
    let mut server = Server::stopped(fixture, settings);
    server.args.extend(["--bot".to_owned(), dir]);
    server.restart();
    server
}

#[track_caller]
fn open_session(server: &Server, purpose: &str) -> Started {
    let (admin, body) = (server.admin(), json!({"message": "Go.", "purpose": purpose}));
    let reply = admin.post("/bots/helper/v1/session", body);
    let agent = reply.body["sessionId"].as_str().expect(&reply.text).to_owned();
    let runs = admin.get(&format!("/v1/agents/{agent}/runs")).is(200);
    Started { agent, run: runs["items"][0]["id"].as_str().unwrap().to_owned() }
}

/// What the model was told by each call of a run that finishes.
#[track_caller]
fn results(server: &Server, purpose: &str) -> Vec<String> {
    server.admin().finish(&open_session(server, purpose));
    server.last_request().tool_results()
}

/// Each as `file:line message`, with the file relative to `bot/`.
fn listed(problems: &Value) -> Vec<String> {
    let show = |it: &Value| {
        let [file, message] = ["file", "message"].map(|key| it[key].as_str().unwrap());
        format!("{}:{} {message}", file.trim_start_matches("helper/bot/"), it["line"])
    };
    problems.as_array().unwrap().iter().map(show).collect()
}

#[track_caller]
fn assert_each_starts(found: &[String], wanted: &[&str]) {
    let fits = found.iter().zip(wanted).all(|(found, wanted)| found.starts_with(wanted));
    assert!(fits && found.len() == wanted.len(), "{found:#?}");
}

fn call(tool: &str) -> Step {
    Step::call(tool, json!({}))
}
