//! A write to the outside world, as a page shows it. It is read as JSON, so that every kind shows.

use drover_protocol::{Effect, TopicKind};
use serde::Deserialize;
use serde_json::Value;

use crate::dashboard::wording::label;
use crate::dashboard::{Html, markdown};

/// The fields that say what a write is, most telling first.
const TEXTS: [&str; 4] = ["body", "summary", "message", "reason"];
const DETAILS: [&str; 10] =
    ["title", "verdict", "state", "name", "head", "branch", "reviewers", "method", "path", "tool"];

pub(in crate::dashboard) struct Write {
    pub kind: String,
    pub destination: String,
    pub details: Vec<(String, String)>,
    pub text: Option<Html>,
    /// A review's comments, each with its file and line.
    pub findings: Vec<(String, Html)>,
    pub json: String,
}

impl Write {
    pub(in crate::dashboard) fn of(write: &Value) -> Self {
        let finding = |it: &Value| {
            (format!("{}:{}", plain(&it["path"]), it["line"]), markdown(&plain(&it["body"])))
        };
        let details = DETAILS.into_iter().map(|key| (label(key), plain(&write[key])));
        Self {
            kind: label(&plain(&write["type"])),
            destination: destination(write),
            details: details.filter(|(_, value)| !value.is_empty()).collect(),
            text: TEXTS.iter().find_map(|key| write[key].as_str()).map(markdown),
            findings: write["findings"].as_array().into_iter().flatten().map(finding).collect(),
            json: format!("{write:#}"),
        }
    }
}

fn destination(write: &Value) -> String {
    let Ok(effect) = Effect::deserialize(write) else { return String::new() };
    let (service, place) = effect.destination();
    match drover_protocol::Topic::deserialize(&write["topic"]) {
        Ok(topic) if topic.kind != TopicKind::Thread => {
            format!("{place}#{} on {}", topic.id, label(service))
        }
        _ => format!("{place} on {}", label(service)),
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(list) => list.iter().map(plain).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}
