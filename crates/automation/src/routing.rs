//! Asks a delivery's service for the rest of it, and has each bot that listens rule on it.

use std::sync::Arc;

use drover_connectors::{Needs, Reading};
use drover_protocol::{Activity, DeliveryId, Standing};
use drover_store::{Bell, DeliveryState, Fate, Routed, Ruling, StoreError};

use crate::automations::Inbox;
use crate::hitch::{Backoff, Hitch, contained};
use crate::index::Listener;
use crate::lanes::Lanes;
use crate::reading::read;
use crate::rules::{Case, dismissal, is_push};
use crate::sorting::UNHEARD;
use crate::{autofix, lock, press, sessions, testing};

/// Routes the lane's deliveries in order, until it has none.
pub(crate) async fn work_on(inbox: Inbox, lanes: Arc<Lanes>, service: String, lane: String) {
    while let Some(id) = lanes.pop(&lane) {
        let mut backoff = Backoff::default();
        loop {
            let turn = inbox.turns.take(&service).await;
            let routed = contained(route(inbox.clone(), id.clone())).await;
            drop(turn);
            let retry_after = match routed {
                Ok(()) => break,
                Err(Hitch::Passing { cause, retry_after }) => {
                    tracing::warn!(delivery = %id, cause, "cannot route a delivery yet");
                    retry_after
                }
                Err(Hitch::Lasting(cause)) => {
                    if fail(&inbox, &id, &cause, &[]).await.is_ok() {
                        break;
                    }
                    None
                }
            };
            backoff.wait(retry_after).await;
        }
    }
}

async fn route(inbox: Inbox, id: DeliveryId) -> Result<(), Hitch> {
    let delivery = inbox.store().stored_delivery(&id).await?;
    if delivery.content.service == sessions::SESSION {
        return sessions::route(&inbox, delivery).await;
    }
    if delivery.content.service == crate::code::REMINDER {
        return crate::code::route_reminder(&inbox, delivery).await;
    }
    let (service, only) = (delivery.content.service.clone(), delivery.content.bot.clone());
    let is_test = only.is_some() && testing::is_test(&delivery.content.source_id);
    let mut activity = match read(inbox.connectors(), delivery).map_err(Hitch::Lasting)? {
        Reading::Activity(activity) => *activity,
        Reading::Press(it) => return press::answer(&inbox, &id, &service, &it).await,
        Reading::Ignored(why) => {
            return Ok(record(&inbox, &id, DeliveryState::Ignored, &why, &[]).await?);
        }
    };
    if service == testing::SAMPLE {
        return testing::route_sample(&inbox, &id, only.unwrap_or_default(), &activity).await;
    }
    let audience = Audience { inbox: &inbox, service: &service, only: only.as_deref(), is_test };
    let mut bots = audience.of(&activity).await?;

    let undecided: Vec<_> = bots.iter().filter(|bot| dismissal(bot, &activity).is_none()).collect();
    let needs_name = inbox.index().needs_name(&activity);
    let connector = inbox.connectors().get(&service);
    let is_wanted = needs_name || !undecided.is_empty() || autofix::concerns(&inbox, &activity);
    if let Some(connector) = connector.filter(|_| is_wanted) {
        let needs_paths =
            |bot: &&Arc<Listener>| bot.triggers_for(&activity).any(|it| it.filters.needs_paths());
        let needs = Needs { paths: undecided.iter().any(needs_paths) };
        let names: Vec<_> = undecided.iter().map(|bot| bot.name.clone()).collect();
        match connector.complete(&mut activity, needs).await.map_err(Hitch::from) {
            Ok(()) => bots = audience.of(&activity).await?,
            Err(Hitch::Lasting(cause)) => return Ok(fail(&inbox, &id, &cause, &names).await?),
            Err(Hitch::Passing { cause, retry_after }) => {
                inbox.store().note_delay(&id, &names, &cause).await?;
                return Err(Hitch::Passing { cause, retry_after });
            }
        }
    }

    // Anyone can copy a tag.
    let is_ours = activity.actor.as_ref().is_some_and(|it| it.standing == Standing::Ourselves);
    let tag = activity.tag.as_deref().filter(|_| is_ours);
    let case = Case {
        origin: inbox.store().origin_of(&activity.marks, tag).await?,
        max_depth: inbox.engine.config().automations().max_depth,
        // An eval's turns follow each other at once, and each is meant to run.
        repeat_pause: match inbox.mode.is_trial() {
            true => std::time::Duration::ZERO,
            false => inbox.engine.config().automations().repeat_pause,
        },
        is_repeated: only.is_some(),
        activity: &activity,
        id: &id,
        is_test,
    };
    let mut rulings: Vec<_> = bots.iter().map(|bot| (bot.name.clone(), case.rule(bot))).collect();
    crate::privacy::enforce(&inbox, &service, &activity, &mut rulings).await?;
    // A test's writes are captured, and a fix would be real.
    let of_autofix = match is_test {
        true => None,
        false => autofix::rule(&inbox, &id, &activity, only.as_deref(), &mut rulings).await?,
    };
    if let Some(bot) = only.filter(|_| rulings.is_empty()) {
        rulings.push((bot, Ruling::Close(Fate::Ignored, "it does not listen for that".into())));
    }
    let reason = if rulings.is_empty() { UNHEARD } else { "no bot has accepted it" };
    let reason = of_autofix.as_deref().unwrap_or(reason);
    Ok(record(&inbox, &id, DeliveryState::Ignored, reason, &rulings).await?)
}

/// Finds the bots that a delivery concerns.
struct Audience<'a> {
    inbox: &'a Inbox,
    service: &'a str,
    only: Option<&'a str>,
    is_test: bool,
}

impl Audience<'_> {
    async fn of(&self, activity: &Activity) -> Result<Vec<Arc<Listener>>, StoreError> {
        let mut bots = self.listening(activity).await?;
        if self.is_test {
            bots.iter_mut().for_each(|bot| Arc::make_mut(bot).enabled = true);
        }
        Ok(bots)
    }

    async fn listening(&self, activity: &Activity) -> Result<Vec<Arc<Listener>>, StoreError> {
        if self.inbox.connectors().get(self.service).is_none() {
            let index = self.inbox.index();
            return Ok(self.only.and_then(|name| index.bot(name)).into_iter().cloned().collect());
        }
        let (listeners, mut bots) = (self.inbox.index().listeners(activity), Vec::new());
        for bot in listeners.into_iter().filter(|bot| self.only.is_none_or(|it| it == bot.name)) {
            let has_trigger = bot.triggers_for(activity).next().is_some();
            if has_trigger || is_push(activity) && self.owes_review(&bot, activity).await? {
                bots.push(bot);
            }
        }
        Ok(bots)
    }

    async fn owes_review(&self, bot: &Listener, activity: &Activity) -> Result<bool, StoreError> {
        let Some(topic) = &activity.topic else { return Ok(false) };
        self.inbox.store().has_unfinished_work(&bot.name, &topic.to_string()).await
    }
}

async fn fail(
    inbox: &Inbox,
    id: &DeliveryId,
    cause: &str,
    bots: &[String],
) -> Result<(), StoreError> {
    tracing::error!(delivery = %id, cause, "a delivery cannot be routed");
    let failed = |bot: &String| (bot.clone(), Ruling::Close(Fate::Failed, cause.to_owned()));
    let rulings: Vec<_> = bots.iter().map(failed).collect();
    record(inbox, id, DeliveryState::Failed, cause, &rulings).await
}

pub(crate) async fn record(
    inbox: &Inbox,
    id: &DeliveryId,
    state: DeliveryState,
    reason: &str,
    rulings: &[(String, Ruling)],
) -> Result<(), StoreError> {
    act_on(inbox, inbox.store().route_delivery(id, state, reason, rulings).await?).await;
    Ok(())
}

pub(crate) async fn act_on(inbox: &Inbox, routed: Routed) {
    for fate in routed.fates {
        match fate {
            Fate::Delayed => inbox.store().ring(Bell::Asked),
            Fate::Waiting => inbox.store().ring(Bell::DeliveryReady),
            _ => lock(&inbox.stats).count(fate, 1),
        }
    }
    for (agent, run) in routed.superseded {
        if let Err(error) = inbox.engine.interrupt(&agent, &run).await {
            tracing::error!(%run, %error, "cannot stop a superseded run");
        }
    }
}
