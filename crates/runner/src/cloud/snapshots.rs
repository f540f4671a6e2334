//! Keeps a cluster's snapshot of a workspace close behind the run. The object store may be away at
//! any point, and that never fails a run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use drover_agent::{Ending, Log};
use drover_protocol::{Event, EventBody, Outcome};
use drover_store::StoreError;
use drover_workspace::{CloudError, Workspace};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{CloudRunner, Job};
use crate::attempt::warning;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A try can take seconds, during which the run stands still.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(15);
/// A worker that stops may take its disk with it, so it holds out a little longer.
const LAST_CHANCE: Duration = Duration::from_secs(10);

/// Takes the snapshots of a run at work. They fall between steps, so that each holds whole ones.
pub(crate) struct Pacer {
    workspace: Weak<Workspace>,
    every: Duration,
    due: Mutex<Instant>,
    has_new_steps: AtomicBool,
    stops: Stops,
}

#[derive(Clone)]
pub(super) struct Stops {
    pub(super) cancel: CancellationToken,
    pub(super) suspend: CancellationToken,
}

/// One wait for the database or the object store. It has no time limit.
pub(super) struct Vigil<'a> {
    server: &'a CloudRunner,
    job: &'a Job,
    pause: Option<Duration>,
}

impl CloudRunner {
    pub(super) fn pace_snapshots(&self, job: &Job, workspace: &Arc<Workspace>, stops: &Stops) {
        let Some(every) = self.config().cluster().map(|it| it.snapshot_every) else { return };
        if self.store().is_shared() {
            job.log.pacer.get_or_init(|| Pacer {
                workspace: Arc::downgrade(workspace),
                every,
                due: after(every).into(),
                has_new_steps: false.into(),
                stops: stops.clone(),
            });
        }
    }

    /// Waits until the files are stored. Returns a warning if they cannot be packed.
    pub(super) async fn store_files(
        &self,
        job: &Job,
        workspace: &Workspace,
        is_last: bool,
    ) -> Result<Option<EventBody>, StoreError> {
        let mut vigil = self.vigil(job);
        loop {
            // Boxed, so that a single machine does not carry room for this.
            match Box::pin(workspace.store(is_last)).await {
                Ok(()) => return Ok(None),
                Err(CloudError::Store(error)) => vigil.outlast(error).await?,
                Err(error) => {
                    return Ok(Some(warning(format!(
                        "The workspace's latest files are only on this worker: {error}"
                    ))));
                }
            }
        }
    }

    pub(super) fn vigil<'a>(&'a self, job: &'a Job) -> Vigil<'a> {
        Vigil { server: self, job, pause: None }
    }
}

impl Pacer {
    /// The loop waits for this before it goes on from `events`.
    pub(crate) async fn after(&self, events: &[Arc<Event>]) {
        let Some(workspace) = self.workspace.upgrade() else { return };
        let mut is_between_steps = false;
        for event in events {
            match event.body {
                EventBody::CallStarted { .. } => workspace.note_step(event.seq),
                EventBody::CallFinished { .. } => {
                    workspace.note_step(event.seq);
                    self.has_new_steps.store(true, Ordering::Relaxed);
                    is_between_steps = true;
                }
                EventBody::ModelReplied { .. } => is_between_steps = true,
                _ => {}
            }
        }
        if is_between_steps {
            tokio::select! {
                biased;
                () = self.stops.cancel.cancelled() => {}
                () = self.stops.suspend.cancelled() => {}
                () = self.store_if_due(&workspace) => {}
            }
        }
    }

    async fn store_if_due(&self, workspace: &Workspace) {
        let mut due = self.due.lock().await;
        if Instant::now() < *due || !self.has_new_steps.swap(false, Ordering::Relaxed) {
            return;
        }
        *due = match workspace.store(false).await {
            Ok(()) => after(self.every),
            Err(error) => {
                tracing::warn!(%error, "a run goes on without a snapshot");
                self.has_new_steps.store(true, Ordering::Relaxed);
                after(self.every.max(PAUSE_AFTER_FAILURE))
            }
        };
    }
}

impl Stops {
    /// Gives `work` up if the run is told to stop while that waits for a service. The files then
    /// stay on this worker, whose collector stores them once it can.
    pub(super) async fn unless_stuck<T>(
        &self,
        job: &Job,
        work: impl Future<Output = T>,
    ) -> Result<T, Ending> {
        let is_stuck = || async { job.is_stuck.subscribe().wait_for(|it| *it).await.is_ok() };
        let cancelled = async {
            self.cancel.cancelled().await;
            is_stuck().await;
        };
        let suspended = async {
            self.suspend.cancelled().await;
            sleep(LAST_CHANCE).await;
            is_stuck().await;
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            () = cancelled => Err(Ending::Ended(Outcome::Cancelled)),
            () = suspended => Err(Ending::Suspended),
        }
    }
}

impl Vigil<'_> {
    /// Returns after a pause if it is worth trying again.
    pub(super) async fn outlast(&mut self, error: Arc<StoreError>) -> Result<(), StoreError> {
        let StoreError::Unavailable { service, .. } = *error else {
            return Err(unshared(error));
        };
        if let Err(lost @ StoreError::LeaseLost(_)) = self.server.store().check_fence().await {
            return Err(lost);
        }
        if self.pause.is_none() {
            tracing::warn!(%error, run = %self.job.run.id, "a run waits");
            let step = EventBody::WorkspaceStep { text: format!("Waiting for {service}") };
            // It may be the database that is away.
            let _ = self.job.log.append(None, vec![step]).await;
        }
        let pause = self.pause.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last * 2));
        self.pause = Some(pause);
        self.job.is_stuck.send_replace(true);
        sleep(pause).await;
        Ok(())
    }
}

impl Drop for Vigil<'_> {
    fn drop(&mut self) {
        if self.pause.is_some() {
            self.job.is_stuck.send_replace(false);
        }
    }
}

/// A workspace's errors can be cloned, though those of the store never are.
pub(super) fn unshared(error: Arc<StoreError>) -> StoreError {
    Arc::try_unwrap(error).unwrap_or_else(|shared| StoreError::Invalid {
        cause: shared.to_string(),
        fix: shared.help().unwrap_or_default(),
    })
}

fn after(span: Duration) -> Instant {
    const NEVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);
    Instant::now() + span.min(NEVER)
}
