use std::sync::Arc;

use drover_bot::RegistryError;
use drover_connectors::Refusal;
use drover_engine::EngineError;
use drover_protocol::DeliveryId;
use drover_runner::Rejection;
use drover_store::{Fate, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum AutomationError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Registry(#[from] RegistryError),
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
    #[error("the bot has no {0}")]
    NoSuchPart(String),
    #[error("the route's handler did not answer")]
    RouteFailed,
    #[error("{0}")]
    BadMessage(String),
    #[error("the session takes no more messages")]
    SessionOver,
    #[error("no run was started: {reason}")]
    NotRun { fate: Fate, reason: String },
    #[error("{0} is stored, and still waits for its run")]
    StillWaiting(DeliveryId),
}

impl AutomationError {
    /// Whether something that the cluster needs is away, so that the request can be made again.
    pub fn is_unavailable(&self) -> bool {
        match self {
            Self::Store(error)
            | Self::Registry(RegistryError::Store(error))
            | Self::Engine(
                EngineError::Store(error) | EngineError::Rejected(Rejection::Store(error)),
            ) => error.is_unavailable(),
            Self::NotStored(error) => error.is_unavailable(),
            Self::Engine(EngineError::Temporal { .. }) => true,
            _ => false,
        }
    }

    pub fn help(&self) -> Option<String> {
        let help = match self {
            Self::Store(error) => return error.help(),
            Self::Engine(error) => return error.help(),
            Self::Registry(error) => return error.help(),
            Self::NotStored(error) if error.is_unavailable() => "Send it again later.",
            Self::NotStored(_) => "The server's disk may be full. Send it again later.",
            Self::NoSuchService => "Give it a table in config.toml, such as [github] or [slack].",
            Self::NoSuchBot(_) => "`drover automation list` shows them.",
            Self::NoSuchPart(_) => "`drover info` shows what its folder declares.",
            Self::RouteFailed => "The bot's log says why: `drover logs`.",
            Self::Disabled(_) => "`drover automation enable` turns it on.",
            Self::SessionOver => "It was a task, or is archived or replaced. Start another.",
            Self::StillWaiting(_) => {
                "Its bot may be paused, or the queue full. Do not send it again."
            }
            Self::BadMessage(_) | Self::NotRun { .. } => return None,
            Self::Stopped | Self::Refused(_) | Self::KeyReused => return None,
        };
        Some(help.to_owned())
    }
}

/// For a reader who is given only one text.
pub(crate) fn with_help(cause: impl ToString, help: Option<String>) -> String {
    [cause.to_string()].into_iter().chain(help).collect::<Vec<_>>().join(". ")
}
