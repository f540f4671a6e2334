//! An agent's desktop: watching it, and taking it over.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_engine::{DesktopStatus, Input, LiveError, LiveStatus, LiveWorkspace, SCREEN};
use drover_protocol::AgentId;
use jiff::Timestamp;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::{Frame, status_badge};
use crate::app::{App, CloudAgent};
use crate::dashboard::{Html, Posted, Reply, Viewer, page, show};
use crate::error::ApiError;
use crate::extract::Path;
use crate::launch::steerable_agent;
use crate::streams::until_barred;

/// How often a stream looks at the workspace, which costs no query.
const GLANCE: Duration = Duration::from_millis(200);
/// How often it reads the agent, and so shows a proxy that it is alive.
const RECHECK: Duration = Duration::from_secs(3);
/// Before it asks again for pictures that have stopped.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Template)]
#[template(path = "agents/desktop.html")]
struct Desktop {
    viewer: Viewer,
    frame: Frame,
    state: Html,
    size: (u32, u32),
}

/// What is going on, and what the viewer can do about it.
#[derive(Template)]
#[template(path = "agents/desktop_state.html")]
struct Situation<'a> {
    viewer: &'a Viewer,
    address: String,
    may_control: bool,
    has_ended: bool,
    /// Absent unless the workspace is running.
    desktop: Option<DesktopStatus>,
    controller: Option<&'a str>,
    lingers_until: Option<Timestamp>,
}

impl<'a> Situation<'a> {
    fn of(viewer: &'a Viewer, agent: &CloudAgent, live: Option<&'a LiveStatus>) -> Self {
        Self {
            viewer,
            address: address(&agent.record.id),
            may_control: viewer.may_see(agent.cloud.owner),
            has_ended: agent.record.status.has_ended(),
            desktop: live.map(|live| live.desktop),
            controller: live.and_then(|live| live.controller.as_deref()),
            lingers_until: live.and_then(|live| live.lingers_until),
        }
    }

    fn is_mine(&self) -> bool {
        self.controller == Some(self.viewer.user.name.as_str())
    }
}

pub(super) async fn show(State(app): State<App>, viewer: Viewer, Path(id): Path<AgentId>) -> Reply {
    let frame = Frame::of(&app, &viewer, &id).await?;
    let state = Html::of(&Situation::of(&viewer, &frame.agent, status(&app, &id).as_ref()))?;
    page(&Desktop { viewer, frame, state, size: SCREEN })
}

pub(super) async fn take(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    workspace(&app, &viewer, &id).await?.take_control(&viewer.user.name).await?;
    app.audit(&viewer, "agent.take_control", id.as_str()).await;
    viewer.redirect(&address(&id), "")
}

pub(super) async fn hand_back(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, .. }: Posted,
) -> Reply {
    workspace(&app, &viewer, &id).await?.hand_back(&viewer.user.name).await?;
    viewer.redirect(&address(&id), "")
}

pub(super) async fn input(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let live = workspace(&app, &viewer, &id).await?;
    let input: Input = serde_json::from_str(form.get("input"))
        .map_err(|cause| ApiError::invalid(format!("`input`: {cause}")))?;
    live.input(&viewer.user.name, &input).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Each event is whole, so a connection that was lost has nothing to catch up on.
pub(super) async fn watch(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<AgentId>,
) -> Reply {
    let agent = app.readable_agent(&viewer, &id).await?;
    let slot = app.streams.open(viewer.user.id, app.config().server().max_streams)?;
    let (client, mut chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        let _slot = slot;
        tokio::select! {
            () = client.closed() => {}
            () = app.closing.cancelled() => {}
            _ = until_barred(&app, viewer.caller.clone(), &agent.cloud) => {}
            _ = send_states(&app, &viewer, &id, &client) => {}
            () = send_pictures(&app, &id, &client) => {}
        }
    });
    let chunks = futures_util::stream::poll_fn(move |context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(Ok::<String, Infallible>))
    });
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    Ok((headers, Body::from_stream(chunks)).into_response())
}

async fn send_states(
    app: &App,
    viewer: &Viewer,
    id: &AgentId,
    client: &mpsc::Sender<String>,
) -> Result<(), ApiError> {
    loop {
        let (live, since) = (status(app, id), Instant::now());
        let agent = app.anyones_agent(id).await?;
        let situation = Situation::of(viewer, &agent, live.as_ref());
        let state = json!({
            "isOn": situation.desktop == Some(DesktopStatus::On),
            "isMine": situation.is_mine(),
            "parts": {
                "desktop-state": Html::of(&situation)?.to_string(),
                "agent-badge": status_badge(agent.record.status).to_string(),
            },
        });
        let _ = client.send(format!("event: state\ndata: {state}\n\n")).await;
        while status(app, id) == live && since.elapsed() < RECHECK {
            sleep(GLANCE).await;
        }
    }
}

/// It never starts a desktop: that would cost the agent memory, and make its sandbox linger.
async fn send_pictures(app: &App, id: &AgentId, client: &mpsc::Sender<String>) {
    loop {
        let live = app.engine.live_workspace(id);
        let Some(live) = live.filter(|live| live.status().desktop == DesktopStatus::On) else {
            sleep(GLANCE).await;
            continue;
        };
        match live.watch().await {
            Ok(mut frames) => {
                while let Some(jpeg) = frames.next().await {
                    let jpeg = BASE64_STANDARD.encode(jpeg);
                    let _ = client.send(format!("event: picture\ndata: \"{jpeg}\"\n\n")).await;
                }
            }
            Err(LiveError::Ended) => {}
            Err(cause) => tracing::warn!(agent = %id, %cause, "cannot watch a desktop"),
        }
        sleep(RETRY).await;
    }
}

async fn workspace(app: &App, viewer: &Viewer, id: &AgentId) -> Result<LiveWorkspace, ApiError> {
    steerable_agent(app, viewer, id).await?;
    Ok(app.engine.live_workspace(id).ok_or(LiveError::Ended)?)
}

fn status(app: &App, id: &AgentId) -> Option<LiveStatus> {
    app.engine.live_workspace(id).map(|live| live.status())
}

fn address(id: &AgentId) -> String {
    format!("/agents/{id}/desktop")
}
