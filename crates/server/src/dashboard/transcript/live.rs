//! Sends a page what has changed since the last event that it knows of.
//!
//! An update's id is that event's number, and all else is sent whole, so any server can take over
//! a connection that was lost.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use drover_engine::Progress;
use drover_protocol::{AgentId, CallId, Event, EventBody};
use drover_store::Thread;
use serde::Serialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::call::without_escapes;
use super::entry::{Kind, Room};
use super::fold::Fold;
use crate::app::App;
use crate::changes::{Change, next_change};
use crate::dashboard::agents::Status;
use crate::dashboard::{Form, Html, Reply, Viewer, event_stream, markdown};
use crate::error::{ApiError, Code};
use crate::extract::Path;
use crate::streams::until_barred;

const EVENTS_AN_UPDATE: u32 = 100;
/// Not all that changes an agent is announced to this process.
const RECHECK: Duration = Duration::from_secs(5);
const BREATH: Duration = Duration::from_millis(60);
/// A draft is sent whole each time, so a long one is sent less often.
const BYTES_A_MILLISECOND: usize = 100;
const OUTPUT_LINES: usize = 8;
const OUTPUT_BYTES: usize = 2000;

#[derive(Default, Serialize)]
struct Update {
    /// Each with its thread, which is empty for the agent's own.
    entries: Vec<(String, String)>,
    /// The markup for the elements with these ids.
    parts: BTreeMap<String, String>,
}

struct Follower {
    app: App,
    viewer: Viewer,
    agent: AgentId,
    /// The last event that was sent.
    seq: u64,
    /// The last one after which an earlier draft is stale.
    settled_seq: u64,
    /// The entries that may still change, by thread.
    folds: HashMap<Option<CallId>, Fold>,
    sent_parts: HashMap<String, String>,
}

pub(super) async fn follow(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<AgentId>,
    query: Form,
    headers: HeaderMap,
) -> Reply {
    let agent = app.readable_agent(&viewer, &id).await?;
    let last_id = headers.get("last-event-id").and_then(|id| id.to_str().ok());
    let seq = last_id.unwrap_or(query.get(if query.has("lastEventId") {
        "lastEventId"
    } else {
        "after"
    }));
    let last_seq = app.store().last_seq(&id).await?;
    let seq = seq.parse().ok().filter(|seq| *seq <= last_seq).ok_or_else(|| {
        ApiError::new(Code::InvalidLastEventId, "that is not a place in this transcript")
    })?;
    let slot = app.stream_slot(&viewer)?;

    let (client, chunks) = mpsc::channel(1);
    let (caller, (folds, sent_parts)) = (viewer.caller.clone(), Default::default());
    let mut follower =
        Follower { app: app.clone(), viewer, agent: id, seq, settled_seq: 0, folds, sent_parts };
    tokio::spawn(async move {
        let _slot = slot;
        // Whatever the cause, the browser connects again and is told.
        tokio::select! {
            () = client.closed() => {}
            () = app.closing.cancelled() => {}
            _ = until_barred(&app, caller, &agent.cloud) => {}
            _ = follower.run(&client) => {}
        }
    });
    Ok(event_stream(chunks))
}

impl Follower {
    async fn run(&mut self, client: &mpsc::Sender<String>) -> Result<(), ApiError> {
        let mut changes = self.app.changes.subscribe();
        let mut progress = self.app.engine.follow(&self.agent);
        self.fold(None).await?;
        let mut is_in_doubt = true;
        loop {
            // It is read before the log, so that the log holds all that came before it.
            let latest = progress.borrow_and_update().clone();
            let mut update = Update::default();
            let has_more = (is_in_doubt || latest.seq > self.seq) && self.read(&mut update).await?;
            if !has_more {
                self.add_progress(&latest, &mut update);
            }
            let chunk = match update.entries.is_empty() && update.parts.is_empty() {
                true => format!("id: {}\n\n", self.seq),
                false => format!("id: {}\nevent: update\ndata: {}\n\n", self.seq, json!(update)),
            };
            let pause = Duration::from_millis((chunk.len() / BYTES_A_MILLISECOND) as u64);
            let _ = client.send(chunk).await;
            if has_more {
                continue;
            }
            sleep(pause.clamp(BREATH, Duration::from_secs(1))).await;
            let is_mine = |it: &Change| matches!(it, Change::Agent(id) if *id == self.agent);
            is_in_doubt = tokio::select! {
                Ok(()) = progress.changed() => false,
                () = next_change(&mut changes, is_mine) => true,
                () = sleep(RECHECK) => true,
            };
        }
    }

    /// Returns whether the log may hold more.
    async fn read(&mut self, update: &mut Update) -> Result<bool, ApiError> {
        let known = self.seq;
        let events = self.app.store().events(&self.agent, known, EVENTS_AN_UPDATE).await?;
        for event in &events {
            self.fold(event.parent_call.as_ref()).await?.take(event);
            self.note(event);
            self.seq = event.seq;
        }
        for (thread, fold) in &mut self.folds {
            let thread = thread.as_ref().map_or("", CallId::as_str);
            for entry in fold.entries.iter().filter(|entry| entry.version > known) {
                update.entries.push((thread.to_owned(), Html::of(entry)?.to_string()));
            }
            fold.entries.retain(|entry| entry.is_open());
        }
        // A subagent's entries go inside one of its parent's, whose name is shorter.
        update.entries.sort_by_key(|(thread, _)| thread.len());

        let agent = self.app.readable_agent(&self.viewer, &self.agent).await?;
        for (id, html) in Status::of(&self.app, &self.viewer, &agent).await?.parts() {
            self.add_part(id.to_owned(), html.to_string(), update);
        }
        Ok(events.len() == EVENTS_AN_UPDATE as usize)
    }

    /// As it stood when the last event was sent.
    async fn fold(&mut self, parent_call: Option<&CallId>) -> Result<&mut Fold, ApiError> {
        Ok(match self.folds.entry(parent_call.cloned()) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(slot) => {
                let thread = Thread { agent: &self.agent, parent_call };
                let (events, _) = self.app.store().last_steps(thread, self.seq + 1, 0).await?;
                let settled = events.iter().rfind(|event| settles(event)).map(|event| event.seq);
                self.settled_seq = self.settled_seq.max(settled.unwrap_or(0));
                slot.insert(Fold::of(&self.agent, Room::USUAL, &events))
            }
        })
    }

    fn note(&mut self, event: &Event) {
        if settles(event) {
            self.settled_seq = event.seq;
        }
    }

    /// The reply that the model is writing, and what running commands have last printed.
    fn add_progress(&mut self, Progress { draft, output, .. }: &Progress, update: &mut Update) {
        let html = match (draft.text.trim(), draft.reasoning.trim()) {
            _ if draft.after_seq < self.settled_seq => String::new(),
            ("", "") => String::new(),
            ("", reasoning) => {
                format!(r#"<div class="muted">{}</div>"#, markdown(end_of(reasoning)))
            }
            (text, _) => markdown(text).to_string(),
        };
        self.add_part("draft".to_owned(), html, update);

        let entries = self.folds.get(&None).into_iter().flat_map(|fold| &fold.entries);
        let printed = entries.filter_map(|entry| {
            let Kind::Call(call) = &entry.kind else { return None };
            let pieces = output.iter().filter(|piece| piece.call_id == call.id);
            let text = without_escapes(&pieces.map(|piece| &*piece.text).collect::<String>());
            let html = crate::dashboard::html::escaped(end_of(text.trim_end())).to_string();
            call.has_started.then(|| (format!("output-{}", entry.seq), html))
        });
        let printed: Vec<_> = printed.collect();
        let is_running = |id: &String| printed.iter().any(|(running, _)| running == id);
        self.sent_parts.retain(|id, _| !id.starts_with("output-") || is_running(id));
        for (id, html) in printed {
            self.add_part(id, html, update);
        }
    }

    fn add_part(&mut self, id: String, html: String, update: &mut Update) {
        if self.sent_parts.get(&id) != Some(&html) {
            self.sent_parts.insert(id.clone(), html.clone());
            update.parts.insert(id, html);
        }
    }
}

fn settles(event: &Event) -> bool {
    let ends = matches!(event.body, EventBody::ModelReplied { .. } | EventBody::RunEnded { .. });
    ends && event.parent_call.is_none()
}

fn end_of(text: &str) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(OUTPUT_BYTES))..];
    end.rmatch_indices('\n').nth(OUTPUT_LINES - 1).map_or(end, |(at, _)| &end[at + 1..])
}
