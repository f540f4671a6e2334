//! Has the runner make one attempt at a run, and schedules what follows from it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_protocol::{AgentId, EventBody, FailureCode, Outcome, Spend, Update};
use drover_runner::{Attendant, Ending, RunError};
use drover_store::{EngineSignal, RunRecord, StoreError, Tally};
use tracing::{Instrument, Span};

use crate::schedule::Live;
use crate::{Engine, EngineError, lock};

/// An attempt whose step could not be stored may have paid a model for it.
const MAX_UNRECORDED: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

impl Live {
    pub(crate) fn span(&self) -> Span {
        let (agent, run) = (&self.run.agent_id, &self.run.run_id);
        tracing::info_span!(parent: None, "run", %agent, %run)
    }
}

impl Engine {
    /// Starts as many of the runs in this process's own queue as there is room for.
    pub(crate) fn dispatch(&self) {
        let max_runs = self.config().server().max_runs;
        while let Some(live) = lock(&self.0.schedule).start_next(max_runs) {
            let (engine, span) = (self.clone(), live.span());
            let attended = async move {
                let run = engine.store().run(&live.run.run_id).await;
                engine.attend(live, run).await;
            };
            tokio::spawn(attended.instrument(span));
        }
    }

    /// Goes on from `run`, and does nothing if another attempt has begun since that was read.
    pub(crate) async fn attend(self, live: Live, run: Result<RunRecord, StoreError>) {
        let agent = &live.run.agent_id;
        let spent = Arc::<Mutex<Spend>>::default();
        let ending = match run {
            Ok(run) => self.attempt_or_give_up(&live, run, &spent).await,
            Err(error) => Err(error.into()),
        };
        let mut tally =
            ending.as_ref().map(Option::as_ref).transpose().map(tally).unwrap_or_default();
        *lock(&self.0.tally) += tally;
        tally.spend = *lock(&spent);
        self.store().tell_others(EngineSignal::AttemptOver { agent: agent.clone(), tally });
        self.note_over(agent, tally);
        self.release(&live);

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

    /// Frees the attempt's slot.
    pub(crate) fn release(&self, live: &Live) {
        lock(&self.0.schedule).live.remove(&live.run.agent_id);
        self.0.feeds.poke(&live.run.agent_id, 0);
        live.done.cancel();
        self.dispatch();
    }

    pub(crate) fn note_over(&self, agent: &AgentId, tally: Tally) {
        self.0.feeds.poke(agent, 0);
        if tally.finished + tally.failed + tally.cancelled > 0 {
            self.0.ended.send_modify(|count| *count += 1);
        }
    }

    async fn attempt_or_give_up(
        &self,
        live: &Live,
        run: RunRecord,
        spent: &Arc<Mutex<Spend>>,
    ) -> Result<Option<Ending>, RunError> {
        let (agent, id, attempts) = (&live.run.agent_id, &live.run.run_id, run.attempts);
        let unrecorded = lock(&self.0.unrecorded).remove(agent).unwrap_or_default();
        let ending = if unrecorded < MAX_UNRECORDED {
            // In a task of its own, so that a fault in one run cannot take its slot with it.
            let attempt = self.clone().attempt(live.clone(), run, Arc::clone(spent));
            match tokio::spawn(attempt.in_current_span()).await {
                Ok(ending) => ending,
                Err(fault) => self.0.runner.give_up(id, &fault.to_string()).await.map(Some),
            }
        } else {
            let cause = "its steps cannot be stored; the disk may be full";
            self.0.runner.give_up(id, cause).await.map(Some)
        };
        let Err(error) = &ending else { return ending };
        // Another may have begun first, and then this one never counted.
        let is_outrun = matches!(error, RunError::Store(StoreError::LeaseLost(_)));
        match self.store().run(id).await {
            Err(StoreError::NoSuchRun(_)) => return Ok(None),
            Ok(run) if is_outrun || run.status.has_ended() || run.attempts > attempts + 1 => {
                tracing::warn!("another process has taken the run over");
                return Ok(None);
            }
            // An outage says nothing about the run.
            Err(error) if error.is_unavailable() => {}
            _ => {
                let had_begun = matches!(error, RunError::Log(_));
                lock(&self.0.unrecorded).insert(agent.clone(), unrecorded + u32::from(had_begun));
                self.0.reserve.release();
            }
        }
        ending
    }

    async fn attempt(
        self,
        live: Live,
        run: RunRecord,
        spent: Arc<Mutex<Spend>>,
    ) -> Result<Option<Ending>, RunError> {
        let agent = &live.run.agent_id;
        {
            let _turn = self.0.turns.take(agent).await;
            self.pass_on_steers(&live).await?;
        }
        let (feed, engine, agent) = (self.0.feeds.of(agent), self.clone(), agent.clone());
        let watch = Arc::new(move |update: Update| {
            if let Some(spend) = observe(&update) {
                lock(&engine.0.tally).spend += spend;
                *lock(&spent) += spend;
            }
            feed.send_if_modified(|progress| progress.take_in(&update));
            // Progress is relayed at intervals, and not at all from a front that closes a run.
            if let Update::Event(event) = &update
                && matches!(event.body, EventBody::RunEnded { .. } | EventBody::RunSuspended)
            {
                let stored = EngineSignal::Stored { agent: agent.clone(), seq: event.seq };
                engine.store().tell_others(stored);
            }
        });
        let Live { cancel, steering, suspend, .. } = live;
        self.0
            .runner
            .attempt(run, Attendant { watch, cancel, steering, approver: None }, suspend)
            .await
    }

    /// Gives the attempt the stored messages that it has not had. False if it is ending and will
    /// not read them. The caller has the agent's turn.
    pub(crate) async fn pass_on_steers(&self, live: &Live) -> Result<bool, StoreError> {
        let stored = self.store().steers(&live.run.agent_id).await?;
        let mut given = lock(&live.steered);
        for (position, message) in stored {
            if !given.contains(&position) && live.steering.send(message).is_err() {
                return Ok(false);
            }
            given.insert(position);
        }
        Ok(true)
    }

    /// Queues what the agent has left: a suspended run that is ready, or messages that came late.
    async fn follow_on(&self, agent: &AgentId) -> Result<(), EngineError> {
        for run in self.store().queue_steers(Some(agent)).await? {
            self.poke(agent, run.first_seq);
        }
        self.take_up(Some(agent)).await
    }
}

/// Logs what an operator should see. Returns what a model call cost.
fn observe(update: &Update) -> Option<Spend> {
    let Update::Event(event) = update else { return None };
    match &event.body {
        EventBody::RunStarted { model, .. } => {
            tracing::info!(attempt = event.attempt, model, "the run has started");
        }
        EventBody::ModelUsed { spend, .. } => {
            return Some(Spend { cost_usd: spend.cost_usd.or(Some(0.0)), ..*spend });
        }
        EventBody::Warning { text } => tracing::warn!("{text}"),
        EventBody::ConnectionRefused { host, port, .. } => {
            tracing::info!(host, port, "a connection was refused");
        }
        _ => {}
    }
    None
}

fn tally(ending: Result<&Ending, &RunError>) -> Tally {
    let mut tally = Tally::default();
    match ending {
        Ok(Ending::Ended(Outcome::Finished { .. })) => {
            tally.finished += 1;
            tracing::info!("the run has finished");
        }
        Ok(Ending::Ended(Outcome::Error(it))) if it.code == FailureCode::Superseded => {
            tally.cancelled += 1;
            tracing::info!("the run was superseded");
        }
        Ok(Ending::Ended(Outcome::Error(failure))) => {
            tally.failed += 1;
            tracing::warn!(code = ?failure.code, cause = failure.message, "the run has failed");
        }
        Ok(Ending::Ended(Outcome::Cancelled)) => {
            tally.cancelled += 1;
            tracing::info!("the run was cancelled");
        }
        Ok(Ending::Suspended) => tracing::info!("the run is suspended"),
        Err(error) => {
            tally.log_failures += 1;
            tracing::error!(%error, "the attempt has stopped; another will follow");
        }
    }
    tally
}
