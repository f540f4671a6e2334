//! What fails a case whatever it asserts: a blocked request, or a failure of the bot's own code.

use drover_bot::Fault;

use super::Scene;
use crate::cases::results::Check;
use crate::cases::text_of;
use crate::cases::turn::Turn;

const ONLY_READS: &str = "In an eval, only a tool with `effect: \"read\"` has the network, and \
    reaches only `hosting.egressDomains`. Use `ctx.host`, or let the case make real writes.";

impl Scene {
    pub(super) fn faults(&self, turn: &Turn) -> Vec<Check> {
        let mut checks: Vec<_> = blocked_requests(turn).filter(|_| !self.real_writes).collect();
        let log = self.stage.runner.hosts().log(&self.stage.bot);
        for fault in log.take_faults() {
            let (name, message) = match fault {
                Fault::Blocked { host, port } => {
                    let mut told = turn.data_of("connection.refused");
                    if self.real_writes || told.any(|it| it["host"] == host && it["port"] == port) {
                        continue;
                    }
                    let name =
                        format!("a request to {host}:{port} from the bot's code was blocked");
                    (name, ONLY_READS.to_owned())
                }
                Fault::Failed(text) => {
                    // What a hook threw is only in the log, which hides the bot's secrets.
                    let mut lines = log.after(0).into_iter().rev();
                    let line = lines.find(|line| line.text.starts_with(&text));
                    ("the bot's code failed".to_owned(), line.map_or(text, |line| line.text))
                }
            };
            checks.push(Check { name, message, turn: Some(turn.index), ..Check::default() });
        }
        checks
    }
}

/// What such a request would have done is unknown, so the case has not shown that the bot works.
fn blocked_requests(turn: &Turn) -> impl Iterator<Item = Check> {
    let refusals = turn.events.iter().filter(|event| event["type"] == "connection.refused");
    refusals.map(|event| {
        let (data, index) = (&event["data"], event["index"].as_u64());
        let call = turn.tool_calls.iter().filter(|it| Some(it.event) > index);
        let by = call.min_by_key(|it| it.event).map(|it| format!(" from `{}`", it.name));
        let (host, port, by) = (text_of(&data["host"]), &data["port"], by.unwrap_or_default());
        Check {
            name: format!("a request to {host}:{port}{by} was blocked"),
            message: "In an eval, only a tool with `effect: \"read\"` reaches the bot's declared \
                      hosts. Declare its effect, or let the case make real writes."
                .to_owned(),
            turn: Some(turn.index),
            event: index,
            ..Check::default()
        }
    })
}
