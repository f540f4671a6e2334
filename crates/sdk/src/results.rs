//! What a caller gets back.

use std::time::Duration;

use serde_json::Value;

/// Something that happened in a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// The next piece of a reply.
    Text(String),
    /// The next piece of the model's reasoning.
    Thinking(String),
    /// The model asked for a tool.
    CallStarted(ToolCall),
    /// A tool's call ended.
    CallEnded(ToolCall),
    /// Something that the caller should know, such as a setting that was skipped, or that the run
    /// waits for approval.
    Warning(String),
}

/// One call of a tool, with the names and shapes of the HTTP API's `tool_call` event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The same at its start and at its end.
    pub id: String,
    /// Such as `run_terminal_cmd`, `read_file` or `edit`.
    pub name: String,
    /// Null if they were left out for their size.
    pub arguments: Value,
    /// `{"success": ..}` or `{"error": ..}`. Null before the end, or if left out for its size.
    pub result: Value,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunResult {
    /// Whether it finished.
    pub status: Status,
    /// The model's last reply. Empty unless the run finished.
    pub answer: String,
    /// `provider/model`, even if an alias was asked for.
    pub model: String,
    /// From when it was accepted.
    pub duration: Duration,
    /// Its subagents' tokens too.
    pub usage: Usage,
    /// What a server has pushed for the agent.
    pub branches: Vec<Branch>,
    /// Those of its events.
    pub warnings: Vec<String>,
}

/// The ways in which a run ends.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The model gave its answer.
    Finished,
    /// It could not go on.
    Failed(Failure),
    /// It was told to stop.
    Cancelled,
}

/// Why a run could not go on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// Such as `model`, `timeout`, `over_budget`, `setup` or `push`.
    pub code: String,
    /// The cause, and what to do about it.
    pub message: String,
}

/// Counts of tokens, none a part of another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Sent, and neither read from the cache nor written to it.
    pub input_tokens: u64,
    /// Written by the model, its reasoning too.
    pub output_tokens: u64,
    /// Read from the provider's cache.
    pub cache_read_tokens: u64,
    /// Written to the provider's cache.
    pub cache_write_tokens: u64,
}

impl Usage {
    /// The sum of all.
    pub fn total(&self) -> u64 {
        [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

/// A branch that a server pushed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// Its repository's address, without `https://`.
    pub repository: String,
    /// Such as `drover/fix-the-test-1a2b`.
    pub name: String,
}

/// A model that config.toml names.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Model {
    /// `provider/model`.
    pub id: String,
}

/// A file that an agent on a server left under `artifacts/`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Artifact {
    /// For [`Agent::download`](crate::Agent::download).
    pub path: String,
    /// In bytes.
    pub size: u64,
}
