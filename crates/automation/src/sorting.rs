//! The first look at each delivery, in batches. Most concern no bot, and end here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_connectors::Reading;
use drover_protocol::Activity;
use drover_store::{Bell, DeliveryState, Sorted, StoredDelivery};

use crate::automations::Inbox;
use crate::hitch::persist;
use crate::lanes::Lanes;
use crate::reading::read;
use crate::{autofix, lock, routing};

pub(crate) const UNHEARD: &str = "no bot listens for it";
/// Lets the next batch gather.
const PAUSE: Duration = Duration::from_millis(10);
const MAX_REASON_CHARACTERS: usize = 500;

/// Where a delivery goes on to.
struct Lane {
    service: String,
    name: String,
}

pub(crate) async fn run(inbox: Inbox) {
    let (lanes, mut stored) = (Arc::default(), inbox.store().bell(Bell::DeliveryStored));
    loop {
        let batch = persist("read the new deliveries", || inbox.store().new_deliveries()).await;
        if batch.is_empty() {
            stored.rung().await;
            continue;
        }
        // Only now is every bot known that was saved before these arrived.
        persist("read the bots", || inbox.catch_up()).await;
        sort_batch(&inbox, &lanes, batch).await;
        tokio::time::sleep(PAUSE).await;
    }
}

async fn sort_batch(inbox: &Inbox, queues: &Arc<Lanes>, batch: Vec<StoredDelivery>) {
    // Parsing a batch would hold up the replies that share its thread.
    let sorter = inbox.clone();
    let sorted = tokio::task::spawn_blocking(move || {
        batch.into_iter().map(|delivery| sort(&sorter, delivery)).unzip()
    });
    let (sorted, lanes): (Vec<_>, Vec<_>) = sorted.await.unwrap_or_default();
    // A try that seems to fail may have been stored, and then no later batch would hold these.
    persist("sort deliveries", || inbox.store().note_sorted(&sorted)).await;

    lock(&inbox.stats).unheard += lanes.iter().filter(|lane| lane.is_none()).count() as u64;
    for (Sorted { id, .. }, lane) in sorted.into_iter().zip(lanes) {
        let Some(Lane { service, name }) = lane else { continue };
        if queues.push(&name, id) {
            inbox.spawn(routing::work_on(inbox.clone(), Arc::clone(queues), service, name));
        }
    }
}

fn sort(inbox: &Inbox, delivery: StoredDelivery) -> (Sorted, Option<Lane>) {
    let (id, service) = (delivery.id.clone(), delivery.content.service.clone());
    let bot = delivery.content.bot.clone();
    let sorted = |state, summary: &str, reason: &str| Sorted {
        id: id.clone(),
        state,
        summary: summary.to_owned(),
        reason: reason.chars().take(MAX_REASON_CHARACTERS).collect(),
    };
    let onward = |summary: &str, name| {
        (sorted(DeliveryState::Routing, summary, ""), Some(Lane { service, name }))
    };
    match read(inbox.connectors(), delivery) {
        Ok(Reading::Activity(activity)) if bot.is_some() || may_be_heard(inbox, &activity) => {
            let name = activity.topic.as_ref().map(ToString::to_string).or(bot);
            onward(&activity.summary, name.unwrap_or_else(|| id.to_string()))
        }
        Ok(Reading::Activity(it)) => (sorted(DeliveryState::Ignored, &it.summary, UNHEARD), None),
        Ok(Reading::Press(press)) => {
            onward("A button of an approval was pressed", press.approval_id.to_string())
        }
        Ok(Reading::Ignored(reason)) => (sorted(DeliveryState::Ignored, "", &reason), None),
        Err(cause) => (sorted(DeliveryState::Failed, "", &cause), None),
    }
}

fn may_be_heard(inbox: &Inbox, activity: &Activity) -> bool {
    let began = Instant::now();
    let may_be_heard = inbox.index().may_be_heard(activity) || autofix::concerns(inbox, activity);
    let took = began.elapsed();
    let mut stats = lock(&inbox.stats);
    stats.lookups += 1;
    stats.lookup_time += took;
    may_be_heard
}
