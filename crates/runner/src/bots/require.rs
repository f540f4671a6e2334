//! `require`: that the loop has ended is no success, unless what the bot is for exists.

use std::collections::HashMap;

use drover_protocol::{
    CallStatus, Event, EventBody, Failure, FailureCode, ToolResult, covers_tool, text_of,
};
use drover_store::{EffectRecord, EffectState};

use super::shorten;

const MAX_QUOTE_CHARACTERS: usize = 300;

/// Whether it is too early to say that `tool` has failed.
pub(super) fn is_pending(tool: &str, effects: &[EffectRecord]) -> bool {
    !of_tool(tool, effects).any(|it| it.state.is_made())
        && of_tool(tool, effects).any(|it| it.state == EffectState::Waiting)
}

pub(super) fn unmet(
    required: &[String],
    events: &[Event],
    effects: &[EffectRecord],
) -> Option<Failure> {
    let results = results(events);
    let shortfalls: Vec<_> = required
        .iter()
        .filter_map(|tool| {
            let name = std::slice::from_ref(tool);
            let own = results.iter().filter(|(called, _)| covers_tool(name, called));
            let own: Vec<_> = own.map(|(_, result)| *result).collect();
            Some(format!("`{tool}`, which {}", shortfall(tool, &own, effects)?))
        })
        .collect();
    (!shortfalls.is_empty()).then(|| Failure {
        code: FailureCode::Unmet,
        message: format!("the bot requires {}", shortfalls.join("; and ")),
        help: Some("Check that its instructions ask for that, and that nothing denies it.".into()),
    })
}

fn shortfall(tool: &str, results: &[&ToolResult], effects: &[EffectRecord]) -> Option<String> {
    if of_tool(tool, effects).any(|it| it.state.is_made()) {
        return None;
    }
    if let Some(effect) = of_tool(tool, effects).last() {
        let cause = effect.cause.as_deref().unwrap_or("the service has not answered");
        return Some(match effect.state {
            EffectState::Waiting => format!("has not landed yet, and is still being sent: {cause}"),
            EffectState::Unknown => format!("has an unknown outcome: {cause}"),
            _ => format!("did not land: {cause}"),
        });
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
    effects.iter().filter(move |effect| effect.intent.tool.as_deref() == Some(tool))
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
