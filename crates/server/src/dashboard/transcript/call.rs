//! A tool call with its result.

use std::time::Duration;

use drover_protocol::{CallId, CallStatus, Detail, TodoStatus, ToolResult};
use serde_json::Value;

use super::entry::Room;
use crate::dashboard::{Html, diff, show};

/// The arguments that say what a call is about, the most telling first.
const SUBJECTS: [&str; 9] =
    ["command", "pattern", "path", "url", "prompt", "query", "action", "name", "body"];
const HEADLINE_CHARACTERS: usize = 200;
const MAX_FILES: usize = 20;

pub(super) struct Call {
    pub id: CallId,
    pub tool: String,
    pub headline: String,
    /// Empty if the headline says it all.
    pub arguments: String,
    /// What the events of the subagent that it has started have as their parent.
    pub thread: Option<CallId>,
    pub has_started: bool,
    pub has_ended: bool,
    /// How it went wrong.
    pub trouble: Option<String>,
    pub remarks: Vec<String>,
    pub output: String,
    pub patches: Vec<(String, Html)>,
    /// How many lines it has added and removed.
    pub counts: Option<(u64, u64)>,
    /// Each with the name of its status.
    pub todos: Vec<(&'static str, String)>,
    pub images: Vec<String>,
}

impl Call {
    pub(super) fn new(id: &CallId, tool: &str, parent: Option<&CallId>) -> Self {
        let path = || parent.map_or_else(|| id.clone(), |it| CallId::new(format!("{it}/{id}")));
        Self {
            id: id.clone(),
            tool: tool.to_owned(),
            headline: String::new(),
            arguments: String::new(),
            thread: (tool == "task").then(path),
            has_started: false,
            has_ended: false,
            trouble: None,
            remarks: Vec::new(),
            output: String::new(),
            patches: Vec::new(),
            counts: None,
            todos: Vec::new(),
            images: Vec::new(),
        }
    }

    pub(super) fn set_arguments(&mut self, arguments: &Value, room: &mut Room) {
        self.headline = headline(arguments);
        let only =
            arguments.as_object().filter(|all| all.len() == 1).and_then(|it| it.values().next());
        let text = match only.unwrap_or(arguments) {
            Value::String(text) => text.clone(),
            _ => format!("{arguments:#}"),
        };
        room.little(&text).clone_into(&mut self.arguments);
    }

    pub(super) fn finish(&mut self, result: &ToolResult, took: Duration, room: &mut Room) {
        self.has_ended = true;
        self.trouble = match (result.status, &result.detail) {
            (CallStatus::TimedOut, _) => Some("timed out".to_owned()),
            (CallStatus::Denied, _) => Some("denied".to_owned()),
            (CallStatus::Interrupted, _) => Some("interrupted".to_owned()),
            (_, Some(Detail::Command { exit_code: Some(code), .. })) if *code != 0 => {
                Some(format!("exit {code}"))
            }
            (_, Some(Detail::Command { signal: Some(signal), .. })) => {
                Some(format!("signal {signal}"))
            }
            (CallStatus::Failed, _) => Some("failed".to_owned()),
            (CallStatus::Succeeded, _) => None,
        };
        match &result.detail {
            Some(Detail::FilesChanged { changes }) => {
                let added = changes.iter().map(|change| change.lines_added).sum();
                self.counts = Some((added, changes.iter().map(|it| it.lines_removed).sum()));
                let shown = room.some_of(changes, MAX_FILES).iter().map(|change| {
                    (
                        change.path.clone(),
                        diff::highlighted(&change.path, room.little(&change.diff)),
                    )
                });
                self.patches = shown.collect();
                if self.headline.is_empty() {
                    self.headline = changes.first().map(|it| it.path.clone()).unwrap_or_default();
                }
                self.arguments.clear();
            }
            Some(Detail::Todos { todos }) => {
                self.todos = todos.iter().map(|it| (name(it.status), it.content.clone())).collect();
                let done = todos.iter().filter(|it| it.status == TodoStatus::Completed).count();
                self.headline = format!("{done} of {} done", todos.len());
                self.arguments.clear();
            }
            _ => room.little(&without_escapes(&result.text())).clone_into(&mut self.output),
        }
        let remark = match result.detail {
            Some(Detail::Stubbed) => Some("recorded only"),
            Some(Detail::Subagent { background: true, .. }) => Some("in the background"),
            _ => None,
        };
        self.remarks.extend(remark.map(str::to_owned));
        self.remarks.extend((took.as_secs() > 0).then(|| show::duration(took)));
    }

    pub(super) fn icon(&self) -> &'static str {
        match self.tool.as_str() {
            "shell" | "job" => "terminal",
            "read" | "ls" => "file",
            "write" | "edit" | "delete" | "apply_patch" => "edit",
            "grep" | "glob" => "search",
            "task" => "agent",
            "todo" => "list",
            "skill" | "memory" => "book",
            "web_fetch" | "browser" => "globe",
            _ => "plug",
        }
    }
}

/// What a call is about, on one line.
pub(super) fn headline(arguments: &Value) -> String {
    let subject = SUBJECTS.iter().find_map(|key| arguments[key].as_str()).unwrap_or_default();
    one_line(subject)
}

pub(super) fn one_line(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(HEADLINE_CHARACTERS)];
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    if start.len() < text.len() { line + "…" } else { line }
}

/// What a command has printed, without its colours or the progress that it drew over.
pub(super) fn without_escapes(text: &str) -> String {
    let lines = text.lines().map(|line| {
        let last = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default();
        let mut pieces = last.split("\x1b[");
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |line, piece| {
            line + piece.split_once(|it: char| it.is_ascii_alphabetic()).map_or(piece, |it| it.1)
        })
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn name(status: TodoStatus) -> &'static str {
    match status {
        TodoStatus::Pending => "pending",
        TodoStatus::InProgress => "started",
        TodoStatus::Completed => "done",
        TodoStatus::Cancelled => "cancelled",
    }
}
