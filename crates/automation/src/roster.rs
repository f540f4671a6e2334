//! Keeps this process's index of the bots in step with the store, whichever process changes them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use drover_bot::Bot;
use drover_store::{Signal, StoreError};

use crate::AutomationError;
use crate::automations::Inbox;
use crate::hitch::is_passing;
use crate::index::{Index, Listener};

/// A front may die between saving a bot and telling of it.
const LOOK_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Roster {
    index: RwLock<Index>,
    /// The number of the last change that the index holds.
    seen: AtomicU64,
    /// Or an older revision could be put into the index after a newer one.
    loading: tokio::sync::Mutex<()>,
}

impl Roster {
    pub(crate) fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// For schedules and channels, which no request or delivery brings up to date.
pub(crate) async fn follow(inbox: Inbox) {
    let mut signals = inbox.store().signals();
    loop {
        if let Err(error) = inbox.catch_up().await {
            tracing::error!(%error, "cannot read the changes to the bots");
        }
        let changed = async {
            while !matches!(signals.next().await, Signal::BotChanged(_) | Signal::Missed) {}
        };
        let _ = tokio::time::timeout(LOOK_EVERY, changed).await;
    }
}

impl Inbox {
    /// For a request, which may follow a save through another front at once.
    pub(crate) async fn current(&self, bot: &str) -> Result<Arc<Listener>, AutomationError> {
        self.catch_up().await?;
        self.index().bot(bot).cloned().ok_or_else(|| AutomationError::NoSuchBot(bot.to_owned()))
    }

    pub(crate) async fn load_bots(&self) -> Result<(), StoreError> {
        let last = self.store().bot_changes(0).await?.pop();
        for record in self.store().bots().await? {
            self.load(&record.name).await?;
        }
        self.roster.seen.store(last.map_or(0, |(number, _)| number), Ordering::Release);
        Ok(())
    }

    /// Afterwards the index holds every change that was stored before the call.
    pub(crate) async fn catch_up(&self) -> Result<(), StoreError> {
        let seen = &self.roster.seen;
        let changes = || self.store().bot_changes(seen.load(Ordering::Acquire));
        if changes().await?.is_empty() {
            return Ok(());
        }
        let _alone = self.roster.loading.lock().await;
        for (number, name) in changes().await? {
            match self.load(&name).await {
                // Or one bot would hold up the deliveries of all.
                Err(error) if !is_passing(&error) => self.leave_out(&name, &error),
                loaded => loaded?,
            }
            seen.store(number, Ordering::Release);
        }
        Ok(())
    }

    async fn load(&self, name: &str) -> Result<(), StoreError> {
        let index = || self.roster.index.write().unwrap_or_else(PoisonError::into_inner);
        let Some(record) = self.store().bot(name).await? else {
            index().remove(name);
            return Ok(());
        };
        match self.store().bot_revision(name, record.revision).await {
            Err(error @ StoreError::Unreadable { .. }) => self.leave_out(name, &error),
            revision => {
                let (bot, config) = (Bot::from(revision?), self.engine.config());
                let listener = Listener::new(&record, &bot, config, self.connectors());
                index().insert(listener);
            }
        }
        Ok(())
    }

    fn leave_out(&self, bot: &str, error: &StoreError) {
        tracing::error!(bot, %error, "nothing will wake this bot");
        self.roster.index.write().unwrap_or_else(PoisonError::into_inner).remove(bot);
    }
}
