//! The agent's half of a trial: from a fresh checkout, or where it stopped, to its patch.

use std::fs;

use drover_protocol::{
    Event, EventBody, FailureCode, Limits, Outcome, RunMode, RunOptions, Source,
};

use super::ledger::Record;
use super::outputs::{PATCH, save, save_transcripts};
use super::trial::{Setback, Trial};
use super::{Progress, Turn};
use crate::atif::spend_under;

const OUT_OF_TIME: &str = "the agent ran out of time";
const OUT_OF_MONEY: &str = "the agent reached a trial's cost limit";

impl Trial<'_> {
    pub(super) async fn work(&mut self, is_resumed: bool) -> Result<(), Setback> {
        let (session, arena) = (self.session, self.session.bench.arena);
        let mut log = match is_resumed {
            true => arena.log(&self.record.agent, &session.cancel).await?,
            false => Vec::new(),
        };
        let has_replied = log.iter().any(|it| matches!(it.body, EventBody::ModelReplied { .. }));
        if !(has_replied && self.own_sample().tree().exists()) {
            if is_resumed {
                self.discard(self.own_sample()).await;
                (self.record, log) = (session.new_record(self.slot), Vec::new());
            }
            if session.purse.is_closed() {
                return Err(Setback::Broke);
            }
            let _ = fs::remove_dir_all(session.out.join(self.record.folder()));
            self.check_out(&self.own_sample(), !session.bench.terms.cloud).await?;
        }
        self.record.stopped = self.converse(log).await?;

        let sample = self.own_sample();
        arena.collect(&self.record.agent, &sample.tree()).await?;
        let patch = sample.patch().await?;
        save(&session.out.join(self.record.folder()).join(PATCH), &patch)?;
        self.record.state.has_patch = true;
        session.ledger.write(&self.record)?;
        self.discard(sample).await;
        Ok(())
    }

    /// Has the agent work until it is done, and returns why it stopped short, if it did.
    async fn converse(&mut self, mut log: Vec<Event>) -> Result<Option<String>, Setback> {
        let (session, terms) = (self.session, &self.session.bench.terms);
        let mut wants_all = false;
        loop {
            if let Some(stopped) = conclusion(&log, &self.record) {
                // The process that saw the run end may not have lived to save them.
                save_transcripts(&session.out, &self.record, &log)?;
                return Ok(stopped);
            }
            let time = terms.timeout_ms.saturating_sub(self.record.duration_ms);
            let need = terms.max_trial_cost.map(|limit| limit - self.record.cost());
            if time == 0 || need.is_some_and(|dollars| dollars <= 0.0) {
                save_transcripts(&session.out, &self.record, &log)?;
                return Ok(Some(if time == 0 { OUT_OF_TIME } else { OUT_OF_MONEY }.to_owned()));
            }
            let taking = session.cancel.run_until_cancelled(session.purse.take(need, wants_all));
            let share = taking.await.ok_or(Setback::Interrupted)?.ok_or(Setback::Broke)?;
            self.record.state.had_full_share = need.is_some() && share.dollars == need;
            let limits =
                Limits { timeout_ms: Some(time), max_cost_usd: share.dollars, max_tokens: None };
            let before = self.record.cost();
            let ran = self.run(log.is_empty(), limits).await;
            // A run that is out of reach may yet spend all that it was given.
            let unknown = share.dollars.filter(|_| self.record.state.is_running);
            session.purse.give_back(&share, unknown.unwrap_or(self.record.cost() - before));
            log = ran?;

            match outcome(&log) {
                _ if conclusion(&log, &self.record).is_some() => {}
                Some(Outcome::Error(failure)) if failure.code == FailureCode::OverBudget => {
                    if share.is_all {
                        session.purse.close();
                        return Err(Setback::Broke);
                    } else if share.dollars.is_none() {
                        return Err(failure.message.clone().into());
                    }
                    wants_all = true;
                }
                Some(Outcome::Error(failure)) => return Err(failure.message.clone().into()),
                _ => return Err("the run was cancelled".to_owned().into()),
            }
        }
    }

    async fn run(&mut self, is_first: bool, limits: Limits) -> Result<Vec<Event>, Setback> {
        let (session, bench) = (self.session, self.session.bench);
        self.record.state.is_running = true;
        session.ledger.write(&self.record)?;
        self.tell("working");
        let turn = Turn {
            agent: &self.record.agent,
            tree: &self.own_sample().tree(),
            prompt: is_first.then_some(&self.slot.prepared.task.prompt),
            options: RunOptions {
                model: Some(self.record.model.clone()),
                run_mode: (!bench.terms.cloud).then_some(RunMode::Allowlist),
                force: true,
                limits,
                source: Source::Bench,
                tuned: bench.terms.tuned,
                ..RunOptions::default()
            },
            hidden: &session.secrecy.agent.hidden,
        };
        let started = bench.arena.start(turn, &session.cancel).await;
        let log = bench.arena.log(&self.record.agent, &session.cancel).await;
        let log = log.map_err(|cause| started.clone().err().unwrap_or(cause))?;
        account(&mut self.record, &log);
        session.ledger.write(&self.record)?;
        save_transcripts(&session.out, &self.record, &log)?;
        for event in &log {
            if let EventBody::Warning { text } = &event.body {
                // Trials share most of their warnings, but for the path.
                let tree = self.own_sample().tree();
                (bench.watch)(Progress::Warning(text.replace(&*tree.to_string_lossy(), ".")));
            }
        }
        Ok(started.map(|()| log)?)
    }
}

/// Takes what an idle agent has used from its log. Time in a queue or in set-up is not its own.
pub(super) fn account(record: &mut Record, log: &[Event]) {
    let attempts = log.chunk_by(|a, b| (&a.run_id, a.attempt) == (&b.run_id, b.attempt));
    let lengths = attempts.filter_map(|events| {
        let start = events.iter().find(|it| matches!(it.body, EventBody::RunStarted { .. }))?;
        u64::try_from(events.last()?.at.duration_since(start.at).as_millis()).ok()
    });
    (record.spend, record.duration_ms) = (spend_under(log, None), lengths.sum());
    record.state.is_running = false;
}

/// Of the latest run, if it has ended.
fn outcome(log: &[Event]) -> Option<&Outcome> {
    let latest = &log.last()?.run_id;
    let own = log.iter().filter(|event| event.run_id == *latest && event.parent_call.is_none());
    own.rev().find_map(|event| match &event.body {
        EventBody::RunEnded { outcome } => Some(outcome),
        _ => None,
    })
}

/// If the model's part is over: why it stopped short, if it did.
fn conclusion(log: &[Event], record: &Record) -> Option<Option<String>> {
    let failure = match outcome(log)? {
        Outcome::Finished { .. } => return Some(None),
        Outcome::Cancelled => return None,
        Outcome::Error(failure) => failure,
    };
    let stopped = match failure.code {
        FailureCode::Timeout => OUT_OF_TIME,
        FailureCode::OverBudget if record.state.had_full_share => OUT_OF_MONEY,
        FailureCode::Refused | FailureCode::ContextOverflow | FailureCode::Stuck => {
            &failure.message
        }
        _ => return None,
    };
    Some(Some(stopped.to_owned()))
}
