//! Creating, reading, editing and deleting automations.

use axum::extract::State;
use axum::http::StatusCode;
use drover_bot::Problems;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::wire::{Automation, Submission, Written};
use super::{changed, registry};
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::objects::Id;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_automations, create_automation)).routes(routes!(
        get_automation,
        edit_automation,
        delete_automation
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct AtRevision {
    /// Absent: the newest.
    pub revision: Option<u32>,
}

/// List the automations that you may see
#[utoipa::path(get, path = "/v1/automations", tag = "automations",
    responses((status = 200, body = Page<Automation>)))]
async fn list_automations(
    State(app): State<App>,
    caller: Caller,
) -> Result<Json<Page<Automation>>, ApiError> {
    let mut all = Vec::new();
    for record in registry(&app).list(&caller).await? {
        let revision = record.revision;
        all.push(Automation::of(&app, &caller, record.into(), revision).await?);
    }
    Ok(Json(Page::whole(all)))
}

/// Create an automation. Only this reply has its webhook's key
#[utoipa::path(post, path = "/v1/automations", tag = "automations", request_body = Written,
    responses((status = 201, body = Automation)))]
pub(crate) async fn create_automation(
    State(app): State<App>,
    caller: Caller,
    Json(written): Json<Written>,
) -> Result<(StatusCode, Json<Automation>), ApiError> {
    let Submission { bot, scope, enabled, note, .. } = written.read()?;
    let (scope, enabled) = (scope.unwrap_or_default(), enabled.unwrap_or(true));
    let saved = registry(&app).create(&caller, bot, scope, enabled, &note).await?;
    Ok((StatusCode::CREATED, changed(&app, &caller, saved).await?))
}

/// Get an automation
#[utoipa::path(get, path = "/v1/automations/{name}", tag = "automations",
    params(("name" = String, Path), AtRevision), responses((status = 200, body = Automation)))]
async fn get_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(AtRevision { revision }): Query<AtRevision>,
) -> Result<Json<Automation>, ApiError> {
    let record = registry(&app).visible(&caller, &name).await?;
    let revision = revision.unwrap_or(record.revision);
    Automation::of(&app, &caller, record.into(), revision).await.map(Json)
}

/// Replace an automation's definition, unless it was saved again since `revision`
#[utoipa::path(put, path = "/v1/automations/{name}", tag = "automations", request_body = Written,
    params(("name" = String, Path)), responses((status = 200, body = Automation)))]
pub(crate) async fn edit_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(written): Json<Written>,
) -> Result<Json<Automation>, ApiError> {
    let record = registry(&app).editable(&caller, &name).await?;
    let Submission { mut bot, scope, enabled, revision, note } = written.read()?;
    let mut problems = Problems::default();
    if !bot.name.is_empty() && bot.name != name {
        problems.add("name", "it never changes", "Create another automation.");
    }
    if revision.is_none() {
        problems.add("revision", "an edit needs it", "Send that of the copy that you changed.");
    }
    if scope.is_some_and(|scope| scope != record.scope) {
        problems.add("scope", "an edit does not change it", "Post to its `/scope`.");
    }
    if enabled.is_some_and(|enabled| enabled != record.enabled) {
        problems.add(
            "enabled",
            "an edit does not change it",
            "Post to its `/enable` or `/disable`.",
        );
    }
    let base = problems.or(revision.unwrap_or_default())?;
    bot.name = name;
    changed(&app, &caller, registry(&app).edit(&caller, bot, base, &note).await?).await
}

/// Delete an automation, and cancel its runs. Its agents stay
#[utoipa::path(delete, path = "/v1/automations/{name}", tag = "automations",
    params(("name" = String, Path)), responses((status = 200, body = Id)))]
pub(crate) async fn delete_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Id>, ApiError> {
    registry(&app).delete(&caller, &name).await?;
    app.automations.reload(&name).await?;
    app.cancel_all(&app.store().active_runs_of_bot(&name).await?).await;
    Ok(Json(Id::of(&name)))
}
