//! A model that behaves as a careful one would: it does a step again unless it saw it succeed.

use std::time::Duration;

use drover_testkit::{Received, ScriptedModel, Step};
use serde_json::json;

pub(super) const WRITE: &str = "Write it down";
pub(super) const READ: &str = "Read it back";

const REPLY_TIME: Duration = Duration::from_millis(300);

/// What a job's prompt holds, and so its file or its messages.
pub(super) fn name(job: usize) -> String {
    format!("job-{job:03}")
}

pub(super) fn messages(name: &str) -> [String; 2] {
    ["begins", "ends"].map(|verb| format!("{name} {verb}"))
}

pub(super) fn start() -> ScriptedModel {
    ScriptedModel::respond_with(|request| {
        let prompts = request.user_texts();
        let name = &prompts[0][prompts[0].find("job-").unwrap()..][..name(0).len()];
        let step = if prompts.iter().any(|it| it.starts_with(READ)) {
            report(request, "cat note".to_owned())
        } else if prompts[0].starts_with(WRITE) {
            match request.tool_results().len() {
                0 => Step::shell("true"),
                1 => Step::shell(format!("echo {name} > note")),
                _ if last_result(request).is_some_and(|it| it == name) => Step::text(name),
                _ => Step::shell(format!("grep {name} note || echo {name} | tee note")),
            }
        } else {
            announce(request, name)
        };
        step.with_delay(REPLY_TIME)
    })
}

/// Answers with what `command` prints.
pub(in super::super) fn report(request: &Received, command: String) -> Step {
    last_result(request).map_or_else(|| Step::shell(command), Step::text)
}

/// None if the call was cut short, or something was said after it, such as that files were lost.
fn last_result(request: &Received) -> Option<String> {
    let is_last = request.history().last()?["role"] == "tool";
    request.tool_results().pop().filter(|result| is_last && !result.contains("interrupted"))
}

fn announce(request: &Received, name: &str) -> Step {
    let results = request.tool_results();
    // A message that takes long to go out is reported as stored, with a promise to deliver it.
    let sent = results.iter().filter(|it| it.starts_with("Done.") || it.starts_with("Stored,"));
    let sent = sent.count();
    match messages(name).get(sent) {
        _ if results.is_empty() => Step::shell("true"),
        Some(text) => Step::call("send_to_slack", json!({"text": text})),
        None => Step::text(name),
    }
}
