//! The list of agents, the form that starts one, and an agent's page with its tabs.

mod actions;
mod artifacts;
mod build_log;
mod changes;
mod desktop;
mod list;
mod ports;
mod question;
mod start;
mod status;

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use drover_protocol::{AgentId, Source};
use drover_store::RunStatus;
use uuid::Uuid;

pub(super) use self::status::Status;
use super::transcript::Transcript;
use super::{Form, Html, Reply, Viewer, form_page};
use crate::app::{App, CloudAgent};
use crate::error::ApiError;
use crate::extract::Path;
use crate::v1::artifacts::failure;

/// The label of each, and what follows the agent's own address. A tab's template extends
/// `agents/frame.html`, and its struct has a `viewer` and a [`Frame`].
const TABS: [(&str, &str); 5] = [
    ("Transcript", ""),
    ("Changes", "/changes"),
    ("Artifacts", "/artifacts"),
    ("Desktop", "/desktop"),
    ("Preview", "/preview"),
];

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/agents", get(list::show))
        .route("/agents/new", get(start::show).post(start::start))
        // Checks and messages link here.
        .route("/agents/{id}", get(show).post(actions::send))
        .route("/agents/{id}/cancel", post(actions::cancel))
        .route("/agents/{id}/archive", post(actions::archive))
        .route("/agents/{id}/approvals/{approval}", post(actions::answer))
        .route("/agents/{id}/desktop", get(desktop::show))
        .route("/agents/{id}/desktop/live", get(desktop::watch))
        .route("/agents/{id}/desktop/take", post(desktop::take))
        .route("/agents/{id}/desktop/input", post(desktop::input))
        .route("/agents/{id}/desktop/hand-back", post(desktop::hand_back))
        .route("/agents/{id}/preview", get(ports::show).post(ports::open))
        .route("/agents/{id}/build-log", get(build_log::show))
        .route("/agents/{id}/changes", get(changes::show))
        .route("/agents/{id}/artifacts", get(artifacts::show))
        .route("/agents/{id}/artifacts/file", get(artifacts::download))
        .route("/agents/{id}/artifacts/revoke", post(artifacts::revoke))
}

/// What all of an agent's tabs have around them.
struct Frame {
    agent: CloudAgent,
    status: Status,
    /// The agent's own address.
    address: String,
    /// Only an agent that has one gets its tab.
    has_build_log: bool,
}

impl Frame {
    async fn of(app: &App, viewer: &Viewer, id: &AgentId) -> Result<Self, ApiError> {
        let agent = app.readable_agent(viewer, id).await?;
        let status = Status::of(app, viewer, &agent).await?;
        let has_build_log = app.engine.workspaces().has_build_log(id).await.map_err(failure)?;
        Ok(Self { agent, status, has_build_log, address: format!("/agents/{id}") })
    }

    fn tabs(&self) -> Vec<(&'static str, String)> {
        let log = self.has_build_log.then_some(("Build log", "/build-log"));
        let tabs = TABS.into_iter().chain(log);
        tabs.map(|(label, path)| (label, format!("{}{path}", self.address))).collect()
    }
}

#[derive(Template)]
#[template(path = "agents/conversation.html")]
struct Conversation<'a> {
    viewer: &'a Viewer,
    frame: Frame,
    transcript: Html,
    form: &'a Form,
}

async fn show(State(app): State<App>, viewer: Viewer, Path(id): Path<AgentId>) -> Reply {
    conversation(&app, &viewer, &id, &new_form()).await
}

async fn conversation(app: &App, viewer: &Viewer, id: &AgentId, form: &Form) -> Reply {
    let frame = Frame::of(app, viewer, id).await?;
    let transcript = Transcript::of(app, &frame.agent).await?;
    form_page(&Conversation { viewer, frame, transcript, form }, form)
}

/// Sent twice with the same `once` and the same text, a form starts one run.
fn new_form() -> Form {
    Form::default().with("once", Uuid::new_v4())
}

pub(super) fn status_badge(status: RunStatus) -> Html {
    let (label, tone) = status_words(status);
    Html::trusted(format!(r#"<span class="badge {tone}">{label}</span>"#))
}

/// Its label and its tone.
fn status_words(status: RunStatus) -> (&'static str, &'static str) {
    match status {
        RunStatus::Queued => ("Queued", "info"),
        RunStatus::Running => ("Running", "live"),
        RunStatus::Waiting => ("Needs approval", "warn"),
        RunStatus::Finished => ("Finished", "ok"),
        RunStatus::Error => ("Failed", "bad"),
        RunStatus::Cancelled => ("Cancelled", ""),
    }
}

fn source_label(source: Source) -> &'static str {
    match source {
        Source::Cli => "CLI",
        Source::Api => "API",
        Source::Sdk => "SDK",
        Source::Acp => "Editor",
        Source::Bench => "Bench",
        Source::Automation => "Automation",
        Source::Eval => "Eval",
        Source::Dashboard => "Dashboard",
    }
}

/// `owner/name`, from an address.
fn repository_name(url: &str) -> &str {
    let path = url.trim_end_matches('/').trim_end_matches(".git");
    path.rmatch_indices('/').nth(1).map_or(path, |(slash, _)| &path[slash + 1..])
}

/// A prompt can be all images, or all secrets.
fn title(agent: &CloudAgent) -> &str {
    Some(agent.record.name.trim()).filter(|name| !name.is_empty()).unwrap_or("Untitled")
}
