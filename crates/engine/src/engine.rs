//! The engine's life: starting, pausing and draining.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_config::Config;
use drover_connectors::Connectors;
use drover_protocol::{AgentId, Spend, UserId};
use drover_runner::{CloudRunner, LiveWorkspace, Logins, Runner};
use drover_store::Store;
use drover_workspace::Workspaces;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::feed::Feeds;
use crate::reserve::Reserve;
use crate::schedule::{Live, Schedule};
use crate::turns::Turns;
use crate::{EngineError, HomeLock, Progress, housekeeping, lock};

/// How long a run that is told to stop is waited for.
pub(crate) const STOP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) runner: CloudRunner,
    pub(crate) schedule: Mutex<Schedule>,
    pub(crate) feeds: Feeds,
    pub(crate) turns: Turns,
    pub(crate) ended: watch::Sender<u64>,
    pub(crate) stats: Mutex<Stats>,
    /// For each agent, how many attempts in a row could not store a step of its active run.
    pub(crate) unrecorded: Mutex<HashMap<AgentId, u32>>,
    pub(crate) reserve: Reserve,
    /// Stops the outbox with the engine.
    _outbox: DropGuard,
    _home_lock: HomeLock,
}

/// All but the first two count from the start of the process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub running: usize,
    pub queued: usize,
    pub finished: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// Its cost covers the calls that have a price.
    pub spend: Spend,
    /// Attempts that stopped because the store could not be written.
    pub log_failures: u64,
}

impl Engine {
    /// Takes up every run that was accepted and has not ended.
    pub async fn start(runner: Arc<Runner>, home_lock: HomeLock) -> Result<Self, EngineError> {
        let dropped = CancellationToken::new();
        let engine = Self(Arc::new(Shared {
            _outbox: dropped.clone().drop_guard(),
            _home_lock: home_lock,
            unrecorded: Mutex::default(),
            reserve: Reserve::in_folder(runner.home().data_dir()),
            runner: CloudRunner::new(runner),
            schedule: Mutex::default(),
            feeds: Feeds::default(),
            turns: Turns::default(),
            ended: watch::Sender::default(),
            stats: Mutex::default(),
        }));
        let pauses = engine.store().pauses().await?;
        lock(&engine.0.schedule).paused.extend(pauses);
        engine.store().queue_steers(None).await?;
        engine.take_up(None).await?;
        tokio::spawn(dropped.run_until_cancelled_owned(engine.0.runner.clone().keep_outbox()));
        tokio::spawn(housekeeping::run(Arc::downgrade(&engine.0)));
        Ok(engine)
    }

    pub fn runner(&self) -> &CloudRunner {
        &self.0.runner
    }

    pub fn store(&self) -> &Store {
        self.0.runner.store()
    }

    pub fn config(&self) -> &Config {
        self.0.runner.config()
    }

    /// Those to MCP servers, which the user's runs use.
    pub fn logins(&self, user: UserId) -> Logins {
        self.0.runner.logins(user)
    }

    pub fn connectors(&self) -> &Connectors {
        self.0.runner.connectors()
    }

    /// For whoever has changed the stored effects.
    pub fn wake_outbox(&self) {
        self.0.runner.wake_outbox();
    }

    pub fn workspaces(&self) -> &Workspaces {
        self.0.runner.workspaces()
    }

    /// Changes whenever the agent's log grows, its model writes, or it is archived or deleted.
    pub fn follow(&self, agent: &AgentId) -> watch::Receiver<Progress> {
        self.0.feeds.of(agent).subscribe()
    }

    /// The agent's desktop and ports, while its run works here or its sandbox lingers after that.
    pub fn live_workspace(&self, agent: &AgentId) -> Option<LiveWorkspace> {
        self.0.runner.live_workspace(agent)
    }

    /// Ends what a finished run has left running. It does nothing to an active run.
    pub async fn stop_lingering(&self, agent: &AgentId) {
        self.0.runner.stop_lingering(agent).await;
    }

    /// The same for all of a user's agents, which may hold what the user has just lost.
    pub async fn stop_lingering_of(&self, owner: UserId) {
        self.0.runner.stop_lingering_of(owner).await;
    }

    /// Changes whenever a run ends.
    pub fn ended(&self) -> watch::Receiver<u64> {
        self.0.ended.subscribe()
    }

    pub fn stats(&self) -> Stats {
        let schedule = lock(&self.0.schedule);
        Stats {
            running: schedule.live.len(),
            queued: schedule.waiting(None),
            ..*lock(&self.0.stats)
        }
    }

    /// Pauses or resumes one bot's work, or all. A pause stops calls in flight, and loses no run.
    pub async fn set_paused(&self, bot: Option<&str>, paused: bool) -> Result<(), EngineError> {
        let bot = bot.map(str::to_owned);
        self.detached(async move |engine| {
            if paused {
                // An emergency must not wait for the database, which may be its cause.
                lock(&engine.0.schedule).paused.insert(bot.clone());
                let stopping = engine.suspend(|schedule, live| schedule.is_paused(&live.run));
                let stored =
                    tokio::join!(stopping, engine.store().set_paused(bot.as_deref(), true));
                engine.0.runner.stop_all_lingering(bot.as_deref()).await;
                stored.1?;
            } else {
                engine.store().set_paused(bot.as_deref(), false).await?;
                lock(&engine.0.schedule).paused.remove(&bot);
                engine.wake_outbox();
                engine.dispatch();
            }
            Ok(())
        })
        .await
    }

    /// Starts nothing more, gives runs time to end, and suspends the rest for the next start.
    pub async fn drain(&self) {
        let live: Vec<_> = {
            let mut schedule = lock(&self.0.schedule);
            schedule.draining = true;
            schedule.live.values().cloned().collect()
        };
        wait_for(&live, self.config().server().drain_timeout).await;
        self.suspend(|_, _| true).await;
        self.0.runner.stop_all_lingering(None).await;
    }

    /// Schedules what the store holds ready, for one agent or all.
    pub(crate) async fn take_up(&self, agent: Option<&AgentId>) -> Result<(), EngineError> {
        let runs = self.store().runnable(agent).await?;
        runs.into_iter().for_each(|run| lock(&self.0.schedule).offer(run));
        self.dispatch();
        Ok(())
    }

    /// Runs `work` to its end even if the caller goes away, so that nothing is left stored and
    /// unscheduled.
    pub(crate) async fn detached<T: Send + 'static, Work>(
        &self,
        work: impl FnOnce(Self) -> Work,
    ) -> Result<T, EngineError>
    where
        Work: Future<Output = Result<T, EngineError>> + Send + 'static,
    {
        let joined = tokio::spawn(work(self.clone())).await;
        joined.map_err(|error| EngineError::Internal(error.to_string()))?
    }

    async fn suspend(&self, is_meant: impl Fn(&Schedule, &Live) -> bool) {
        let live: Vec<_> = {
            let schedule = lock(&self.0.schedule);
            schedule.live.values().filter(|live| is_meant(&schedule, live)).cloned().collect()
        };
        live.iter().for_each(|live| live.suspend.cancel());
        wait_for(&live, STOP_PATIENCE).await;
    }
}

async fn wait_for(attempts: &[Live], patience: Duration) {
    let all_done = async {
        for live in attempts {
            live.done.cancelled().await;
        }
    };
    let _ = tokio::time::timeout(patience, all_done).await;
}
