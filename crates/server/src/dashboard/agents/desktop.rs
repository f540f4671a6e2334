//! An agent's desktop: watching it, and taking it over.

use std::time::Duration;

use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use drover_engine::{DesktopStatus, LiveStatus, SCREEN};
use drover_protocol::AgentId;
use jiff::Timestamp;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use super::{Frame, status_badge};
use crate::app::{App, CloudAgent};
use crate::dashboard::{Html, Posted, Reply, Viewer, event_stream, page, show};
use crate::error::{ApiError, Code};
use crate::extract::Path;
use crate::launch::steerable_agent;
use crate::streams::until_barred;
use crate::worker::Live;

/// Before it asks again for pictures that have stopped, or asks a worker that was silent.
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
    let status = Live::of(&app, &frame.agent.record).await?.status().await;
    let state = Html::of(&Situation::of(&viewer, &frame.agent, status.as_ref()))?;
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
    workspace(&app, &viewer, &id).await?.input(&viewer.user.name, form.get("input")).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

/// Each event is whole, so a connection that was lost has nothing to catch up on.
pub(super) async fn watch(
    State(app): State<App>,
    viewer: Viewer,
    Path(id): Path<AgentId>,
) -> Reply {
    let agent = app.readable_agent(&viewer, &id).await?;
    let slot = app.stream_slot(&viewer)?;
    let (client, chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        let (_slot, is_on) = (slot, watch::Sender::new(false));
        tokio::select! {
            () = client.closed() => {}
            () = app.closing.cancelled() => {}
            _ = until_barred(&app, viewer.caller.clone(), &agent.cloud) => {}
            _ = send_states(&app, &viewer, &id, &is_on, &client) => {}
            () = send_pictures(&app, &id, is_on.subscribe(), &client) => {}
        }
    });
    Ok(event_stream(chunks))
}

async fn send_states(
    app: &App,
    viewer: &Viewer,
    id: &AgentId,
    is_on: &watch::Sender<bool>,
    client: &mpsc::Sender<String>,
) -> Result<(), ApiError> {
    let mut status = Live::of(app, &app.anyones_agent(id).await?.record).await?.status().await;
    loop {
        let agent = app.anyones_agent(id).await?;
        let situation = Situation::of(viewer, &agent, status.as_ref());
        let has_pictures = situation.desktop == Some(DesktopStatus::On);
        let state = json!({
            "isOn": has_pictures,
            "isMine": situation.is_mine(),
            "parts": {
                "desktop-state": Html::of(&situation)?.to_string(),
                "agent-badge": status_badge(agent.record.status).to_string(),
            },
        });
        let _ = client.send(format!("event: state\ndata: {state}\n\n")).await;
        is_on.send_replace(has_pictures);
        let changed = Live::of(app, &agent.record).await?.change(status).await;
        if changed.is_err() {
            sleep(RETRY).await;
        }
        status = changed.unwrap_or_default();
    }
}

async fn send_pictures(
    app: &App,
    id: &AgentId,
    mut is_on: watch::Receiver<bool>,
    client: &mpsc::Sender<String>,
) {
    while is_on.wait_for(|is_on| *is_on).await.is_ok() {
        if let Err(error) = pass_pictures_on(app, id, client).await
            && error.code != Code::Conflict
        {
            tracing::warn!(agent = %id, cause = error.message, "cannot watch a desktop");
        }
        sleep(RETRY).await;
    }
}

async fn pass_pictures_on(
    app: &App,
    id: &AgentId,
    client: &mpsc::Sender<String>,
) -> Result<(), ApiError> {
    let live = Live::of(app, &app.anyones_agent(id).await?.record).await?;
    let mut pictures = BufReader::new(live.pictures().await?).lines();
    let passing = async {
        while let Ok(Some(jpeg)) = pictures.next_line().await {
            let _ = client.send(format!("event: picture\ndata: \"{jpeg}\"\n\n")).await;
        }
    };
    tokio::select! {
        () = passing => Ok(()),
        error = live.lost() => Err(error),
    }
}

async fn workspace(app: &App, viewer: &Viewer, id: &AgentId) -> Result<Live, ApiError> {
    Live::of(app, &steerable_agent(app, viewer, id).await?.record).await
}

fn address(id: &AgentId) -> String {
    format!("/agents/{id}/desktop")
}
