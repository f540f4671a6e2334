//! The triggers that a bot's channels and schedules bring, and what their handlers make of a
//! delivery that has passed every rule of a trigger.

use std::sync::Arc;
use std::time::Duration;

use drover_bot::manifest::{ChannelManifest, ScheduleManifest};
use drover_bot::{Bot, CRON, HostError};
use drover_protocol::{Activity, Session, SessionMode, Trigger};
use drover_store::{Acceptance, Asked, Asking, Fate, ReminderRecord, Ruling};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::messages::{Outgoing, topic_of};
use super::scope::{End, Ending, Scope};
use super::{describe, locate};
use crate::arrivals::for_bot;
use crate::automations::Inbox;
use crate::cron::schedule_name;
use crate::hitch::{Hitch, is_passing};
use crate::index::Listener;
use crate::reading::{Tick, payload};
use crate::rules::Brief;
use crate::sessions::SESSION;
use crate::{Admission, AutomationError, Automations, Message};

const DECISION_LIMIT: Duration = Duration::from_secs(60);
pub(super) const WORK_LIMIT: Duration = Duration::from_mins(30);

/// By its name in the bot's folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Handler {
    Channel(String),
    Schedule(String),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Question {
    /// The first of the handlers that does not skip it decides.
    Accepted {
        handlers: Vec<Handler>,
        acceptance: Box<Acceptance>,
    },
    Reminder(Box<ReminderRecord>),
}

pub(super) enum Progress {
    Decided(Box<Ruling>),
    /// A handler's task goes on.
    Working(Ending),
    DecidedBefore,
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Decision {
    Skip,
    Task,
    Turn { turn: Box<Outgoing> },
}

pub(crate) fn triggers_of(bot: &Bot) -> Vec<(Trigger, Handler)> {
    let of_channels = bot.manifest.channels.iter().flat_map(|channel| {
        let handler = || Handler::Channel(channel.origin.name.clone());
        channel.triggers.iter().map(move |trigger| (trigger.clone(), handler()))
    });
    let schedules = bot.manifest.schedules.iter();
    let of_schedules =
        schedules.map(|it| (clock_of(it), Handler::Schedule(it.origin.name.clone())));
    of_channels.chain(of_schedules).collect()
}

fn clock_of(schedule: &ScheduleManifest) -> Trigger {
    Trigger { topic: Some(format!("schedules/{}", schedule.origin.name)), ..schedule.trigger() }
}

pub(crate) fn ask_about(acceptance: Acceptance, handlers: Vec<Handler>) -> Ruling {
    let (key, lane) = (acceptance.key.clone(), acceptance.topic.clone());
    let question = json!(Question::Accepted { handlers, acceptance: Box::new(acceptance) });
    Ruling::Ask(Asking { key, lane, question })
}

impl Automations {
    /// Makes one of `schedules/` due now.
    pub async fn fire_schedule(
        &self,
        bot: &str,
        name: &str,
    ) -> Result<drover_protocol::DeliveryId, AutomationError> {
        let listener = self.0.current(bot).await?;
        let schedule =
            listener.definition.manifest.schedules.iter().find(|it| it.origin.name == name);
        let missing = || AutomationError::NoSuchPart(format!("schedule `{name}`"));
        let (schedule, due) =
            (schedule_name(&clock_of(schedule.ok_or_else(missing)?)), Timestamp::now());
        let tick =
            Tick { schedule, due: format!("{due:.0}"), was_missed: false, is_skipped: false };
        self.0.take_in(CRON, for_bot(bot, CRON, "tick", payload(&tick))).await
    }
}

/// `is_last` says that no later question waits in its lane.
pub(super) async fn answer(inbox: Inbox, asked: Asked, is_last: bool) -> Result<Progress, Hitch> {
    let Some(question) = inbox.store().question(&asked).await? else {
        return Ok(Progress::DecidedBefore);
    };
    let is_test = match &question {
        Question::Accepted { acceptance, .. } => acceptance.brief["is_test"] == true,
        Question::Reminder(_) => false,
    };
    inbox.catch_up().await?;
    let bot = inbox.index().bot(&asked.bot).cloned();
    let Some(bot) = bot.filter(|bot| bot.enabled || is_test) else {
        return Ok(closed(Fate::Dropped, "the bot was disabled meanwhile"));
    };
    let (handlers, acceptance) = match question {
        Question::Accepted { handlers, acceptance } => (handlers, *acceptance),
        Question::Reminder(record) => {
            let scope = Scope::of_delivery(&inbox, &bot, &asked.delivery, "reminder");
            return Ok(Progress::Decided(super::reminders::remind(scope, *record).await?.into()));
        }
    };
    let brief = Brief::deserialize(&acceptance.brief);
    let brief = brief.map_err(|error| Hitch::Lasting(format!("it cannot be read: {error}")))?;
    let case = Case { inbox: &inbox, bot: &bot, asked: &asked, acceptance, brief };
    let manifest = &bot.definition.manifest;
    for handler in handlers {
        let progress = match handler {
            Handler::Schedule(_) if !is_last => {
                Some(closed(Fate::Superseded, "a later tick has taken its place"))
            }
            Handler::Schedule(name) => {
                match manifest.schedules.iter().find(|it| it.origin.name == name) {
                    Some(schedule) => Some(Progress::Decided(case.tick(schedule).await?.into())),
                    None => None,
                }
            }
            Handler::Channel(name) => {
                match manifest.channels.iter().find(|it| it.origin.name == name) {
                    Some(channel) => case.ask(channel).await?,
                    None => None,
                }
            }
        };
        if let Some(progress) = progress {
            return Ok(progress);
        }
    }
    Ok(closed(Fate::Ignored, "its handler skipped it"))
}

struct Case<'a> {
    inbox: &'a Inbox,
    bot: &'a Listener,
    asked: &'a Asked,
    acceptance: Acceptance,
    brief: Brief,
}

impl Case<'_> {
    fn scope(&self, source: &'static str) -> Scope {
        let mut scope = Scope::of_delivery(self.inbox, self.bot, &self.asked.delivery, source);
        scope.envoy.captured |= self.brief.is_test;
        scope
    }

    /// `None` if it skips the delivery.
    async fn ask(&self, channel: &ChannelManifest) -> Result<Option<Progress>, Hitch> {
        let (id, activity) = (&self.asked.delivery, &self.brief.activity);
        let delivery = self.inbox.store().stored_delivery(id).await?.content;
        let own_name = match self.inbox.connectors().get(&delivery.service) {
            Some(connector) => connector.own_name().await?,
            None => None,
        };
        let params = json!({
            "channel": channel.origin.name, "activity": activity, "deliveryId": id,
            "event": delivery.event, "botName": own_name,
            "payload": serde_json::from_slice::<Value>(&delivery.payload).ok(),
        });
        let mut scope = self.scope("channel");
        scope.descend_from(self.brief.lineage.clone());
        scope.envoy.topic.clone_from(&activity.topic);
        scope.activity = Some(activity.clone());

        let (decision, ending) = call(scope, "channel.activity", params, DECISION_LIMIT).await?;
        let turn = match decision {
            Decision::Task => return Ok(Some(Progress::Working(ending))),
            Decision::Skip => None,
            Decision::Turn { turn } => {
                Some(Progress::Decided(self.turn(channel, (*turn).into())?.into()))
            }
        };
        // What it has left running may call back for as long as somebody waits.
        self.inbox.spawn(async move {
            ending.within(WORK_LIMIT).await;
        });
        Ok(turn)
    }

    fn turn(&self, channel: &ChannelManifest, mut message: Message) -> Result<Ruling, Hitch> {
        let (mut acceptance, activity) = (self.acceptance.clone(), &self.brief.activity);
        // The brief has the whole of it.
        message.activity = Some(Activity::default());
        if self.brief.is_test {
            (message.session.dry_run, message.to) = (true, None);
        }
        message
            .check()
            .map_err(|why| Hitch::Lasting(format!("its handler's turn is refused: {why}")))?;
        if let Some(key) = &message.session.key
            && (activity.topic.is_none() || topic_of(channel, key) != activity.topic)
        {
            let own = || format!("{SESSION}:{}:{key}", channel.origin.name);
            acceptance.topic = topic_of(channel, key).map_or_else(own, |it| it.to_string());
        }
        acceptance.was_asked &= channel.deliver_replies;
        acceptance.brief["was_asked"] = channel.deliver_replies.into();
        message.shape(&mut acceptance);
        Ok(Ruling::Accept(acceptance))
    }

    async fn tick(&self, schedule: &ScheduleManifest) -> Result<Ruling, Hitch> {
        let name = &schedule.origin.name;
        let Some(markdown) = &schedule.markdown else {
            let scope = self.scope("schedule");
            let (_, ending) =
                call::<Value>(scope, "schedule.run", json!({"name": name}), WORK_LIMIT).await?;
            return finish(ending).await;
        };
        let (channel, title) = ("schedule".to_owned(), Some(name.clone()));
        let (mode, dry_run) = (SessionMode::Task, self.brief.is_test);
        let message = Message {
            session: Session { channel, title, mode, dry_run, ..Session::default() },
            text: markdown.clone(),
            admission: Admission::Queue,
            ..Message::default()
        };
        let mut acceptance = self.acceptance.clone();
        message.shape(&mut acceptance);
        acceptance.supersedes_waiting = true;
        Ok(Ruling::Accept(acceptance))
    }
}

/// A handler that throws, hangs or takes its process down is not asked again, unless the store
/// had failed it.
pub(super) async fn call<T: serde::de::DeserializeOwned>(
    scope: Scope,
    method: &str,
    params: Value,
    limit: Duration,
) -> Result<(T, Ending), Hitch> {
    let outage = scope.outage.clone();
    let failed = |error: HostError| match error {
        HostError::Store(error) if is_passing(&error) => Hitch::passing(error),
        _ => outage
            .hitch()
            .unwrap_or_else(|| Hitch::Lasting(format!("its handler failed: {}", describe(&error)))),
    };
    let (host, ending) = (scope.host().await.map_err(failed)?, scope.ending());
    let result = host.request(method, params, Arc::new(scope), Some(limit)).await;
    Ok((result.map_err(failed)?, ending))
}

/// For a handler that may have left work running.
pub(super) async fn finish(ending: Ending) -> Result<Ruling, Hitch> {
    rule_on(ending.within(WORK_LIMIT).await)
}

/// For one that has.
pub(super) async fn finish_task(ending: Ending) -> Result<Ruling, Hitch> {
    match ending.within(WORK_LIMIT).await {
        End::Silent => {
            Ok(Ruling::Close(Fate::Failed, "its task was cut off: the bot's process ended".into()))
        }
        end => rule_on(end),
    }
}

fn rule_on(end: End) -> Result<Ruling, Hitch> {
    let (fate, reason) = match end {
        End::Announced(None) | End::Silent => (Fate::Handled, "its handler has run".to_owned()),
        End::Announced(Some(failure)) => {
            (Fate::Failed, format!("its task failed: {}", locate(&failure)))
        }
        End::Thwarted(hitch) => return Err(hitch),
        End::Overdue => (Fate::Failed, "its task did not end within 30 minutes".to_owned()),
    };
    Ok(Ruling::Close(fate, reason))
}

fn closed(fate: Fate, reason: &str) -> Progress {
    Progress::Decided(Ruling::Close(fate, reason.to_owned()).into())
}
