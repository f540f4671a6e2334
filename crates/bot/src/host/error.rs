use std::fmt;
use std::time::Duration;

use drover_sandbox::SandboxError;
use serde::{Deserialize, Serialize};

/// What either side answers a request with, if it cannot meet it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(default)]
pub struct Failure {
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl Failure {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), ..Self::default() }
    }

    #[must_use]
    pub fn with_code(self, code: &str) -> Self {
        Self { code: Some(code.to_owned()), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(formatter, "{file}:{}: ", self.line.unwrap_or(1))?;
        }
        formatter.write_str(&self.message)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error(transparent)]
    Failed(#[from] Failure),
    /// It says how.
    #[error("the bot's process {0}")]
    Died(String),
    #[error("the bot's code gave no answer within {0:?}")]
    TimedOut(Duration),
    #[error("the bot's code gave an answer that cannot be read: {0}")]
    Garbled(String),
    #[error("a bot with TypeScript needs Node 20 or newer, and {0}")]
    NoNode(String),
    #[error("the bot's process cannot start: {0}")]
    Start(String),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Store(#[from] drover_store::StoreError),
}

impl HostError {
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Died(_) | Self::TimedOut(_) => {
                Some("`drover logs` shows what it printed.".into())
            }
            Self::NoNode(_) => Some("Put it on PATH, or set DROVER_NODE to its path.".into()),
            Self::Sandbox(error) => error.help(),
            Self::Store(error) => error.help(),
            Self::Failed(_) | Self::Garbled(_) | Self::Start(_) => None,
        }
    }
}

impl From<std::io::Error> for HostError {
    fn from(error: std::io::Error) -> Self {
        Self::Start(error.to_string())
    }
}
