//! Agents' files on machines that share no disk.

mod following;
mod keeping;
mod losing;
mod pushing;
mod storage;

use std::path::PathBuf;

use drover_protocol::EventBody;
use drover_testkit::Step;
use serde_json::{Value, json};

use crate::support::{Fixture, Fleet, Remote, Server, Started, wait_until};

const RESTORING: &str = "Restoring the workspace from its snapshot";
const WAITING: &str = "Waiting for the object store";

/// One front and one worker.
fn fleet_of(fixture: Fixture, snapshot_every: &str, settings: &str) -> Fleet {
    let mut fleet = Fleet::stopped(Server::stopped(fixture, settings));
    fleet.set("snapshot_every", snapshot_every);
    fleet.add(1, 1);
    fleet
}

/// A model that runs one command in each run.
fn turns<const COUNT: usize>(commands: [&str; COUNT]) -> Fixture {
    Fixture::new(commands.into_iter().flat_map(|it| [Step::shell(it), Step::text("Done.")]))
}

fn start_in(fleet: &Fleet, remote: &Remote) -> Started {
    fleet.admin().create(json!({"prompt": {"text": "Go"}, "repos": [{"url": remote.url}]}))
}

#[track_caller]
fn follow_up(fleet: &Fleet, before: &Started) -> Value {
    fleet.admin().finish(&fleet.admin().follow_up(before, "More"))
}

fn branch(run: &Value) -> &str {
    run["git"]["branches"][0]["branch"].as_str().unwrap()
}

fn last_result(fleet: &Fleet) -> String {
    fleet.model.requests().pop().unwrap().tool_results().pop().unwrap()
}

/// What Drover has told the model of lost steps, in its latest request.
fn notices(fleet: &Fleet) -> Vec<String> {
    let texts = fleet.model.requests().pop().unwrap().user_texts();
    texts.into_iter().filter(|text| text.contains("workspace was lost")).collect()
}

fn count_steps(fleet: &Fleet, started: &Started, wanted: &str) -> usize {
    let is_wanted = |body: &_| matches!(body, EventBody::WorkspaceStep { text } if text == wanted);
    fleet.admin().events(started).iter().filter(|event| is_wanted(&event.body)).count()
}

#[track_caller]
fn wait_for_step(fleet: &Fleet, started: &Started, wanted: &str) {
    wait_until(wanted, || count_steps(fleet, started, wanted) > 0);
}

fn keys(fleet: &Fleet, folder: &str) -> Vec<String> {
    let keys = fleet.objects().into_iter().map(|(key, _)| key);
    keys.filter(|key| key.starts_with(&format!("workspaces/{folder}"))).collect()
}

fn copy_on(fleet: &Fleet, worker: usize, started: &Started) -> PathBuf {
    fleet.workers[worker].home.join("workspaces/agents").join(&started.agent)
}

/// The latest worker is killed, and one with an empty disk takes its place.
fn replace_worker(fleet: &mut Fleet) {
    fleet.workers.last_mut().unwrap().kill();
    fleet.add_worker();
}
