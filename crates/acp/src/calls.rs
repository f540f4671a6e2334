//! Tool calls and their results, as an editor shows them.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    Diff, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, ToolCall, ToolCallContent,
    ToolCallLocation, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use drover_protocol::{ChangeKind, Detail, FileChange, Part, Todo, TodoStatus, ToolResult, fenced};
use serde_json::Value;

use crate::content::block;

pub(crate) fn requested(id: String, tool: &str, arguments: &Value, workspace: &Path) -> ToolCall {
    let (kind, verb, subject) = match tool {
        "shell" => (ToolKind::Execute, "", "command"),
        "job" => (ToolKind::Execute, "Check on a command", ""),
        "read" => (ToolKind::Read, "Read", "path"),
        "skill" => (ToolKind::Read, "Load the skill", "name"),
        "ls" => (ToolKind::Search, "List", "path"),
        "grep" => (ToolKind::Search, "Search for", "pattern"),
        "glob" => (ToolKind::Search, "Find", "pattern"),
        "edit" => (ToolKind::Edit, "Edit", "path"),
        "write" => (ToolKind::Edit, "Write", "path"),
        "apply_patch" => (ToolKind::Edit, "Apply a patch", ""),
        "delete" => (ToolKind::Delete, "Delete", "path"),
        "web_fetch" => (ToolKind::Fetch, "Fetch", "url"),
        "todo" => (ToolKind::Think, "Update the plan", ""),
        "task" => (ToolKind::Think, "Delegate:", "prompt"),
        other => (ToolKind::Other, other, ""),
    };
    let subject = arguments[subject].as_str().unwrap_or_default();
    // A person approves a command by its title, so that one is never cut.
    let subject =
        if tool == "shell" { subject } else { subject.lines().next().unwrap_or_default() };
    let title = format!("{verb} {subject}").trim().to_owned();
    let path = arguments["path"].as_str().filter(|_| kind != ToolKind::Other);
    ToolCall::new(id, if title.is_empty() { tool.to_owned() } else { title })
        .kind(kind)
        .locations(
            path.map(|path| ToolCallLocation::new(workspace.join(path))).into_iter().collect(),
        )
        .raw_input(arguments.clone())
}

pub(crate) fn finished(result: &ToolResult, workspace: &Path) -> ToolCallUpdateFields {
    let status = if result.is_error() { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
    let shown = |part: &Part| match part {
        Part::Text { text } => verbatim(text),
        image => block(image).into(),
    };
    let content: Vec<_> = match &result.detail {
        Some(Detail::FilesChanged { changes }) => {
            changes.iter().flat_map(|change| diffs(change, workspace)).collect()
        }
        _ => result.content.iter().map(shown).collect(),
    };
    ToolCallUpdateFields::new().status(status).content(content)
}

/// Editors read text as Markdown.
pub(crate) fn verbatim(text: &str) -> ToolCallContent {
    fenced(text.trim_end_matches('\n')).into()
}

/// One for each hunk: the log holds those, and not the whole file.
fn diffs(change: &FileChange, workspace: &Path) -> Vec<ToolCallContent> {
    let (mut hunks, mut last, mut changed) = (Vec::<[String; 2]>::new(), ' ', 0);
    for line in change.diff.split_inclusive('\n') {
        let mut rest = line.chars();
        let (Some(mark), rest) = (rest.next(), rest.as_str()) else { continue };
        if mark == '@' {
            hunks.push(Default::default());
        }
        for (side, own) in hunks.last_mut().into_iter().flatten().zip(['-', '+']) {
            if [' ', own].contains(&mark) {
                side.push_str(rest);
            } else if mark == '\\' && [' ', own].contains(&last) {
                side.pop();
            }
        }
        changed += u64::from(matches!(mark, '+' | '-'));
        last = mark;
    }
    let FileChange { path, lines_added, lines_removed, .. } = change;
    let is_whole = !hunks.is_empty() && changed == lines_added + lines_removed;
    let remark =
        format!("Not all of the change to {path} is shown (+{lines_added} -{lines_removed}).");
    let diffs = hunks.into_iter().map(|[old, new]| {
        let old = Some(old).filter(|_| change.kind != ChangeKind::Created);
        Diff::new(workspace.join(path), new).old_text(old).into()
    });
    diffs.chain((!is_whole).then(|| verbatim(&remark))).collect()
}

pub(crate) fn plan(todos: &[Todo]) -> Plan {
    let entries = todos.iter().filter_map(|todo| {
        let status = match todo.status {
            TodoStatus::Pending => PlanEntryStatus::Pending,
            TodoStatus::InProgress => PlanEntryStatus::InProgress,
            TodoStatus::Completed => PlanEntryStatus::Completed,
            TodoStatus::Cancelled => return None,
        };
        Some(PlanEntry::new(&todo.content, PlanEntryPriority::Medium, status))
    });
    Plan::new(entries.collect())
}
