//! An automation's files: deploying them, and getting them back.

use axum::extract::State;
use drover_bot::{Deployment, Files};
use drover_protocol::BotScope;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::definitions::AtRevision;
use super::wire::{Automation, check_note};
use super::{changed, registry};
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_automation_files, deploy_automation))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Deploy {
    /// Base64, by path within the project.
    #[schema(value_type = HashMap<String, String>)]
    files: Files,
    /// For one that is new.
    #[schema(value_type = Option<String>, pattern = "^(private|team_visible|team_owned)$")]
    scope: Option<BotScope>,
    note: Option<String>,
    /// The one that is checked out where the files were read.
    commit: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct AutomationFiles {
    /// Base64, by path within the project. Empty unless the automation is `deployed`.
    #[schema(value_type = HashMap<String, String>)]
    files: Files,
}

/// Create an automation from a project's files, or make those its newest revision
#[utoipa::path(put, path = "/v1/automations/{name}/files", tag = "automations",
    params(("name" = String, Path)), request_body = Deploy,
    responses((status = 200, body = Automation)))]
async fn deploy_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(Deploy { files, scope, note, commit }): Json<Deploy>,
) -> Result<Json<Automation>, ApiError> {
    let note = note.unwrap_or_else(|| "Deploy".to_owned());
    check_note(&note)?;
    let is_id =
        |it: &str| (7..=64).contains(&it.len()) && it.bytes().all(|c| c.is_ascii_hexdigit());
    if commit.as_deref().is_some_and(|commit| !is_id(commit)) {
        return Err(ApiError::invalid("`commit` must be a commit's id, in hexadecimal"));
    }
    let deployment = Deployment { name, files, scope, note, commit };
    let saved = registry(&app).deploy(&caller, deployment).await?;
    changed(&app, &caller, saved).await
}

/// Get the files of an automation that you manage
#[utoipa::path(get, path = "/v1/automations/{name}/files", tag = "automations",
    params(("name" = String, Path), AtRevision), responses((status = 200, body = AutomationFiles)))]
async fn get_automation_files(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(AtRevision { revision }): Query<AtRevision>,
) -> Result<Json<AutomationFiles>, ApiError> {
    Ok(Json(AutomationFiles { files: registry(&app).files(&caller, &name, revision).await? }))
}
