//! A run's limits, where it has several attempts and its user has no flags.

use std::time::Duration;

use drover_protocol::{Event, EventBody, FailureCode, Outcome, RunOptions};
use drover_store::{RunRecord, Store, StoreError};
use jiff::SignedDuration;

/// How long earlier attempts worked, once their workspace was ready and while no person had control.
pub(super) async fn worked_ms(store: &Store, run: &RunRecord) -> Result<u64, StoreError> {
    if run.attempts == 0 {
        return Ok(0);
    }
    let events = store.events(&run.agent_id, run.first_seq, u32::MAX).await?;
    let attempts = events.chunk_by(|first, second| first.attempt == second.attempt);
    let spans = attempts.filter(|events| events[0].attempt <= run.attempts).filter_map(|events| {
        let is_work = |event: &&Event| {
            !matches!(
                event.body,
                EventBody::RunStarted { .. }
                    | EventBody::WorkspaceStep { .. }
                    | EventBody::Warning { .. }
            )
        };
        let (first, last) = (events.iter().find(is_work)?, events.last()?);
        let worked = last.at.duration_since(first.at) - time_in_others_hands(events);
        u64::try_from(worked.as_millis()).ok()
    });
    Ok(spans.sum())
}

fn time_in_others_hands(attempt: &[Event]) -> SignedDuration {
    let (mut is_held, mut held) = (false, SignedDuration::ZERO);
    for (event, next) in attempt.iter().zip(attempt.iter().skip(1)) {
        match event.body {
            EventBody::ControlTaken { .. } => is_held = true,
            EventBody::ControlReturned { .. } => is_held = false,
            _ => {}
        }
        if is_held {
            held += next.at.duration_since(event.at);
        }
    }
    held
}

/// Replaces advice that speaks of flags.
pub(super) fn advise(outcome: &mut Outcome, options: &RunOptions) {
    let Outcome::Error(failure) = outcome else { return };
    let is_a_bots = options.assignment.is_some();
    let (remedy, setting) = match failure.code {
        FailureCode::Timeout => {
            let limit = Duration::from_millis(options.limits.timeout_ms.unwrap_or_default());
            failure.message = format!("the run timed out after {limit:?}");
            match is_a_bots {
                true => ("Raise the bot's `timeout`", "`run_timeout`"),
                false => ("Follow up with higher `limits.timeoutMs`", "`run_timeout`"),
            }
        }
        FailureCode::OverBudget if !is_a_bots => {
            ("Follow up with higher `limits`", "`max_cost` or `max_tokens`")
        }
        _ => return,
    };
    failure.help = Some(format!("Its files are kept. {remedy}, up to the server's {setting}."));
}
