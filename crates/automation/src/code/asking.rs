//! Puts each stored question to its bot's code. This is apart from routing, so that a handler that
//! hangs holds up only its own bot's deliveries on the same topic, and those only for a while.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use drover_store::{Asked, Bell, Fate, Ruling};

use super::handlers::{self, Progress};
use crate::automations::Inbox;
use crate::hitch::{Backoff, Hitch, contained, persist};
use crate::{lock, routing};

/// Nothing tells of a pause that is lifted.
const TICK: Duration = Duration::from_secs(1);
const HANDLERS_A_BOT: usize = 32;

/// Those being worked on, and whether each still keeps the next of its lane waiting.
type InHand = Arc<Mutex<HashMap<Asked, bool>>>;

pub(super) async fn run(inbox: Inbox) {
    let (in_hand, mut asked) = (InHand::default(), inbox.store().bell(Bell::Asked));
    loop {
        let began = Instant::now();
        match inbox.store().asked().await {
            Ok(all) => hand_out(&inbox, &all, &in_hand),
            Err(error) => tracing::error!(%error, "cannot read the questions to bots' code"),
        }
        tokio::time::sleep(TICK.min(began.elapsed() * 4)).await;
        let _ = tokio::time::timeout(TICK, asked.rung()).await;
    }
}

fn hand_out(inbox: &Inbox, all: &[Asked], in_hand: &InHand) {
    let last: HashMap<_, _> = all.iter().map(|it| ((&it.bot, &it.lane), &it.delivery)).collect();
    let (mut taken, mut counts) = (HashSet::new(), HashMap::<_, usize>::new());
    for asked in all {
        let (lane, holds_lane) = ((&asked.bot, &asked.lane), lock(in_hand).get(asked).copied());
        if holds_lane == Some(false) || !taken.insert(lane) {
            continue;
        }
        let count = counts.entry(&asked.bot).or_default();
        *count += 1;
        if holds_lane.is_none() && *count <= HANDLERS_A_BOT {
            lock(in_hand).insert(asked.clone(), true);
            let is_last = last.get(&lane) == Some(&&asked.delivery);
            inbox.spawn(see_through(inbox.clone(), asked.clone(), is_last, Arc::clone(in_hand)));
        }
    }
}

async fn see_through(inbox: Inbox, asked: Asked, is_last: bool, in_hand: InHand) {
    let mut backoff = Backoff::default();
    let ruling = loop {
        let ruled = match contained(handlers::answer(inbox.clone(), asked.clone(), is_last)).await {
            Ok(Progress::Decided(ruling)) => Ok(*ruling),
            Ok(Progress::Working(task)) => {
                lock(&in_hand).insert(asked.clone(), false);
                inbox.store().ring(Bell::Asked);
                handlers::finish_task(task).await
            }
            Ok(Progress::DecidedBefore) => break None,
            Err(hitch) => Err(hitch),
        };
        match ruled {
            Ok(ruling) => break Some(ruling),
            Err(Hitch::Lasting(cause)) => break Some(Ruling::Close(Fate::Failed, cause)),
            Err(Hitch::Passing { cause, retry_after }) => {
                tracing::warn!(delivery = %asked.delivery, cause, "cannot ask a bot's code yet");
                backoff.wait(retry_after).await;
            }
        }
    };
    if let Some(ruling) = ruling {
        if let Ruling::Close(Fate::Failed, cause) = &ruling {
            inbox.log_for(&asked.bot, format!("{}: {cause}", asked.delivery));
        }
        let settle = || inbox.store().settle(&asked, &ruling);
        routing::act_on(&inbox, persist("record what a bot's code decided", settle).await).await;
    }
    lock(&in_hand).remove(&asked);
    inbox.store().ring(Bell::Asked);
}
