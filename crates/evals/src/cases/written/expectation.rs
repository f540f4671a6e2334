//! One entry of `expect`.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::matcher::Matcher;
use crate::cases::judge::Rubric;
use crate::cases::mentions::Mention;
use crate::cases::results::Severity;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Map<String, Value>")]
pub(crate) struct Expectation {
    pub(super) assertion: Assertion,
    /// Held against the fields of each call, event or write.
    pub(super) fields: Vec<(&'static str, Matcher)>,
    pub(super) count: Option<Matcher>,
    pub(super) severity: Severity,
    pub(super) threshold: Option<f64>,
    /// As it was written.
    pub(super) name: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Assertion {
    Succeeded(bool),
    Ignored(bool),
    Reply(Matcher),
    SimilarTo(String),
    CalledTool(String),
    NotCalledTool(String),
    ToolOrder(Vec<String>),
    UsedNoTools(bool),
    MaxToolCalls(usize),
    NoFailedActions(bool),
    LoadedSkill(String),
    CalledSubagent(String),
    TaggedArtifact(String),
    Event(String),
    NotEvent(String),
    EventOrder(Vec<String>),
    Wrote(String),
    NotWrote(String),
    WroteNothing(bool),
    ClosedQa(String),
    Factuality(String),
    Summarizes(String),
    Sql(String),
}

const FIELDS: [&str; 4] = ["input", "output", "status", "data"];
const MODIFIERS: [&str; 4] = ["count", "gate", "soft", "at_least"];

impl Assertion {
    /// The keys that may narrow it.
    fn takes(&self) -> &'static [&'static str] {
        match self {
            Self::CalledTool(_) | Self::CalledSubagent(_) => {
                &["input", "output", "status", "count"]
            }
            Self::NotCalledTool(_) => &["input", "output", "status"],
            Self::TaggedArtifact(_) | Self::Event(_) | Self::Wrote(_) => &["data", "count"],
            Self::NotEvent(_) | Self::NotWrote(_) => &["data"],
            _ => &[],
        }
    }

    pub(super) fn mentions(&self) -> Vec<Mention> {
        match self {
            Self::CalledTool(it) | Self::NotCalledTool(it) => vec![Mention::Tool(it.clone())],
            Self::ToolOrder(all) => all.iter().cloned().map(Mention::Tool).collect(),
            Self::Event(it) | Self::NotEvent(it) => vec![Mention::Event(it.clone())],
            Self::EventOrder(all) => all.iter().cloned().map(Mention::Event).collect(),
            Self::Wrote(it) | Self::NotWrote(it) => vec![Mention::Write(it.clone())],
            _ => Vec::new(),
        }
    }

    pub(super) fn rubric(&self) -> Option<(Rubric, &str)> {
        match self {
            Self::ClosedQa(it) => Some((Rubric::ClosedQa, it)),
            Self::Factuality(it) => Some((Rubric::Factuality, it)),
            Self::Summarizes(it) => Some((Rubric::Summarizes, it)),
            Self::Sql(it) => Some((Rubric::Sql, it)),
            _ => None,
        }
    }
}

impl TryFrom<Map<String, Value>> for Expectation {
    type Error = String;

    fn try_from(table: Map<String, Value>) -> Result<Self, String> {
        let is_extra = |key: &str| FIELDS.contains(&key) || MODIFIERS.contains(&key);
        let keys: Vec<_> = table.keys().map(String::as_str).filter(|it| !is_extra(it)).collect();
        let [key] = keys[..] else {
            let found = if keys.is_empty() { "none".into() } else { keys.join(" and ") };
            return Err(format!("each [[expect]] holds one assertion, and this has {found}"));
        };
        let assertion: Assertion = serde_json::from_value(serde_json::json!({ key: table[key] }))
            .map_err(|error| {
            error.to_string().replacen("unknown variant", "unknown assertion", 1)
        })?;
        let mut narrowing = FIELDS.into_iter().chain(["count"]);
        let is_odd = |it: &&str| table.contains_key(*it) && !assertion.takes().contains(it);
        if let Some(odd) = narrowing.find(is_odd) {
            return Err(format!("`{key}` takes no `{odd}`"));
        }
        let mut fields = Vec::new();
        for field in FIELDS {
            fields.extend(read(&table, field)?.map(|matcher| (field, matcher)));
        }
        let is_soft = matches!(assertion, Assertion::SimilarTo(_));
        let (severity, threshold) = severity(&table, is_soft)?;
        let words = table.iter().map(|(key, value)| format!("{key} = {value}"));
        let name = words.collect::<Vec<_>>().join(", ");
        Ok(Self { assertion, fields, count: read(&table, "count")?, severity, threshold, name })
    }
}

fn read<T: DeserializeOwned>(table: &Map<String, Value>, key: &str) -> Result<Option<T>, String> {
    let value = table.get(key).cloned().map(serde_json::from_value).transpose();
    value.map_err(|error| format!("`{key}`: {error}"))
}

fn severity(table: &Map<String, Value>, is_soft: bool) -> Result<(Severity, Option<f64>), String> {
    let all = [("gate", Severity::Gate), ("soft", Severity::Soft), ("at_least", Severity::AtLeast)];
    let mut given = all.into_iter().filter_map(|(key, it)| Some((key, it, table.get(key)?)));
    match (given.next(), given.next()) {
        (None, _) => Ok((if is_soft { Severity::Soft } else { Severity::Gate }, None)),
        (Some((_, severity, Value::Bool(true))), None) => Ok((severity, None)),
        (Some((key, severity, value)), None) => {
            let threshold = value.as_f64().filter(|it| (0.0..=1.0).contains(it));
            let threshold = threshold.ok_or(format!("`{key}` is `true`, or from 0 to 1"))?;
            Ok((severity, Some(threshold)))
        }
        _ => Err("choose one of `gate`, `soft` and `at_least`".into()),
    }
}
