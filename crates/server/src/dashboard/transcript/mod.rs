//! An agent's log as a page shows it: the end at once, the rest on demand, and what is new as it
//! happens.
//!
//! Any page can hold a [`Transcript`], given `transcript.css`, `diff.css` and `transcript.js`.
//! An entry's markup says where it belongs and how recent it is, so parts may arrive twice or in
//! any order.

mod call;
mod entry;
mod files;
mod fold;
mod live;
mod notes;

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_protocol::{AgentId, CallId, Event};
use drover_store::Thread;
use serde::Deserialize;

use self::entry::{Entry, Kind, Room};
use self::fold::Fold;
use super::{Html, Reply, Viewer, page, show};
use crate::app::{App, CloudAgent};
use crate::error::{ApiError, Code};
use crate::extract::{Path, Query};

/// About 25 steps.
const EVENTS_A_PART: u32 = 150;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/agents/{id}/transcript", get(show_part))
        .route("/agents/{id}/live", get(live::follow))
        .route("/agents/{id}/images/{seq}/{index}", get(files::image))
}

/// The end of an agent's conversation, which keeps itself up to date.
#[derive(Template)]
#[template(path = "transcript/transcript.html")]
pub(super) struct Transcript {
    agent: AgentId,
    /// The last event that it takes account of.
    seq: u64,
    entries: Html,
}

/// Some of one thread's entries.
#[derive(Template)]
#[template(path = "transcript/entries.html")]
struct Entries<'a> {
    entries: &'a [Entry],
    /// Where those before them are.
    earlier: Option<String>,
}

#[derive(Template)]
#[template(path = "transcript/part.html")]
struct PartPage {
    viewer: Viewer,
    agent: CloudAgent,
    entries: Html,
}

#[derive(Deserialize)]
struct Wanted {
    /// The call that started a subagent.
    thread: Option<CallId>,
    before: Option<u64>,
    /// One entry with nothing left out, by its last event.
    whole: Option<u64>,
}

impl Transcript {
    /// `agent` comes from [`App::readable_agent`].
    pub(super) async fn of(app: &App, agent: &CloudAgent) -> Result<Html, ApiError> {
        let agent = agent.record.id.clone();
        let seq = app.store().last_seq(&agent).await?;
        let entries = last_part(app, Thread { agent: &agent, parent_call: None }, seq + 1).await?;
        Html::of(&Self { agent, seq, entries })
    }

    /// All the entries of agents that are not in this server's store, if there are any. Images and
    /// subagents' steps, which would be fetched from there, are left out.
    pub(super) fn of_log<'a>(
        log: impl Iterator<Item = &'a Event>,
    ) -> Result<Option<Html>, ApiError> {
        let mut fold = Fold::of(&AgentId::new(""), Room::ALL, &[]);
        // Each agent counts its events from 1, and a page's ids must differ.
        for (event, seq) in log.filter(|event| event.parent_call.is_none()).zip(1..) {
            fold.take(&Event { seq, ..event.clone() });
        }
        for entry in &mut fold.entries {
            match &mut entry.kind {
                Kind::Message { images, .. } => images.clear(),
                Kind::Call(call) => (call.thread, call.images) = (None, Vec::new()),
                Kind::Reply { .. } | Kind::Note(_) => {}
            }
        }
        let entries = Entries { entries: &fold.entries, earlier: None };
        (!fold.entries.is_empty()).then(|| Html::of(&entries)).transpose()
    }
}

async fn show_part(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<AgentId>,
    Query(Wanted { thread, before, whole }): Query<Wanted>,
) -> Reply {
    let agent = app.readable_agent(&viewer, &id).await?;
    let thread = Thread { agent: &id, parent_call: thread.as_ref() };
    let entries = match whole {
        Some(seq) => whole_entry(&app, &id, seq).await?,
        None => last_part(&app, thread, before.unwrap_or(u64::MAX)).await?,
    };
    page(&PartPage { viewer, agent, entries })
}

async fn last_part(app: &App, thread: Thread<'_>, before: u64) -> Result<Html, ApiError> {
    let (events, has_earlier) = app.store().last_steps(thread, before, EVENTS_A_PART).await?;
    let earlier = events.first().filter(|_| has_earlier).map(|first| {
        let start =
            thread.parent_call.map(|call| format!("thread={}&", show::segment(call.as_str())));
        let (agent, start) = (thread.agent, start.unwrap_or_default());
        format!("/agents/{agent}/transcript?{start}before={}", first.seq)
    });
    let fold = Fold::of(thread.agent, Room::USUAL, &events);
    Html::of(&Entries { entries: &fold.entries, earlier })
}

async fn whole_entry(app: &App, agent: &AgentId, seq: u64) -> Result<Html, ApiError> {
    let last = event(app, agent, seq).await?;
    let thread = Thread { agent, parent_call: last.parent_call.as_ref() };
    let (events, _) = app.store().last_steps(thread, last.seq + 1, 0).await?;
    let mut entries = Fold::of(agent, Room::ALL, &events).entries;
    entries.retain(|entry| entry.version == seq);
    Html::of(&Entries { entries: &entries, earlier: None })
}

async fn event(app: &App, agent: &AgentId, seq: u64) -> Result<Event, ApiError> {
    let found = app.store().events(agent, seq.saturating_sub(1), 1).await?.pop();
    let missing = || ApiError::new(Code::NotFound, "the agent has no such event");
    found.filter(|event| event.seq == seq).ok_or_else(missing)
}
