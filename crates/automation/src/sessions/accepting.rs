//! Finds a message's topic, and the terms on which it waits there.

use drover_protocol::{Activity, DeliveryId, Lineage, SessionMode};
use drover_store::{Acceptance, DeliveryState, Fate, Ruling, StoredDelivery};
use serde_json::{Value, json};

use super::{Admission, Message, SESSION};
use crate::AutomationError;
use crate::automations::Inbox;
use crate::hitch::{Hitch, is_passing};
use crate::reading::parse;
use crate::routing::record;
use crate::rules::Brief;

pub(crate) async fn route(inbox: &Inbox, delivery: StoredDelivery) -> Result<(), Hitch> {
    let (id, bot) = (delivery.id, delivery.content.bot.unwrap_or_default());
    let message = parse(&delivery.content.payload).map_err(Hitch::Lasting)?;
    let ruling = match accept(inbox, &bot, &id, message).await {
        Err(AutomationError::Store(error)) if is_passing(&error) => return Err(error.into()),
        ruled => ruled.unwrap_or_else(|error| Ruling::Close(Fate::Failed, error.to_string())),
    };
    let reason = "its bot has not accepted it";
    Ok(record(inbox, &id, DeliveryState::Ignored, reason, &[(bot, ruling)]).await?)
}

async fn accept(
    inbox: &Inbox,
    bot: &str,
    id: &DeliveryId,
    mut message: Message,
) -> Result<Ruling, AutomationError> {
    let cause = match &message.caused_by {
        Some(run) => inbox.store().run(run).await?.options.assignment,
        None => None,
    };
    message.captured |= cause.as_ref().is_some_and(|it| it.captured);
    let lineage = match cause {
        Some(cause) => Lineage { depth: cause.lineage.depth + 1, ..cause.lineage },
        None => message.lineage.clone().unwrap_or_else(|| Lineage { root: id.clone(), depth: 0 }),
    };
    let limit = inbox.engine.config().automations().max_depth;
    if lineage.depth > limit {
        let why =
            format!("the chain of runs from {} has reached its depth of {limit}", lineage.root);
        return Ok(Ruling::Close(Fate::Ignored, why));
    }

    let activity = message.activity.clone().unwrap_or_default();
    let topic = match (&message.to, &activity.topic, &message.session.key) {
        (Some(agent), ..) => inbox.topic_of_session(bot, agent).await?,
        (_, Some(topic), _) => topic.to_string(),
        (.., Some(key)) => inbox.topic_of_key(bot, &message.session.channel, key).await?,
        _ => id.to_string(),
    };
    let trigger = message.trigger.as_ref().or(activity.kinds.first());
    let mut acceptance = Acceptance {
        key: id.to_string(),
        topic,
        head: activity.pull_request.as_ref().map(|it| it.head_commit.clone()),
        needs_new_head: false,
        was_asked: message.was_asked || message.activity.is_none(),
        may_steer: false,
        supersedes_waiting: false,
        supersedes_running: false,
        fold: None,
        caused_by: message.caused_by.clone(),
        brief: json!(Brief {
            trigger: trigger.map_or(SESSION, String::as_str).to_owned(),
            activity: Activity { key: id.to_string(), ..activity },
            lineage,
            was_asked: message.was_asked,
            starts_afresh: false,
            is_catching_up: false,
            message: None,
            is_test: false,
        }),
    };
    message.shape(&mut acceptance);
    Ok(Ruling::Accept(acceptance))
}

impl Message {
    /// Makes this the turn that an accepted delivery starts.
    pub(crate) fn shape(&self, acceptance: &mut Acceptance) {
        if self.to.is_none() {
            acceptance.topic = self.own_name(&acceptance.topic);
        }
        // A running turn takes no files, and would lend its depth and its right to write.
        let is_first_hand = acceptance.brief["lineage"]["depth"] == 0;
        let is_plain = self.files.is_empty() && !self.captured && !self.session.dry_run;
        acceptance.may_steer = self.admission == Admission::Coalesce && is_first_hand && is_plain;
        acceptance.supersedes_running = self.admission == Admission::Preempt;
        acceptance.supersedes_waiting = acceptance.supersedes_running;
        acceptance.brief["message"] = json!(self);
        if self.session.mode == SessionMode::Task && self.to.is_none() {
            acceptance.brief["starts_afresh"] = Value::Bool(true);
        }
    }
}
