//! Reads the JSON that the bridge and a server have in common.

use std::time::Duration;

use serde_json::Value;

use crate::{Branch, Event, Failure, Model, RunResult, Status, ToolCall, Usage};

/// One frame of a run's stream.
#[derive(Default)]
pub(crate) struct Piece {
    /// Where the stream resumes once this has been taken.
    pub offset: Option<String>,
    pub event: Option<Event>,
    pub is_last: bool,
}

pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Protobuf's JSON writes whole numbers as strings.
pub(crate) fn number(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_default()
}

pub(crate) fn items<T>(list: &Value, read: impl Fn(&Value) -> T) -> Vec<T> {
    list.as_array().into_iter().flatten().map(read).collect()
}

pub(crate) fn models(reply: &Value) -> Vec<Model> {
    items(&reply["items"], |model| Model { id: text(&model["id"]) })
}

pub(crate) fn call(id: &Value, call: &Value) -> Event {
    let event = if call["status"] == "running" { Event::CallStarted } else { Event::CallEnded };
    let (arguments, result) = (call["args"].clone(), call["result"].clone());
    event(ToolCall { id: text(id), name: text(&call["name"]), arguments, result })
}

/// `None` while the run is at work. `failure` is what it gives if it failed.
pub(crate) fn run_result(run: &Value, failure: Failure) -> Option<RunResult> {
    let status = match text(&run["status"]).trim_start_matches("RUN_LIFECYCLE_STATUS_") {
        "FINISHED" => Status::Finished,
        "CANCELLED" => Status::Cancelled,
        "ERROR" => Status::Failed(failure),
        _ => return None,
    };
    let tokens = |name: &str| number(&run["usage"][name]);
    Some(RunResult {
        status,
        answer: text(&run["result"]),
        model: text(&run["model"]["id"]),
        duration: Duration::from_millis(number(&run["durationMs"])),
        usage: Usage {
            input_tokens: tokens("inputTokens"),
            output_tokens: tokens("outputTokens"),
            cache_read_tokens: tokens("cacheReadTokens"),
            cache_write_tokens: tokens("cacheWriteTokens"),
        },
        branches: items(&run["git"]["branches"], |branch| Branch {
            repository: text(&branch["repoUrl"]),
            name: text(&branch["branch"]),
        }),
        warnings: Vec::new(),
    })
}
