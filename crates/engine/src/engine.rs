//! The engine, and how it starts: alone, or as a cluster's front or worker.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_config::Config;
use drover_connectors::Connectors;
use drover_protocol::{AgentId, Spend, UserId};
use drover_runner::{CloudRunner, LiveWorkspace, Runner};
use drover_store::{EngineSignal, Errand, Load, Runnable, Store, Tally, Term};
use drover_workspace::Workspaces;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cluster::Cluster;
use crate::feed::Feeds;
use crate::reserve::Reserve;
use crate::schedule::Schedule;
use crate::turns::Turns;
use crate::{EngineError, HomeLock, Progress, housekeeping, lock};

/// How long a run that is told to stop is waited for.
pub(crate) const STOP_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One process does everything.
    Alone,
    /// It takes requests, and has workers make the attempts.
    Front,
    Worker,
}

#[derive(Clone, Debug)]
pub struct WorkerOptions {
    pub pool: String,
    /// Where fronts reach it.
    pub url: String,
}

pub(crate) struct Shared {
    pub(crate) runner: CloudRunner,
    pub(crate) cluster: Option<Cluster>,
    pub(crate) schedule: Mutex<Schedule>,
    pub(crate) feeds: Feeds,
    pub(crate) turns: Turns,
    /// Set while this process holds the duties.
    pub(crate) term: watch::Sender<Option<Term>>,
    pub(crate) ended: watch::Sender<u64>,
    pub(crate) tally: Mutex<Tally>,
    /// For each agent, how many attempts in a row could not store a step of its active run.
    pub(crate) unrecorded: Mutex<HashMap<AgentId, u32>>,
    pub(crate) reserve: Reserve,
    dropped: CancellationToken,
    _on_drop: DropGuard,
    _home_lock: HomeLock,
}

/// All but the first two count from the start of the process. A front counts for the whole
/// cluster, and a worker for itself.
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
    /// On one machine. It takes up every run that was accepted and has not ended.
    pub async fn start(runner: Arc<Runner>, home_lock: HomeLock) -> Result<Self, EngineError> {
        let engine = Self::assemble(runner, home_lock, None).await?;
        engine.store().queue_steers(None).await?;
        engine.take_up(None).await?;
        engine.hold_duties_alone().await;
        Ok(engine)
    }

    pub async fn front(runner: Arc<Runner>, home_lock: HomeLock) -> Result<Self, EngineError> {
        Self::join(runner, home_lock, None).await
    }

    pub async fn worker(
        runner: Arc<Runner>,
        home_lock: HomeLock,
        options: WorkerOptions,
    ) -> Result<Self, EngineError> {
        Self::join(runner, home_lock, Some(options)).await
    }

    async fn join(
        runner: Arc<Runner>,
        home_lock: HomeLock,
        worker: Option<WorkerOptions>,
    ) -> Result<Self, EngineError> {
        let cluster = Cluster::connect(&runner, worker).await?;
        let engine = Self::assemble(runner, home_lock, Some(cluster)).await?;
        engine.0.cluster.iter().for_each(|cluster| cluster.take_part(&engine));
        Ok(engine)
    }

    async fn assemble(
        runner: Arc<Runner>,
        home_lock: HomeLock,
        cluster: Option<Cluster>,
    ) -> Result<Self, EngineError> {
        let dropped = CancellationToken::new();
        let engine = Self(Arc::new(Shared {
            _on_drop: dropped.clone().drop_guard(),
            _home_lock: home_lock,
            dropped,
            cluster,
            unrecorded: Mutex::default(),
            reserve: Reserve::in_folder(runner.home().data_dir()),
            runner: CloudRunner::new(runner),
            schedule: Mutex::default(),
            feeds: Feeds::default(),
            turns: Turns::default(),
            term: watch::Sender::default(),
            ended: watch::Sender::default(),
            tally: Mutex::default(),
        }));
        let pauses = engine.store().pauses().await?;
        lock(&engine.0.schedule).paused.extend(pauses);
        let (runner, shared) = (engine.0.runner.clone(), Arc::downgrade(&engine.0));
        tokio::spawn(housekeeping::tidy(shared.clone()));
        engine.spawn(engine.on_duty(move |term| runner.clone().keep_outbox(term)));
        engine.spawn(engine.on_duty(move |_| housekeeping::expire(shared.clone())));
        Ok(engine)
    }

    pub fn role(&self) -> Role {
        self.0.cluster.as_ref().map_or(Role::Alone, Cluster::role)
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
        let progress = self.0.feeds.of(agent).subscribe();
        self.store().tell_others(EngineSignal::Followed(agent.clone()));
        progress
    }

    /// The agent's desktop and ports, while its run works here or its sandbox lingers after that.
    pub fn live_workspace(&self, agent: &AgentId) -> Option<LiveWorkspace> {
        self.0.runner.live_workspace(agent)
    }

    /// Ends what a finished run has left running. It does nothing to an active run.
    pub(crate) async fn stop_lingering(&self, agent: &AgentId) {
        self.0.runner.stop_lingering(agent).await;
        self.ask_worker(agent, Errand::StopLingering).await;
    }

    /// The same for all of a user's agents, which may hold what the user has just lost.
    pub async fn stop_lingering_of(&self, owner: UserId) {
        self.store().tell_others(EngineSignal::StopLingeringOf(owner));
        self.0.runner.stop_lingering_of(owner).await;
    }

    /// Changes whenever a run ends. In a cluster it may change at other times too.
    pub fn ended(&self) -> watch::Receiver<u64> {
        self.0.ended.subscribe()
    }

    pub async fn stats(&self) -> Result<Stats, EngineError> {
        let Load { running, queued } = match self.role() {
            Role::Front => self.store().load(None, None).await?,
            Role::Alone | Role::Worker => {
                let schedule = lock(&self.0.schedule);
                Load { running: schedule.live.len(), queued: schedule.waiting(None) }
            }
        };
        let Tally { finished, failed, cancelled, spend, log_failures } = *lock(&self.0.tally);
        Ok(Stats { running, queued, finished, failed, cancelled, spend, log_failures })
    }

    /// As [`Stats::spend`].
    pub fn spend(&self) -> Spend {
        lock(&self.0.tally).spend
    }

    /// Schedules what the store holds ready, for one agent or all.
    pub(crate) async fn take_up(&self, agent: Option<&AgentId>) -> Result<(), EngineError> {
        self.offer(self.store().runnable(agent).await?).await;
        Ok(())
    }

    pub(crate) async fn offer(&self, mut runs: Vec<Runnable>) {
        if let Some(cluster) = &self.0.cluster {
            // A running one has its workflow, and one that only needs closing waits for no worker.
            runs.retain(|run| !run.is_running);
            cluster.hand_over(self, runs.extract_if(.., |run| !run.cancelled).collect()).await;
        }
        runs.into_iter().for_each(|run| lock(&self.0.schedule).offer(run));
        self.dispatch();
    }

    /// Tells followers everywhere to look at the store again. `seq` is the latest event, or 0.
    pub(crate) fn poke(&self, agent: &AgentId, seq: u64) {
        self.0.feeds.poke(agent, seq);
        self.store().tell_others(EngineSignal::Stored { agent: agent.clone(), seq });
    }

    /// `None` if no other process has the agent, or it gives no answer.
    pub(crate) async fn ask_worker(&self, agent: &AgentId, errand: Errand) -> Option<bool> {
        self.0.cluster.as_ref()?.ask(self, agent, errand).await
    }

    /// Runs `work` until the engine is dropped.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.0.dropped.clone().run_until_cancelled_owned(work));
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
}
