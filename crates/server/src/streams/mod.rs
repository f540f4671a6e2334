//! Server-sent events: a run's, an agent's, and the log as it is stored.

mod body;
mod calls;
mod compatible;
mod narrator;
mod native;
mod position;
mod pump;
mod teller;
mod view;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use drover_protocol::{AgentId, RunId};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

pub(crate) use self::body::body_of;
use self::compatible::Compatible;
pub use self::narrator::Narrator;
use self::native::Native;
use self::position::{Position, digest};
use self::pump::Pump;
pub(crate) use self::pump::{OUTAGE_PAUSE, until_barred, until_refused};
use self::teller::Teller;
pub use self::view::StreamEvent;
use self::view::View;
use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{Path, Query};
use crate::routes::Routes;

/// What is announced when agents are kept for good.
const FOREVER_SECONDS: u64 = i32::MAX as u64;

pub(crate) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(stream_run))
        .routes(routes!(stream_agent))
        .routes(routes!(stream_events))
}

/// One event of a stream.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes what `view::write` writes")]
struct ServerSentEvent {
    /// For `Last-Event-ID`.
    id: Option<String>,
    event: String,
    /// A JSON object.
    data: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Resume {
    /// For clients that cannot send the header `Last-Event-ID`, which wins.
    last_event_id: Option<String>,
}

impl Resume {
    fn or_header(self, headers: &HeaderMap) -> Option<String> {
        let header = headers.get("last-event-id").map(|id| String::from_utf8_lossy(id.as_bytes()));
        header.map(String::from).or(self.last_event_id).filter(|id| !id.is_empty())
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct Span {
    /// The `seq` of the last event that you have. Absent: begin with the run, else the latest one.
    after: Option<u64>,
    /// End with this run.
    #[param(value_type = Option<String>)]
    run_id: Option<RunId>,
}

/// Stream one run from its start
#[utoipa::path(get, path = "/v1/agents/{id}/runs/{runId}/stream", tag = "streams",
    params(("id" = String, Path), ("runId" = String, Path), Resume,
        ("Last-Event-ID" = Option<String>, Header, nullable = false)),
    responses((status = 200, body = ServerSentEvent, content_type = "text/event-stream")))]
async fn stream_run(
    State(app): State<App>,
    caller: Caller,
    Path((id, run_id)): Path<(AgentId, RunId)>,
    Query(resume): Query<Resume>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let span = Span { after: None, run_id: Some(run_id) };
    let view = Compatible::of_run(id.clone());
    open(app, caller, id, span, resume.or_header(&headers), view).await
}

/// Stream an agent's latest run and all that follow it
#[utoipa::path(get, path = "/v1/agents/{id}/stream", tag = "streams",
    params(("id" = String, Path), Resume,
        ("Last-Event-ID" = Option<String>, Header, nullable = false)),
    responses((status = 200, body = ServerSentEvent, content_type = "text/event-stream")))]
async fn stream_agent(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(resume): Query<Resume>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let view = Compatible::of_agent(id.clone());
    open(app, caller, id, Span::default(), resume.or_header(&headers), view).await
}

/// Stream an agent's log as it is stored, with the deltas between its events
#[utoipa::path(get, path = "/v1/agents/{id}/events/stream", tag = "streams",
    params(("id" = String, Path), Span, Resume,
        ("Last-Event-ID" = Option<String>, Header, nullable = false)),
    responses((status = 200, body = ServerSentEvent, content_type = "text/event-stream")))]
async fn stream_events(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(span): Query<Span>,
    Query(resume): Query<Resume>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    open(app, caller, id, span, resume.or_header(&headers), Native).await
}

async fn open<V: View>(
    app: App,
    caller: Caller,
    id: AgentId,
    Span { after, run_id }: Span,
    last_id: Option<String>,
    view: V,
) -> Result<Response, ApiError> {
    let agent = app.readable_agent(&caller, &id).await?;
    let run = app.run(&agent, run_id.as_ref().unwrap_or(&agent.record.latest_run_id)).await?;
    let slot = app.stream_slot(&caller)?;
    let retention = app.config().server().retention.map_or(FOREVER_SECONDS, |kept| kept.as_secs());

    let foreign = || ApiError::new(Code::InvalidLastEventId, "that is not a place in this stream");
    let subject = run_id.as_ref().map_or(id.as_str(), RunId::as_str);
    let stream = digest(&format!("{} {subject}", V::SPELLS_OUT_REPLIES));
    let before_run = run.first_seq.saturating_sub(1);
    let mut position = match last_id {
        Some(id) => Position::parse(&id).filter(|it| it.stream == stream).ok_or_else(foreign)?,
        None => Position { stream, seq: after.unwrap_or(before_run), ..Position::default() },
    };
    if run_id.is_some() {
        position.seq = position.seq.max(before_run);
    }
    let mut first_seq = run.first_seq;
    if position.seq != before_run && position.seq > 0 {
        let last = app.store().events(&id, position.seq - 1, 1).await?.pop().ok_or_else(foreign)?;
        if run_id.is_none() {
            first_seq = app.store().run(&last.run_id).await?.first_seq;
        }
    }

    let teller = Teller::new(view, position);
    let mut pump = Pump { app, agent: id, run: run_id, teller, has_ended: false };
    pump.recall(first_seq).await?;
    view::write(&mut pump.teller.out, None, pump.teller.view.opening(&run));
    let headers = [
        ("content-type", "text/event-stream".to_owned()),
        ("x-accel-buffering", "no".to_owned()),
        ("x-cursor-stream-retention-seconds", retention.to_string()),
    ];
    Ok((headers, pump.start(caller, agent.cloud, slot)).into_response())
}
