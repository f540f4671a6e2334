//! The engine on many machines. Temporal queues runs, retries them and notices dead processes.
//!
//! ```text
//! drover-ID/control      workflows, which every process runs; the duties, which one front holds
//! drover-ID/pool/NAME    attempts, for any worker of that pool
//! drover-ID/worker/ID    attempts, for the worker that has the workspace
//! ```
//!
//! Temporal holds ids and nothing else, and all that it holds can be made again from the store.

mod duties;
mod handing_over;
mod listening;
mod relay;
mod temporal;
mod workflows;
mod working;

use std::collections::HashSet;
use std::fs;
use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_config::{Config, Home};
use drover_protocol::AgentId;
use drover_runner::Runner;
use drover_store::WorkerRecord;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::relay::Interest;
use self::temporal::Temporal;
use self::workflows::Queues;
use self::working::Visitors;
use crate::housekeeping::report;
use crate::{Engine, EngineError, Role, WorkerOptions};

/// For Temporal to hear that this process has let go. Without that it only takes longer to notice.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Cluster(Arc<Shared>);

pub(crate) struct Shared {
    temporal: Temporal,
    queues: Queues,
    heartbeat_timeout: Duration,
    /// `None` on a front.
    worker: Option<WorkerRecord>,
    /// The agents that the store has given to this worker, while their attempts last.
    assigned: Mutex<HashSet<AgentId>>,
    visitors: Visitors,
    interest: Interest,
    leaving: CancellationToken,
    /// What a process that leaves waits for.
    tasks: TaskTracker,
}

/// Fails unless Temporal answers, and has the namespace.
pub async fn check_temporal(config: &Config) -> Result<(), EngineError> {
    Temporal::connect(config).await.map(drop)
}

impl Cluster {
    pub(crate) async fn connect(
        runner: &Runner,
        worker: Option<WorkerOptions>,
    ) -> Result<Self, EngineError> {
        let settings = runner.config().cluster().ok_or(EngineError::NotACluster)?;
        let temporal = Temporal::connect(runner.config()).await?;
        let queues = Queues::of(&runner.store().installation_id().await?);
        let worker = match worker {
            None => None,
            Some(WorkerOptions { pool, url }) => {
                let id = worker_id(runner.home())?;
                let worker = WorkerRecord { id, pool, url, is_leaving: false };
                runner.store().register_worker(&worker).await?;
                Some(worker)
            }
        };
        Ok(Self(Arc::new(Shared {
            temporal,
            queues,
            heartbeat_timeout: settings.heartbeat_timeout,
            worker,
            assigned: Mutex::default(),
            visitors: Visitors::default(),
            interest: Interest::default(),
            leaving: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })))
    }

    pub(crate) fn role(&self) -> Role {
        if self.worker.is_some() { Role::Worker } else { Role::Front }
    }

    pub(crate) fn take_part(&self, engine: &Engine) {
        self.listen(engine);
        self.serve_control(engine);
        match &self.worker {
            Some(worker) => self.serve_attempts(engine, worker),
            None => {
                engine.spawn(self.clone().keep_duties_going());
                let (cluster, own) = (self.clone(), engine.clone());
                engine.spawn(engine.on_duty(move |_| cluster.clone().sweep(own.clone())));
            }
        }
    }

    /// Takes no more from Temporal, and hands back what is left after `finishing`.
    pub(crate) async fn leave(&self, engine: &Engine, finishing: impl Future<Output = ()>) {
        self.leaving.cancel();
        let saying = async {
            if let Some(worker) = self.worker.clone() {
                let leaving = WorkerRecord { is_leaving: true, ..worker };
                report("sign off", engine.store().register_worker(&leaving).await);
            }
        };
        tokio::join!(saying, finishing);
        self.tasks.close();
        let _ = tokio::time::timeout(FAREWELL_PATIENCE, self.tasks.wait()).await;
    }
}

impl Deref for Cluster {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// It belongs to the disk, so that a worker that restarts gets its workspaces' follow-ups.
fn worker_id(home: &Home) -> Result<String, EngineError> {
    let path = home.data_dir().join("worker.id");
    let stored = fs::read_to_string(&path).ok().and_then(|id| id.trim().parse().ok());
    let id: uuid::Uuid = stored.unwrap_or_else(uuid::Uuid::new_v4);
    if stored.is_none() {
        fs::write(&path, id.to_string()).map_err(|cause| EngineError::Lock { path, cause })?;
    }
    Ok(id.to_string())
}
