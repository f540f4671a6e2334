//! What programs read on stdout: the formats of Cursor's headless CLI, converted from events.

mod stream;
mod tool_call;

use std::fmt::Write;
use std::io;

use clap::ValueEnum;
use drover_protocol::{AgentId, Branch, EventBody, Outcome, Update};
use drover_runner::RunReport;
use serde_json::{Value, json};

use self::stream::Stream;
use crate::error::{CliError, delivered};
use crate::terminal::write_stdout;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    StreamJson,
}

#[derive(Default)]
pub(crate) struct Output {
    format: Format,
    stream: Stream,
    /// All that the model has said in this run.
    said: String,
    pushed: Vec<Branch>,
    failure: Option<io::Error>,
}

impl Output {
    /// With `partial`, `stream-json` also carries text as it is written.
    pub(crate) fn new(format: Format, partial: bool) -> Self {
        Self { format, stream: Stream::new(partial), ..Self::default() }
    }

    pub(crate) fn is_text(&self) -> bool {
        self.format == Format::Text
    }

    /// Whether stdout has stopped taking what is written to it.
    pub(crate) fn is_broken(&self) -> bool {
        self.failure.is_some()
    }

    /// The latest push to each repository since this was last asked.
    pub(crate) fn take_pushed(&mut self) -> Vec<Branch> {
        std::mem::take(&mut self.pushed)
    }

    pub(crate) fn update(&mut self, agent: &AgentId, update: &Update) {
        if let Update::Event(event) = update
            && let (EventBody::ModelReplied { reply }, None) = (&event.body, &event.parent_call)
            && !self.is_text()
        {
            self.said.push_str(&reply.text());
        }
        if let Update::Event(event) = update
            && let EventBody::BranchPushed { branch } = &event.body
        {
            self.pushed.retain(|earlier| earlier.repo_url != branch.repo_url);
            self.pushed.push(branch.clone());
        }
        if self.format == Format::StreamJson
            && let Some(object) = self.stream.convert(update)
        {
            self.emit(agent, object);
        }
    }

    pub(crate) fn finish(&mut self, report: &RunReport) -> Result<(), CliError> {
        if self.is_text() {
            return Ok(());
        }
        let subtype = match report.outcome {
            Outcome::Finished { .. } => "success",
            Outcome::Error(_) => "error",
            Outcome::Cancelled => "cancelled",
        };
        let mut result = json!({
            "type": "result",
            "subtype": subtype,
            "is_error": subtype != "success",
            "duration_ms": report.duration.as_millis() as u64,
            "duration_api_ms": report.model_time.as_millis() as u64,
            "result": std::mem::take(&mut self.said),
            "request_id": report.run_id,
            "usage": report.spend.usage,
            "cost_usd": report.spend.cost_usd,
        });
        match &report.outcome {
            Outcome::Finished { answer } => result["answer"] = json!(answer),
            Outcome::Error(failure) => result["error"] = json!(failure),
            Outcome::Cancelled => {}
        }
        if report.agent_id.is_cloud() {
            result["branches"] = json!(self.pushed);
        }
        self.emit(&report.agent_id, result);
        delivered(self.failure.take().map_or(Ok(()), Err))
    }

    fn emit(&mut self, agent: &AgentId, mut object: Value) {
        if self.failure.is_none() {
            object["session_id"] = json!(agent);
            self.failure = write_stdout(&json_line(&object)).err();
        }
    }
}

pub(crate) fn print_json(value: &Value) -> Result<(), CliError> {
    delivered(write_stdout(&json_line(value)))
}

/// JSON on one line. Beyond what JSON requires, it escapes whatever a terminal would obey or a
/// reader would take for the end of the line.
pub(crate) fn json_line(value: &Value) -> String {
    let mut line = String::new();
    for character in value.to_string().chars() {
        match character {
            '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                let _ = write!(line, "\\u{:04x}", u32::from(character));
            }
            _ => line.push(character),
        }
    }
    line + "\n"
}
