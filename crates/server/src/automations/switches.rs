//! What can be changed about an automation beside its definition.

use axum::extract::State;
use drover_protocol::BotScope;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::wire::Automation;
use super::{changed, registry};
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path};
use crate::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(enable_automation))
        .routes(routes!(disable_automation))
        .routes(routes!(set_automation_scope))
        .routes(routes!(rotate_automation_key))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewScope {
    #[schema(value_type = String, pattern = "^(private|team_visible|team_owned)$")]
    pub scope: BotScope,
}

/// Let an automation's triggers wake it
#[utoipa::path(post, path = "/v1/automations/{name}/enable", tag = "automations",
    params(("name" = String, Path)), responses((status = 200, body = Automation)))]
pub(crate) async fn enable_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Automation>, ApiError> {
    changed(&app, &caller, registry(&app).set_enabled(&caller, &name, true).await?).await
}

/// Have nothing wake an automation. Its runs go on
#[utoipa::path(post, path = "/v1/automations/{name}/disable", tag = "automations",
    params(("name" = String, Path)), responses((status = 200, body = Automation)))]
pub(crate) async fn disable_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Automation>, ApiError> {
    changed(&app, &caller, registry(&app).set_enabled(&caller, &name, false).await?).await
}

/// Show an automation to the team or hide it; or as an admin, hand it to the team with a new key
#[utoipa::path(post, path = "/v1/automations/{name}/scope", tag = "automations",
    params(("name" = String, Path)), request_body = NewScope,
    responses((status = 200, body = Automation)))]
pub(crate) async fn set_automation_scope(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(NewScope { scope }): Json<NewScope>,
) -> Result<Json<Automation>, ApiError> {
    let saved = registry(&app).set_scope(&caller, &name, scope).await?;
    app.keys_changed();
    changed(&app, &caller, saved).await
}

/// Replace the key of an automation's webhook
#[utoipa::path(post, path = "/v1/automations/{name}/key", tag = "automations",
    params(("name" = String, Path)), responses((status = 200, body = Automation)))]
pub(crate) async fn rotate_automation_key(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Automation>, ApiError> {
    changed(&app, &caller, registry(&app).rotate_key(&caller, &name).await?).await
}
