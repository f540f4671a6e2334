//! Why a server cannot be used.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use drover_config::{ConfigError, McpServer, Origin};
use drover_model::http::HttpError;
use drover_sandbox::SandboxError;
use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;

#[derive(Debug, thiserror::Error)]
#[error("the MCP server `{server}` {problem}")]
pub struct McpError {
    server: String,
    file: PathBuf,
    problem: Box<Problem>,
}

/// Each message goes on from the server's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("belongs to a repository that is not trusted")]
    Untrusted,
    #[error("is not set up: {0}")]
    Config(#[from] ConfigError),
    #[error("is not set up: {0}")]
    Invalid(String),
    #[error("cannot be started: {0}")]
    Sandbox(#[from] SandboxError),
    #[error("cannot be reached: {0}")]
    Client(#[from] HttpError),
    #[error("needs {host}, which is denied by {by}")]
    Denied { host: String, by: Box<Origin> },
    #[error("needs {0}, which is not on the locked list of allowed hosts")]
    Unlisted(String),
    #[error("needs {0}, a private address that the environment's allowed hosts do not name")]
    Private(String),
    #[error("refused access (HTTP {status})")]
    Unauthorized { status: u16, challenge: Option<String> },
    #[error("did not start within {0:?}")]
    Slow(Duration),
    #[error("did not answer within {0:?}")]
    Silent(Duration),
    #[error("answered with an error: {0}")]
    Rejected(String),
    #[error("failed: {0}")]
    Failed(String),
    #[error("has stopped")]
    Closed,
    #[error("{0}")]
    Ended(String),
    #[error("could not be logged in to: {0}")]
    Login(String),
    #[error("has a stored login that cannot be used: {0}")]
    Store(String),
    #[error("{problem}. Its last output:\n{output}")]
    WithOutput { problem: Box<Problem>, output: String },
}

impl McpError {
    pub(super) fn new(server: &McpServer, problem: Problem) -> Self {
        let (server, file) = (server.name.clone(), server.origin.file.clone());
        Self { server, file, problem: Box::new(problem) }
    }

    pub fn needs_login(&self) -> bool {
        matches!(self.problem.root(), Problem::Unauthorized { .. })
    }

    pub fn is_untrusted(&self) -> bool {
        matches!(*self.problem, Problem::Untrusted)
    }

    pub fn help(&self) -> Option<String> {
        let (name, file) = (shell_word(&self.server), self.file.display());
        Some(match self.problem.root() {
            Problem::Config(error) => return error.help(),
            Problem::Client(error) => return error.help(),
            Problem::Untrusted => format!("Read {file}, then pass --trust."),
            Problem::Unauthorized { .. } => format!(
                "Run `drover mcp login {name}` (for a server's runs, `drover account link mcp URL`), \
                 or correct its `headers` in {file}."
            ),
            Problem::Denied { .. } | Problem::Unlisted(_) | Problem::Private(_) => {
                format!("Change the network policy, or the server's `url` in {file}.")
            }
            Problem::Slow(_) | Problem::Silent(_) => {
                format!("If it needs longer, raise its `timeout` in {file}.")
            }
            Problem::Login(_) => format!(
                "Try again. If it does not register clients, add `auth` with a CLIENT_ID in {file}."
            ),
            Problem::Store(_) => format!("Run `drover mcp login {name}` to replace it."),
            _ => format!("Check its entry in {file}, then try `drover mcp list`."),
        })
    }
}

impl Problem {
    /// The whole chain of causes, as libraries keep the useful part at its end.
    pub(super) fn causes(error: &(dyn Error + 'static)) -> String {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |&error| error.source()) {
            let cause = cause.to_string();
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        text
    }

    pub(super) fn of_transport(error: &(dyn Error + 'static), challenge: Option<&str>) -> Self {
        // Only a pipe fails with a bare I/O error.
        if error.is::<std::io::Error>() {
            return Self::Closed;
        }
        let text = Self::causes(error);
        // Without a challenge, the library gives the status only as text.
        let has = |status| {
            text.contains(&format!("HTTP {status}")) || text.contains(&format!("({status} "))
        };
        let status = match challenge {
            Some(challenge) if challenge.contains("insufficient_scope") => 403,
            Some(_) => 401,
            None if has(401) => 401,
            None if has(403) => 403,
            None => return Self::Failed(text),
        };
        Self::Unauthorized { status, challenge: challenge.map(str::to_owned) }
    }

    pub(super) fn root(&self) -> &Self {
        if let Self::WithOutput { problem, .. } = self { problem } else { self }
    }
}

impl From<ClientInitializeError> for Problem {
    fn from(error: ClientInitializeError) -> Self {
        match &error {
            ClientInitializeError::TransportError { error: cause, .. } => {
                Self::of_transport(&*cause.error, error.auth_challenge())
            }
            ClientInitializeError::JsonRpcError(data) => Self::Rejected(data.message.to_string()),
            ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::Cancelled => {
                Self::Closed
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl From<ServiceError> for Problem {
    fn from(error: ServiceError) -> Self {
        match &error {
            ServiceError::TransportSend(cause) => {
                Self::of_transport(&*cause.error, error.auth_challenge())
            }
            ServiceError::McpError(data) => Self::Rejected(data.message.to_string()),
            ServiceError::TransportClosed => Self::Closed,
            _ => Self::Failed(error.to_string()),
        }
    }
}

fn shell_word(name: &str) -> String {
    if name.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it)) {
        return name.to_owned();
    }
    format!("'{}'", name.replace('\'', r"'\''"))
}
