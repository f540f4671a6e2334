//! What became of a delivery, in plain words.

use drover_store::Fate;

use crate::dashboard::wording::{label, sentence};
use crate::dashboard::{Html, automations};
use crate::v1::deliveries::{Delivery, DeliveryOutcome};

/// For one bot.
pub(in crate::dashboard) struct Verdict {
    pub bot: String,
    pub url: String,
    pub label: &'static str,
    pub tone: &'static str,
    pub meaning: &'static str,
    pub reason: Html,
    pub agent: Option<String>,
    /// Whether it is in the bot's backlog, from which it can be dropped.
    pub is_waiting: bool,
}

impl Verdict {
    pub(in crate::dashboard) fn of(outcome: &DeliveryOutcome) -> Self {
        let fate = Fate::named(outcome.outcome);
        let (label, tone, meaning) = match (fate, outcome.run_status) {
            (Some(Fate::Started), Some("queued")) => {
                ("Queued", "info", "Its run waits for a turn.")
            }
            (Some(Fate::Started), Some("running")) => ("Running", "live", "It is working on this."),
            (Some(Fate::Started), Some("waiting")) => {
                ("Needs approval", "warn", "Its run waits for a person's answer.")
            }
            (Some(Fate::Started), Some("finished")) => ("Ran", "ok", "It ran, and finished."),
            (Some(Fate::Started), Some("error")) => ("Run failed", "bad", "It ran, and failed."),
            (Some(Fate::Started), Some(_)) => ("Cancelled", "", "Its run was cancelled."),
            (Some(Fate::Started), None) => ("Ran", "ok", "It ran. Its agent has been deleted."),
            (Some(Fate::Steered), _) => ("Joined a run", "ok", "A run that was at work was told."),
            (Some(Fate::Answered), _) => ("Answered", "ok", "This answered a question of its run."),
            (Some(Fate::Handled), _) => ("Handled", "ok", "Its own code dealt with this."),
            (Some(Fate::Delayed), _) => ("Deciding", "info", "It has not decided yet."),
            (Some(Fate::Waiting), _) => ("Waiting", "warn", "It has accepted this, but not begun."),
            (Some(Fate::Superseded), _) => ("Superseded", "", "It turned to something newer."),
            (Some(Fate::Dropped), _) => {
                ("Dropped", "", "It accepted this, but never worked on it.")
            }
            (Some(Fate::Failed), _) => ("Failed to start", "bad", "It could not work on this."),
            _ => ("Did not run", "", "It heard of this, and did not run."),
        };
        Self {
            bot: outcome.bot.clone(),
            url: automations::url_of(&outcome.bot),
            reason: sentence(&outcome.reason),
            agent: outcome.agent_id.clone().filter(|_| outcome.run_status.is_some()),
            is_waiting: fate == Some(Fate::Waiting),
            label,
            tone,
            meaning,
        }
    }
}

/// Whether more may come of it.
pub(in crate::dashboard) fn is_open(delivery: &Delivery) -> bool {
    let is_open = |it: &DeliveryOutcome| {
        it.outcome == Fate::Waiting.as_str()
            || matches!(it.run_status, Some("queued" | "running" | "waiting"))
    };
    delivery.status == "pending" || delivery.bots.iter().any(is_open)
}

pub(in crate::dashboard) fn title(delivery: &Delivery) -> String {
    match delivery.summary.as_str() {
        "" => format!("{}: {}", label(&delivery.service), delivery.event),
        summary => summary.to_owned(),
    }
}
