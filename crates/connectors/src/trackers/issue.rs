//! An issue or an incident, in words that all trackers share.

use drover_protocol::{IssueChange, Place};
use jiff::Timestamp;
use serde_json::Value;

use super::{filled, hook, same, text};
use crate::ServiceError;
use crate::common::text::clip;

const LONGEST_DESCRIPTION: usize = 30_000;
const MOST_CHOICES: usize = 50;

pub(super) struct Issue {
    /// As in its topic.
    pub id: String,
    pub place: Place,
    pub url: Option<String>,
    pub title: String,
    pub description: String,
    pub status: String,
    pub priority: String,
    pub assignees: Vec<Person>,
    pub labels: Vec<String>,
    /// What only its own service has.
    pub details: Vec<(&'static str, String)>,
}

#[derive(Clone)]
pub(super) struct Person {
    pub id: String,
    pub name: String,
    pub email: String,
}

pub(super) struct Comment {
    pub id: String,
    pub author_id: String,
    pub author: String,
    pub text: String,
    /// What it carries of the tag of the effect that wrote it.
    pub stamp: Option<String>,
    pub url: Option<String>,
    pub at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Status,
    Assignee,
    Priority,
    Labels,
}

impl Issue {
    /// With its id and its place, which every issue has.
    pub(super) fn new(id: &Value, place: Option<Place>) -> Result<Self, ServiceError> {
        let unusable = || ServiceError::rejected("the service's reply names no issue and project");
        let (id, place) = hook::name(id, "id").ok().zip(place).ok_or_else(unusable)?;
        Ok(Self {
            id,
            place,
            url: None,
            title: String::new(),
            description: String::new(),
            status: String::new(),
            priority: String::new(),
            assignees: Vec::new(),
            labels: Vec::new(),
            details: Vec::new(),
        })
    }

    /// A line for each field that is set.
    pub(super) fn heading(&self) -> String {
        let assignees: Vec<_> = self.assignees.iter().map(Person::shown).collect();
        let usual = [
            ("title", self.title.clone()),
            ("project", self.place.name.clone().unwrap_or_else(|| self.place.id.clone())),
            ("url", self.url.clone().unwrap_or_default()),
            ("status", self.status.clone()),
            ("priority", self.priority.clone()),
            ("assignee", assignees.join(", ")),
            ("labels", self.labels.join(", ")),
        ];
        let fields = usual.iter().chain(&self.details).filter(|(_, value)| !value.is_empty());
        let lines: String =
            fields.map(|(name, it)| format!("\n{name}: {}", one_line(it))).collect();
        format!("{}, as it is now:{lines}", self.id)
    }

    pub(super) fn body(&self) -> Option<String> {
        let description = self.description.trim();
        (!description.is_empty())
            .then(|| quoted("Its description:", description, LONGEST_DESCRIPTION))
    }

    /// The part of `change` that is not so already.
    pub(super) fn lacks(&self, change: IssueChange) -> IssueChange {
        let has_label = |label: &str| self.labels.iter().any(|it| same(it, label));
        let is_sole = |wanted: &str| matches!(&self.assignees[..], [only] if only.is(wanted));
        IssueChange {
            status: change.status.filter(|it| !same(it, &self.status)),
            assignee: change.assignee.filter(|it| !is_sole(it)),
            priority: change.priority.filter(|it| !same(it, &self.priority)),
            add_labels: change.add_labels.into_iter().filter(|it| !has_label(it)).collect(),
            remove_labels: change.remove_labels.into_iter().filter(|it| has_label(it)).collect(),
        }
    }
}

impl Person {
    /// From an object, and its keys for an id, a name and an email address.
    pub(super) fn read(value: &Value, [id, name, email]: [&str; 3]) -> Option<Self> {
        Some(Self { id: filled(&value[id])?, name: text(&value[name]), email: text(&value[email]) })
    }

    pub(super) fn is(&self, wanted: &str) -> bool {
        self.id == wanted || same(&self.name, wanted) || same(&self.email, wanted)
    }

    fn shown(&self) -> String {
        match self.email.as_str() {
            "" => self.name.clone(),
            email => format!("{} <{email}>", self.name),
        }
    }
}

impl Field {
    pub(super) fn is_in(self, change: &IssueChange) -> bool {
        match self {
            Self::Status => change.status.is_some(),
            Self::Assignee => change.assignee.is_some(),
            Self::Priority => change.priority.is_some(),
            Self::Labels => !(change.add_labels.is_empty() && change.remove_labels.is_empty()),
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Assignee => "assignee",
            Self::Priority => "priority",
            Self::Labels => "labels",
        }
    }
}

/// The id of the only one of `people`.
pub(super) fn the_one(people: &[Person], wanted: &str) -> Result<String, ServiceError> {
    match people {
        [only] => Ok(only.id.clone()),
        [] => Err(ServiceError::rejected(format!("nobody who can be assigned is {wanted:?}"))),
        _ => Err(ServiceError::rejected(format!("several people are {wanted:?}"))
            .with_help("Give an email address.")),
    }
}

/// The one of `choices` whose `name` is `wanted`. The error lists them, for the model to try again.
pub(super) fn choose<'a>(
    what: &str,
    wanted: &str,
    choices: &'a [Value],
    name: impl Fn(&Value) -> &Value,
) -> Result<&'a Value, ServiceError> {
    choices.iter().find(|it| same(&text(name(it)), wanted)).ok_or_else(|| {
        let names: Vec<_> =
            choices.iter().take(MOST_CHOICES).map(|it| name(it).to_string()).collect();
        let help = match names.is_empty() {
            true => "There is none to choose.".to_owned(),
            false => format!("It can have: {}.", names.join(", ")),
        };
        ServiceError::rejected(format!("the issue cannot have the {what} {wanted:?}"))
            .with_help(help)
    })
}

/// For a field whose values are the same for every customer.
pub(super) fn fixed(
    field: Field,
    wanted: Option<&str>,
    values: &[&str],
) -> Result<Option<String>, String> {
    let Some(wanted) = wanted else { return Ok(None) };
    match values.iter().find(|value| same(value, wanted)) {
        Some(&value) => Ok(Some(value.to_owned())),
        None => Err(format!("`{}` is one of: {}.", field.name(), values.join(", "))),
    }
}

/// So that no line of it passes for a field, or for another person's words.
pub(super) fn quoted(heading: &str, text: &str, limit: usize) -> String {
    format!("{heading}\n> {}", clip(text, limit).lines().collect::<Vec<_>>().join("\n> "))
}

pub(super) fn one_line(text: &str) -> String {
    clip(&text.replace(['\n', '\r'], " "), 500)
}
