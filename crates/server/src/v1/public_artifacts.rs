//! Images and videos that pull requests show to anyone who has their address.

use axum::extract::State;
use axum::http::header::CONTENT_DISPOSITION;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;
use drover_protocol::AgentId;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::artifacts;
use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path};
use crate::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(fetch_public_artifact)).routes(routes!(revoke_public_artifacts))
}

#[derive(Serialize, ToSchema)]
pub(crate) struct RevokedLinks {
    revoked: u64,
}

/// Fetch an artifact that a pull request shows
#[utoipa::path(get, path = "/public/{name}", tag = "artifacts", security(()),
    params(("name" = String, Path)), responses((status = 200, body = String, content_type = "*/*")))]
async fn fetch_public_artifact(
    State(app): State<App>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let found = app.store().public_artifact(name.split('.').next().unwrap_or_default()).await?;
    let Some((agent, path)) = found.filter(|_| app.config().server().public_artifacts) else {
        return Err(ApiError::new(Code::ArtifactNotFound, "the link is wrong, or was revoked"));
    };
    let mut response = artifacts::serve(&app, &agent, &path, &headers).await?;
    response.headers_mut().insert(CONTENT_DISPOSITION, HeaderValue::from_static("inline"));
    Ok(response)
}

/// Revoke the public links to an agent's artifacts
#[utoipa::path(delete, path = "/v1/agents/{id}/artifacts/public", tag = "artifacts",
    params(("id" = String, Path)), responses((status = 200, body = RevokedLinks)))]
pub(crate) async fn revoke_public_artifacts(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<RevokedLinks>, ApiError> {
    app.agent(&caller, &id).await?;
    let revoked = app.store().revoke_public_artifacts(&id).await?;
    app.audit(&caller, "artifacts.revoke", id.as_str()).await;
    Ok(Json(RevokedLinks { revoked }))
}
