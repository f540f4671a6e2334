//! The inbox's life, and what the stages of a delivery share.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, Weak};
use std::time::Duration;

use drover_bot::Bot;
use drover_connectors::Connectors;
use drover_engine::Engine;
use drover_protocol::DeliveryId;
use drover_store::{Fate, Store, StoreError};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::index::{Index, Listener};
use crate::intake::Intake;
use crate::lanes::Lanes;
use crate::stats::Stats;
use crate::{AutomationError, Mode, cron, launch, lock, sink, sorting};

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Automations(pub(crate) Inbox);

#[derive(Clone)]
pub(crate) struct Inbox(Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub mode: Mode,
    pub intake: Intake,
    pub lanes: Lanes,
    pub stats: Mutex<Stats>,
    /// Told when a waiting delivery may have become ready.
    pub ready: Notify,
    /// Told when there may be a question to put to a bot's code.
    pub asked: Notify,
    index: RwLock<Index>,
    /// Or an older revision could be put into the index after a newer one.
    reloading: tokio::sync::Mutex<()>,
    draining: CancellationToken,
}

impl Automations {
    /// Takes up every delivery that was stored and not dealt with, and the ticks that are due.
    pub async fn start(engine: Engine) -> Result<Self, AutomationError> {
        Self::start_as(engine, Mode::Serve).await
    }

    pub async fn start_as(engine: Engine, mode: Mode) -> Result<Self, AutomationError> {
        engine.store().reopen_deliveries().await?;
        let automations = Self(Inbox(Arc::new(Shared {
            intake: Intake::start(engine.store().clone()),
            lanes: Lanes::default(),
            stats: Mutex::default(),
            ready: Notify::new(),
            asked: Notify::new(),
            index: RwLock::default(),
            reloading: tokio::sync::Mutex::default(),
            draining: CancellationToken::new(),
            mode,
            engine,
        })));
        automations.reload_all().await?;

        let inbox = &automations.0;
        crate::code::start(inbox);
        inbox.spawn(sorting::run(inbox.clone()));
        inbox.spawn(launch::run(inbox.clone()));
        if mode == Mode::Serve {
            inbox.spawn(cron::run(inbox.clone(), Timestamp::now()));
        }
        inbox.spawn(sweep(inbox.clone()));
        for connector in inbox.connectors().iter().filter(|_| !mode.is_trial()) {
            inbox.spawn(sink::listen(inbox.clone(), Arc::clone(connector)));
        }
        Ok(automations)
    }

    /// Takes note that a bot was saved, enabled, disabled or deleted.
    pub async fn reload(&self, name: &str) -> Result<(), AutomationError> {
        let (inbox, _alone) = (&self.0, self.0.reloading.lock().await);
        let Some(record) = inbox.store().bot(name).await? else {
            inbox.index.write().unwrap_or_else(PoisonError::into_inner).remove(name);
            return self.drop_backlog(name, None, "the bot was deleted").await.map(drop);
        };
        let bot = Bot::from(inbox.store().bot_revision(name, record.revision).await?);
        let listener = Listener::new(&record, &bot, inbox.engine.config(), inbox.connectors());
        inbox.index.write().unwrap_or_else(PoisonError::into_inner).insert(listener);
        Ok(())
    }

    pub async fn reload_all(&self) -> Result<(), AutomationError> {
        for record in self.0.store().bots().await? {
            match self.reload(&record.name).await {
                Err(AutomationError::Store(error @ StoreError::Unreadable { .. })) => {
                    tracing::error!(bot = record.name, %error, "nothing will wake this bot");
                }
                reloaded => reloaded?,
            }
        }
        Ok(())
    }

    /// Drops what the bot has accepted and is not working on, or one delivery of it. Says how many.
    pub async fn drop_backlog(
        &self,
        bot: &str,
        only: Option<&DeliveryId>,
        reason: &str,
    ) -> Result<usize, AutomationError> {
        let (dropped, runs) = self.0.store().drop_backlog(bot, only, reason).await?;
        lock(&self.0.stats).count(Fate::Dropped, dropped);
        for (agent, run) in runs {
            self.0.engine.interrupt(&agent, &run).await?;
        }
        Ok(dropped)
    }

    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    pub fn stats(&self) -> Stats {
        lock(&self.0.stats).clone()
    }

    /// Stops listening, ticking and routing. What still arrives is stored for the next start.
    pub fn drain(&self) {
        self.0.draining.cancel();
    }
}

impl Inbox {
    pub(crate) fn downgrade(&self) -> Weak<Shared> {
        Arc::downgrade(&self.0)
    }

    pub(crate) fn upgrade(shared: &Weak<Shared>) -> Option<Self> {
        shared.upgrade().map(Self)
    }
}

impl Deref for Inbox {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Shared {
    pub(crate) fn store(&self) -> &Store {
        self.engine.store()
    }

    pub(crate) fn connectors(&self) -> &Connectors {
        self.engine.connectors()
    }

    pub(crate) fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// A drain drops the work wherever it is, so each of its steps must be one transaction.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.draining.clone().run_until_cancelled_owned(work));
    }
}

async fn sweep(inbox: Inbox) {
    let Some(retention) = inbox.engine.config().automations().delivery_retention else { return };
    loop {
        let before = Timestamp::now().checked_sub(retention).unwrap_or(Timestamp::UNIX_EPOCH);
        match inbox.store().prune_deliveries(before).await {
            Ok(0) => {}
            Ok(_) => continue,
            Err(error) => tracing::error!(%error, "cannot delete old deliveries"),
        }
        tokio::time::sleep((retention / 4).clamp(Duration::from_secs(1), LONGEST_SWEEP_PAUSE))
            .await;
    }
}
