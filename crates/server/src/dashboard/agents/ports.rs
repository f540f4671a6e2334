//! The ports on which an agent's workspace listens, and the way into their previews.

use std::num::NonZeroU16;

use askama::Template;
use axum::extract::State;
use drover_protocol::AgentId;
use jiff::Timestamp;

use super::Frame;
use crate::app::App;
use crate::dashboard::previews::{self, Sites};
use crate::dashboard::{Posted, Reply, Viewer, page, show};
use crate::error::{ApiError, Code};
use crate::extract::Path;
use crate::launch::steerable_agent;
use crate::worker::Live;

#[derive(Template)]
#[template(path = "agents/ports.html")]
struct Ports {
    viewer: Viewer,
    frame: Frame,
    has_sites: bool,
    /// Absent unless the workspace is running.
    ports: Option<Vec<u16>>,
    lingers_until: Option<Timestamp>,
}

/// A redirect would not do: the policy of the dashboard's pages lets no form lead elsewhere.
#[derive(Template)]
#[template(path = "agents/opening.html")]
struct Opening {
    viewer: Viewer,
    port: u16,
    address: String,
}

pub(super) async fn show(State(app): State<App>, viewer: Viewer, Path(id): Path<AgentId>) -> Reply {
    let frame = Frame::of(&app, &viewer, &id).await?;
    let (mut ports, mut lingers_until) = (None, None);
    let live = Live::of(&app, &frame.agent.record).await?;
    if frame.status.may_control
        && let Some(status) = live.status().await
    {
        steerable_agent(&app, &viewer, &id).await?;
        (ports, lingers_until) = (live.ports().await?, status.lingers_until);
    }
    let has_sites = Sites::within_reach(&app, &viewer).is_some();
    page(&Ports { viewer, frame, has_sites, ports, lingers_until })
}

pub(super) async fn open(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let agent = steerable_agent(&app, &viewer, &id).await?;
    let port = form.trimmed("port").parse().map(NonZeroU16::get);
    let port = port.map_err(|_| ApiError::invalid("a port is a number from 1 to 65535"))?;
    let sites = Sites::within_reach(&app, &viewer).ok_or_else(|| {
        ApiError::new(Code::FeatureUnavailable, "this server has no address for previews")
            .with_help("Set `preview_url` under `[server]` in config.toml.".to_owned())
    })?;
    let address = previews::invitation(&app, &viewer, &sites, &agent, port)?;
    app.audit_in_detail(&viewer, "agent.preview", id.as_str(), &format!("port {port}")).await;
    page(&Opening { viewer, port, address })
}
