//! Runs each channel's `onStart` while its revision is live and not paused, and `onStop` after.
//! A channel moves with the duties.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_bot::{Host, HostError};
use drover_protocol::DeliveryId;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::describe;
use super::scope::Scope;
use crate::automations::Inbox;
use crate::hitch::Backoff;
use crate::index::Listener;

const TICK: Duration = Duration::from_millis(500);
const LIMIT: Duration = Duration::from_secs(60);

enum Ended {
    Stopped,
    Died,
}

pub(super) async fn run(inbox: Inbox) {
    let (mut started, mut version) = (HashMap::new(), None);
    loop {
        let latest = Some(inbox.index().version);
        if std::mem::replace(&mut version, latest) != latest {
            // Those that are left in it are stopped as it is dropped.
            let mut before = std::mem::take(&mut started);
            let bots: Vec<_> = inbox.index().enabled().cloned().collect();
            for bot in bots {
                for channel in bot.definition.manifest.channels.iter().filter(|it| it.has_lifecycle)
                {
                    let key = (bot.name.clone(), bot.revision, channel.origin.name.clone());
                    let guard = before.remove(&key).unwrap_or_else(|| {
                        let stop = CancellationToken::new();
                        inbox.spawn_past_term(keep(
                            inbox.clone(),
                            Arc::clone(&bot),
                            key.2.clone(),
                            stop.clone(),
                        ));
                        stop.drop_guard()
                    });
                    started.insert(key, guard);
                }
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

/// Starts it again whenever its process has died, or its secrets have changed.
async fn keep(inbox: Inbox, bot: Arc<Listener>, channel: String, stop: CancellationToken) {
    let mut backoff = Backoff::default();
    while !stop.is_cancelled() {
        if is_paused(&inbox, &bot.name).await {
            tokio::time::sleep(TICK).await;
            continue;
        }
        match live(&inbox, &bot, &channel, &stop).await {
            Ok(Ended::Stopped) => continue,
            Ok(Ended::Died) => {}
            Err(error) => {
                let text = format!("the channel {channel} failed: {}", describe(&error));
                inbox.log_for(&bot.name, text);
            }
        }
        stop.run_until_cancelled(backoff.wait(None)).await;
    }
}

async fn live(
    inbox: &Inbox,
    bot: &Listener,
    channel: &str,
    stop: &CancellationToken,
) -> Result<Ended, HostError> {
    let scope = Arc::new(Scope::of_delivery(inbox, bot, &DeliveryId::generate(), "channel"));
    let (host, params) = (scope.host().await?, json!({"channel": channel}));
    let (_, lease): (Value, _) =
        host.request_lasting("channel.start", &params, scope.clone(), Some(LIMIT)).await?;
    tokio::select! {
        _ = lease.lost() => return Ok(Ended::Died),
        () = stop.cancelled() => {}
        () = paused_or_outdated(inbox, &host) => {}
    }
    host.request::<Value>("channel.stop", &params, scope, Some(LIMIT)).await?;
    Ok(Ended::Stopped)
}

async fn paused_or_outdated(inbox: &Inbox, host: &Host) {
    let bot = &host.bot().name;
    loop {
        tokio::time::sleep(TICK).await;
        let stored = inbox.store().bot_secrets(bot).await;
        if stored.is_ok_and(|secrets| !host.is_current_with(secrets)) || is_paused(inbox, bot).await
        {
            return;
        }
    }
}

async fn is_paused(inbox: &Inbox, bot: &str) -> bool {
    let pauses = inbox.store().pauses().await.unwrap_or_default();
    pauses.iter().any(|paused| paused.as_deref().is_none_or(|name| name == bot))
}
