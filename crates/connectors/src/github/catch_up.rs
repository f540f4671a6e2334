//! GitHub sends a webhook once. Those that failed are read from its list of deliveries.

use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::GitHub;
use super::client::Client;
use super::listen::{Setback, Troubles, load, save, this_second};
use super::read::EVENTS;
use crate::common::api::optional;
use crate::common::rest::{Listing, Rest};
use crate::{Envelope, ServiceError, Sink};

const BOOKMARK: &str = "catch-up";
/// The key of the App's own webhook among the bookmarks, and of a repository not seen before.
const ANY: &str = "*";
/// A delivery can be listed well after its time.
const OVERLAP: SignedDuration = SignedDuration::from_mins(10);
/// Fewer than the longest list that is read, so that a long outage cannot stop every round.
const MOST_ATTEMPTS: usize = 9_000;
pub(super) const HOOK_PATH: &str = "/hooks/github";

#[derive(Deserialize)]
struct Attempt {
    id: u64,
    guid: String,
    event: String,
    delivered_at: Timestamp,
    status_code: u16,
}

#[derive(Deserialize)]
struct Delivery {
    request: Sent,
}

#[derive(Deserialize)]
struct Sent {
    payload: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Hook {
    id: u64,
    pub active: bool,
    pub events: Vec<String>,
    config: HookConfig,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HookConfig {
    pub url: Option<String>,
}

impl GitHub {
    pub(super) async fn catch_up(
        &self,
        sink: &dyn Sink,
        troubles: &mut Troubles,
    ) -> Result<(), Setback> {
        let began = this_second();
        let mut marks: BTreeMap<String, Timestamp> =
            load(sink, BOOKMARK).await?.unwrap_or_default();
        // What failed before the first start is not this server's to work on.
        if marks.is_empty() {
            return save(sink, BOOKMARK, &BTreeMap::from([(ANY, began)])).await;
        }
        let usual = marks.get(ANY).copied().unwrap_or(began);
        let advanced = |since: Timestamp| since.max(began - OVERLAP);
        let earlier = std::mem::replace(&mut marks, [(ANY.to_owned(), advanced(usual))].into());
        if self.app.is_some() {
            fetch_failed(&self.client(), "/app/hook", usual, sink).await?;
            return save(sink, BOOKMARK, &marks).await;
        }
        for repo in self.watched(sink) {
            let since = earlier.get(&repo).copied().unwrap_or(usual);
            let outcome = self.catch_up_in(&repo, since, sink).await;
            marks.insert(repo.clone(), if outcome.is_ok() { advanced(since) } else { since });
            troubles.note(
                format!("fetch the webhooks of {repo} that GitHub could not deliver"),
                outcome,
            );
        }
        save(sink, BOOKMARK, &marks).await
    }

    async fn catch_up_in(
        &self,
        repo: &str,
        since: Timestamp,
        sink: &dyn Sink,
    ) -> Result<(), Setback> {
        let client = self.client_in(repo)?;
        for hook in self.hooks_to_here(&client).await? {
            fetch_failed(&client, &format!("/hooks/{}", hook.id), since, sink).await?;
        }
        Ok(())
    }

    pub(super) async fn hooks_to_here(
        &self,
        client: &Client<'_>,
    ) -> Result<Vec<Hook>, ServiceError> {
        let mut hooks: Vec<Hook> = client.list("/hooks").await?;
        hooks.retain(|hook| hook.config.leads_here());
        Ok(hooks)
    }
}

impl HookConfig {
    /// The host is not compared: webhooks often come in through a tunnel or a gateway.
    pub(super) fn leads_here(&self) -> bool {
        self.url.as_ref().is_some_and(|url| url.trim_end_matches('/').ends_with(HOOK_PATH))
    }
}

async fn fetch_failed(
    client: &Client<'_>,
    hook: &str,
    since: Timestamp,
    sink: &dyn Sink,
) -> Result<(), Setback> {
    let path = format!("{hook}/deliveries");
    let mut count = 0;
    let is_recent = |attempt: &Attempt| {
        count += 1;
        attempt.delivered_at >= since && count <= MOST_ATTEMPTS
    };
    let attempts = client.list_while(Listing(&path, None), &mut None, is_recent).await?;
    if attempts.len() == MOST_ATTEMPTS {
        tracing::warn!("only GitHub's last {MOST_ATTEMPTS} deliveries were searched for failures");
    }
    let arrived = attempts.iter().filter(|attempt| (200..300).contains(&attempt.status_code));
    let arrived: HashSet<_> = arrived.map(|attempt| attempt.guid.as_str()).collect();
    for Attempt { id, guid, event, .. } in attempts.iter().rev() {
        if arrived.contains(guid.as_str())
            || !EVENTS.contains(&event.as_str())
            || sink.has(guid).await?
        {
            continue;
        }
        let delivery: Option<Delivery> = optional(client.get(&format!("{path}/{id}")).await)?;
        let Some(payload) = delivery.and_then(|delivery| delivery.request.payload) else {
            continue;
        };
        tracing::info!("fetched the webhook {guid}, which GitHub could not deliver");
        let payload = payload.get().to_owned().into();
        sink.deliver(Envelope { id: guid.clone(), event: event.clone(), payload }).await?;
    }
    Ok(())
}
