//! Takes the turns of a TOML case, and holds each against what is expected of it.

use serde_json::{Value, json};

use super::expectation::{Assertion, Expectation};
use crate::cases::error::Stop;
use crate::cases::fixture::{Delivery, Tree};
use crate::cases::judge::Question;
use crate::cases::results::{Check, Severity};
use crate::cases::scene::Scene;
use crate::cases::turn::{ToolCall, Turn};
use crate::cases::{clip, text_of};

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(super) action: Action,
    /// Each with its line.
    pub(super) expected: Vec<(Expectation, Option<usize>)>,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Send(String, Option<Tree>),
    Deliver(Delivery),
    Respond { approved: bool },
}

/// A call, an event or a write, as matchers see it.
struct Seen {
    name: String,
    fields: Value,
    event: Option<u64>,
}

pub(crate) async fn take(steps: &[Step], scene: &Scene) -> Result<(), Stop> {
    for Step { action, expected } in steps {
        let turn = match action {
            Action::Send(text, files) => {
                let files = files.as_ref().map(|it| it.texts(scene.project())).transpose()?;
                scene.send(text.clone(), files.unwrap_or_default()).await?
            }
            Action::Deliver(delivery) => scene.deliver(delivery).await?,
            Action::Respond { approved } => scene.respond(*approved).await?,
        };
        let says_how_it_ends = |(it, _): &(Expectation, _)| {
            matches!(it.assertion, Assertion::Succeeded(_) | Assertion::Ignored(true))
        };
        if !expected.iter().any(says_how_it_ends) {
            let check = Check { name: "succeeded".into(), ..succeeded(&turn, true) };
            scene.note(Check { turn: Some(turn.index), ..check });
        }
        for (expectation, line) in expected {
            let Expectation { name, severity, threshold, .. } = expectation.clone();
            let found = match expectation.assertion.rubric() {
                Some((rubric, expected)) => {
                    let (expected, input) = (expected.to_owned(), turn.input.clone());
                    let question = Question { rubric, expected, input, output: turn.output() };
                    let grade = scene.grade(&question, None).await?;
                    Check { score: grade.score, message: grade.reason, ..Check::default() }
                }
                None => expectation.hold(&turn),
            };
            let (turn, line) = (Some(turn.index), *line);
            let mentions = expectation.assertion.mentions();
            scene.note(Check { name, severity, threshold, turn, line, mentions, ..found });
        }
    }
    Ok(())
}

impl Expectation {
    fn hold(&self, turn: &Turn) -> Check {
        let calls = || turn.tool_calls.iter().map(|call| of_call(call, &call.name));
        let events = || {
            turn.events.iter().map(|event| Seen {
                name: text_of(&event["type"]),
                fields: json!({ "data": event["data"] }),
                event: event["index"].as_u64(),
            })
        };
        let writes = || turn.writes.iter().map(|write| of_data(&write["type"], write));
        let reply = || format!("the reply was {:?}", clip(&turn.message, 500));
        match &self.assertion {
            Assertion::Succeeded(wanted) => succeeded(turn, *wanted),
            Assertion::Ignored(wanted) => outcome(turn.ignored.is_some() == *wanted, turn.ending()),
            Assertion::Reply(it) => outcome(it.accepts(&turn.message.as_str().into()), reply()),
            Assertion::SimilarTo(text) => {
                Check { score: similarity(text, &turn.message), ..outcome(false, reply()) }
            }
            Assertion::CalledTool(name) => self.present(name, calls()),
            Assertion::NotCalledTool(name) => self.absent(name, calls()),
            Assertion::ToolOrder(names) => in_order(names, calls()),
            Assertion::UsedNoTools(wanted) => none_of(calls(), *wanted),
            Assertion::MaxToolCalls(most) => {
                let count = turn.tool_calls.len();
                outcome(count <= *most, format!("there were {count}"))
            }
            Assertion::NoFailedActions(wanted) => {
                none_of(calls().filter(|call| call.fields["status"] == "failed"), *wanted)
            }
            Assertion::LoadedSkill(name) => {
                let loads = turn.tool_calls.iter().filter_map(|it| Some(of_call(it, it.skill()?)));
                self.present(name, loads)
            }
            Assertion::CalledSubagent(name) => {
                let all = turn.tool_calls.iter().filter_map(|it| Some(of_call(it, it.subagent()?)));
                self.present(name, all)
            }
            Assertion::TaggedArtifact(kind) => {
                let all = turn.artifacts.iter().map(|it| of_data(&it["kind"], &it["data"]));
                self.present(kind, all)
            }
            Assertion::Event(kind) => self.present(kind, events()),
            Assertion::NotEvent(kind) => self.absent(kind, events()),
            Assertion::EventOrder(kinds) => in_order(kinds, events()),
            Assertion::Wrote(kind) => self.present(kind, writes()),
            Assertion::NotWrote(kind) => self.absent(kind, writes()),
            Assertion::WroteNothing(wanted) => none_of(writes(), *wanted),
            Assertion::ClosedQa(_)
            | Assertion::Factuality(_)
            | Assertion::Summarizes(_)
            | Assertion::Sql(_) => outcome(false, "it needs a judge".into()),
        }
    }

    fn matches(&self, name: &str, seen: &Seen) -> bool {
        seen.name == name && self.fields.iter().all(|(key, it)| it.accepts(&seen.fields[key]))
    }

    fn present(&self, name: &str, all: impl Iterator<Item = Seen>) -> Check {
        let all: Vec<_> = all.collect();
        let count = all.iter().filter(|seen| self.matches(name, seen)).count();
        let passed = self.count.as_ref().map_or(count > 0, |it| it.accepts(&count.into()));
        let Some(nearest) = all.iter().rfind(|seen| seen.name == name) else {
            return outcome(passed, format!("found {}", names(&all)));
        };
        let shown = self
            .fields
            .iter()
            .map(|(key, it)| format!("{key} {}", it.relevant(&nearest.fields[key])));
        let message = match count {
            0 => format!("the last had {}", clip(&shown.collect::<Vec<_>>().join(", "), 1000)),
            count => format!("{count} matched"),
        };
        Check { event: nearest.event, ..outcome(passed, message) }
    }

    fn absent(&self, name: &str, all: impl Iterator<Item = Seen>) -> Check {
        none_of(all.filter(|seen| self.matches(name, seen)), true)
    }
}

fn of_call(call: &ToolCall, name: &str) -> Seen {
    let fields = json!({ "input": call.input, "output": call.output, "status": call.status });
    Seen { name: name.to_owned(), fields, event: Some(call.event) }
}

fn of_data(name: &Value, data: &Value) -> Seen {
    Seen { name: text_of(name), fields: json!({ "data": data }), event: None }
}

fn outcome(passed: bool, message: String) -> Check {
    Check { score: f64::from(passed), message, severity: Severity::Gate, ..Check::default() }
}

fn succeeded(turn: &Turn, wanted: bool) -> Check {
    outcome(turn.ok == wanted, turn.ending())
}

fn none_of(all: impl Iterator<Item = Seen>, wanted: bool) -> Check {
    let all: Vec<_> = all.collect();
    let event = all.first().and_then(|seen| seen.event);
    Check { event, ..outcome(all.is_empty() == wanted, format!("found {}", names(&all))) }
}

fn in_order(wanted: &[String], all: impl Iterator<Item = Seen>) -> Check {
    let all: Vec<_> = all.collect();
    let mut rest = all.iter();
    let passed = wanted.iter().all(|name| rest.any(|seen| seen.name == *name));
    outcome(passed, format!("found {}", names(&all)))
}

fn names(all: &[Seen]) -> String {
    let names: Vec<_> = all.iter().map(|seen| seen.name.as_str()).collect();
    if names.is_empty() { "none".to_owned() } else { clip(&names.join(", "), 500) }
}

/// One less the edit distance, as a share of the longer text.
fn similarity(first: &str, second: &str) -> f64 {
    let [first, second] = [first, second].map(|it| it.chars().collect::<Vec<_>>());
    let mut row: Vec<_> = (0..=second.len()).collect();
    for (done, one) in first.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (at, other) in second.iter().enumerate() {
            let cost = (diagonal + usize::from(one != other)).min(row[at].min(row[at + 1]) + 1);
            diagonal = std::mem::replace(&mut row[at + 1], cost);
        }
    }
    1.0 - row[second.len()] as f64 / first.len().max(second.len()).max(1) as f64
}
