//! Why a delivery was refused, or a service did not do what it was asked.

use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    BadSignature(String),
    #[error("{0}")]
    Malformed(String),
}

/// No message holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ServiceError {
    /// It is down or rate-limiting, and certainly did nothing.
    #[error("{cause}")]
    Unavailable { cause: String, retry_after: Option<Duration> },
    /// The write may have been made. Look for it before trying again.
    #[error("{0}")]
    Uncertain(String),
    /// Asking again would not help.
    #[error("{message}")]
    Rejected { message: String, help: Option<String> },
}

impl ServiceError {
    pub fn rejected(message: impl Into<String>) -> Self {
        Self::Rejected { message: message.into(), help: None }
    }

    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::Unavailable { cause: cause.into(), retry_after: None }
    }

    /// Only a rejection takes it.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        match self {
            Self::Rejected { message, .. } => Self::Rejected { message, help: Some(help.into()) },
            other => other,
        }
    }

    pub fn help(&self) -> Option<String> {
        match self {
            Self::Rejected { help, .. } => help.clone(),
            Self::Unavailable { .. } | Self::Uncertain(_) => None,
        }
    }
}
