//! Gets each run that the store holds ready to Temporal: at once, and if that fails, by a sweep.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use drover_protocol::RunId;
use drover_store::Runnable;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use temporalio_client::WorkflowStartOptions;

use super::Cluster;
use super::temporal::root_cause;
use super::workflows::{Order, RunWorkflow};
use crate::housekeeping::report;
use crate::{Engine, EngineError};

/// How long a process that dies with a workflow's task in hand holds that workflow up.
pub(super) const WORKFLOW_TASK_TIMEOUT: Duration = Duration::from_secs(5);
/// A request waits this long for Temporal. Its run is stored, and loses nothing if it is answered
/// sooner.
const PATIENCE: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 16;
const SWEEP_EVERY: Duration = Duration::from_secs(3);
/// Until then, whoever changed the run is probably handing it over.
const SETTLED_AFTER: SignedDuration = SignedDuration::from_secs(2);
/// In case its workflow was ended by hand.
const HAND_OVER_AGAIN_AFTER: Duration = Duration::from_mins(15);

/// For each run, the change that was handed over, and when.
type Handed = HashMap<RunId, ((Timestamp, bool), Instant)>;

impl Cluster {
    pub(crate) async fn hand_over(&self, engine: &Engine, runs: Vec<Runnable>) {
        if runs.is_empty() {
            return;
        }
        let (cluster, engine) = (self.clone(), engine.clone());
        let handing = self.tasks.spawn(async move { cluster.wake_all(&engine, runs).await });
        let _ = tokio::time::timeout(PATIENCE, handing).await;
    }

    /// One of the duties. A term starts by handing over everything.
    pub(super) async fn sweep(self, engine: Engine) {
        let mut handed = Handed::new();
        loop {
            report("look for runs that wait", self.sweep_once(&engine, &mut handed).await);
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    async fn sweep_once(&self, engine: &Engine, handed: &mut Handed) -> Result<(), EngineError> {
        // A worker may have died between ending a run and queueing the messages that came late.
        for run in engine.store().queue_steers(None).await? {
            engine.poke(&run.agent_id, run.first_seq);
        }
        let pauses = engine.store().pauses().await?;
        let (mut before, mut due, mut to_close) = (std::mem::take(handed), Vec::new(), Vec::new());
        for run in engine.store().runnable(None).await? {
            let is_paused = pauses.contains(&None) || pauses.contains(&run.bot);
            let known = before.remove(&run.run_id).filter(|(change, at)| {
                *change == (run.since, run.cancelled) && at.elapsed() < HAND_OVER_AGAIN_AFTER
            });
            if run.cancelled && !run.is_running {
                to_close.push(run);
            } else if is_paused && !run.cancelled {
                // Forgotten, so that it is handed over when the pause ends.
            } else if let Some(known) = known {
                handed.insert(run.run_id, known);
            } else if Timestamp::now().duration_since(run.since).abs() > SETTLED_AFTER {
                due.push(run);
            }
        }
        engine.offer(to_close).await;
        for run in self.wake_all(engine, due).await {
            handed.insert(run.run_id, ((run.since, run.cancelled), Instant::now()));
        }
        Ok(())
    }

    /// Returns those that Temporal has taken. It stops at the first that it does not answer for.
    async fn wake_all(&self, engine: &Engine, runs: Vec<Runnable>) -> Vec<Runnable> {
        let wake = |run| async move { self.wake(engine, &run).await.map(|()| run) };
        let mut results = futures::stream::iter(runs).map(wake).buffered(AT_ONCE);
        let mut woken = Vec::new();
        while let Some(result) = results.next().await {
            match result {
                Ok(run) => woken.push(run),
                Err(error) => {
                    tracing::warn!(%error, "a run is not yet scheduled; it is tried again");
                    if matches!(error, EngineError::Temporal { .. }) {
                        break;
                    }
                }
            }
        }
        woken
    }

    /// Starts the run's workflow, or tells it to look again.
    async fn wake(&self, engine: &Engine, run: &Runnable) -> Result<(), EngineError> {
        let Some(cloud) = engine.store().agent(&run.agent_id).await?.cloud else { return Ok(()) };
        let order = Order {
            agent: run.agent_id.clone(),
            run: run.run_id.clone(),
            owner: run.owner.0,
            queues: self.queues.clone(),
            pool: engine.runner().pool_of(&cloud.spec),
            heartbeat_timeout: self.heartbeat_timeout,
        };
        let id = self.queues.workflow(run.run_id.as_str());
        let options = WorkflowStartOptions::new(self.queues.control(), id)
            .task_timeout(WORKFLOW_TASK_TIMEOUT)
            .build();
        let (start, wake) = (RunWorkflow::run, RunWorkflow::wake);
        let started =
            self.temporal.client.signal_with_start_workflow(start, order, wake, (), options);
        started.await.map(drop).map_err(|error| EngineError::Temporal {
            url: engine.config().cluster().map(|it| it.temporal_url.clone()).unwrap_or_default(),
            cause: root_cause(&error),
        })
    }
}
