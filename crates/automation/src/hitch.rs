//! Why a delivery did not get on, and when to try again.

use std::time::Duration;

use drover_connectors::ServiceError;
use drover_engine::EngineError;
use drover_runner::Rejection;
use drover_store::{StoreError, outlast};

use crate::error::with_help;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A service is not believed if it asks for more.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub(crate) enum Hitch {
    /// A service or the database is failing.
    Passing {
        cause: String,
        retry_after: Option<Duration>,
    },
    Lasting(String),
}

pub(crate) struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Backoff {
    pub(crate) async fn wait(&mut self, at_least: Option<Duration>) {
        tokio::time::sleep(self.0.max(at_least.unwrap_or_default()).min(LONGEST_WAIT)).await;
        self.0 = LONGEST_PAUSE.min(self.0 * 2);
    }
}

impl Hitch {
    pub(crate) fn passing(cause: impl ToString) -> Self {
        Self::Passing { cause: cause.to_string(), retry_after: None }
    }

    fn lasting(cause: impl ToString, help: Option<String>) -> Self {
        Self::Lasting(with_help(cause, help))
    }
}

/// Whether the fault is the store's or this process's, and not that of what was asked.
pub(crate) fn is_passing(error: &StoreError) -> bool {
    error.is_unavailable() || matches!(error, StoreError::Database(_) | StoreError::TermEnded)
}

/// For a step that can be taken twice, and without which its stage cannot go on.
pub(crate) async fn persist<T, Step>(task: &str, mut step: impl FnMut() -> Step) -> T
where
    Step: Future<Output = Result<T, StoreError>>,
{
    let mut backoff = Backoff::default();
    loop {
        match outlast(&mut step).await {
            Ok(done) => return done,
            Err(error) => tracing::error!(%error, "cannot {task}; trying again"),
        }
        backoff.wait(None).await;
    }
}

/// Runs `work` in a task of its own, so that a fault on one delivery holds up no other.
pub(crate) async fn contained<T: Send + 'static>(
    work: impl Future<Output = Result<T, Hitch>> + Send + 'static,
) -> Result<T, Hitch> {
    // Unlike a bare task, a set stops its work when it is dropped.
    let mut alone = tokio::task::JoinSet::new();
    alone.spawn(work);
    match alone.join_next().await {
        Some(Ok(result)) => result,
        Some(Err(fault)) if fault.is_panic() => {
            Err(Hitch::lasting("the server failed on it", None))
        }
        _ => Err(Hitch::passing("the server is stopping")),
    }
}

impl From<ServiceError> for Hitch {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::Unavailable { cause, retry_after } => {
                Self::Passing { cause, retry_after }
            }
            ServiceError::Uncertain(cause) => Self::Passing { cause, retry_after: None },
            ServiceError::Rejected { message, help } => Self::lasting(message, help),
        }
    }
}

impl From<StoreError> for Hitch {
    fn from(error: StoreError) -> Self {
        match is_passing(&error) {
            true => Self::passing(error),
            false => Self::lasting(&error, error.help()),
        }
    }
}

impl From<EngineError> for Hitch {
    fn from(error: EngineError) -> Self {
        match error {
            EngineError::Store(error) | EngineError::Rejected(Rejection::Store(error)) => {
                error.into()
            }
            EngineError::Temporal { .. } => Self::passing(error),
            _ => Self::lasting(&error, error.help()),
        }
    }
}
