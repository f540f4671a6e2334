//! What was printed while the agent's image was made.

use askama::Template;
use axum::extract::State;
use drover_protocol::AgentId;

use super::Frame;
use crate::app::App;
use crate::dashboard::{Reply, Viewer, page};
use crate::extract::Path;
use crate::v1::artifacts::failure;

const MAX_BYTES: usize = 256 << 10;

#[derive(Template)]
#[template(path = "agents/build_log.html")]
struct BuildLog<'a> {
    viewer: Viewer,
    frame: &'a Frame,
    /// A failure's cause comes last.
    end: Option<&'a str>,
    is_cut: bool,
}

pub(super) async fn show(State(app): State<App>, viewer: Viewer, Path(id): Path<AgentId>) -> Reply {
    let frame = Frame::of(&app, &viewer, &id).await?;
    let log = app.engine.workspaces().build_log(&id).await.map_err(failure)?;
    let log = log.as_deref();
    let end = log.map(|log| &log[log.ceil_char_boundary(log.len().saturating_sub(MAX_BYTES))..]);
    let is_cut = log.is_some_and(|log| log.len() > MAX_BYTES);
    page(&BuildLog { viewer, frame: &frame, end, is_cut })
}
