//! The last steps of a bot's run: it is held to what it requires, and whoever asked is answered.

use drover_agent::Ending;
use drover_protocol::{
    Effect, Event, EventBody, Failure, FailureCode, MessageOrigin, Outcome, Topic,
};
use drover_store::{EffectRecord, EffectState, StoreError};
use tokio_util::sync::CancellationToken;

use super::report::EXPLANATION;
use super::{Duty, require};
use crate::CloudRunner;
use crate::attempt::warning;
use crate::cloud::Job;
use crate::folders::name_for;
use crate::outbox::Mailbox;

impl CloudRunner {
    /// Returns how the attempt ends after all, and the events to store with that.
    pub(crate) async fn conclude(
        &self,
        job: &Job,
        duty: &Duty,
        outcome: Outcome,
        [cancel, suspend]: [&CancellationToken; 2],
    ) -> Result<(Ending, Vec<EventBody>), StoreError> {
        let mailbox = &job.mailbox;
        let events = self.store().events(&job.run.agent_id, job.run.first_seq, u32::MAX).await?;
        let outcome = match outcome {
            Outcome::Finished { answer } => tokio::select! {
                biased;
                outcome = self.judge(duty, mailbox, answer, &events) => outcome?,
                () = cancel.cancelled() => Outcome::Cancelled,
                () = suspend.cancelled() => return Ok((Ending::Suspended, Vec::new())),
            },
            outcome => outcome,
        };
        let outcome = self.store().explain_stop(&job.run.id, outcome).await?;
        let effects = mailbox.all().await?;
        let untold = effects.iter().filter_map(|record| untold(record, &events));
        Ok((Ending::Ended(outcome), untold.collect()))
    }

    async fn judge(
        &self,
        duty: &Duty,
        mailbox: &Mailbox,
        answer: String,
        events: &[Event],
    ) -> Result<Outcome, StoreError> {
        let is_decided = |effects: &[EffectRecord]| {
            !duty.required().iter().any(|it| require::is_pending(duty, it, effects))
        };
        let patience = self.config().server().setup_timeout;
        tokio::time::timeout(patience, mailbox.until(is_decided)).await.unwrap_or(Ok(()))?;

        let effects = mailbox.all().await?;
        if let Some(failure) = effects.iter().find_map(|record| duty.superseded_by(record)) {
            return Ok(Outcome::Error(failure));
        }
        let failure = require::unmet(duty, events, &effects);
        if let Some(topic) = self.asked_in(duty).await? {
            let said = if has_answered(topic, events, &effects) { "" } else { answer.trim() };
            let (key, body) = match &failure {
                Some(failure) => {
                    (EXPLANATION.into(), format!("{said}\n\n{}", self.explanation(duty, failure)))
                }
                // A later attempt may be steered to another answer.
                None => (format!("answer-{}", name_for(said.as_bytes())), said.to_owned()),
            };
            if !body.is_empty() {
                mailbox.put(&key, duty.reply(topic, body.trim())).await?;
                mailbox.outcome(&key).await?;
            }
        }
        Ok(failure.map_or(Outcome::Finished { answer }, Outcome::Error))
    }
}

impl Duty {
    /// Set if this is the run's review of its own pull request, and the head has moved on.
    pub(super) fn superseded_by(&self, record: &EffectRecord) -> Option<Failure> {
        let Effect::Review { topic, .. } = &record.intent.effect else { return None };
        let is_own = self.assignment.topic.as_ref() == Some(topic);
        (is_own && record.state == EffectState::Outdated).then(|| Failure {
            code: FailureCode::Superseded,
            message: format!("superseded: {}", record.cause.as_deref().unwrap_or_default()),
            help: None,
        })
    }
}

/// Whether a tool has written where the bot was asked, since it was last spoken to.
fn has_answered(asked_in: &Topic, events: &[Event], effects: &[EffectRecord]) -> bool {
    let is_steer = |event: &&Event| {
        matches!(event.body, EventBody::UserMessage { origin: MessageOrigin::Steering, .. })
    };
    let since = events.iter().rfind(is_steer).map(|event| event.at);
    effects.iter().any(|record| {
        let is_there = matches!(&record.intent.effect,
            Effect::Comment { topic, .. } | Effect::Review { topic, .. } if topic == asked_in);
        let has_failed = matches!(record.state, EffectState::Rejected | EffectState::Outdated);
        is_there && !has_failed && record.intent.tool.is_some() && Some(record.created_at) > since
    })
}

/// What the log does not say yet of an effect.
fn untold(record: &EffectRecord, events: &[Event]) -> Option<EventBody> {
    let (effect, landed) = (&record.intent.effect, &record.landed);
    let is_told = |event: &Event| {
        matches!(&event.body, EventBody::EffectMade { effect: told, landed: result, .. }
            if **told == *effect && result == landed)
    };
    let (service, place) = effect.destination();
    let cause = record.cause.as_deref();
    match record.state {
        // The check outlasts the log, so the log could only tell half of it.
        _ if matches!(effect, Effect::Check { .. }) || events.iter().any(is_told) => None,
        EffectState::Landed | EffectState::Recorded => Some(EventBody::EffectMade {
            call_id: None,
            effect: Box::new(effect.clone()),
            landed: landed.clone(),
        }),
        EffectState::Outdated => None,
        state => cause.map(|cause| {
            let (tag, state) = (&record.tag, state.as_str());
            warning(format!("Effect {tag}, to {place} on {service}, is {state}: {cause}"))
        }),
    }
}
