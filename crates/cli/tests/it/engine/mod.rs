//! A server's runs: their order, their suspension, and what survives its death.

mod approvals;
mod durability;
mod e2e_disk;
mod queue;
mod redaction;

use drover_protocol::{Api, EventBody};
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use crate::support::{Client, Fixture, Remote, Started};

/// Picks each step by the number of results so far, so it can be asked again after a crash.
fn replayable(steps: impl IntoIterator<Item = Step>) -> Fixture {
    let steps: Vec<_> = steps.into_iter().collect();
    let model = ScriptedModel::respond_with(move |request| {
        steps.get(request.tool_results().len()).cloned().unwrap_or(Step::text("done"))
    });
    Fixture::with_model(model, Api::Chat)
}

#[track_caller]
fn work_on(client: &Client, remote: &Remote) -> Started {
    client.create(json!({"prompt": {"text": "go"}, "repos": [{"url": remote.url}]}))
}

fn count(client: &Client, started: &Started, is_counted: impl Fn(&EventBody) -> bool) -> usize {
    client.events(started).iter().filter(|event| is_counted(&event.body)).count()
}
