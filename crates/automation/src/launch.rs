//! Hands each accepted delivery to its topic's agent, when that agent can take it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_bot::Bot;
use drover_connectors::Background;
use drover_engine::EngineError;
use drover_protocol::UserId;
use drover_store::{AgentRecord, Bell, Claim, Fate, StoreError, Waiting};

use crate::automations::Inbox;
use crate::handover::{Handover, check_grants, or_waiting};
use crate::hitch::{Backoff, Hitch, contained};
use crate::plan::Plan;
use crate::rules::Brief;
use crate::{autofix, lock, prompt};

/// Nothing tells of a pause that is lifted, or of room in the queue.
const TICK: Duration = Duration::from_secs(1);

/// The bots and topics whose first delivery is being worked on.
type InHand = Arc<Mutex<HashSet<(String, String)>>>;

pub(crate) async fn run(inbox: Inbox) {
    let (mut ended, in_hand) = (inbox.engine.ended(), InHand::default());
    let mut ready = inbox.store().bell(Bell::DeliveryReady);
    loop {
        let began = Instant::now();
        if let Err(error) = hand_out(&inbox, &in_hand).await {
            tracing::error!(%error, "cannot read the waiting deliveries");
        }
        // A long backlog must not keep the database from everyone else.
        tokio::time::sleep(TICK.min(began.elapsed() * 4)).await;
        tokio::select! {
            () = ready.rung() => {}
            _ = ended.changed() => {}
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

async fn hand_out(inbox: &Inbox, in_hand: &InHand) -> Result<(), EngineError> {
    let mut rooms: HashMap<UserId, usize> = HashMap::new();
    for waiting in inbox.store().next_waiting().await? {
        let key = (waiting.bot.clone(), waiting.topic.clone());
        if lock(in_hand).contains(&key) {
            continue;
        }
        let owner = inbox.index().bot(&waiting.bot).map(|bot| bot.runs_as);
        if let Some(owner) = owner.filter(|_| !waiting.may_steer) {
            let room = match rooms.entry(owner) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(inbox.engine.room_for(owner).await?),
            };
            let Some(left) = room.checked_sub(1) else { continue };
            *room = left;
        }
        lock(in_hand).insert(key.clone());
        let (inner, in_hand) = (inbox.clone(), Arc::clone(in_hand));
        inbox.spawn(async move {
            let fate = see_through(&inner, &waiting).await;
            lock(&in_hand).remove(&key);
            if fate != Fate::Waiting {
                lock(&inner.stats).count(fate, 1);
                inner.store().ring(Bell::DeliveryReady);
            }
        });
    }
    Ok(())
}

async fn see_through(inbox: &Inbox, waiting: &Waiting) -> Fate {
    let (mut backoff, Waiting { delivery, bot, .. }) = (Backoff::default(), waiting);
    loop {
        let (fate, cause, retry_after) =
            match contained(launch(inbox.clone(), waiting.clone())).await {
                Ok(fate) => return fate,
                Err(Hitch::Passing { cause, retry_after }) => (Fate::Waiting, cause, retry_after),
                Err(Hitch::Lasting(cause)) => (Fate::Failed, cause, None),
            };
        tracing::warn!(%delivery, bot, cause, outcome = fate.as_str(), "cannot start a run");
        if inbox.store().note_fate(waiting, fate, &cause).await.is_ok() && fate == Fate::Failed {
            return fate;
        }
        backoff.wait(retry_after).await;
    }
}

/// The bot is read afresh: it may have been changed while the delivery waited.
async fn launch(inbox: Inbox, waiting: Waiting) -> Result<Fate, Hitch> {
    let store = inbox.store();
    let Some(brief) = store.brief::<Brief>(&waiting).await? else { return Ok(Fate::Waiting) };
    if brief.trigger.ends_with(autofix::TRIGGER) {
        return autofix::launch(&inbox, waiting, brief).await;
    }
    let record = store.bot(&waiting.bot).await?;
    let Some(record) = record.filter(|bot| bot.enabled || brief.is_test) else {
        store.note_fate(&waiting, Fate::Dropped, "the bot was disabled meanwhile").await?;
        return Ok(Fate::Dropped);
    };
    let bot = Bot::from(store.bot_revision(&record.name, record.revision).await?);
    let mut plan = Plan::new(&inbox.engine, &record, &bot, &waiting.delivery, &brief)?;
    check_grants(&inbox, &record, &plan.spec).await?;

    let attending = store.topic_agent(&waiting).await?;
    let agent = match &attending {
        Some(attending) => match store.agent(&attending.id).await {
            Err(StoreError::NoSuchAgent(_)) => return Ok(Fate::Waiting),
            agent => Some(agent?),
        },
        None => None,
    };
    let is_busy = agent.as_ref().is_some_and(|agent| !agent.status.has_ended());
    let suits = |it: &AgentRecord| plan.suits(it) || plan.continues(inbox.mode, &brief, it);
    let agent = agent.filter(|agent| suits(agent) && (is_busy || !brief.starts_afresh));
    if is_busy && !(waiting.may_steer && agent.is_some()) {
        return Ok(Fate::Waiting);
    }

    plan.enter_session(&inbox, &brief, agent.as_ref()).await?;
    let (from, seen) = attending.map_or((None, None), |it| (Some(it.id), it.seen));
    let Background { parts, seen } =
        background(&inbox, &brief, seen.filter(|_| agent.is_some())).await?;
    let folded = waiting.folded;
    let claim = Claim { waiting, takes_topic: true, from, seen, term: inbox.term };
    let handover = Handover { plan, agent, is_busy, claim };
    let mut prompt = prompt::write(&brief, parts);
    prompt.extend(prompt::repeats(folded));
    let mut handed = handover.make(&inbox, prompt.clone()).await;
    // The model may be one that reads no images.
    if matches!(handed, Err(EngineError::Rejected(_))) && prompt::leave_out_images(&mut prompt) {
        handed = handover.make(&inbox, prompt).await;
    }
    or_waiting(handed)
}

async fn background(
    inbox: &Inbox,
    brief: &Brief,
    seen: Option<String>,
) -> Result<Background, Hitch> {
    if brief.message.as_ref().is_some_and(|message| !message.text.trim().is_empty()) {
        return Ok(Background { parts: Vec::new(), seen });
    }
    let service = brief.activity.topic.as_ref().map(|topic| topic.service.as_str());
    let Some(connector) = service.and_then(|service| inbox.connectors().get(service)) else {
        return Ok(Background::default());
    };
    let _turn = inbox.turns.take(connector.service().name).await;
    match connector.background(&brief.activity, seen.as_deref()).await.map_err(Hitch::from) {
        Err(Hitch::Lasting(cause)) => {
            tracing::warn!(cause, "a run starts without what was said before");
            Ok(Background { parts: Vec::new(), seen })
        }
        background => background,
    }
}
