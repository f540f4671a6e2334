//! What only one process of an installation does at a time. All that it keeps in memory belongs to
//! one term, and the next term finds its work in the store.

use std::sync::Arc;
use std::time::Duration;

use drover_store::Term;
use jiff::Timestamp;

use crate::automations::Inbox;
use crate::hitch::persist;
use crate::{Mode, code, cron, launch, sink, sorting};

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(60);

/// `started` is before the server has said that it is ready.
pub(crate) async fn hold(inbox: Inbox, started: Timestamp) {
    let engine = inbox.engine.clone();
    engine.on_duty(move |term| serve(inbox.clone(), term, started)).await;
}

async fn serve(inbox: Inbox, term: Term, started: Timestamp) {
    let (inbox, _lasts) = inbox.for_term(term);
    let watched_since = started.min(Timestamp::now() - longest_hand_over(&inbox));
    persist("take up the deliveries", || inbox.store().reopen_deliveries()).await;
    persist("read the bots", || inbox.catch_up()).await;

    code::start(&inbox);
    inbox.spawn(sorting::run(inbox.clone()));
    inbox.spawn(launch::run(inbox.clone()));
    if inbox.mode == Mode::Serve {
        inbox.spawn(cron::run(inbox.clone(), watched_since));
    }
    inbox.spawn(sweep(inbox.clone()));
    for connector in inbox.connectors().iter().filter(|_| !inbox.mode.is_trial()) {
        inbox.spawn(sink::listen(inbox.clone(), Arc::clone(connector)));
    }
    std::future::pending::<()>().await;
}

/// How long ago the last holder may have fallen silent. A front that is younger than that has
/// missed no tick for it.
fn longest_hand_over(inbox: &Inbox) -> Duration {
    let cluster = inbox.engine.config().cluster().filter(|_| inbox.store().is_shared());
    cluster.map_or(Duration::ZERO, |it| it.heartbeat_timeout.min(cron::GRACE.unsigned_abs()) * 2)
}

async fn sweep(inbox: Inbox) {
    let Some(retention) = inbox.engine.config().automations().delivery_retention else { return };
    loop {
        let before = Timestamp::now().checked_sub(retention).unwrap_or(Timestamp::UNIX_EPOCH);
        match inbox.store().prune_deliveries(before).await {
            Ok(0) => {}
            Ok(_) => continue,
            Err(error) => tracing::error!(%error, "cannot delete old deliveries"),
        }
        tokio::time::sleep((retention / 4).clamp(Duration::from_secs(1), LONGEST_SWEEP_PAUSE))
            .await;
    }
}
