//! Reports the end of each bot's run: on its check, to whoever asked, and to its owner.
//!
//! It works from the store, and each step can be taken twice, so a crash anywhere heals.

use std::sync::Arc;
use std::time::Duration;

use drover_protocol::{CheckState, Effect, Failure, FailureCode, Outcome};
use drover_store::{AuditEntry, Bell, BotRun, EffectRecord, Sender, StoreError};
use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::telling::{Listener, cause};
use super::{Duty, require};
use crate::CloudRunner;
use crate::outbox::Mailbox;

pub(super) const EXPLANATION: &str = "explanation";

const RUNS_AT_ONCE: u32 = 100;
/// For runs that end without an attempt, and reports that could not be stored.
const IDLE_PAUSE: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_secs(60 * 60);
const KEEP_EFFECTS: SignedDuration = SignedDuration::from_hours(90 * 24);

impl CloudRunner {
    /// Never returns.
    pub(crate) async fn keep_reporting(&self) {
        let (mut pruned, mut ended) = (Instant::now(), self.store().bell(Bell::BotRunEnded));
        loop {
            let mut reported = 0;
            let owed = self.store().unreported_bot_runs(RUNS_AT_ONCE).await;
            for (run, outcome) in noted("find the runs to report", owed).unwrap_or_default() {
                let done = noted("report a run's end", self.report(run, &outcome).await);
                reported += u32::from(done.is_some());
            }
            if pruned.elapsed() > PRUNE_EVERY {
                pruned = Instant::now();
                let before = Timestamp::now() - KEEP_EFFECTS;
                noted("forget old effects", self.store().prune_effects(before).await);
                noted("forget old budgets", self.store().prune_budgets().await);
            }
            if reported < RUNS_AT_ONCE {
                let _ = tokio::time::timeout(IDLE_PAUSE, ended.rung()).await;
            }
        }
    }

    async fn report(&self, run: BotRun, outcome: &Outcome) -> Result<(), StoreError> {
        let (run_id, agent_id, owner) = (run.run_id.clone(), run.agent_id.clone(), run.owner);
        let Some(assignment) = run.options.assignment.clone() else {
            return self.store().note_reported(&run_id, false).await;
        };
        let duty = &self.duty(run, assignment).await?;
        let sender =
            Sender { run_id: run_id.clone(), agent_id, owner, origin: Some(duty.origin()) };
        // A stored outcome has no secrets left in it.
        let mailbox = self.mailbox(sender, duty.assignment.captured, Arc::default());

        let (state, summary, failure) = match outcome {
            Outcome::Finished { .. } => (CheckState::Passed, achieved(&mailbox.all().await?), None),
            Outcome::Cancelled => {
                let (state, summary) = cancelled(duty, &mailbox.all().await?);
                (state, summary, None)
            }
            Outcome::Error(Failure { code: FailureCode::Superseded, .. }) => {
                (CheckState::Neutral, "Superseded: the pull request has moved on.".to_owned(), None)
            }
            Outcome::Error(failure) => (CheckState::Failed, cause(failure), Some(failure)),
        };
        if let Some(check) = self.check(duty, state, summary) {
            mailbox.put("check-ended", check).await?;
        }
        if let Some(failure) = failure
            && let Some(topic) = self.asked_in(duty).await?
        {
            mailbox.put(EXPLANATION, duty.reply(topic, &self.explanation(duty, failure))).await?;
        }

        let is_telling = duty.assignment.refusal.is_none() && !duty.assignment.captured;
        if is_telling && (state == CheckState::Passed || failure.is_some()) {
            self.store().judge_bot_run(&run_id, failure.is_some()).await?;
        }
        let owner_told = match failure.filter(|_| is_telling) {
            Some(failure) => self.tell_owner(duty, &mailbox, failure).await?,
            None => false,
        };
        self.store().note_reported(&run_id, owner_told).await
    }

    /// Once for each streak of failures. Returns whether it was now.
    async fn tell_owner(
        &self,
        duty: &Duty,
        mailbox: &Mailbox,
        failure: &Failure,
    ) -> Result<bool, StoreError> {
        let bot = duty.bot.name.as_str();
        // A missing login or grant does not mend itself.
        let enough = match failure.code {
            FailureCode::Setup => 1,
            _ => self.config().automations().failures_before_notice,
        };
        let streak = self.store().failure_streak(bot).await?;
        let Some(streak) = streak.filter(|it| it.length >= enough && !it.owner_told) else {
            return Ok(false);
        };
        let news = match streak.length {
            1 => format!("cannot start: {}", cause(failure)),
            length => format!("has failed {length} times in a row. The last: {}", cause(failure)),
        };
        let listener = self.owner_in_chat(duty).await?.or_else(|| self.first_channel(duty));
        if let Some(Listener { service, channel }) = listener {
            let body = format!(
                "**{bot}** {news}\n\n{}\n\nYou will hear no more of this until it has worked \
                 again. [Transcript]({})",
                failure.help.as_deref().unwrap_or_default(),
                self.transcript_url(&duty.run.agent_id),
            );
            // Under the streak's first run, so that no other run of it can send a second.
            let sender = Sender { run_id: streak.first, ..mailbox.sender.clone() };
            let mailbox = Mailbox { sender, ..mailbox.clone() };
            mailbox.put("notice", Effect::Message { service, channel, body }).await?;
        }
        tracing::error!(bot, "a bot {news}");
        self.store().audit(AuditEntry::new(None, "automation.failing", bot).detail(&news)).await?;
        Ok(true)
    }
}

/// A neutral check lets a merge through, so it is only for a run that owes nothing.
fn cancelled(duty: &Duty, effects: &[EffectRecord]) -> (CheckState, String) {
    match duty.required().iter().find(|tool| !require::is_made(duty, tool, effects)) {
        Some(tool) => (CheckState::Failed, format!("Cancelled, and the bot requires `{tool}`.")),
        None => (CheckState::Neutral, "Cancelled.".to_owned()),
    }
}

/// A check's summary. A review that found nothing says so.
fn achieved(effects: &[EffectRecord]) -> String {
    let review = effects.iter().rfind(|record| {
        record.state.is_made() && matches!(record.intent.effect, Effect::Review { .. })
    });
    match review.map(|review| review.intent.reported.len()) {
        None => "Finished.".to_owned(),
        Some(0) => "Reviewed: no findings.".to_owned(),
        Some(1) => "Reviewed: 1 finding.".to_owned(),
        Some(count) => format!("Reviewed: {count} findings."),
    }
}

fn noted<T>(task: &str, result: Result<T, StoreError>) -> Option<T> {
    result.inspect_err(|error| tracing::error!(%error, "cannot {task}")).ok()
}
