//! Describes one tool call and its result.

use std::time::Duration;

use drover_protocol::{
    CallId, CallStatus, ChangeKind, Detail, FileChange, Todo, TodoStatus, ToolResult,
};
use serde_json::Value;

use super::{diff, units};
use crate::terminal::{ACCENT, BAD, BOLD, DIM, GOOD, Line, PLAIN};

/// Less time than this is not worth a mention.
const NOTABLE: Duration = Duration::from_secs(1);
/// How the last lines of a result begin that only repeat for the model what the notes say.
const TOLD_IN_NOTES: [&str; 4] =
    ["[Exit code ", "[No output.]", "[Ended by signal ", "[The command was interrupted"];

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub tool: String,
    /// The command, path or pattern that it works on.
    pub subject: String,
    /// The number of the subagent that it starts.
    pub subagent: Option<usize>,
}

/// How much of a long output or diff is shown.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub output_lines: usize,
    pub diff_lines: usize,
    pub rich: bool,
}

impl Call {
    pub(super) fn new(tool: &str, arguments: &Value) -> Self {
        let text = |key| arguments[key].as_str();
        let subject = match tool {
            "shell" => text("command").map(str::to_owned),
            "read" | "write" | "edit" | "delete" => text("path").map(str::to_owned),
            "ls" => Some(text("path").unwrap_or(".").to_owned()),
            "grep" | "glob" => text("pattern").map(|pattern| match text("path").or(text("glob")) {
                Some(place) => format!("{pattern} in {place}"),
                None => pattern.to_owned(),
            }),
            "job" => {
                let id = text("id").map_or_else(|| arguments["id"].to_string(), str::to_owned);
                Some(if arguments["stop"] == true { format!("stop {id}") } else { id })
            }
            "apply_patch" => text("patch").map(patched_files),
            "task" => text("prompt").map(|prompt| {
                let words: Vec<_> = prompt.split_whitespace().collect();
                format!("{}: {}", text("subagent").unwrap_or("general"), words.join(" "))
            }),
            "skill" => text("name").map(str::to_owned),
            "web_fetch" => text("url").map(str::to_owned),
            "browser" | "computer" => {
                let words = ["action", "url", "ref", "key", "text", "path"].map(text);
                Some(words.into_iter().flatten().collect::<Vec<_>>().join(" "))
            }
            "todo" => Some(String::new()),
            _ => None,
        };
        let subject = subject.unwrap_or_else(|| arguments.to_string());
        Self { tool: tool.to_owned(), subject: subject.trim().to_owned(), subagent: None }
    }

    pub(super) fn name(&self) -> String {
        self.subagent.map_or_else(|| self.tool.clone(), |number| format!("{} #{number}", self.tool))
    }

    /// The subject on one line.
    pub(super) fn headline(&self) -> Line {
        match self.subject.split_once('\n') {
            Some((first, _)) => Line::of(PLAIN, first.trim_end()).and(DIM, " …"),
            None => Line::of(PLAIN, &self.subject),
        }
    }

    /// A few words each on how it went.
    pub(super) fn notes(&self, result: &ToolResult, took: Duration) -> Vec<Line> {
        let note = |text: String| Line::of(DIM, text);
        let outcome = match (result.status, &result.detail) {
            (CallStatus::TimedOut, _) => Some(Line::of(BAD, "timed out")),
            (CallStatus::Denied, _) => Some(Line::of(BAD, "denied")),
            (CallStatus::Interrupted, _) => Some(Line::of(BAD, "interrupted")),
            (_, Some(Detail::Command { exit_code, signal })) => match (exit_code, signal) {
                (Some(0), _) => None,
                (Some(code), _) => Some(Line::of(BAD, format!("exit {code}"))),
                (None, Some(signal)) => Some(Line::of(BAD, format!("signal {signal}"))),
                (None, None) => Some(note("still running".to_owned())),
            },
            (_, Some(Detail::FileRead { total_lines, partial, .. })) => {
                let lines = units::counted(file_text(result).lines().count(), "line");
                match total_lines {
                    Some(total) if *partial => Some(note(format!("{lines} of {total}"))),
                    Some(_) => Some(note(lines)),
                    None => None,
                }
            }
            (_, Some(Detail::FilesChanged { changes })) => Some(counts(changes)),
            _ => None,
        };
        outcome.into_iter().chain((took >= NOTABLE).then(|| note(units::duration(took)))).collect()
    }

    /// The output, diff or list that goes below the call.
    pub(super) fn body(&self, result: &ToolResult, room: Room) -> Vec<Line> {
        match &result.detail {
            Some(Detail::FilesChanged { changes }) => {
                changes.iter().flat_map(|it| change_lines(it, changes.len() > 1, room)).collect()
            }
            Some(Detail::Todos { todos }) => todos.iter().map(|it| todo_line(it, room)).collect(),
            None if result.status == CallStatus::Interrupted => Vec::new(),
            _ if !result.is_error() && self.only_looks() => Vec::new(),
            _ => {
                let text = result.text();
                let gutter = Line::of(DIM, if room.rich { "│ " } else { "" });
                let mut lines: Vec<_> = text.trim_end().lines().collect();
                lines.pop_if(|last| TOLD_IN_NOTES.iter().any(|start| last.starts_with(start)));
                let head = room.output_lines / 3;
                let lines = abridged(&lines, head, room.output_lines - head, |it| output_line(it));
                lines.iter().map(|line| gutter.clone().then(line)).collect()
            }
        }
    }

    fn only_looks(&self) -> bool {
        matches!(self.tool.as_str(), "read" | "ls" | "grep" | "glob" | "skill")
    }
}

/// What the events of a subagent that `call` starts have as their parent.
pub(super) fn path_of(parent: Option<&CallId>, call: &CallId) -> CallId {
    parent.map_or_else(|| call.clone(), |parent| CallId::new(format!("{parent}/{call}")))
}

/// The lines that `read` gave, without their numbers.
pub(crate) fn file_text(result: &ToolResult) -> String {
    let text = result.text();
    let numbered = text.split('\n').filter_map(|line| line.split_once('\t'));
    let numbered = numbered.filter(|(number, _)| number.trim().parse::<u64>().is_ok());
    numbered.flat_map(|(_, line)| [line, "\n"]).collect()
}

/// A line of a command's output, without its colours or the progress that it drew over.
pub(super) fn output_line(text: &str) -> Line {
    let text = text.trim_end_matches('\r');
    let mut pieces = text.rsplit('\r').next().unwrap_or(text).split("\x1b[");
    let first = Line::of(DIM, pieces.next().unwrap_or_default());
    pieces.fold(first, |line, piece| {
        let rest = piece.trim_start_matches(|it| matches!(it, '0'..='9' | ';' | ':' | '?'));
        line.and(DIM, rest.strip_prefix(|it: char| it.is_ascii_alphabetic()).unwrap_or(rest))
    })
}

/// The first `head` and last `tail` of `items`, and between them how many are left out.
pub(super) fn abridged<T>(
    items: &[T],
    head: usize,
    tail: usize,
    show: impl Fn(&T) -> Line,
) -> Vec<Line> {
    let left_out = items.len().saturating_sub(head).saturating_sub(tail);
    if left_out <= 1 {
        return items.iter().map(show).collect();
    }
    let gap = Line::of(DIM.italic(), format!("... {left_out} more lines"));
    let (head, tail) = (&items[..head], &items[head + left_out..]);
    head.iter().map(&show).chain([gap]).chain(tail.iter().map(&show)).collect()
}

fn patched_files(patch: &str) -> String {
    let paths = patch.lines().filter_map(|line| line.strip_prefix("*** ")?.split_once(" File: "));
    paths.map(|(_, path)| path.trim()).collect::<Vec<_>>().join(", ")
}

fn counts(changes: &[FileChange]) -> Line {
    let added: u64 = changes.iter().map(|change| change.lines_added).sum();
    let removed: u64 = changes.iter().map(|change| change.lines_removed).sum();
    Line::of(GOOD, format!("+{added}")).and(PLAIN, " ").and(BAD, format!("-{removed}"))
}

fn change_lines(change: &FileChange, named: bool, room: Room) -> Vec<Line> {
    let (kind, lines) = match change.kind {
        ChangeKind::Deleted => (" (deleted)", Vec::new()),
        kind => {
            let show = if room.rich { diff::numbered } else { diff::patch_lines };
            (if kind == ChangeKind::Created { " (new)" } else { "" }, show(&change.diff))
        }
    };
    let name = named.then(|| Line::of(BOLD, &change.path).and(DIM, kind));
    name.into_iter().chain(abridged(&lines, room.diff_lines, 0, Line::clone)).collect()
}

fn todo_line(todo: &Todo, room: Room) -> Line {
    let (rich, plain, style) = match todo.status {
        TodoStatus::Pending => ("○", "[ ]", PLAIN),
        TodoStatus::InProgress => ("◐", "[>]", ACCENT),
        TodoStatus::Completed => ("●", "[x]", DIM),
        TodoStatus::Cancelled => ("×", "[-]", DIM.strikethrough()),
    };
    Line::of(style, format!("{} {}", if room.rich { rich } else { plain }, todo.content))
}
