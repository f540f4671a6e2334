//! What can be asked of the engine. Each request is in the store before it is answered.

use drover_protocol::{AgentId, ApprovalId, Decider, Decision, RunId, UserId};
use drover_runner::RunError;
use drover_store::{
    AgentRecord, ApprovalRecord, Cloud, EngineSignal, Errand, NewCloudAgent, NewRun, NewSteer,
    RunRecord, RunStatus, Runnable, Signal, Steer, StoreError,
};

use crate::engine::STOP_PATIENCE;
use crate::{Engine, EngineError, Role, lock};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Steered {
    /// The active run will read it.
    Taken(RunId),
    /// It starts the next run, which has no id until the active one has ended.
    Queued(Option<RunId>),
}

impl Engine {
    pub async fn create(
        &self,
        mut agent: NewCloudAgent,
        mut run: NewRun,
    ) -> Result<RunRecord, EngineError> {
        self.detached(async move |engine| {
            engine.check_room(agent.owner).await?;
            engine.0.runner.admit_agent(&mut agent, &mut run).await?;
            let (owner, bot) = (agent.owner, agent.bot.clone());
            let run = engine.store().create_cloud_agent(agent, run).await?;
            Ok(engine.schedule(run, owner, bot).await)
        })
        .await
    }

    pub async fn follow_up(&self, id: &AgentId, mut run: NewRun) -> Result<RunRecord, EngineError> {
        let id = id.clone();
        self.detached(async move |engine| {
            let (agent, cloud) = engine.cloud_agent(&id).await?;
            engine.check_room(cloud.owner).await?;
            run.options.model.get_or_insert(agent.model);
            engine.0.runner.admit_run(cloud.owner, &cloud.spec, &mut run).await?;
            let _turn = engine.0.turns.take(&id).await;
            let run = engine.store().queue_run(&id, run).await?;
            Ok(engine.schedule(run, cloud.owner, cloud.bot).await)
        })
        .await
    }

    pub async fn steer(&self, id: &AgentId, mut steer: NewSteer) -> Result<Steered, EngineError> {
        let id = id.clone();
        self.detached(async move |engine| {
            let _turn = engine.0.turns.take(&id).await;
            let (agent, cloud) = engine.cloud_agent(&id).await?;
            if agent.status.has_ended() {
                engine.check_room(cloud.owner).await?;
            }
            engine.0.runner.admit_message(cloud.owner, &cloud.spec, &mut steer.message).await?;
            let run = match engine.store().add_steer(&id, &steer).await? {
                Steer::For(run) => run,
                Steer::Queued(run) => {
                    let run = engine.schedule(*run, cloud.owner, cloud.bot).await;
                    return Ok(Steered::Queued(Some(run.id)));
                }
            };
            // The message is stored, so an error now would only have it sent again.
            let live = lock(&engine.0.schedule).live_run(&id, &run);
            let is_taken = match live {
                Some(live) => engine.pass_on_steers(&live).await.ok(),
                None => engine.ask_worker(&id, Errand::Steer(run.clone())).await,
            };
            // A run with no attempt going finds the message in the store.
            if is_taken.unwrap_or(true) {
                return Ok(Steered::Taken(run));
            }
            if let Some(key) = &steer.request_key
                && let Err(error) = engine.store().amend_receipt(key).await
            {
                tracing::error!(%error, "cannot amend a receipt");
            }
            Ok(Steered::Queued(None))
        })
        .await
    }

    /// Waits a little for the run to end, so that a follow-up can come straight after.
    pub async fn cancel(&self, agent: &AgentId, run: &RunId) -> Result<(), EngineError> {
        let (agent, run) = (agent.clone(), run.clone());
        self.detached(async move |engine| {
            if engine.store().run(&run).await?.agent_id != agent {
                return Err(StoreError::NoSuchRun(run).into());
            }
            match engine.stop(&agent, &run).await? {
                true => Ok(()),
                false => Err(EngineError::NotCancellable(run)),
            }
        })
        .await
    }

    /// Acts on a request to cancel that is in the store, without waiting for the run's end.
    pub async fn interrupt(&self, agent: &AgentId, run: &RunId) -> Result<(), EngineError> {
        self.store().tell_others(EngineSignal::Look(agent.clone()));
        let live = lock(&self.0.schedule).live_run(agent, run);
        match live {
            Some(live) => live.cancel.cancel(),
            None => self.take_up(Some(agent)).await?,
        }
        Ok(())
    }

    /// How many more of the user's runs may wait.
    pub async fn room_for(&self, owner: UserId) -> Result<usize, EngineError> {
        let waiting = match self.role() {
            Role::Alone => lock(&self.0.schedule).waiting(Some(owner)),
            Role::Front | Role::Worker => self.store().load(Some(owner), None).await?.queued,
        };
        Ok(self.config().server().max_queued_runs.saturating_sub(waiting))
    }

    /// An archived agent takes no more work. Its active run is cancelled.
    pub async fn set_archived(&self, id: &AgentId, archived: bool) -> Result<(), EngineError> {
        let id = id.clone();
        self.detached(async move |engine| {
            engine.store().set_archived(&id, archived).await?;
            let (agent, _) = engine.cloud_agent(&id).await?;
            if archived {
                engine.stop(&id, &agent.latest_run_id).await?;
                engine.stop_lingering(&id).await;
            }
            engine.poke(&id, 0);
            Ok(())
        })
        .await
    }

    /// Removes the agent's log, workspace and artifacts. Its branches stay where they were pushed.
    pub async fn delete(&self, id: &AgentId) -> Result<(), EngineError> {
        match self.set_archived(id, true).await {
            // Deleting is the way out of a full disk, so it must not need room first.
            Err(EngineError::Store(StoreError::Database(_))) => {}
            archived => archived?,
        }
        let id = id.clone();
        self.detached(async move |engine| {
            let live = lock(&engine.0.schedule).live.get(&id).cloned();
            if let Some(live) = live {
                live.cancel.cancel();
                live.done.cancelled().await;
            }
            let _turn = engine.0.turns.take(&id).await;
            engine.stop_lingering(&id).await;
            // The files go first: without the row, nothing would lead to them.
            let removed = engine.workspaces().remove(&id).await;
            removed.map_err(|error| match error.is_unavailable() {
                true => {
                    let cause = error.to_string();
                    StoreError::Unavailable { service: "the object store", cause }.into()
                }
                false => EngineError::Internal(error.to_string()),
            })?;
            engine.store().delete_agent(&id).await?;
            lock(&engine.0.unrecorded).remove(&id);
            engine.0.feeds.poke(&id, 0);
            engine.store().signal(Signal::AgentDeleted(id));
            Ok(())
        })
        .await
    }

    /// What the agent has changed, for a checkout elsewhere.
    pub async fn export(
        &self,
        id: &AgentId,
        repository: Option<&str>,
    ) -> Result<Vec<u8>, RunError> {
        self.stop_lingering(id).await;
        self.0.runner.export(id, repository).await
    }

    /// The first answer counts. `by` names who gave it.
    pub async fn answer(
        &self,
        id: &ApprovalId,
        allowed: bool,
        by: &str,
    ) -> Result<ApprovalRecord, EngineError> {
        let (id, decision) =
            (id.clone(), Decision { allowed, by: Decider::Person, note: by.into() });
        self.detached(async move |engine| {
            let is_late = engine.store().approval(&id).await?.expires_at <= jiff::Timestamp::now();
            engine.decide(&id, if is_late { None } else { Some(decision) }).await
        })
        .await
    }

    /// With no decision, the question has expired.
    pub(crate) async fn decide(
        &self,
        id: &ApprovalId,
        decision: Option<Decision>,
    ) -> Result<ApprovalRecord, EngineError> {
        let expired = Decision { allowed: false, by: Decider::Expiry, note: String::new() };
        let approval = self.store().decide(id, &decision.unwrap_or(expired)).await?;
        self.take_up(Some(&approval.agent_id)).await?;
        Ok(approval)
    }

    /// False if the run had ended, or ended otherwise before it could be stopped.
    async fn stop(&self, agent: &AgentId, run: &RunId) -> Result<bool, EngineError> {
        let mut progress = self.follow(agent);
        if !self.store().request_cancel(agent, run).await? {
            return Ok(false);
        }
        self.interrupt(agent, run).await?;
        let ended = async {
            loop {
                let status = self.store().run(run).await?.status;
                if status.has_ended() || progress.changed().await.is_err() {
                    return Ok(status == RunStatus::Cancelled);
                }
            }
        };
        tokio::time::timeout(STOP_PATIENCE, ended).await.unwrap_or(Ok(true))
    }

    async fn schedule(&self, run: RunRecord, owner: UserId, bot: Option<String>) -> RunRecord {
        let (agent_id, run_id, since) = (run.agent_id.clone(), run.id.clone(), run.updated_at);
        self.poke(&agent_id, run.first_seq);
        let (cancelled, is_running) = (false, false);
        self.offer(vec![Runnable { agent_id, run_id, owner, bot, cancelled, is_running, since }])
            .await;
        run
    }

    async fn check_room(&self, owner: UserId) -> Result<(), EngineError> {
        (self.room_for(owner).await? > 0).then_some(()).ok_or(EngineError::QueueFull)
    }

    async fn cloud_agent(&self, id: &AgentId) -> Result<(AgentRecord, Cloud), EngineError> {
        let mut agent = self.store().agent(id).await?;
        let cloud = agent.cloud.take().ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))?;
        Ok((agent, cloud))
    }
}
