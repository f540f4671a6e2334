//! A session's events, as they stand or as they come.

use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use drover_bot::events::{SessionEvent, Teller};
use drover_protocol::{AgentId, SessionInfo};
use drover_store::StoreError;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;

use super::{Refusal, Visitor};
use crate::app::App;
use crate::changes::{Change, next_change};
use crate::error::ApiError;
use crate::extract::{Json, Query};
use crate::routes::Routes;
use crate::streams::{OUTAGE_PAUSE, body_of, until_barred};

const NDJSON: &str = "application/x-ndjson";
const EVENTS_A_PAGE: u32 = 64;
/// A worker can die between storing an event and telling of it.
const LOOK_EVERY: Duration = Duration::from_secs(15);
const LAST_EVENTS: [&str; 2] = ["session.completed", "session.failed"];

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/bots/{name}/v1/session/{id}/events", get(snapshot))
        .route("/bots/{name}/v1/session/{id}/stream", get(stream))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wanted {
    #[serde(default)]
    start_index: u64,
    format: Option<Format>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    Ndjson,
}

/// Reads the log at its client's pace, so one that stalls holds a page and delays nobody.
struct Reader {
    app: App,
    agent: AgentId,
    teller: Teller,
    seen: u64,
    start_index: u64,
    is_over: bool,
}

impl Reader {
    fn new(app: &App, info: &SessionInfo, start_index: u64) -> Self {
        let (agent, teller) = (info.id.clone(), Teller::new(info.id.clone(), info.session.mode));
        Self { app: app.clone(), agent, teller, seen: 0, start_index, is_over: false }
    }

    /// `None` at the end of the log.
    async fn page(&mut self) -> Result<Option<Vec<SessionEvent>>, StoreError> {
        let events = self.app.store().events(&self.agent, self.seen, EVENTS_A_PAGE).await?;
        let Some(last) = events.last() else { return Ok(None) };
        self.seen = last.seq;
        let mut told: Vec<_> = events.iter().flat_map(|event| self.teller.tell(event)).collect();
        self.is_over |= told.iter().any(|event| LAST_EVENTS.contains(&event.kind.as_str()));
        told.retain(|event| event.index >= self.start_index);
        Ok(Some(told))
    }

    async fn follow_through_outages(
        mut self,
        client: &mpsc::Sender<String>,
    ) -> Result<(), StoreError> {
        loop {
            match self.follow(client).await {
                Err(error) if error.is_unavailable() && !self.app.closing.is_cancelled() => {}
                ended => return ended,
            }
            self.app.closing.run_until_cancelled(tokio::time::sleep(OUTAGE_PAUSE)).await;
        }
    }

    async fn follow(&mut self, client: &mpsc::Sender<String>) -> Result<(), StoreError> {
        let mut changes = self.app.changes.subscribe();
        let mut progress = self.app.engine.follow(&self.agent);
        loop {
            // Both are read before the log, so that the client gets all that came before them.
            let is_closing = self.app.closing.is_cancelled();
            let is_archived = self.app.anyones_agent(&self.agent).await?.cloud.archived;
            while let Some(page) = self.page().await? {
                if !page.is_empty() && client.send(lines(&page)).await.is_err() {
                    return Ok(());
                }
            }
            if self.is_over || is_closing || is_archived {
                return Ok(());
            }
            // A draft's deltas change the progress too, and are not in the log.
            let seen = self.seen;
            let is_mine = |it: &Change| matches!(it, Change::Agent(id) if *id == self.agent);
            tokio::select! {
                _ = progress.wait_for(|progress| progress.seq > seen) => {}
                () = next_change(&mut changes, is_mine) => {}
                () = self.app.closing.cancelled() => {}
                () = tokio::time::sleep(LOOK_EVERY) => {}
            }
        }
    }
}

fn lines(events: &[SessionEvent]) -> String {
    events.iter().map(|event| format!("{}\n", json!(event))).collect()
}

async fn snapshot(
    State(app): State<App>,
    visitor: Visitor,
    wanted: Result<Query<Wanted>, ApiError>,
) -> Result<Response, Refusal> {
    let (Query(wanted), (_, info)) = (wanted?, visitor.session(&app, &visitor.id).await?);
    let (mut reader, mut events) = (Reader::new(&app, &info, wanted.start_index), Vec::new());
    while let Some(page) = reader.page().await? {
        events.extend(page);
    }
    Ok(match wanted.format == Some(Format::Json) {
        true => Json(json!({"ok": true, "sessionId": info.id, "events": events})).into_response(),
        false => ([(CONTENT_TYPE, NDJSON)], lines(&events)).into_response(),
    })
}

async fn stream(
    State(app): State<App>,
    visitor: Visitor,
    wanted: Result<Query<Wanted>, ApiError>,
) -> Result<Response, Refusal> {
    let (Query(wanted), (agent, info)) = (wanted?, visitor.session(&app, &visitor.id).await?);
    let slot = app.stream_slot(&visitor.caller)?;
    let reader = Reader::new(&app, &info, wanted.start_index);
    let (client, chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        let _slot = slot;
        tokio::select! {
            () = client.closed() => {}
            _ = until_barred(&app, visitor.caller, &agent.cloud) => {}
            ended = reader.follow_through_outages(&client) => if let Err(cause) = ended {
                tracing::warn!(%cause, "a session's stream has ended early");
            }
        }
    });
    let body = body_of(chunks);
    Ok(([(CONTENT_TYPE.as_str(), NDJSON), ("x-accel-buffering", "no")], body).into_response())
}
