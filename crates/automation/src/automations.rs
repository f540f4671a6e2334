//! The inbox's life, and what the stages of a delivery share.

use std::ops::Deref;
use std::sync::{Arc, Mutex, RwLockReadGuard, Weak};

use drover_connectors::Connectors;
use drover_engine::{Engine, Role};
use drover_protocol::DeliveryId;
use drover_runner::CloudRunner;
use drover_store::{Fate, Signal, Store, Term};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::index::Index;
use crate::intake::Intake;
use crate::lanes::Turns;
use crate::roster::{self, Roster};
use crate::stats::Stats;
use crate::{AutomationError, Mode, duties, lock};

#[derive(Clone)]
pub struct Automations(pub(crate) Inbox);

/// The process's inbox, as a request, a term or an attempt uses it.
#[derive(Clone)]
pub(crate) struct Inbox {
    shared: Arc<Shared>,
    /// Fenced by the term or the attempt.
    pub runner: CloudRunner,
    pub term: Option<Term>,
    /// Stops what it has spawned.
    over: CancellationToken,
}

pub(crate) struct Shared {
    pub engine: Engine,
    pub mode: Mode,
    pub intake: Intake,
    pub turns: Turns,
    pub stats: Mutex<Stats>,
    pub roster: Roster,
    draining: CancellationToken,
    /// Each task that was spawned holds a receiver.
    tasks: watch::Sender<()>,
}

impl Automations {
    /// Whenever this process holds the duties, it takes up every delivery that was stored and not
    /// dealt with, and the ticks that are due. A worker only answers the tools of its runs.
    pub async fn start(engine: Engine) -> Result<Self, AutomationError> {
        Self::start_as(engine, Mode::Serve).await
    }

    pub(crate) async fn start_as(engine: Engine, mode: Mode) -> Result<Self, AutomationError> {
        let runner = engine.runner().clone();
        let shared = Shared {
            intake: Intake::start(engine.store().clone()),
            turns: Turns::default(),
            stats: Mutex::default(),
            roster: Roster::default(),
            draining: CancellationToken::new(),
            tasks: watch::Sender::new(()),
            mode,
            engine,
        };
        let inbox = Inbox::new(Arc::new(shared), runner);
        crate::code::serve_tools(&inbox);
        if !matches!(inbox.engine.role(), Role::Worker) {
            inbox.load_bots().await?;
            inbox.spawn(roster::follow(inbox.clone()));
            inbox.spawn(duties::hold(inbox.clone(), Timestamp::now()));
        }
        Ok(Self(inbox))
    }

    /// Takes note that a bot was saved, enabled, disabled or deleted, and tells the other fronts.
    pub async fn reload(&self, name: &str) -> Result<(), AutomationError> {
        self.0.catch_up().await?;
        self.0.store().signal(Signal::BotChanged(name.to_owned()));
        if self.0.store().bot(name).await?.is_none() {
            self.drop_backlog(name, None, "the bot was deleted").await?;
        }
        Ok(())
    }

    /// For a change to several bots that has deleted none.
    pub async fn reload_all(&self) -> Result<(), AutomationError> {
        self.0.catch_up().await?;
        self.0.store().signal(Signal::BotChanged(String::new()));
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

    /// Stops listening, ticking and routing. What still arrives is stored for the next term.
    pub fn drain(&self) {
        self.0.draining.cancel();
    }

    /// Drains, and waits until none of its tasks can use the store.
    pub async fn stop(&self) {
        self.drain();
        self.0.tasks.closed().await;
    }
}

impl Inbox {
    pub(crate) fn new(shared: Arc<Shared>, runner: CloudRunner) -> Self {
        Self { over: shared.draining.clone(), shared, runner, term: None }
    }

    /// What it spawns is stopped when the guard is dropped.
    pub(crate) fn for_term(&self, term: Term) -> (Self, DropGuard) {
        let (shared, over) = (Arc::clone(&self.shared), self.draining.child_token());
        let guard = over.clone().drop_guard();
        (Self { shared, runner: self.runner.fenced(term), term: Some(term), over }, guard)
    }

    pub(crate) fn downgrade(&self) -> Weak<Shared> {
        Arc::downgrade(&self.shared)
    }

    pub(crate) fn store(&self) -> &Store {
        self.runner.store()
    }

    /// The work may be dropped wherever it is, so each of its steps must be one transaction.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.spawn_until(self.over.clone(), work);
    }

    /// For work that has something to put away when the term ends.
    pub(crate) fn spawn_past_term(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.spawn_until(self.draining.clone(), work);
    }

    fn spawn_until(&self, end: CancellationToken, work: impl Future<Output = ()> + Send + 'static) {
        let counted = self.tasks.subscribe();
        tokio::spawn(async move {
            end.run_until_cancelled(work).await;
            drop(counted);
        });
    }
}

impl Deref for Inbox {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl Shared {
    pub(crate) fn connectors(&self) -> &Connectors {
        self.engine.connectors()
    }

    pub(crate) fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.roster.index()
    }
}
