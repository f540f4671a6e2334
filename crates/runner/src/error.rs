//! Why a run could not start, or could not be recorded. Any other failure is its outcome.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use drover_agent::LogError;
use drover_config::ConfigError;
use drover_model::ModelError;
use drover_protocol::AgentId;
use drover_sandbox::SandboxError;
use drover_store::StoreError;
use drover_workspace::{CloudError, WorkspaceError};

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the run's log cannot be written: {0}")]
    Log(LogError),
    #[error("cannot work in {}: {cause}", path.display())]
    Workspace { path: PathBuf, cause: io::Error },
    #[error("cannot lock {}: {cause}", path.display())]
    Lock { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Checkout(#[from] WorkspaceError),
    #[error(transparent)]
    Cloud(#[from] CloudError),
    #[error(transparent)]
    Bot(#[from] drover_bot::HostError),
    #[error("the agent's owner may no longer use {0}")]
    NotGranted(String),
    #[error("the workspace was not ready after {0:?}")]
    SlowSetup(Duration),
    #[error("the set-up in {} {how}:\n{output}", file.display())]
    Setup { file: PathBuf, how: String, output: String },
    #[error("interrupted before any agent started")]
    Interrupted,
    #[error(transparent)]
    UnknownTool(#[from] drover_protocol::UnknownTool),
    #[error("{} has hooks, and is not trusted to run them", .0.display())]
    UntrustedHooks(PathBuf),
    #[error("the prompt is empty")]
    EmptyPrompt,
    #[error("agent {0} finished its last run, so there is nothing to go on with")]
    NothingToResume(AgentId),
    #[error("agent {0} belongs to a server")]
    OnServer(AgentId),
    #[error("a limit in dollars cannot be kept: the price of {0} is not known")]
    Unpriced(String),
    #[error("the prompt holds an image, and {0} does not take images")]
    NoImages(String),
}

impl RunError {
    pub fn help(&self) -> Option<String> {
        Some(match self {
            Self::Config(error) => return error.help(),
            Self::Model(error) => return error.help(),
            Self::Bot(error) => return error.help(),
            Self::Sandbox(error) => return error.help(),
            Self::Store(error) => return error.help(),
            Self::Checkout(error) => return error.help(),
            Self::Setup { .. } => "Mend that step, or pass --skip-worktree-setup.".to_owned(),
            Self::Cloud(error) => return error.help(),
            Self::NotGranted(_) => "An admin can allow it with `drover user grant`.".to_owned(),
            Self::SlowSetup(_) => "Raise `setup_timeout` under [server] in config.toml.".to_owned(),
            Self::Interrupted => return None,
            Self::UnknownTool(error) => return error.help(),
            Self::UntrustedHooks(_) => "Review them with `drover trust` in that folder. Or set \
                 `local.trust`: true applies its files to this agent, and false runs without them."
                .to_owned(),
            Self::OnServer(_) => "Add --cloud, or bring it here with `drover pull`.".to_owned(),
            Self::Log(_) => "Check that the disk is not full, then resume the agent.".to_owned(),
            Self::Workspace { .. } => "Choose an existing folder with --cwd.".to_owned(),
            Self::Lock { .. } => "Set DROVER_HOME to a folder that you can write to.".to_owned(),
            Self::EmptyPrompt | Self::NothingToResume(_) => {
                "Say what the agent should do, as an argument or on standard input.".to_owned()
            }
            Self::Unpriced(model) => format!(
                "Add `price = {{ input = 3.0, output = 15.0 }}`, with its dollars a million \
                 tokens, under [models.{model:?}] in config.toml; or limit tokens with --max-tokens."
            ),
            Self::NoImages(model) => format!(
                "Choose another --model, or set `images = true` under [models.{model:?}] in \
                 config.toml."
            ),
        })
    }

    /// Whether the request or the settings are at fault.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Store(error) => {
                matches!(error, StoreError::NoSuchAgent(_) | StoreError::AmbiguousAgent(_))
            }
            Self::Sandbox(_) | Self::Bot(_) | Self::Log(_) | Self::Lock { .. } => false,
            Self::Checkout(error) => error.is_usage(),
            Self::Cloud(_) | Self::Setup { .. } | Self::Interrupted => false,
            _ => true,
        }
    }
}

/// By the system's words or SQLite's, since git and other programs pass on no more than words.
pub(crate) fn tells_of_full_disk(error: &impl Display) -> bool {
    let said = error.to_string();
    said.contains("No space left on device") || said.contains("database or disk is full")
}
