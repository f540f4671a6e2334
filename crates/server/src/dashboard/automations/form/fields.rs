//! What each key of a definition is called, and how it is typed. The keys themselves and their
//! types come from the definition's own, so one that is missing here is still offered.

use drover_protocol::{BotBudget, BotSpec, Trigger};
use serde::Serialize;
use serde_json::{Value, json};

use super::Definition;

/// The key, its label, its hint and an example.
const WORDING: &[(&str, &str, &str, &str)] = &[
    (
        "schedule",
        "Schedule",
        "Minute, hour, day, month and weekday; or daily, weekly.",
        "0 9 * * 1-5",
    ),
    ("timezone", "Time zone", "", "UTC"),
    ("missed", "Times missed while the server was off", "", ""),
    ("topic", "Work item", "Runs with the same one share an agent.", ""),
    ("repos", "Repositories", "One a line. It can act on no others.", "owner/name"),
    ("channels", "Channels", "Ids or #names, one a line.", "#eng"),
    ("projects", "Projects", "Teams, projects or services, one a line.", "ENG"),
    ("paths", "Changed files", "Globs, one a line. A leading ! leaves out.", "src/**"),
    ("base", "Base branches", "Globs, one a line.", "main"),
    ("branches", "Branches", "Globs, one a line.", "release/*"),
    ("authors", "Authors", "One a line.", ""),
    ("labels", "Labels", "One a line.", ""),
    ("keywords", "Keywords", "One a line. The text must have one of them.", ""),
    ("regex", "Regex", "The text must match it.", r"^/review\b"),
    ("allow_bots", "Bots that may wake it", "One a line.", ""),
    ("allow_anyone", "Guests and people without write access may wake it", "", ""),
    ("busy", "If its agent is busy", "", ""),
    ("run_usd", "Dollars a run", "", ""),
    ("day_usd", "Dollars a day", "", ""),
    ("run_tokens", "Tokens a run", "", ""),
    ("day_tokens", "Tokens a day", "", ""),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Text,
    /// Text in which spaces at either end count.
    Verbatim,
    Lines,
    Flag,
    /// Yes, no, or unset.
    Choice,
    /// Lists by name.
    Facts,
}

/// The keys that the form sets otherwise than by one field of their name.
const COMPOUND: [&str; 7] =
    ["triggers", "budget", "tools", "extra_tools", "disallowed_tools", "require", "ask"];

/// The keys that have one field of their name.
pub(super) fn settings() -> Vec<(String, Shape)> {
    let texts = ["name", "description", "model", "branch", "environment", "run_mode", "timeout"];
    let others = [
        ("instructions", Shape::Verbatim),
        ("allow_approvals", Shape::Flag),
        ("autofix", Shape::Choice),
    ];
    let single = texts.map(|key| (key, Shape::Text)).into_iter().chain(others);
    let single = single.map(|(key, shape)| (key.to_owned(), shape));
    single.chain(lists().into_iter().map(|key| (key, Shape::Lines))).collect()
}

/// Those of [`settings`] that list where a bot may act.
pub(super) fn lists() -> Vec<String> {
    let all = table_of(&BotSpec::default()).into_iter();
    let lists = all.filter(|(key, usual)| usual.is_array() && !COMPOUND.contains(&key.as_str()));
    lists.map(|(key, _)| key).collect()
}

pub(super) fn has_field(key: &str) -> bool {
    COMPOUND.contains(&key) || settings().iter().any(|(its, _)| its == key)
}

pub(super) fn trigger_shapes() -> Vec<(String, Shape)> {
    let shape = |(key, usual): (String, Value)| {
        let shape = match usual {
            Value::Array(_) => Shape::Lines,
            Value::Bool(_) => Shape::Flag,
            Value::Object(_) => Shape::Facts,
            _ if key == "regex" => Shape::Verbatim,
            _ => Shape::Text,
        };
        (key, shape)
    };
    table_of(&Trigger::default()).into_iter().map(shape).collect()
}

pub(super) fn budget_keys() -> Vec<String> {
    table_of(&BotBudget::default()).into_iter().map(|(key, _)| key).collect()
}

fn table_of(value: &impl Serialize) -> Definition {
    json!(value).as_object().cloned().unwrap_or_default()
}

/// Its label, hint and example.
pub(super) fn wording(key: &str) -> (String, &'static str, &'static str) {
    match WORDING.iter().find(|(its, ..)| *its == key) {
        Some((_, label, hint, example)) => ((*label).to_owned(), hint, example),
        None => (crate::dashboard::wording::label(key), "", ""),
    }
}

/// The values of a trigger's key, if they are few, each with its label.
pub(super) fn choices(key: &str) -> &'static [(&'static str, &'static str)] {
    match key {
        "missed" => &[("", "As usual: one run"), ("once", "One run"), ("skip", "Skip them")],
        "busy" => &[
            ("", "As usual for this event"),
            ("queue", "Wait for its turn"),
            ("steer", "Tell the run at work"),
            ("supersede", "Stop that run, and start anew"),
        ],
        _ => &[],
    }
}
