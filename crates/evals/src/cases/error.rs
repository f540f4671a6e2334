//! Why evals cannot be run, or one case cannot go on.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use drover_bot::{HostError, Problems};
use drover_config::ConfigError;

#[derive(Debug, thiserror::Error)]
pub enum EvalError {
    /// The bot or one of its eval files is wrong.
    #[error(transparent)]
    Invalid(#[from] Problems),
    #[error(transparent)]
    Model(#[from] ConfigError),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error("there are no evals in {}", .0.display())]
    NoEvals(PathBuf),
    #[error("no eval matches {wanted}")]
    NoMatch { wanted: String, similar: Option<String> },
    #[error("cannot write {}: {cause}", file.display())]
    Unwritable { file: PathBuf, cause: io::Error },
}

impl EvalError {
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Invalid(_) | Self::Unwritable { .. } => None,
            Self::Model(error) => {
                let help = error.help().unwrap_or_default();
                Some(format!("{help}\nWith --replay, recorded replies stand in for the model."))
            }
            Self::Host(error) => error.help(),
            Self::NoEvals(_) => {
                Some("Write a case in evals/NAME.eval.toml or evals/NAME.eval.ts.".into())
            }
            Self::NoMatch { similar: Some(similar), .. } => {
                Some(format!("Did you mean `{similar}`?"))
            }
            Self::NoMatch { .. } => Some("`drover eval --list` shows the ids and tags.".into()),
        }
    }
}

/// Ends a case before its last step. Each holds what its author is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Failed(String),
    Skipped(String),
}

impl Stop {
    pub(crate) fn with_help(error: &dyn Display, help: Option<String>) -> Self {
        Self::Failed(help.map_or_else(|| error.to_string(), |help| format!("{error}. {help}")))
    }
}

impl<E: Display> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}
