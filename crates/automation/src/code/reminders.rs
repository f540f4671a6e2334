//! Makes a delivery of each reminder that is due, and wakes its conversation or its handler.

use std::time::Duration;

use drover_protocol::{DeliveryId, Session};
use drover_store::{
    Asking, DeliveryState, Fate, Reminder, ReminderRecord, Ruling, StoreError, StoredDelivery,
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::cadence::{first_time, next_time};
use super::handlers::{Question, WORK_LIMIT, call, finish};
use super::scope::Scope;
use super::unmet::{Reply, Unmet, invalid, parse, unknown};
use crate::arrivals::for_bot;
use crate::automations::Inbox;
use crate::hitch::Hitch;
use crate::reading::{self, payload};
use crate::routing::record;
use crate::{Admission, AutomationError, Automations, Message};

/// The service of a reminder's delivery.
pub(crate) const REMINDER: &str = "reminder";
const TICK: Duration = Duration::from_secs(1);
/// A model may have chosen it.
const SHORTEST_PERIOD_OF_A_TURN: Duration = Duration::from_secs(60);

pub(super) async fn run(inbox: Inbox) {
    loop {
        if let Err(error) = fire_due(&inbox).await {
            tracing::error!(%error, "cannot keep the reminders; trying again");
        }
        tokio::time::sleep(TICK).await;
    }
}

/// One delivery makes up for all the times that were missed.
async fn fire_due(inbox: &Inbox) -> Result<(), AutomationError> {
    let now = Timestamp::now();
    for due in inbox.store().due_reminders(now).await? {
        let mut delivery = for_bot(&due.bot, REMINDER, "due", payload(&due));
        // After a crash here, the same time is a repeat.
        delivery.source_id = format!("{} {}", due.id, due.next_at.unwrap_or(now));
        inbox.store().check_fence().await?;
        inbox.take_in(REMINDER, delivery).await?;
        inbox.store().note_reminded(&due, next_time(&due.reminder, now)).await?;
    }
    Ok(())
}

impl Automations {
    /// Makes a reminder due now. One that was for a single time is then used up.
    pub async fn fire_reminder(&self, bot: &str, id: &str) -> Result<DeliveryId, AutomationError> {
        let store = self.0.store();
        let due = store.reminders(bot).await?.into_iter().find(|it| it.id == id);
        let due = due.ok_or_else(|| AutomationError::NoSuchPart(format!("reminder `{id}`")))?;
        let delivery =
            self.0.take_in(REMINDER, for_bot(bot, REMINDER, "due", payload(&due))).await?;
        if due.reminder.at.is_some() {
            store.cancel_reminder(bot, id).await?;
        }
        Ok(delivery)
    }
}

pub(crate) async fn route_reminder(inbox: &Inbox, delivery: StoredDelivery) -> Result<(), Hitch> {
    let due: ReminderRecord = reading::parse(&delivery.content.payload).map_err(Hitch::Lasting)?;
    let (id, bot, lane) = (delivery.id, due.bot.clone(), due.id.clone());
    let question = json!(Question::Reminder(Box::new(due)));
    let ruling = Ruling::Ask(Asking { key: id.to_string(), lane, question });
    Ok(record(inbox, &id, DeliveryState::Ignored, "", &[(bot, ruling)]).await?)
}

pub(super) async fn remind(mut scope: Scope, due: ReminderRecord) -> Result<Ruling, Hitch> {
    let (store, reminder) = (scope.store().clone(), &due.reminder);
    let (ruling, is_over) = match wake(&mut scope, &due).await {
        Ok(Some(message)) => {
            (Ruling::Close(Fate::Handled, format!("it has sent the message {message}")), false)
        }
        Ok(None) => {
            #[derive(Deserialize)]
            struct Ran {
                stop: bool,
            }
            let session = match &scope.session {
                Some(session) => Some(store.session_info(session).await?),
                None => None,
            };
            let params =
                json!({"name": reminder.handler, "reminder": shown(&due), "session": session});
            let (Ran { stop }, ending) = call(scope, "reminder.run", params, WORK_LIMIT).await?;
            (finish(ending).await?, stop)
        }
        Err(Unmet::Automation(
            AutomationError::SessionOver | AutomationError::Store(StoreError::NoSuchAgent(_)),
        )) => {
            (Ruling::Close(Fate::Dropped, "its session is over, so it is cancelled".into()), true)
        }
        Err(Unmet::Automation(AutomationError::Store(error))) => return Err(error.into()),
        Err(unmet) if unmet.is_outage() => return Err(Hitch::passing(unmet)),
        Err(unmet) => return Err(Hitch::Lasting(unmet.to_string())),
    };
    if is_over {
        store.cancel_reminder(&due.bot, &due.id).await?;
    }
    Ok(ruling)
}

/// Returns the delivery of its prompt. Without one, the scope is ready for its handler.
async fn wake(scope: &mut Scope, due: &ReminderRecord) -> Result<Option<DeliveryId>, Unmet> {
    let Reminder { purpose, channel_id, continuation_key: key, prompt, until, .. } = &due.reminder;
    let session = match (&due.reminder.session_id, key) {
        (None, Some(key)) => scope.find_session(channel_id, key).await?,
        (session, _) => session.clone(),
    };
    if let Some(session) = &session {
        scope.enter(session).await?;
    }
    if let Some(lineage) = &due.reminder.lineage {
        scope.descend_from(lineage.clone());
    }
    let Some(prompt) = prompt else { return Ok(None) };
    let mut text = format!("The reminder {} ({purpose}) is due.\n\n{prompt}", due.id);
    if let Some(until) = until {
        text += &format!("\n\nCancel it with `reminders_cancel` once this holds: {until}");
    }
    let message = Message {
        session: Session { channel: channel_id.clone(), key: key.clone(), ..Session::default() },
        text,
        to: session,
        admission: Admission::Coalesce,
        // An agent that a trigger has started answers where it was woken.
        was_asked: channel_id == Session::TRIGGER,
        ..Message::default()
    };
    let message = scope.address(message).await?;
    Ok(Some(scope.automations().post(&due.bot, message).await?))
}

impl Scope {
    pub(super) async fn reminders(&self, action: &str, params: Value) -> Reply {
        let (store, bot) = (self.store(), &self.bot().name);
        // Only one that captured code has made has no time.
        let is_within_reach = |it: &ReminderRecord| match it.next_at {
            Some(_) => !self.is_rehearsal(),
            None if self.is_rehearsal() => it.reminder.session_id == self.session,
            None => self.inbox.mode.is_trial(),
        };
        match action {
            "create" => self.create_reminder(parse(params)?).await,
            "list" => {
                let all = store.reminders(bot).await?;
                let all: Vec<_> = all.iter().filter(|it| is_within_reach(it)).map(shown).collect();
                Ok(json!({"reminders": all}))
            }
            "cancel" => {
                let id = params["id"].as_str().unwrap_or_default();
                let all = store.reminders(bot).await?;
                let is_there = all.iter().any(|it| it.id == id && is_within_reach(it));
                Ok(json!({"cancelled": is_there && store.cancel_reminder(bot, id).await?}))
            }
            _ => Err(unknown(action)),
        }
    }

    async fn create_reminder(&self, mut reminder: Reminder) -> Reply {
        let handlers = &self.bot().manifest.reminders;
        if let Some(name) = &reminder.handler
            && !handlers.iter().any(|it| it.name == *name)
        {
            return Err(invalid(format!("there is no bot/reminders/{name}.ts")));
        }
        match (&reminder.session_id, &reminder.continuation_key) {
            _ if self.is_rehearsal() => reminder.session_id.clone_from(&self.session),
            (Some(session), _) => drop(self.own_session(session).await?),
            (None, Some(_)) => {}
            (None, None) => {
                return Err(invalid("a reminder needs a session or a continuation key"));
            }
        }
        let shortest = if self.log.is_some() { SHORTEST_PERIOD_OF_A_TURN } else { TICK };
        let first = Some(first_time(&reminder, shortest).map_err(invalid)?);
        reminder.lineage = self.run.is_some().then(|| self.lineage.clone());
        // A delay gives another time whenever the code is run.
        let content = json!(Reminder { at: None, ..reminder.clone() });
        let slot = reminder.key.clone().unwrap_or_else(|| self.envoy.keys.next(&content));
        let (slot, first) = (self.own_name(&slot), first.filter(|_| !self.envoy.captured));
        Ok(shown(&self.store().add_reminder(&self.bot().name, &slot, reminder, first).await?))
    }
}

fn shown(record: &ReminderRecord) -> Value {
    let mut shown = json!(record);
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|name, value| !value.is_null() && !["bot", "lineage"].contains(&&**name));
    }
    shown
}
