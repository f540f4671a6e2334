//! Delivers status webhooks. The store says what is owed, so a restart loses none.
//!
//! Each try is claimed first, so a front that is losing the duties and its successor never both
//! make it.

use std::time::Duration;

use axum::http::Request;
use axum::http::header::CONTENT_TYPE;
use drover_protocol::RunId;
use drover_store::{OwedWebhook, StoreError};
use jiff::Timestamp;
use ring::hmac;
use serde_json::json;
use tokio::task::JoinSet;

use super::objects::V0Agent;
use crate::app::App;
use crate::error::SHORT_WAIT;
use crate::outbound;
use crate::wire::extras::without_nulls;
use crate::wire::objects::Time;

const AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);
/// After this, a try of which nothing was heard is made again.
const CLAIM: Duration = Duration::from_secs(15);
/// The waits double from a second up to an hour, so these take about a day.
const MAX_TRIES: u32 = 36;
const LONGEST_WAIT: Duration = Duration::from_secs(60 * 60);
/// For what another front has claimed just before this one could.
const LOOK_EVERY: Duration = Duration::from_secs(30);

pub(crate) async fn deliver_webhooks(app: App) {
    let mut ended = app.engine.ended();
    let mut under_way = JoinSet::new();
    loop {
        ended.mark_unchanged();
        let wait = begin_due(&app, &mut under_way).await.unwrap_or_else(|cause| {
            tracing::error!(%cause, "cannot read which webhooks are owed");
            SHORT_WAIT
        });
        tokio::select! {
            Some(_) = under_way.join_next() => {}
            Ok(()) = ended.changed() => {}
            () = tokio::time::sleep(wait) => {}
        }
    }
}

/// Gives the time until the next is due, if there is room for it.
async fn begin_due(app: &App, under_way: &mut JoinSet<()>) -> Result<Duration, StoreError> {
    let room = AT_ONCE - under_way.len();
    for webhook in app.store().owed_webhooks(room as u32).await? {
        if let Ok(left) = webhook.due_at.duration_since(Timestamp::now()).try_into() {
            return Ok(left);
        }
        if app.store().claim_webhook(&webhook, Timestamp::now() + CLAIM).await? {
            // It outlives the duties, as a try that was cut short would be made again.
            let delivery = tokio::spawn(deliver(app.clone(), webhook));
            under_way.spawn(async { drop(delivery.await) });
        }
    }
    Ok(LOOK_EVERY)
}

async fn deliver(app: App, OwedWebhook { run_id: run, tries, .. }: OwedWebhook) {
    let sent = match send(&app, &run).await {
        // It is due again when its claim runs out.
        Err(cause) if cause.is_unavailable() => return,
        sent => sent.unwrap_or_else(|cause| Err(cause.to_string())),
    };
    let retry_at = match sent {
        Ok(()) => None,
        Err(cause) if tries + 1 >= MAX_TRIES => {
            tracing::error!(%run, cause, "gave up on a webhook");
            None
        }
        Err(cause) => {
            let wait = Duration::from_secs(1 << tries).min(LONGEST_WAIT);
            tracing::warn!(%run, cause, retry_in_s = wait.as_secs(), "a webhook did not arrive");
            Some(Timestamp::now() + wait)
        }
    };
    // Unless this is stored, the webhook is sent again.
    while let Err(cause) = app.store().note_webhook_try(&run, retry_at).await {
        tracing::error!(%run, %cause, "cannot note a webhook's delivery");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn send(app: &App, id: &RunId) -> Result<Result<(), String>, StoreError> {
    let run = app.store().run(id).await?;
    let agent = app.anyones_agent(&run.agent_id).await?;
    let Some(url) = &agent.cloud.spec.webhook_url else { return Ok(Ok(())) };
    // Nothing more is sent on behalf of a user who has been removed.
    let Some(owner) = app.store().user(agent.cloud.owner).await? else { return Ok(Ok(())) };

    let V0Agent { id: agent_id, status, source, target, summary, .. } =
        V0Agent::of(&agent, &run, &app.base_url);
    let body = json!({"event": "statusChange", "timestamp": Time(run.updated_at), "id": agent_id,
        "status": status, "source": source, "target": target, "summary": summary});
    let body = without_nulls(body).to_string().into_bytes();
    let mut request = Request::post("/")
        .header(CONTENT_TYPE, "application/json")
        .header("x-webhook-event", "statusChange")
        .header("x-webhook-id", id.as_str());
    if let Some(secret) = app.store().confidential(id).await?.webhook_secret {
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), &body);
        request =
            request.header("x-webhook-signature", format!("sha256={}", hex::encode(signature)));
    }
    Ok(match request.body(body) {
        Ok(request) => {
            let sent = app.courier.send(request, url, outbound::reach(&owner), 0);
            outbound::succeeded(sent, TIMEOUT).await.map(drop)
        }
        Err(cause) => Err(cause.to_string()),
    })
}
