//! What the gate needs of a tool.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use drover_protocol::{CallId, Decision, Delta, EventBody, ToolResult, ToolSpec};
use drover_sandbox::{FileError, Sandbox, SandboxError};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::conversation::OpenCall;
use crate::{Agent, Halt};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// Whether it changes nothing. Such calls run side by side, and in read-only modes.
    fn is_read_only(&self) -> bool;

    /// Whether a call that an earlier attempt began is made again, instead of being reported as
    /// interrupted. The tool must then know it by [`CallContext::serial`], and do nothing twice.
    fn is_resumable(&self) -> bool {
        false
    }

    /// Whether this call waits for a person, whatever the run mode allows.
    async fn needs_approval(&self, _arguments: &Value) -> Result<bool, ToolError> {
        Ok(false)
    }

    /// What a call would do, for hooks and rules to judge. It fails on invalid arguments.
    fn actions(&self, arguments: &Value) -> Result<Vec<Action>, ToolError>;

    async fn call(
        &self,
        arguments: &Value,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError>;
}

/// Tools that come from outside, and may change during a run.
pub trait ToolSource: Send + Sync {
    /// The same `Arc` for as long as they are unchanged.
    fn tools(&self) -> Arc<[Arc<dyn Tool>]>;

    /// What the system prompt should say about them.
    fn instructions(&self) -> Option<String> {
        None
    }
}

/// Paths are as the model gave them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Command {
        line: String,
        outside_sandbox: bool,
    },
    Read {
        path: String,
    },
    /// Lists or searches what is below `path`.
    Search {
        path: String,
    },
    Write {
        path: String,
    },
    Delete {
        path: String,
    },
    Fetch {
        host: String,
    },
    Mcp {
        server: String,
        tool: String,
        peer: McpPeer,
    },
    Delegate {
        subagent: String,
        prompt: String,
    },
}

/// How an MCP server is reached, free of secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum McpPeer {
    Command(String),
    Url(String),
}

impl Action {
    pub(crate) fn path(&self) -> Option<&str> {
        match self {
            Self::Read { path }
            | Self::Search { path }
            | Self::Write { path }
            | Self::Delete { path } => Some(path),
            _ => None,
        }
    }
}

pub struct CallContext<'a> {
    pub(crate) agent: &'a Agent,
    pub(crate) call: &'a OpenCall,
    pub(crate) serial: u64,
    pub(crate) attached: &'a Mutex<Vec<EventBody>>,
}

impl CallContext<'_> {
    pub fn id(&self) -> &CallId {
        &self.call.id
    }

    /// The same in every attempt, and unlike that of any other call of the agent or its subagents.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The decision that let the call run, if it needed one.
    pub fn approval(&self) -> Option<Decision> {
        let calls = self.agent.journal.conversation().open_calls();
        calls.into_iter().find(|call| call.id == self.call.id)?.decision
    }

    /// Has `event` stored in the same write as the call's result.
    pub fn attach(&self, event: EventBody) {
        crate::lock(self.attached).push(event);
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.agent.sandbox
    }

    /// Once it is cancelled, a call has a moment to say what it did before it is dropped.
    pub fn cancel(&self) -> &CancellationToken {
        &self.agent.cancel
    }

    /// Shows output to whoever is watching. The result must hold it too.
    pub fn show_output(&self, text: &str) {
        let delta = Delta::CallOutput { call_id: self.id().clone(), text: text.to_owned() };
        self.agent.journal.stream(delta);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    /// The model is told, and can try something else.
    #[error("{0}")]
    Failed(String),
    /// No further call could work, so the run ends.
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl From<SandboxError> for ToolError {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Spawn { .. } => Self::Failed(error.to_string()),
            fatal => Self::Halt(fatal.into()),
        }
    }
}

impl From<FileError> for ToolError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Sandbox(error) => error.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}
