//! Has the runner make one attempt at a run, and schedules what follows from it.

use std::sync::Arc;
use std::time::Duration;

use drover_protocol::{AgentId, EventBody, FailureCode, Outcome, Spend, Update};
use drover_runner::{Attendant, Ending, RunError, Steering};
use drover_store::StoreError;
use tracing::Instrument;

use crate::schedule::Live;
use crate::{Engine, EngineError, lock};

/// An attempt whose step could not be stored may have paid a model for it.
const MAX_UNRECORDED: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

impl Engine {
    /// Starts as many runs as there is room for.
    pub(crate) fn dispatch(&self) {
        let max_runs = self.config().server().max_runs;
        while let Some(live) = lock(&self.0.schedule).start_next(max_runs) {
            let span = tracing::info_span!(parent: None, "run", agent = %live.run.agent_id, run = %live.run.run_id);
            tokio::spawn(self.clone().attend(live).instrument(span));
        }
    }

    async fn attend(self, live: Live) {
        let agent = &live.run.agent_id;
        let run = &live.run.run_id;
        let unrecorded = lock(&self.0.unrecorded).remove(agent).unwrap_or_default();
        let ending = if unrecorded < MAX_UNRECORDED {
            // In a task of its own, so that a fault in one run cannot take its slot with it.
            match tokio::spawn(self.clone().attempt(live.clone()).in_current_span()).await {
                Ok(ending) => ending,
                Err(fault) => self.0.runner.give_up(run, &fault.to_string()).await.map(Some),
            }
        } else {
            let cause = "its steps cannot be stored; the disk may be full";
            self.0.runner.give_up(run, cause).await.map(Some)
        };
        // A run that has been deleted gets no further attempt.
        let is_gone = matches!(ending, Err(RunError::Store(StoreError::NoSuchRun(_))));
        if let (Err(error), false) = (&ending, is_gone) {
            let had_begun = matches!(error, RunError::Log(_));
            lock(&self.0.unrecorded).insert(agent.clone(), unrecorded + u32::from(had_begun));
            self.0.reserve.release();
        }
        if let Some(ending) = ending.as_ref().map(Option::as_ref).transpose() {
            self.count(ending);
        }
        lock(&self.0.schedule).live.remove(agent);
        self.0.feeds.poke(agent, 0);
        live.done.cancel();
        self.dispatch();

        // While the store is failing, nothing is lost by waiting: the run is still in it.
        let mut pause = FIRST_PAUSE;
        if ending.is_err() {
            tokio::time::sleep(LONGEST_PAUSE / 5).await;
        }
        while let Err(error) = self.follow_on(agent).await {
            tracing::error!(%error, "cannot schedule the agent's next attempt; trying again");
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attempt(self, live: Live) -> Result<Option<Ending>, RunError> {
        let agent = &live.run.agent_id;
        let steering = Steering::default();
        {
            let _turn = self.0.turns.take(agent).await;
            for message in self.store().steers(agent).await? {
                let _ = steering.send(message);
            }
            if let Some(live) = lock(&self.0.schedule).live.get_mut(agent) {
                live.steering = Some(steering.clone());
            }
        }
        let (feed, engine) = (self.0.feeds.of(agent), self.clone());
        let watch = Arc::new(move |update: Update| {
            engine.observe(&update);
            feed.send_if_modified(|progress| progress.take_in(&update));
        });
        let attendant = Attendant { watch, cancel: live.cancel, steering, approver: None };
        self.0.runner.attempt(&live.run.run_id, attendant, live.suspend).await
    }

    /// Queues what the agent has left: a suspended run that is ready, or messages that came late.
    pub(crate) async fn follow_on(&self, agent: &AgentId) -> Result<(), EngineError> {
        for run in self.store().queue_steers(Some(agent)).await? {
            self.0.feeds.poke(agent, run.first_seq);
        }
        self.take_up(Some(agent)).await
    }

    fn observe(&self, update: &Update) {
        let Update::Event(event) = update else { return };
        match &event.body {
            EventBody::RunStarted { model, .. } => {
                tracing::info!(attempt = event.attempt, model, "the run has started");
            }
            EventBody::ModelUsed { spend, .. } => {
                lock(&self.0.stats).spend +=
                    Spend { cost_usd: spend.cost_usd.or(Some(0.0)), ..*spend };
            }
            EventBody::Warning { text } => tracing::warn!("{text}"),
            EventBody::ConnectionRefused { host, port, .. } => {
                tracing::info!(host, port, "a connection was refused");
            }
            _ => {}
        }
    }

    fn count(&self, ending: Result<&Ending, &RunError>) {
        let mut stats = lock(&self.0.stats);
        match ending {
            Ok(Ending::Ended(Outcome::Finished { .. })) => {
                stats.finished += 1;
                tracing::info!("the run has finished");
            }
            Ok(Ending::Ended(Outcome::Error(it))) if it.code == FailureCode::Superseded => {
                stats.cancelled += 1;
                tracing::info!("the run was superseded");
            }
            Ok(Ending::Ended(Outcome::Error(failure))) => {
                stats.failed += 1;
                tracing::warn!(code = ?failure.code, cause = failure.message, "the run has failed");
            }
            Ok(Ending::Ended(Outcome::Cancelled)) => {
                stats.cancelled += 1;
                tracing::info!("the run was cancelled");
            }
            Ok(Ending::Suspended) => return tracing::info!("the run is suspended"),
            Err(error) => {
                stats.log_failures += 1;
                return tracing::error!(%error, "the attempt has stopped; another will follow");
            }
        }
        self.0.ended.send_modify(|count| *count += 1);
    }
}
