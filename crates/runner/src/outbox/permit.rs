//! Keeps a keeper that was frozen from finishing, when it wakes, a write that its successor has made.
//!
//! The store's fence cannot stop a request. So each step of one needs a recent sight of the term,
//! and a new keeper looks for nothing until every sight of an earlier term is too old.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use drover_store::{Store, StoreError, outlast};

pub(super) const VALID_FOR: Duration = Duration::from_secs(3);

/// A moment at which the term had not ended. The monotonic clock stands still while a machine
/// sleeps, and the other can be set back, so both count.
pub(super) struct Permit(Instant, SystemTime);

impl Permit {
    /// Only good if the term is checked afterwards.
    pub(super) fn from_now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    /// Drives `work` for as long as the term by which `store` is fenced lasts.
    pub(super) async fn cover<T>(
        mut self,
        store: &Store,
        work: impl Future<Output = T>,
    ) -> Result<T, StoreError> {
        let mut work = pin!(work);
        loop {
            let done = poll_fn(|context| match self.is_valid() {
                true => work.as_mut().poll(context).map(Some),
                false => Poll::Ready(None),
            });
            if let Some(done) = done.await {
                return Ok(done);
            }
            self = Self::from_now();
            outlast(|| store.check_fence()).await?;
        }
    }

    fn is_valid(&self) -> bool {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default()) < VALID_FOR
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn after_a_freeze_a_write_goes_on_only_if_the_term_does() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).await.unwrap();
        let keeper = store.fenced(store.begin_term().await.unwrap());
        let old = || Permit(Instant::now(), SystemTime::now() - VALID_FOR);
        let sent = Cell::new(0);
        let send = || async { sent.set(sent.get() + 1) };

        old().cover(&keeper, send()).await.unwrap();
        store.begin_term().await.unwrap();
        assert!(matches!(old().cover(&keeper, send()).await, Err(StoreError::TermEnded)));
        assert_eq!(sent.get(), 1);
    }
}
