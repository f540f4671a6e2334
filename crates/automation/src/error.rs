use std::sync::Arc;

use drover_connectors::Refusal;
use drover_engine::EngineError;
use drover_store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum AutomationError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// A whole batch of deliveries shares the cause.
    #[error("the delivery was not stored: {0}")]
    NotStored(Arc<StoreError>),
    #[error("the inbox has stopped")]
    Stopped,
    #[error("this server is not set up for that service")]
    NoSuchService,
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("there is no automation `{0}`")]
    NoSuchBot(String),
    #[error("`{0}` is disabled")]
    Disabled(String),
    #[error("this Idempotency-Key was used for a different request")]
    KeyReused,
}

impl AutomationError {
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Store(error) => return error.help(),
            Self::Engine(error) => return error.help(),
            Self::NotStored(_) => "The server's disk may be full. Send it again later.",
            Self::NoSuchService => "Give it a table in config.toml, such as [github] or [slack].",
            Self::NoSuchBot(_) => "`drover automation list` shows them.",
            Self::Disabled(_) => "`drover automation enable` turns it on.",
            Self::Stopped | Self::Refused(_) | Self::KeyReused => return None,
        };
        Some(help.to_owned())
    }
}
