//! The files that an agent kept, and signed links to them.

use std::ops::Range;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{
    ACCEPT_RANGES, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_SECURITY_POLICY,
    CONTENT_TYPE, RANGE, REFERRER_POLICY,
};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use drover_protocol::AgentId;
use drover_workspace::{Artifact, ArtifactFile, CloudError};
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::io::ReaderStream;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::{App, CloudAgent};
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path, Query};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::objects::Time;

const MAX_LISTED: usize = 100;
const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_artifacts))
        .routes(routes!(link_to_artifact))
        .routes(routes!(download_artifact))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Artifact)]
struct Listed {
    path: String,
    size_bytes: u64,
    updated_at: Time,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Wanted {
    /// As the list gives it.
    pub path: String,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Link {
    url: String,
    expires_at: Time,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Signed {
    path: String,
    expires: i64,
    signature: String,
}

/// List an agent's latest 100 artifacts
#[utoipa::path(get, path = "/v1/agents/{id}/artifacts", tag = "artifacts",
    params(("id" = String, Path)), responses((status = 200, body = Page<Listed>)))]
async fn list_artifacts(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<Page<Listed>>, ApiError> {
    let listed = |Artifact { path, size, modified }| Listed {
        path,
        size_bytes: size,
        updated_at: Time(modified),
    };
    Ok(Json(Page::whole(latest(&app, &caller, &id).await?.into_iter().map(listed))))
}

pub(crate) async fn latest(
    app: &App,
    caller: &Caller,
    id: &AgentId,
) -> Result<Vec<Artifact>, ApiError> {
    app.readable_agent(caller, id).await?;
    let mut artifacts = app.engine.workspaces().artifacts(id).await.map_err(failure)?;
    artifacts.sort_by_key(|artifact| std::cmp::Reverse(artifact.modified));
    artifacts.truncate(MAX_LISTED);
    Ok(artifacts)
}

/// Get a link to an artifact, which works without a key for 15 minutes
#[utoipa::path(get, path = "/v1/agents/{id}/artifacts/download", tag = "artifacts",
    params(("id" = String, Path), Wanted), responses((status = 200, body = Link)))]
pub(crate) async fn link_to_artifact(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(Wanted { path }): Query<Wanted>,
) -> Result<Json<Link>, ApiError> {
    let agent = app.readable_agent(&caller, &id).await?;
    open(&app, &id, &path).await?;
    let expires_at = Timestamp::now() + LINK_LIFETIME;
    let expires = expires_at.as_second() + 1;
    let signature = hex::encode(hmac::sign(&app.signing_key, &statement(&agent, &path, expires)));
    let path: String = url::form_urlencoded::byte_serialize(path.as_bytes()).collect();
    let base = &caller.base_url;
    let url = format!("{base}/downloads/{id}?path={path}&expires={expires}&signature={signature}");
    Ok(Json(Link { url, expires_at: Time(expires_at) }))
}

/// Download an artifact through a signed link
#[utoipa::path(get, path = "/downloads/{id}", tag = "artifacts", security(()),
    params(("id" = String, Path), Signed),
    responses((status = 200, body = String, content_type = "*/*")))]
async fn download_artifact(
    State(app): State<App>,
    Path(id): Path<AgentId>,
    Query(Signed { path, expires, signature }): Query<Signed>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let agent = match app.anyones_agent(&id).await {
        Err(drover_store::StoreError::NoSuchAgent(_)) => None,
        found => Some(found?),
    };
    let signature = hex::decode(signature).unwrap_or_default();
    let is_signed = agent.is_some_and(|agent| {
        hmac::verify(&app.signing_key, &statement(&agent, &path, expires), &signature).is_ok()
    });
    if !is_signed || expires < Timestamp::now().as_second() {
        return Err(ApiError::new(Code::InvalidSignature, "the link is wrong or has expired"));
    }
    serve(&app, &id, &path, &headers).await
}

pub(crate) async fn open(
    app: &App,
    id: &AgentId,
    path: &str,
) -> Result<(Artifact, ArtifactFile), ApiError> {
    check_path(path)?;
    app.engine.workspaces().open_artifact(id, path).await.map_err(failure)
}

/// The caller has checked who is asking. A video player asks for one range at a time.
pub(crate) async fn serve(
    app: &App,
    id: &AgentId,
    path: &str,
    request: &HeaderMap,
) -> Result<Response, ApiError> {
    let (Artifact { size, .. }, file) = open(app, id, path).await?;
    let range = request.get(RANGE).and_then(|range| range_within(range.to_str().ok()?, size));
    let Range { start, end } = range.clone().unwrap_or(0..size);
    let bytes = file.read(start..end).await.map_err(failure)?;
    let name = path.rsplit('/').next().unwrap_or_default();
    let disposition =
        format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
    let headers = [
        (CONTENT_TYPE, passive_type(name).to_owned()),
        (CONTENT_LENGTH, (end - start).to_string()),
        (CONTENT_DISPOSITION, disposition),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox".to_owned()),
        (REFERRER_POLICY, "no-referrer".to_owned()),
        (ACCEPT_RANGES, "bytes".to_owned()),
    ];
    let status = if range.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part = range.map(|_| [(CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))]);
    let body = ReaderStream::with_capacity(bytes, 64 * 1024);
    Ok((status, part, headers, Body::from_stream(body)).into_response())
}

/// `bytes=FIRST-` or `bytes=FIRST-LAST`. Whoever asks otherwise gets the whole file.
fn range_within(header: &str, size: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    let last: u64 = if last.is_empty() { u64::MAX } else { last.parse().ok()? };
    Some(first.parse().ok()?..last.saturating_add(1).min(size)).filter(|range| !range.is_empty())
}

fn check_path(path: &str) -> Result<(), ApiError> {
    let is_inside = path.starts_with("artifacts/") && path.split('/').all(|part| part != "..");
    is_inside.then_some(()).ok_or_else(|| ApiError::invalid("`path` must be below `artifacts/`"))
}

/// What is signed. It holds the agent's age, as a client can give a new agent a deleted one's id.
fn statement(agent: &CloudAgent, path: &str, expires: i64) -> Vec<u8> {
    json!(["download", agent.record.id, agent.record.created_at, path, expires]).to_string().into()
}

/// A model wrote the file, so it is never labelled as something that a browser would run.
pub(crate) fn passive_type(name: &str) -> &'static str {
    match name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "mp4" => "video/mp4",
        "webm" => "video/webm",
        "txt" | "log" | "md" => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    }
}

pub(crate) fn failure(error: CloudError) -> ApiError {
    match error {
        CloudError::NoSuchArtifact { .. } => ApiError::new(Code::ArtifactNotFound, error),
        _ if error.is_unavailable() => ApiError::unavailable(error),
        _ => ApiError::internal(error),
    }
}
