//! Has Temporal choose the one front that holds the duties, and choose again when that one dies.
#![expect(unreachable_pub, reason = "Temporal's macros make public items")]

use std::sync::Arc;
use std::time::Duration;

use drover_store::outlast;
use temporalio_client::{WorkflowIdConflictPolicy, WorkflowStartOptions};
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use super::Cluster;
use super::handing_over::WORKFLOW_TASK_TIMEOUT;
use super::temporal::root_cause;
use super::workflows::{DutiesWorkflow, RunWorkflow};
use crate::Engine;

/// Temporal may have lost its data, or somebody may have ended the workflow.
const CHECK_EVERY: Duration = Duration::from_secs(10);
/// A term that has been lost may not know it yet when the next one arrives.
const SLOTS: usize = 2;
/// In heartbeat timeouts. A shorter outage of the database is waited out within the term.
const LONGEST_OUTAGE: u32 = 10;

#[derive(Clone)]
pub struct Duties {
    engine: Engine,
    cluster: Cluster,
}

#[activities]
impl Duties {
    /// It always ends in an error, which has Temporal give the duties to a front again.
    #[activity(name = "duties")]
    pub async fn hold(self: Arc<Self>, context: ActivityContext) -> Result<(), ActivityError> {
        let why = self.cluster.beating(&context, self.hold_a_term()).await;
        Err(ActivityError::application(ApplicationFailure::new(why)))
    }
}

impl Duties {
    /// Temporal's word that the activity has timed out ends nothing, since Temporal itself may be
    /// away. Its retry begins a later term, which does.
    async fn hold_a_term(&self) -> &'static str {
        let (store, held) = (self.engine.store(), &self.engine.0.term);
        if self.cluster.leaving.is_cancelled() {
            return "the front is stopping";
        }
        let Ok(term) = store.begin_term().await else { return "the database does not answer" };
        tracing::info!("this front now holds the duties");
        // Two can begin at once here, and the later one must not be lost to the earlier.
        held.send_if_modified(|held| {
            let is_latest = Some(term) > *held;
            *held = Some(term).max(*held);
            is_latest
        });
        let why = tokio::select! {
            () = self.cluster.leaving.cancelled() => "the front is stopping",
            () = self.cut_off() => "the front has long been without the database",
            () = store.term_ended(term) => "a later term has begun",
        };
        held.send_if_modified(|held| held.take_if(|held| *held == term).is_some());
        tracing::info!(why, "this front's term of duty is over");
        why
    }

    /// The database may be away for this front alone, whose heartbeats would keep the duties here.
    async fn cut_off(&self) {
        let (store, every) = (self.engine.store(), self.cluster.heartbeat_timeout);
        let patience = every.saturating_mul(LONGEST_OUTAGE);
        while tokio::time::timeout(patience, outlast(|| store.pauses())).await.is_ok() {
            tokio::time::sleep(every).await;
        }
    }
}

impl Cluster {
    pub(super) fn serve_control(&self, engine: &Engine) {
        let duties = Duties { engine: engine.clone(), cluster: self.clone() };
        let duties = self.worker.is_none().then_some(duties);
        self.poll(self.queues.control(), SLOTS, move |options| {
            options.register_workflow::<RunWorkflow>()?.register_workflow::<DutiesWorkflow>()?;
            if let Some(duties) = &duties {
                options.register_activities(duties.clone());
            }
            Ok(())
        });
    }

    pub(super) async fn keep_duties_going(self) {
        loop {
            let options =
                WorkflowStartOptions::new(self.queues.control(), self.queues.workflow("duties"))
                    .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
                    .task_timeout(WORKFLOW_TASK_TIMEOUT);
            let (client, timeout) = (&self.temporal.client, self.heartbeat_timeout);
            if let Err(error) =
                client.start_workflow(DutiesWorkflow::run, timeout, options.build()).await
            {
                tracing::error!(cause = root_cause(&error), "Temporal does not answer");
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }
}
