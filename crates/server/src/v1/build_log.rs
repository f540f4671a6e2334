//! What was printed while an agent's image was made.

use axum::extract::State;
use drover_protocol::AgentId;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path};
use crate::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_build_log))
}

#[derive(Serialize, ToSchema)]
struct BuildLog {
    /// Absent if the agent asked for no image, or the log has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

/// Read what the builder of an agent's image has printed so far
#[utoipa::path(get, path = "/v1/agents/{id}/build-log", tag = "drover",
    params(("id" = String, Path)), responses((status = 200, body = BuildLog)))]
async fn get_build_log(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<BuildLog>, ApiError> {
    app.readable_agent(&caller, &id).await?;
    let text = app.engine.workspaces().build_log(&id).await.map_err(super::artifacts::failure)?;
    Ok(Json(BuildLog { text }))
}
