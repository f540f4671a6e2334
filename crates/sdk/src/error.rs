//! How a call fails.

use std::fmt::Display;

/// A call failed. A run that fails is no error: its [`RunResult`](crate::RunResult) says so.
///
/// ```
/// use drover_sdk::{Client, ErrorKind};
///
/// let error = Client::server("drover.example.com", "key").unwrap_err();
/// assert_eq!((error.kind(), error.code()), (ErrorKind::Configuration, "bad_url"));
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    code: String,
    message: String,
    help: Option<String>,
}

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Something in the call or the settings has to change: a binary, folder or model, say.
    Configuration,
    /// The key is not valid, or may not do this.
    Authentication,
    /// There is no such agent, run or artifact.
    NotFound,
    /// The agent is still at work on another run.
    Busy,
    /// One of the server's limits is reached for now.
    RateLimit,
    /// The server or the bridge could not be reached, or failed.
    Unavailable,
}

impl Error {
    /// Its kind.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// A stable name, such as `binary_not_found`, `folder_not_found` or `invalid_model`.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// What to do next.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Whether the same call may fare better later.
    pub fn is_retryable(&self) -> bool {
        matches!(self.kind, ErrorKind::RateLimit | ErrorKind::Unavailable)
            && self.code != Self::BRIDGE_EXITED
    }

    pub(crate) const BRIDGE_EXITED: &str = "bridge_exited";

    pub(crate) fn new(kind: ErrorKind, code: &str, message: impl Display) -> Self {
        Self { kind, code: code.to_owned(), message: message.to_string(), help: None }
    }

    pub(crate) fn configuration(code: &str, message: impl Display) -> Self {
        Self::new(ErrorKind::Configuration, code, message)
    }

    /// Told by its innermost cause, as the outer ones say only that a request failed.
    pub(crate) fn lost(peer: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last();
        let message = format!("cannot reach {peer}: {}", cause.unwrap_or(error));
        Self::new(ErrorKind::Unavailable, "connection_failed", message)
    }

    pub(crate) fn refusal(status: u16, code: &str, message: impl Display) -> Self {
        let kind = match (status, code) {
            (_, "agent_busy") => ErrorKind::Busy,
            (_, "agent_not_found" | "run_not_found" | "artifact_not_found") => ErrorKind::NotFound,
            (_, "feature_unavailable") => ErrorKind::Configuration,
            (401 | 403, _) => ErrorKind::Authentication,
            (429, _) => ErrorKind::RateLimit,
            (408 | 500.., _) => ErrorKind::Unavailable,
            _ => ErrorKind::Configuration,
        };
        Self::new(kind, code, message)
    }

    pub(crate) fn with_help(self, help: Option<&str>) -> Self {
        Self { help: help.map(str::to_owned), ..self }
    }
}
