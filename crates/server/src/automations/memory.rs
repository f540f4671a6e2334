//! An automation's notes. Whoever sees it reads them, and whoever manages it changes them.

use axum::extract::State;
use drover_store::{Note, NoteAuthor, NoteChange, NoteEdit, NoteError, StoreError};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{managed, visible};
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::wire::objects::Time;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_notes))
        .routes(routes!(get_note, write_note, delete_note))
        .routes(routes!(list_memory_changes))
        .routes(routes!(undo_memory_change))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemoryNote {
    pub name: String,
    pub content: String,
    /// The number of its last change.
    pub version: u64,
    pub updated_at: Time,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemoryChange {
    pub number: u64,
    pub note: String,
    /// `created`, `edited` or `deleted`.
    pub kind: &'static str,
    /// Unified.
    pub diff: String,
    /// The number of the change that it took back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<u64>,
    /// A change has either a user, or an agent and a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    pub created_at: Time,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WriteNote {
    pub content: String,
    /// If given, the note must still be at this version. 0 means that it must not exist.
    pub version: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct IfVersion {
    /// If given, the note must still be at this version.
    pub version: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct OfNote {
    /// Only the changes to this note.
    pub note: Option<String>,
}

impl From<Note> for MemoryNote {
    fn from(Note { name, content, version, updated_at }: Note) -> Self {
        Self { name, content, version, updated_at: Time(updated_at) }
    }
}

impl From<NoteChange> for MemoryChange {
    fn from(NoteChange { number, note, old, new, undoes, user, run, at }: NoteChange) -> Self {
        let kind = match (&old, &new) {
            (None, _) => "created",
            (_, None) => "deleted",
            _ => "edited",
        };
        let diff = drover_bot::diff(&note, &old.unwrap_or_default(), &new.unwrap_or_default());
        let (agent_id, run_id) =
            run.map(|(agent, run)| (agent.to_string(), run.to_string())).unzip();
        Self { number, note, kind, diff, undoes, user, agent_id, run_id, created_at: Time(at) }
    }
}

/// List an automation's notes
#[utoipa::path(get, path = "/v1/automations/{name}/memory", tag = "automations",
    params(("name" = String, Path)), responses((status = 200, body = Page<MemoryNote>)))]
pub(crate) async fn list_notes(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Page<MemoryNote>>, ApiError> {
    let bot = visible(&app, &caller, &name).await?;
    Ok(Json(Page::whole(app.store().notes(&bot.name).await?.into_iter().map(MemoryNote::from))))
}

/// Read a note
#[utoipa::path(get, path = "/v1/automations/{name}/memory/notes/{note}", tag = "automations",
    params(("name" = String, Path), ("note" = String, Path)),
    responses((status = 200, body = MemoryNote)))]
pub(crate) async fn get_note(
    State(app): State<App>,
    caller: Caller,
    Path((name, note)): Path<(String, String)>,
) -> Result<Json<MemoryNote>, ApiError> {
    let bot = visible(&app, &caller, &name).await?;
    let found = app.store().notes(&bot.name).await?.into_iter().find(|it| it.name == note);
    Ok(Json(found.ok_or(StoreError::Note(NoteError::NoSuchNote(note)))?.into()))
}

/// Create a note, or write over one
#[utoipa::path(put, path = "/v1/automations/{name}/memory/notes/{note}", tag = "automations",
    params(("name" = String, Path), ("note" = String, Path)), request_body = WriteNote,
    responses((status = 200, body = MemoryChange)))]
pub(crate) async fn write_note(
    State(app): State<App>,
    caller: Caller,
    Path((name, note)): Path<(String, String)>,
    Json(WriteNote { content, version }): Json<WriteNote>,
) -> Result<Json<MemoryChange>, ApiError> {
    edit(&app, &caller, &name, &note, NoteEdit::Write { content, version }).await
}

/// Delete a note
#[utoipa::path(delete, path = "/v1/automations/{name}/memory/notes/{note}", tag = "automations",
    params(("name" = String, Path), ("note" = String, Path), IfVersion),
    responses((status = 200, body = MemoryChange)))]
pub(crate) async fn delete_note(
    State(app): State<App>,
    caller: Caller,
    Path((name, note)): Path<(String, String)>,
    Query(IfVersion { version }): Query<IfVersion>,
) -> Result<Json<MemoryChange>, ApiError> {
    edit(&app, &caller, &name, &note, NoteEdit::Delete { version }).await
}

/// List who changed an automation's notes, the newest first
#[utoipa::path(get, path = "/v1/automations/{name}/memory/history", tag = "automations",
    params(("name" = String, Path), Paging, OfNote),
    responses((status = 200, body = Page<MemoryChange>)))]
pub(crate) async fn list_memory_changes(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
    Query(OfNote { note }): Query<OfNote>,
) -> Result<Json<Page<MemoryChange>>, ApiError> {
    let (bot, limit) = (visible(&app, &caller, &name).await?, paging.limit()?);
    let before = paging.place::<u64>()?.map(|newest| newest.saturating_add(1));
    let mut changes =
        app.store().note_changes(&bot.name, note.as_deref(), before, limit + 1).await?;
    let next = if changes.len() > limit as usize { changes.pop() } else { None };
    let items = changes.into_iter().map(MemoryChange::from).collect();
    Ok(Json(Page { items, next_cursor: next.map(|change| change.number.to_string()) }))
}

/// Take one change to a note back, and keep the later ones
#[utoipa::path(post, path = "/v1/automations/{name}/memory/history/{number}/undo",
    tag = "automations", params(("name" = String, Path), ("number" = u64, Path)),
    responses((status = 200, body = MemoryChange)))]
pub(crate) async fn undo_memory_change(
    State(app): State<App>,
    caller: Caller,
    Path((name, number)): Path<(String, u64)>,
) -> Result<Json<MemoryChange>, ApiError> {
    let bot = managed(&app, &caller, &name).await?;
    let made = app.store().undo_note_change(&bot.name, number, caller.user.id).await?;
    app.audit(&caller, "memory.undo", &format!("{}/{}", bot.name, made.note)).await;
    Ok(Json(made.into()))
}

async fn edit(
    app: &App,
    caller: &Caller,
    name: &str,
    note: &str,
    edit: NoteEdit,
) -> Result<Json<MemoryChange>, ApiError> {
    let bot = managed(app, caller, name).await?;
    let made =
        app.store().edit_note(&bot.name, note, &edit, NoteAuthor::User(caller.user.id)).await?;
    let action = if made.new.is_some() { "memory.write" } else { "memory.delete" };
    app.audit(caller, action, &format!("{}/{note}", bot.name)).await;
    Ok(Json(made.into()))
}
