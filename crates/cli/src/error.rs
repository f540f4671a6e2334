//! How a command fails, and the status that it exits with.

use std::fmt::Display;
use std::io;

use drover_automation::AutomationError;
use drover_bot::{Problems, RegistryError};
use drover_config::ConfigError;
use drover_engine::EngineError;
use drover_protocol::Outcome;
use drover_runner::RunError;
use drover_sandbox::SandboxError;
use drover_store::StoreError;
use drover_workspace::{CloudError, WorkspaceError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Interrupted = 130,
}

impl Exit {
    pub(crate) fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Finished { .. } => Self::Done,
            Outcome::Error(_) => Self::Failed,
            Outcome::Cancelled => Self::Interrupted,
        }
    }
}

/// Every crate's typed error ends up as one of these, to be shown.
#[derive(Clone, Debug)]
pub(crate) struct CliError {
    pub exit: Exit,
    pub message: String,
    /// What to do next.
    pub help: Option<String>,
}

impl CliError {
    pub(crate) fn usage(message: impl Display, help: impl Into<String>) -> Self {
        Self { exit: Exit::Usage, message: message.to_string(), help: Some(help.into()) }
    }

    pub(crate) fn failed(message: impl Display, help: impl Into<String>) -> Self {
        Self { exit: Exit::Failed, ..Self::usage(message, help) }
    }

    /// `action` goes on from "cannot".
    pub(crate) fn io(action: &str, cause: &io::Error) -> Self {
        Self { exit: Exit::Failed, message: format!("cannot {action}: {cause}"), help: None }
    }
}

/// Judges a write to stdout. A reader that has left, as `head` does, wanted no more.
pub(crate) fn delivered(written: io::Result<()>) -> Result<(), CliError> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(CliError::io("write to stdout", &error))
        }
        _ => Ok(()),
    }
}

impl From<ConfigError> for CliError {
    fn from(error: ConfigError) -> Self {
        Self { exit: Exit::Usage, message: error.to_string(), help: error.help() }
    }
}

impl From<StoreError> for CliError {
    fn from(error: StoreError) -> Self {
        let mistyped = matches!(error, StoreError::NoSuchAgent(_) | StoreError::AmbiguousAgent(_));
        let exit = if mistyped { Exit::Usage } else { Exit::Failed };
        Self { exit, message: error.to_string(), help: error.help() }
    }
}

impl From<EngineError> for CliError {
    fn from(error: EngineError) -> Self {
        let exit = match error {
            EngineError::Config(_) | EngineError::NotACluster | EngineError::NotBuiltForCluster => {
                Exit::Usage
            }
            _ => Exit::Failed,
        };
        Self { exit, message: error.to_string(), help: error.help() }
    }
}

impl From<Problems> for CliError {
    fn from(problems: Problems) -> Self {
        Self { exit: Exit::Usage, message: problems.to_string(), help: None }
    }
}

impl From<RegistryError> for CliError {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Refused(problems) => problems.into(),
            error => Self { exit: Exit::Failed, message: error.to_string(), help: error.help() },
        }
    }
}

impl From<AutomationError> for CliError {
    fn from(error: AutomationError) -> Self {
        match error {
            AutomationError::Registry(error) => error.into(),
            error => Self { exit: Exit::Failed, message: error.to_string(), help: error.help() },
        }
    }
}

impl From<RunError> for CliError {
    fn from(error: RunError) -> Self {
        let exit = match error {
            RunError::Interrupted => Exit::Interrupted,
            _ if error.is_usage() => Exit::Usage,
            _ => Exit::Failed,
        };
        Self { exit, message: error.to_string(), help: error.help() }
    }
}

impl From<WorkspaceError> for CliError {
    fn from(error: WorkspaceError) -> Self {
        RunError::from(error).into()
    }
}

impl From<CloudError> for CliError {
    fn from(error: CloudError) -> Self {
        RunError::from(error).into()
    }
}

impl From<SandboxError> for CliError {
    fn from(error: SandboxError) -> Self {
        RunError::from(error).into()
    }
}
