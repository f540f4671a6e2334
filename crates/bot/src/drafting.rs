//! What a model is told in order to draft a bot, and how its answer is read.

use std::fmt::Write;

use drover_connectors::{EventKind, Filter, SERVICES};
use drover_protocol::untrusted;
use serde_json::{Map, Value};

use crate::tools::PURPOSES;
use crate::{Problem, Problems};

const TASK: &str = r##"You write the definition of an automation: a coding agent that wakes on a trigger and works with nobody watching. You do not do its work.

Answer with one JSON object and nothing else. Its keys:
- "name": short, in lower case with hyphens.
- "description": one line.
- "instructions": Markdown for the agent. Say what to do, in what order, what the result looks like, and what to do when there is nothing to report. It sees only these instructions and the event.
- "triggers": a list of objects, each with "on" and any of the filters that its event takes.
- "repos": a list of "owner/name". They are cloned, and it can act on no others. An event or a tool about pull requests needs one.
- "channels": where it may post and read, as "#name".
- "projects": whose issues it may read and write beside the one that woke it, as "linear:ENG". A trigger's own "projects" have no service: "ENG".
- "extra_tools": from the list below. It always has a shell, file tools and memory, and with a repository also read_pr and create_pr. Add only what the task needs.
- "disallowed_tools": such as ["create_pr"] for one that must change nothing.
- "require": the tools that must succeed in every run.

Leave out what is not needed. Never invent a repository or a channel. If one is needed and nobody named it, answer {"question": "..."} instead.

Triggers:
- cron: "schedule" is five cron fields, and "timezone" an IANA name.
- webhook: a POST to its own address.
"##;

/// The system prompt.
pub fn guide() -> String {
    let mut guide = TASK.to_owned();
    for event in SERVICES.iter().flat_map(|service| service.events) {
        let _ =
            writeln!(guide, "- {}: {} Filters: {}", event.name, event.description, filters(event));
    }
    guide.push_str("\nEvery filter is a list of texts, but regex is one text and when is an object of lists.\n\nTools:\n");
    for (tool, purpose) in PURPOSES {
        let _ = writeln!(guide, "- {tool}: {purpose}");
    }
    guide
}

fn filters(event: &EventKind) -> String {
    let keys = event.filters.iter().map(|filter| match filter {
        Filter::Channels => "channels",
        Filter::Projects => "projects",
        Filter::Paths => "paths",
        Filter::Base => "base",
        Filter::Branches => "branches",
        Filter::Authors => "authors",
        Filter::Labels => "labels",
        Filter::Text => "keywords, regex",
    });
    let facts = event.facts.iter().map(|(fact, values)| match values {
        [] => format!("when.{fact}"),
        values => format!("when.{fact} ({})", values.join("|")),
    });
    keys.map(str::to_owned).chain(facts).collect::<Vec<_>>().join(", ")
}

pub fn request(description: &str, context: &str) -> String {
    let request = format!("Draft an automation for this:\n\n{description}");
    match context.trim() {
        "" => request,
        context => {
            format!("{request}\n\nBackground:\n{}", untrusted("the user's machine", context))
        }
    }
}

pub fn refusal(problems: &Problems) -> String {
    format!("The server refused that:\n{problems}\n\nAnswer with the whole object again, mended.")
}

/// The first JSON object that begins a line, whatever prose or fences stand around it.
pub fn object_in(answer: &str) -> Result<Map<String, Value>, Problems> {
    let answer = answer.trim_start();
    let start = answer.find("\n{").filter(|_| !answer.starts_with('{')).or(answer.find('{'));
    let mut objects = serde_json::Deserializer::from_str(&answer[start.unwrap_or(0)..]).into_iter();
    match objects.next() {
        Some(Ok(object)) => Ok(object),
        Some(Err(error)) => {
            Err(Problem::new("", format!("the answer is no JSON object: {error}")).into())
        }
        None => Err(Problem::new("", "the answer is empty").into()),
    }
}
