//! Sessions with the bot.

use askama::Template;
use axum::extract::State;
use drover_automation::Admission;
use drover_protocol::SessionMode;
use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use super::{Frame, session_address, visitor};
use crate::app::App;
use crate::bots::sessions::{self, FollowUp, Opening};
use crate::dashboard::agents::Status;
use crate::dashboard::transcript::Transcript;
use crate::dashboard::{Form, Html, Posted, Reply, Viewer, form_page, show};
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::Paging;

const SESSIONS_LISTED: u32 = 15;

#[derive(Template)]
#[template(path = "playground/chat.html")]
struct Chat<'a> {
    viewer: &'a Viewer,
    frame: Frame,
    sessions: Vec<Listed>,
    /// Absent until the first message is sent.
    current: Option<Current>,
    form: &'a Form,
}

struct Current {
    id: String,
    transcript: Html,
    status: Status,
    is_dry_run: bool,
    is_task: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listed {
    pub session_id: String,
    pub title: String,
    pub dry_run: bool,
    created_at: Timestamp,
}

pub(super) async fn blank(State(app): State<App>, viewer: Viewer) -> Reply {
    chat(&app, &viewer, None, &Form::default().with("once", Uuid::new_v4())).await
}

pub(super) async fn show(State(app): State<App>, viewer: Viewer, Path(id): Path<String>) -> Reply {
    chat(&app, &viewer, Some(id), &Form::default()).await
}

pub(super) async fn open(State(app): State<App>, Posted { viewer, mut form }: Posted) -> Reply {
    let opening = Opening {
        message: form.get("message").to_owned(),
        dry_run: Some(form.has("dry_run")),
        delivery_id: form.optional("once"),
        ..Opening::default()
    };
    let visitor = visitor(&app, &viewer, "").await?;
    match sessions::open(State(app.clone()), visitor, Ok(Json(opening))).await {
        Ok(Json(opened)) => {
            viewer.redirect(&session_address(opened["sessionId"].as_str().unwrap_or_default()), "")
        }
        Err(refusal) => {
            form.refuse_with("message", refusal)?;
            // Or the next try would be taken for a repeat of this one.
            form.set("once", Uuid::new_v4());
            chat(&app, &viewer, None, &form).await
        }
    }
}

pub(super) async fn follow_up(
    State(app): State<App>,
    Path(id): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    let visitor = visitor(&app, &viewer, &id).await?;
    let (_, info) = visitor.session(&app, &id).await?;
    let message = FollowUp {
        // The page shows every earlier message as it comes.
        continuation_token: sessions::token(&info.id, app.store().tokens_used(&info.id).await?),
        message: form.get("message").to_owned(),
        workspace_files: None,
        // A dry run's turn cannot be joined.
        admission: Some(if info.session.dry_run { Admission::Queue } else { Admission::Coalesce }),
    };
    match sessions::follow_up(State(app.clone()), visitor, Ok(Json(message))).await {
        Ok(Json(sent)) => {
            app.agent_changed(&info.id);
            let waits = sent["turnId"].is_null();
            let notice = if waits { "It will read that once this turn has ended." } else { "" };
            viewer.redirect(&session_address(&id), notice)
        }
        Err(refusal) => {
            form.refuse_with("message", refusal)?;
            chat(&app, &viewer, Some(id), &form).await
        }
    }
}

async fn chat(app: &App, viewer: &Viewer, id: Option<String>, form: &Form) -> Reply {
    let frame = Frame::of(app, viewer).await?;
    let current = match id {
        Some(id) => Some(Current::of(app, viewer, id).await?),
        None => None,
    };
    form_page(&Chat { viewer, frame, sessions: recent(app, viewer).await?, current, form }, form)
}

/// The newest first.
pub(super) async fn recent(app: &App, viewer: &Viewer) -> Result<Vec<Listed>, ApiError> {
    let visitor = visitor(app, viewer, "").await?;
    let prefix = format!("{}: ", visitor.bot.name);
    let paging = Ok(Query(Paging::first(SESSIONS_LISTED)));
    let Json(listed) = sessions::list(State(app.clone()), visitor, paging).await?;
    let mut all = Vec::<Listed>::deserialize(&listed["sessions"]).map_err(ApiError::internal)?;
    for session in &mut all {
        session.title = session.title.strip_prefix(&prefix).unwrap_or(&session.title).to_owned();
    }
    Ok(all)
}

impl Current {
    async fn of(app: &App, viewer: &Viewer, id: String) -> Result<Self, ApiError> {
        let (agent, info) = visitor(app, viewer, &id).await?.session(app, &id).await?;
        Ok(Self {
            transcript: Transcript::of(app, &agent).await?,
            status: Status::of(app, viewer, &agent).await?,
            is_dry_run: info.session.dry_run,
            is_task: info.session.mode == SessionMode::Task,
            id,
        })
    }
}

impl Listed {
    fn address(&self) -> String {
        session_address(&self.session_id)
    }
}
