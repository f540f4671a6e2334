//! Copies a bot's log to the store, where every process finds it and a restart does not lose it.

use std::sync::Arc;
use std::time::Duration;

use drover_store::{Store, StoreError};
use tokio::sync::Mutex;
use tokio::task::AbortHandle;

use super::BotLog;

/// Code that prints without pause loses lines, and does not keep the database busy.
const LEAST_PAUSE: Duration = Duration::from_millis(100);
const BYTES_A_MILLISECOND: usize = 1000;
const AFTER_A_FAILURE: Duration = Duration::from_secs(2);

pub(super) struct Scribe {
    store: Store,
    bot: String,
    log: BotLog,
    /// The index of the last line that has been copied.
    copied: Mutex<u64>,
}

/// The scribe works until this is dropped.
pub(super) struct Working(pub Arc<Scribe>, AbortHandle);

impl Scribe {
    pub(super) fn start(store: &Store, bot: &str, log: &BotLog) -> Working {
        let (store, bot, log) = (store.clone(), bot.to_owned(), log.clone());
        let scribe = Arc::new(Self { store, bot, log, copied: Mutex::new(0) });
        Working(Arc::clone(&scribe), tokio::spawn(scribe.work()).abort_handle())
    }

    /// Gives the number of bytes that were new.
    pub(super) async fn catch_up(&self) -> Result<usize, StoreError> {
        let mut copied = self.copied.lock().await;
        let lines = self.log.after(*copied);
        if let Some(last) = lines.last() {
            self.store.add_to_bot_log(&self.bot, &lines).await?;
            *copied = last.index;
        }
        Ok(lines.iter().map(|line| line.text.len()).sum())
    }

    async fn work(self: Arc<Self>) {
        loop {
            let copied = *self.copied.lock().await;
            self.log.changed(copied).await;
            let pause = match self.catch_up().await {
                Ok(bytes) => Duration::from_millis((bytes / BYTES_A_MILLISECOND) as u64),
                Err(cause) => {
                    tracing::debug!(bot = self.bot, %cause, "cannot save a bot's log yet");
                    AFTER_A_FAILURE
                }
            };
            tokio::time::sleep(pause.max(LEAST_PAUSE)).await;
        }
    }
}

impl Drop for Working {
    fn drop(&mut self) {
        self.1.abort();
    }
}
