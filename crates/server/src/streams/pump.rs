//! Keeps one client's stream going.
//!
//! Nothing is queued for a client. It reads the log at its own pace, so one that stalls holds a
//! page of events and delays nobody.

use std::time::Duration;

use axum::body::Body;
use drover_protocol::{AgentId, Event, EventBody, RunId};
use drover_store::{Cloud, StoreError};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tracing::Instrument;

use super::body_of;
use super::teller::Teller;
use super::view::{self, Frame, View};
use crate::app::App;
use crate::auth::Caller;
use crate::changes::{Change, next_change};
use crate::error::{ApiError, Code};
use crate::limits::StreamSlot;
use crate::wire::objects::Run;

const HEARTBEAT: Duration = Duration::from_secs(15);
/// Deltas that come faster than this are sent as one.
const BREATH: Duration = Duration::from_millis(15);
const EVENTS_A_PAGE: u32 = 32;
/// How long a stream stays open while its key cannot be checked.
const LONGEST_OUTAGE: Duration = Duration::from_secs(120);
pub(crate) const OUTAGE_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Pump<V> {
    pub app: App,
    pub agent: AgentId,
    /// The run with whose end the stream ends.
    pub run: Option<RunId>,
    pub teller: Teller<V>,
    pub has_ended: bool,
}

impl<V: View> Pump<V> {
    /// Rebuilds what was known when the client's last event was sent.
    pub(super) async fn recall(&mut self, first_seq: u64) -> Result<(), StoreError> {
        let mut seen = first_seq.saturating_sub(1);
        while let Some(left @ 1..) = self.teller.position.seq.checked_sub(seen) {
            let limit = left.min(EVENTS_A_PAGE.into()) as u32;
            let events = self.app.store().events(&self.agent, seen, limit).await?;
            seen = events.last().map_or(u64::MAX, |last| last.seq);
            for event in &events {
                self.teller.recall(event);
                self.has_ended |= self.is_last(event);
            }
        }
        Ok(())
    }

    pub(super) fn start(mut self, caller: Caller, agent: Cloud, slot: StreamSlot) -> Body {
        let (client, chunks) = mpsc::channel(1);
        let app = self.app.clone();
        let work = async move {
            let _slot = slot;
            let ended = tokio::select! {
                () = client.closed() => return,
                error = until_barred(&app, caller, &agent) => Err(error),
                ended = self.follow_through_outages(&client) => ended,
            };
            let last = match ended {
                Ok(()) => Frame("done", json!({})),
                Err(error) if error.code == Code::StorageUnavailable => Frame(
                    "error",
                    json!({"code": Code::StreamUnavailable, "message": error.message}),
                ),
                Err(error) => Frame("error", json!(error)),
            };
            view::write(&mut self.teller.out, None, vec![last]);
            self.flush(&client).await;
        };
        tokio::spawn(work.in_current_span());
        body_of(chunks)
    }

    async fn follow_through_outages(
        &mut self,
        client: &mpsc::Sender<String>,
    ) -> Result<(), ApiError> {
        loop {
            match self.follow(client).await {
                Err(error) if error.is_outage && !self.app.closing.is_cancelled() => {}
                ended => return ended,
            }
            view::write(&mut self.teller.out, None, vec![Frame("heartbeat", json!({}))]);
            self.flush(client).await;
            self.app.closing.run_until_cancelled(sleep(OUTAGE_PAUSE)).await;
        }
    }

    async fn follow(&mut self, client: &mpsc::Sender<String>) -> Result<(), ApiError> {
        let mut changes = self.app.changes.subscribe();
        let mut progress = self.app.engine.follow(&self.agent);
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut is_in_doubt = true;
        loop {
            // Both are read before the log, so that the client gets all that came before them.
            let is_closing = self.app.closing.is_cancelled();
            let is_archived =
                is_in_doubt && self.app.anyones_agent(&self.agent).await?.cloud.archived;
            let latest = progress.borrow_and_update().clone();
            if is_in_doubt || is_closing || latest.seq != self.teller.position.seq {
                self.catch_up(client).await?;
            }
            if self.has_ended {
                return Ok(());
            }
            if is_archived && self.run.is_none() {
                view::write(&mut self.teller.out, None, self.teller.view.archived());
                return Ok(());
            }
            if is_closing {
                return Err(ApiError::new(Code::StreamUnavailable, "the server is stopping"));
            }
            self.teller.progress(&latest);
            self.flush(client).await;
            sleep(BREATH).await;

            let is_mine = |it: &Change| matches!(it, Change::Agent(id) if *id == self.agent);
            is_in_doubt = tokio::select! {
                Ok(()) = progress.changed() => false,
                () = self.app.closing.cancelled() => false,
                () = next_change(&mut changes, is_mine) => true,
                _ = heartbeat.tick() => {
                    view::write(&mut self.teller.out, None, vec![Frame("heartbeat", json!({}))]);
                    true
                }
            };
        }
    }

    async fn catch_up(&mut self, client: &mpsc::Sender<String>) -> Result<(), StoreError> {
        let app = self.app.clone();
        while !self.has_ended {
            let events =
                app.store().events(&self.agent, self.teller.position.seq, EVENTS_A_PAGE).await?;
            let is_full = events.len() == EVENTS_A_PAGE as usize;
            for event in events {
                let mut ended = None;
                if let EventBody::RunEnded { .. } = event.body {
                    let branches = app.anyones_agent(&self.agent).await?.cloud.branches;
                    ended = Some(Run::of(&app.store().run(&event.run_id).await?, &branches));
                }
                self.teller.event(&event, ended);
                self.has_ended = self.is_last(&event);
                if self.has_ended {
                    break;
                }
            }
            self.flush(client).await;
            if !is_full {
                break;
            }
        }
        Ok(())
    }

    fn is_last(&self, event: &Event) -> bool {
        matches!(event.body, EventBody::RunEnded { .. }) && self.run.as_ref() == Some(&event.run_id)
    }

    async fn flush(&mut self, client: &mpsc::Sender<String>) {
        let chunk = view::render(std::mem::take(&mut self.teller.out));
        if !chunk.is_empty() {
            let _ = client.send(chunk).await;
        }
    }
}

/// Returns once the caller may no longer read the agent.
pub(crate) async fn until_barred(app: &App, caller: Caller, agent: &Cloud) -> ApiError {
    let caller = &caller;
    until_refused(app, || async move {
        let may_read = app.store().may_read(&*caller.renewed(app).await?, agent).await?;
        let barred = || ApiError::new(Code::RoleForbidden, "this key no longer sees the agent");
        may_read.then_some(()).ok_or_else(barred)
    })
    .await
}

/// A key can also expire, or be revoked by a command, so it is checked from time to time too.
pub(crate) async fn until_refused<F>(app: &App, check: impl Fn() -> F) -> ApiError
where
    F: Future<Output = Result<(), ApiError>>,
{
    let (mut changes, mut last_allowed) = (app.changes.subscribe(), Instant::now());
    loop {
        let _ =
            timeout(HEARTBEAT, next_change(&mut changes, |it| matches!(it, Change::Keys))).await;
        match check().await {
            Ok(()) => last_allowed = Instant::now(),
            Err(error) if error.is_outage && last_allowed.elapsed() < LONGEST_OUTAGE => {}
            Err(error) => return error,
        }
    }
}
