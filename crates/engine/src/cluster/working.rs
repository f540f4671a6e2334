//! A worker's side of a run: takes an attempt from Temporal, or says why not.
//!
//! Temporal's word that an activity has timed out stops nothing here, since Temporal itself may
//! have been away. An attempt goes on until it ends or loses its lease, and a retry that finds it
//! at work waits for it.
#![expect(unreachable_pub, reason = "Temporal's macros make public items")]

use std::sync::Arc;

use drover_store::{Errand, RunRecord, RunStatus, Runnable, StoreError, WorkerRecord};
use temporalio_client::{ActivityIdentifier, RpcOptions};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use tokio::sync::watch;
use tracing::Instrument;

use super::Cluster;
use super::workflows::{Task, Verdict};
use crate::schedule::Live;
use crate::{Engine, lock};

/// Room on a worker's own queue for tasks that it only turns down.
const SPARE_SLOTS: usize = 8;

#[derive(Clone)]
pub struct Attempts {
    engine: Engine,
    cluster: Cluster,
    worker: WorkerRecord,
    /// Whether its tasks come from this worker's own queue.
    is_own_queue: bool,
}

/// Attempts that came by a worker's own queue, which the pool's poller does not count. For each,
/// one task from the pool may be turned down and its slot kept, so that no more arrive.
#[derive(Default)]
pub(super) struct Visitors(watch::Sender<Counts>);

#[derive(Default)]
struct Counts {
    visitors: usize,
    slots_kept: usize,
}

enum Admission {
    New(Live),
    AtWork(Live),
    Full,
}

impl Cluster {
    pub(super) fn serve_attempts(&self, engine: &Engine, worker: &WorkerRecord) {
        let slots = engine.config().server().max_runs;
        let (pool, own) = (self.queues.pool(&worker.pool), self.queues.worker(&worker.id));
        tracing::info!(worker = worker.id, queue = pool, slots, "taking runs");
        // After an outage of Temporal, each attempt also has a retry that waits for it.
        let own_slots = 2 * slots + SPARE_SLOTS;
        for (queue, slots, is_own_queue) in [(pool, slots, false), (own, own_slots, true)] {
            let (engine, cluster, worker) = (engine.clone(), self.clone(), worker.clone());
            let attempts = Attempts { engine, cluster, worker, is_own_queue };
            self.poll(queue, slots, move |options| {
                options.register_activities(attempts.clone());
                Ok(())
            });
        }
    }
}

#[activities]
impl Attempts {
    #[activity(name = "attempt")]
    pub async fn attempt(
        self: Arc<Self>,
        context: ActivityContext,
        task: Task,
    ) -> Result<Verdict, ActivityError> {
        let verdict = self.cluster.beating(&context, self.work_on(&task)).await;
        let verdict = verdict.map_err(|error| {
            tracing::error!(%error, run = %task.run, "cannot take a run; it is tried again");
            // The cause may quote a user's data, which Temporal is not given.
            ActivityError::application(ApplicationFailure::new("see the worker's log"))
        })?;
        let verdict = verdict.ok_or_else(|| {
            ActivityError::application(ApplicationFailure::new("the attempt has stopped"))
        })?;
        if verdict != Verdict::Busy || self.is_own_queue {
            return Ok(verdict);
        }
        let token = ActivityIdentifier::from_task_token(context.info().task_token.clone().into());
        let activity = self.cluster.temporal.client.get_async_activity_handle(token);
        if activity.complete(Some(Verdict::Busy), RpcOptions::default()).await.is_err() {
            return Ok(verdict);
        }
        self.cluster.leaving.run_until_cancelled(self.cluster.visitors.keep_a_slot()).await;
        Err(ActivityError::WillCompleteAsync)
    }
}

impl Attempts {
    /// `None` if the attempt stopped without storing its end, so that the next one should wait.
    async fn work_on(&self, task: &Task) -> Result<Option<Verdict>, StoreError> {
        let store = self.engine.store();
        let Some((run, runnable)) = self.ready(task).await? else {
            return self.after(task, None).await;
        };
        if let Some(other) = store.worker_of(&task.agent).await?
            && (self.should_prefer(&other, &run, task) || self.is_at_work(&other, &run).await)
        {
            return Ok(Some(Verdict::Elsewhere(other.id)));
        }
        let live = match self.admit(runnable) {
            Admission::Full => return Ok(Some(Verdict::Busy)),
            Admission::New(live) => live,
            Admission::AtWork(live) => {
                live.done.cancelled().await;
                return Ok(Some(Verdict::Again));
            }
        };
        let _visit = self.is_own_queue.then(|| self.cluster.visitors.enter());
        // Read again, now that a request to cancel or to pause would find the attempt.
        let taken = async {
            let ready = self.ready(task).await?.map(|it| it.0);
            let Some(ready) = ready.filter(|it| it.attempts == run.attempts) else {
                return Ok(None);
            };
            Ok::<_, StoreError>(store.assign(&ready, &self.worker.id).await?.then_some(ready))
        };
        let run = match taken.await {
            Ok(Some(run)) => run,
            not_taken => {
                self.engine.release(&live);
                return not_taken.map(|_| Some(Verdict::Again));
            }
        };
        let attempt = run.attempts + 1;
        self.cluster.begin(&self.engine, &live, &run);
        let attending = self.engine.clone().attend(live.clone(), Ok(run)).instrument(live.span());
        self.cluster.tasks.spawn(attending);
        live.done.cancelled().await;
        lock(&self.cluster.assigned).remove(&task.agent);
        self.after(task, Some(attempt)).await
    }

    /// The run, if it should have an attempt now.
    async fn ready(&self, task: &Task) -> Result<Option<(RunRecord, Runnable)>, StoreError> {
        let store = self.engine.store();
        let runnable = store.runnable(Some(&task.agent)).await?;
        let Some(runnable) = runnable.into_iter().find(|it| it.run_id == task.run) else {
            return Ok(None);
        };
        let pauses = store.pauses().await?;
        if !runnable.cancelled && (pauses.contains(&None) || pauses.contains(&runnable.bot)) {
            return Ok(None);
        }
        Ok(Some((store.run(&task.run).await?, runnable)))
    }

    /// What the run needs now, after this worker has made `attempt` at it or none.
    async fn after(
        &self,
        task: &Task,
        attempt: Option<u32>,
    ) -> Result<Option<Verdict>, StoreError> {
        let run = match self.engine.store().run(&task.run).await {
            Err(StoreError::NoSuchRun(_)) => return Ok(Some(Verdict::Ended)),
            run => run?,
        };
        Ok(match (run.status, attempt) {
            (status, _) if status.has_ended() => Some(Verdict::Ended),
            (RunStatus::Waiting, _) if !run.cancel_requested => Some(Verdict::Idle),
            (_, None) => Some(Verdict::Idle),
            (RunStatus::Running, _) => None,
            (_, Some(attempt)) => (run.attempts >= attempt).then_some(Verdict::Again),
        })
    }

    /// A worker that is leaving takes nothing new, and may still be at work on what it has.
    fn should_prefer(&self, other: &WorkerRecord, run: &RunRecord, task: &Task) -> bool {
        !self.is_own_queue
            && other.id != self.worker.id
            && other.pool == self.worker.pool
            && task.passed_over.as_ref() != Some(&other.id)
            && (!other.is_leaving || run.status == RunStatus::Running)
    }

    /// Temporal's timeouts do not prove the other worker dead. It may be the last to connect again
    /// after an outage, or this one may have been frozen with a task that has long been replaced.
    async fn is_at_work(&self, other: &WorkerRecord, run: &RunRecord) -> bool {
        let errand = Errand::IsAtWork(run.id.clone());
        let is_at_work = run.status == RunStatus::Running
            && self.engine.ask_worker(&run.agent_id, errand).await == Some(true);
        if is_at_work {
            tracing::info!(run = %run.id, worker = other.id, "another worker still has the run");
        }
        is_at_work
    }

    fn admit(&self, run: Runnable) -> Admission {
        let mut schedule = lock(&self.engine.0.schedule);
        if let Some(live) = schedule.live.get(&run.agent_id) {
            Admission::AtWork(live.clone())
        } else if schedule.draining || schedule.live.len() >= self.engine.config().server().max_runs
        {
            Admission::Full
        } else {
            Admission::New(schedule.make_live(run))
        }
    }
}

struct Visit<'a>(&'a Visitors);

impl Visitors {
    fn enter(&self) -> Visit<'_> {
        self.0.send_modify(|counts| counts.visitors += 1);
        Visit(self)
    }

    /// Returns once more slots are kept than there are visitors.
    async fn keep_a_slot(&self) {
        let mut changes = self.0.subscribe();
        self.0.send_modify(|counts| counts.slots_kept += 1);
        let give_up = |counts: &mut Counts| {
            let is_spare = counts.slots_kept > counts.visitors;
            counts.slots_kept -= usize::from(is_spare);
            is_spare
        };
        while changes.changed().await.is_ok() && !self.0.send_if_modified(give_up) {}
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|counts| counts.visitors -= 1);
    }
}
