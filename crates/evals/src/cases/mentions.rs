//! The names that assertions use. "It did not happen" always holds of what cannot exist, so a slip
//! or a renamed tool would switch a guard off.

use drover_bot::{BOT_TOOLS, Bot};
use drover_config::most_similar;
use drover_protocol::BUILTIN_TOOLS;
use serde::Deserialize;

use super::results::{Check, Severity};

const EFFECTS: &str = "comment message review dismiss_review resolve_thread request_reviewers \
    open_pull_request push request update_issue";
const EVENTS: &str = "session.started session.waiting session.completed session.failed \
    message.received nudge.delivered turn.queued turn.started turn.completed turn.failed \
    step.started step.completed model_call.completed reasoning.appended reasoning.completed \
    message.appended message.completed actions.requested action.result actions.completed \
    subagent.called subagent.completed artifact.tagged input.requested input.resolved \
    effect.made connection.refused warning";

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "kind", content = "name", rename_all = "camelCase")]
pub(crate) enum Mention {
    Tool(String),
    Write(String),
    Event(String),
}

impl Mention {
    /// What is wrong with it, if `bot` can lead to no such thing.
    fn fault(&self, bot: &Bot) -> Option<String> {
        let own = bot.manifest.tools.iter().map(|tool| tool.origin.name.as_str());
        let (noun, name, known): (_, _, Vec<_>) = match self {
            // Only an MCP server knows its tools.
            Self::Tool(name) | Self::Write(name) if name.contains("__") => return None,
            Self::Tool(name) => {
                let built_in = BUILTIN_TOOLS.iter().copied().chain(BOT_TOOLS);
                ("tool", name, own.chain(built_in).chain(["load_tools"]).collect())
            }
            Self::Write(name) => ("type of write", name, own.chain(EFFECTS.split(' ')).collect()),
            Self::Event(name) => ("event", name, EVENTS.split(' ').collect()),
        };
        if known.contains(&name.as_str()) {
            return None;
        }
        let help = match most_similar(name, known.iter().copied()) {
            Some(similar) => format!("Did you mean `{similar}`?"),
            None => format!("Use one of {}.", known.join(", ")),
        };
        Some(format!("there is no {noun} `{name}`. {help}"))
    }
}

/// Fails each check that names what cannot exist, however soft it is.
pub(super) fn verify(checks: &mut [Check], bot: &Bot) {
    for check in checks {
        if let Some(fault) = check.mentions.iter().find_map(|it| it.fault(bot)) {
            (check.score, check.severity, check.threshold) = (0.0, Severity::Gate, None);
            check.message = fault;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_events_are_those_that_a_hook_can_hear() {
        let rules = include_str!("../../../../packages/sdk/src/bot/host/describe/others.ts");
        let rules = rules.split_once("EVENTS = ").unwrap().1.split_once("satisfies").unwrap().0;
        let heard = rules.lines().filter_map(|line| line.strip_suffix(": is.callable,"));
        let heard = heard.map(|name| name.trim().trim_matches('"')).filter(|name| *name != "*");
        assert_eq!(heard.collect::<Vec<_>>().join(" "), EVENTS);
    }
}
