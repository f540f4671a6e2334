//! What Temporal keeps and replays. During an upgrade two versions run these, so a change to the
//! order of a workflow's steps needs `patched`, and its types may only gain optional fields.
#![expect(unreachable_pub, reason = "Temporal's macros make public items")]

use std::time::Duration;

use drover_protocol::{AgentId, RunId};
use serde::{Deserialize, Serialize};
use temporalio_common::{Priority, RetryPolicy};
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext, WorkflowContext, WorkflowResult,
};

use super::duties::Duties;
use super::working::Attempts;

/// Temporal wants a limit. A run's own limits are the runner's business.
const FOR_EVER: Duration = Duration::from_hours(10 * 365 * 24);
/// How long the worker that has a workspace gets to take its run.
const FIRST_REFUSAL: Duration = Duration::from_secs(3);
/// Temporal's default is 3, and lower goes first.
const HAS_QUEUED_ALREADY: u32 = 2;

/// The names that belong to one installation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queues(String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub agent: AgentId,
    pub run: RunId,
    /// Runs with different values take turns.
    pub owner: i64,
    pub queues: Queues,
    pub pool: String,
    pub heartbeat_timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub agent: AgentId,
    pub run: RunId,
    /// A worker that has the workspace, and was busy or silent.
    pub passed_over: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Ended,
    /// It waits for an answer or for a pause to end, and needs no workflow meanwhile.
    Idle,
    /// It is ready for another attempt.
    Again,
    /// The worker has no free slot.
    Busy,
    /// That worker has the workspace.
    Elsewhere(String),
}

impl Queues {
    pub(super) fn of(installation: &str) -> Self {
        Self(format!("drover-{installation}"))
    }

    pub(super) fn control(&self) -> String {
        format!("{}/control", self.0)
    }

    pub(super) fn pool(&self, name: &str) -> String {
        format!("{}/pool/{name}", self.0)
    }

    pub(super) fn worker(&self, id: &str) -> String {
        format!("{}/worker/{id}", self.0)
    }

    pub(super) fn workflow(&self, name: &str) -> String {
        format!("{}/{name}", self.0)
    }
}

/// Has attempts made at one run, for as long as it is ready for them.
#[workflow]
#[derive(Default)]
pub struct RunWorkflow {
    is_woken: bool,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, order: Order) -> WorkflowResult<()> {
        let (mut passed_over, mut has_queued) = (None, false);
        loop {
            ctx.state_mut(|workflow| workflow.is_woken = false);
            let (task, options) = (order.task(passed_over.clone()), order.for_pool(has_queued));
            let mut verdict = ctx.execute_activity(Attempts::attempt, task, options).await?;
            if let Verdict::Elsewhere(worker) = verdict {
                let (task, options) = (order.task(None), order.for_worker(&worker));
                let tried = ctx.execute_activity(Attempts::attempt, task, options).await;
                verdict = tried.unwrap_or(Verdict::Busy);
                passed_over = Some(worker);
            }
            match verdict {
                Verdict::Ended => return Ok(()),
                Verdict::Idle if !ctx.state(|workflow| workflow.is_woken) => return Ok(()),
                Verdict::Idle | Verdict::Again => passed_over = None,
                Verdict::Busy | Verdict::Elsewhere(_) => {}
            }
            has_queued = true;
            if ctx.continue_as_new_suggested() {
                ctx.continue_as_new(order.clone(), ContinueAsNewOptions::default())?;
            }
        }
    }

    /// The run may have become ready after an attempt last looked.
    #[signal]
    pub fn wake(&mut self, _ctx: &mut SyncWorkflowContext<Self>, _nothing: ()) {
        self.is_woken = true;
    }
}

/// Keeps one front holding the duties. Each of Temporal's retries is a new term.
#[workflow]
#[derive(Default)]
pub struct DutiesWorkflow;

#[workflow_methods]
impl DutiesWorkflow {
    #[run(name = "duties")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, timeout: Duration) -> WorkflowResult<()> {
        let options = ActivityOptions::with_start_to_close_timeout(FOR_EVER)
            .heartbeat_timeout(timeout)
            .retry_policy(retries(Duration::from_millis(500)));
        Ok(ctx.execute_activity(Duties::hold, (), options.build()).await?)
    }
}

impl Order {
    fn task(&self, passed_over: Option<String>) -> Task {
        Task { agent: self.agent.clone(), run: self.run.clone(), passed_over }
    }

    fn for_pool(&self, has_queued: bool) -> ActivityOptions {
        let priority = Priority::builder()
            .maybe_priority_key(has_queued.then_some(HAS_QUEUED_ALREADY))
            .fairness_key(self.owner.to_string());
        ActivityOptions::with_start_to_close_timeout(FOR_EVER)
            .task_queue(self.queues.pool(&self.pool))
            .heartbeat_timeout(self.heartbeat_timeout)
            .retry_policy(retries(Duration::from_secs(10)))
            .priority(priority.build())
            .build()
    }

    fn for_worker(&self, id: &str) -> ActivityOptions {
        ActivityOptions::with_start_to_close_timeout(FOR_EVER)
            .task_queue(self.queues.worker(id))
            .schedule_to_start_timeout(FIRST_REFUSAL)
            .heartbeat_timeout(self.heartbeat_timeout)
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
            .build()
    }
}

/// Without end.
fn retries(longest_pause: Duration) -> RetryPolicy {
    let first = Duration::from_millis(250);
    RetryPolicy::builder().initial_interval(first).maximum_interval(longest_pause).build()
}
