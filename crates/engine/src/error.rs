use std::io;
use std::path::PathBuf;

use drover_protocol::RunId;
use drover_runner::Rejection;
use drover_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Rejected(#[from] Rejection),
    #[error("too many of this user's runs are waiting already")]
    QueueFull,
    #[error("{0} has ended")]
    NotCancellable(RunId),
    #[error("another server is using {}", .0.display())]
    HomeInUse(PathBuf),
    #[error("cannot lock {}: {cause}", path.display())]
    Lock { path: PathBuf, cause: io::Error },
    #[error("cannot use Temporal at {url}: {cause}")]
    Temporal { url: String, cause: String },
    #[error(transparent)]
    Config(#[from] drover_config::ConfigError),
    #[error("config.toml has no [cluster] table")]
    NotACluster,
    #[error("this build of Drover cannot be part of a cluster")]
    NotBuiltForCluster,
    #[error("{0}")]
    Internal(String),
}

impl EngineError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Store(error) => return error.help(),
            Self::Config(error) => return error.help(),
            Self::Temporal { .. } => {
                "Check `temporal_url` and `temporal_namespace` under [cluster] in config.toml."
            }
            Self::NotACluster => "Add one. On a single machine, `drover serve` does all the work.",
            Self::NotBuiltForCluster => "Install it again, with `--features cluster`.",
            Self::QueueFull => "Try again when some have started.",
            Self::HomeInUse(_) => "Stop that server, or give this one another DROVER_HOME.",
            Self::Lock { .. } => "Set DROVER_HOME to a folder that you can write to.",
            _ => return None,
        };
        Some(help.to_owned())
    }
}
