//! The agents' pages.

mod files;
mod listing;
mod transcripts;
mod working;

use drover_testkit::Step;
use serde_json::json;

use crate::support::{Fixture, Server, Started, wait_until};

fn page_of(started: &Started) -> String {
    format!("/agents/{}", started.agent)
}

/// A server on which a command with `deploy` in it needs approval.
pub(super) fn asking_about_deploys(steps: impl IntoIterator<Item = Step>) -> Server {
    let fixture = Fixture::new(steps);
    let ask = json!({"permission": "ask", "user_message": "Deploys need a person."});
    let hook = json!({"matcher": "deploy", "command": format!("echo '{ask}'")});
    let hooks = json!({"version": 1, "hooks": {"beforeShellExecution": [hook]}});
    fixture.set_team_file("hooks.json", hooks);
    Server::start(fixture)
}

/// The id of the one open question, once its run has stopped for it.
#[track_caller]
fn question(server: &Server) -> String {
    let list = |path| server.admin().get(path).is(200)["items"].take();
    wait_until("a run waits", || list("/v1/agents?status=waiting") != json!([]));
    list("/v1/approvals")[0]["id"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_lacks(html: &str, unwanted: &str) {
    assert!(!html.contains(unwanted), "{unwanted:?} is in:\n{html}");
}
