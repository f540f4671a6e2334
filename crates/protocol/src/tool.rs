//! What a tool offers and what it gives back.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Part, text_of};

/// A tool as it is described to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolResult {
    pub status: CallStatus,
    /// What the model is told.
    pub content: Vec<Part>,
    /// Facts for people and programs; the model never sees them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
}

impl ToolResult {
    pub fn new(status: CallStatus, text: impl Into<String>) -> Self {
        Self { status, content: vec![Part::text(text)], detail: None }
    }

    pub fn succeeded(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Succeeded, text)
    }

    pub fn failed(text: impl Into<String>) -> Self {
        Self::new(CallStatus::Failed, text)
    }

    #[must_use]
    pub fn with_detail(self, detail: Detail) -> Self {
        Self { detail: Some(detail), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.status != CallStatus::Succeeded
    }

    pub fn text(&self) -> String {
        text_of(&self.content)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    Succeeded,
    Failed,
    TimedOut,
    /// The gate did not let it run.
    Denied,
    /// The run stopped first. If the call had started, what it did is unknown.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Detail {
    /// A command that has ended, or with neither code nor signal, one that is still running.
    Command {
        exit_code: Option<i32>,
        signal: Option<i32>,
    },
    FileRead {
        path: String,
        size: u64,
        /// Unknown for a file too large to count.
        total_lines: Option<u64>,
        /// Whether the model was given only a part.
        partial: bool,
    },
    FilesChanged {
        changes: Vec<FileChange>,
    },
    Todos {
        todos: Vec<Todo>,
    },
    /// From here on the model is offered these tools too.
    ToolsLoaded {
        names: Vec<String>,
    },
    Subagent {
        name: String,
        /// Whether it is still working, and will report in a message.
        background: bool,
    },
    /// The result's image shows the browser or the desktop.
    Screenshot {
        /// Where it was saved, if it was.
        path: Option<String>,
    },
    /// The call would have written, and was recorded instead of made.
    Stubbed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChange {
    pub path: String,
    pub kind: ChangeKind,
    /// The hunks of a unified diff, cut short if long, and empty if the file is not text.
    pub diff: String,
    pub lines_added: u64,
    pub lines_removed: u64,
    /// The size afterwards, or for a deleted file, before.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
    Cancelled,
}
