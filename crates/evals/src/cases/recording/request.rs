//! A request to a model, in the form in which it is kept and compared.

use drover_bot::BOT_TOOLS;
use drover_model::Request;
use drover_protocol::{BUILTIN_TOOLS, Message, Part, ToolSpec};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::volatile;
use crate::cases::clip;

const MAX_DIFF_CHARACTERS: usize = 2000;

/// Lines, so that a change to a recording can be reviewed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Piece {
    pub what: String,
    pub lines: Vec<String>,
}

pub(super) struct Asked {
    /// The model's own earlier replies are not among them, as the recording decides those.
    pub pieces: Vec<Piece>,
    /// What was masked in them, in order.
    pub values: Vec<String>,
}

impl Asked {
    pub(super) fn of(request: &Request<'_>) -> Self {
        let mut asked = Self { pieces: Vec::new(), values: Vec::new() };
        asked.add("the instructions".into(), request.system);
        asked.add("the tools".into(), &request.tools.iter().map(describe).collect::<String>());
        let mut calls = Vec::new();
        for message in request.messages {
            match &**message {
                Message::User(parts) => asked.add("a message".into(), &text(parts)),
                Message::Assistant(reply) => calls.extend(reply.tool_calls()),
                Message::Tool { call_id, result } => {
                    let call = calls.iter().rfind(|call| call.id == *call_id);
                    let tool = call.map_or("a tool", |call| &call.name);
                    let what = if result.is_error() { "error" } else { "result" };
                    asked.add(format!("the {what} of {tool}"), &text(&result.content));
                }
            }
        }
        asked
    }

    fn add(&mut self, what: String, text: &str) {
        let masked = volatile::replace(text, |kind, value| {
            self.values.push(value.to_owned());
            format!("<{kind}>")
        });
        self.pieces.push(Piece { what, lines: masked.lines().map(str::to_owned).collect() });
    }
}

/// How many pieces the two begin with alike.
pub(super) fn shared(first: &[Piece], second: &[Piece]) -> usize {
    first.iter().zip(second).take_while(|(first, second)| first == second).count()
}

/// The first thing that is not as it was.
pub(super) fn difference(recorded: &[Piece], now: &[Piece]) -> String {
    let at = shared(recorded, now);
    let (heading, old, new) = match (recorded.get(at), now.get(at)) {
        (Some(old), Some(new)) if old.what == new.what => {
            (format!("{} changed", new.what), &old.lines[..], &new.lines[..])
        }
        (Some(old), Some(new)) => {
            (format!("{} is now {}", old.what, new.what), &old.lines[..], &new.lines[..])
        }
        (None, Some(new)) => (format!("{} is new", new.what), &[][..], &new.lines[..]),
        (Some(old), None) => (format!("{} is gone", old.what), &old.lines[..], &[][..]),
        (None, None) => return "the model is asked the same thing once more".to_owned(),
    };
    let [old, new] = [old, new].map(|it| it.iter().map(|it| format!("{it}\n")).collect::<String>());
    let diff = similar::TextDiff::from_lines(&old, &new);
    let diff = diff.unified_diff().context_radius(1).to_string();
    let lines: Vec<_> = diff.lines().filter(|line| !line.starts_with("@@")).collect();
    format!("{heading}:\n{}", clip(&lines.join("\n"), MAX_DIFF_CHARACTERS))
}

/// Drover's own tools go by their names alone, so that their wording may change with its version.
fn describe(ToolSpec { name, description, parameters }: &ToolSpec) -> String {
    // Whether it is there depends on what the machine has installed.
    if name == "load_tools" {
        return String::new();
    }
    match BUILTIN_TOOLS.contains(&name.as_str()) || BOT_TOOLS.contains(&name.as_str()) {
        true => format!("{name}\n"),
        false => format!("{name}: {description}\n{name} takes {parameters}\n"),
    }
}

fn text(parts: &[Part]) -> String {
    let part = |part: &Part| match part {
        Part::Text { text } => text.clone(),
        // In decimals, which are not masked.
        Part::Image(image) => format!("[image {:?}]", &Sha256::digest(&image.data)[..8]),
    };
    parts.iter().map(part).collect::<Vec<_>>().join("\n")
}
