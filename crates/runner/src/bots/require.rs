//! `require`: that the loop has ended is no success, unless what the bot is for exists.

use std::collections::HashMap;

use drover_bot::BOT_TOOLS;
use drover_protocol::{
    Assignment, CallStatus, Effect, Event, EventBody, Failure, FailureCode, ToolResult, TopicKind,
    covers_tool, text_of,
};
use drover_store::{EffectRecord, EffectState};

use super::envoy::tool_for;
use super::{Duty, shorten};

const MAX_QUOTE_CHARACTERS: usize = 300;

/// Whether it is too early to say that `tool` has failed.
pub(super) fn is_pending(duty: &Duty, tool: &str, effects: &[EffectRecord]) -> bool {
    !is_made(duty, tool, effects)
        && of_tool(tool, effects).any(|it| duty.counts(it) && it.state == EffectState::Waiting)
}

pub(super) fn is_made(duty: &Duty, tool: &str, effects: &[EffectRecord]) -> bool {
    of_tool(tool, effects).any(|it| duty.counts(it) && it.state.is_made())
}

impl Duty {
    /// The tools that must succeed in this run.
    pub(super) fn required(&self) -> &[String] {
        let is_work = self.run.was_delivered
            && self.assignment.trigger != Assignment::CHAT
            && self.run.options.autofix.is_none();
        if is_work { &self.bot.spec.require } else { &[] }
    }

    /// A pull request's text must not be able to turn its check green with a review of another.
    fn counts(&self, record: &EffectRecord) -> bool {
        let own = self.topic_of_kind(TopicKind::PullRequest).filter(|_| !self.assignment.was_asked);
        match (&record.intent.effect, own) {
            (Effect::Review { topic, .. }, Some(own)) => {
                topic.id == own.id && topic.place.eq_ignore_ascii_case(&own.place)
            }
            _ => true,
        }
    }
}

pub(super) fn unmet(duty: &Duty, events: &[Event], effects: &[EffectRecord]) -> Option<Failure> {
    let results = results(events);
    let shortfalls: Vec<_> = duty
        .required()
        .iter()
        .filter_map(|tool| {
            let name = std::slice::from_ref(tool);
            let own = results.iter().filter(|(called, _)| covers_tool(name, called));
            let own: Vec<_> = own.map(|(_, result)| *result).collect();
            Some(format!("`{tool}`, which {}", shortfall(duty, tool, &own, effects)?))
        })
        .collect();
    (!shortfalls.is_empty()).then(|| Failure {
        code: FailureCode::Unmet,
        message: format!("the bot requires {}", shortfalls.join("; and ")),
        help: Some("Check that its instructions ask for that, and that nothing denies it.".into()),
    })
}

fn shortfall(
    duty: &Duty,
    tool: &str,
    results: &[&ToolResult],
    effects: &[EffectRecord],
) -> Option<String> {
    if is_made(duty, tool, effects) {
        return None;
    }
    if let Some(effect) = of_tool(tool, effects).filter(|it| duty.counts(it)).last() {
        let cause = effect.cause.as_deref().unwrap_or("the service has not answered");
        return Some(match effect.state {
            EffectState::Waiting => format!("has not landed yet, and is still being sent: {cause}"),
            EffectState::Unknown => format!("has an unknown outcome: {cause}"),
            _ => format!("did not land: {cause}"),
        });
    }
    if of_tool(tool, effects).next().is_some() {
        return Some("was used only on another pull request".to_owned());
    }
    if results.iter().any(|result| result.status == CallStatus::Succeeded) {
        return None;
    }
    let Some(last) = results.last() else { return Some("was never called".to_owned()) };
    let how = if last.status == CallStatus::Denied { "was denied" } else { "did not succeed" };
    Some(format!("{how}: {}", shorten(&text_of(&last.content), MAX_QUOTE_CHARACTERS)))
}

fn of_tool<'a>(
    tool: &'a str,
    effects: &'a [EffectRecord],
) -> impl Iterator<Item = &'a EffectRecord> {
    effects.iter().filter(move |EffectRecord { intent, .. }| {
        // One of the bot's own tools may do the work of a built-in one.
        let stands_in = |own| !BOT_TOOLS.contains(&own) && tool_for(&intent.effect) == Some(tool);
        intent.tool.as_deref().is_some_and(|own| own == tool || stands_in(own))
    })
}

/// Each call's tool and result, those of subagents too.
fn results(events: &[Event]) -> Vec<(&str, &ToolResult)> {
    let mut tools = HashMap::new();
    let results = events.iter().filter_map(|event| match &event.body {
        EventBody::CallRequested { call_id, tool, .. } => {
            tools.insert((&event.parent_call, call_id), tool.as_str());
            None
        }
        EventBody::CallFinished { call_id, result, .. } => {
            Some((tools.remove(&(&event.parent_call, call_id))?, result))
        }
        _ => None,
    });
    results.collect()
}
