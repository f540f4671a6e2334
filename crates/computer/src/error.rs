use drover_sandbox::{FileError, SandboxError};

/// In words that a model or a person can act on.
#[derive(Debug, thiserror::Error)]
pub enum ComputerError {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    TimedOut(String),
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

impl ComputerError {
    pub fn help(&self) -> Option<String> {
        match self {
            Self::Sandbox(error) => error.help(),
            Self::Failed(_) | Self::TimedOut(_) => None,
        }
    }
}

impl From<FileError> for ComputerError {
    fn from(error: FileError) -> Self {
        match error {
            FileError::Sandbox(error) => error.into(),
            other => Self::Failed(other.to_string()),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, ComputerError>;

pub(crate) fn failed(text: impl Into<String>) -> ComputerError {
    ComputerError::Failed(text.into())
}
