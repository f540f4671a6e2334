//! Hands out what an agent has changed.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use drover_protocol::AgentId;
use drover_runner::RunError;
use drover_store::StoreError;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Packed, refusal};
use crate::app::{App, CloudAgent};
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{Path, Query};
use crate::launch::steerable_agent;
use crate::worker::Live;

pub(crate) const MAX_DIFF_BYTES: u64 = 4 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Choice {
    /// The URL of one of its repositories, if it has several.
    repository: Option<String>,
}

/// Export an idle agent's changes, for `drover pull`
#[utoipa::path(get, path = "/v1/agents/{id}/changes", tag = "drover",
    params(("id" = String, Path), Choice),
    responses((status = 200, body = Packed, content_type = "application/octet-stream")))]
pub(super) async fn export_changes(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(Choice { repository }): Query<Choice>,
) -> Result<Response, ApiError> {
    require_idle(&app, &caller, &id).await?;
    let bytes = app.engine.export(&id, repository.as_deref()).await.map_err(failure)?;
    let limit = app.config().server().max_request_bytes;
    if bytes.len() > limit {
        let message = format!("the agent's changes are over {limit} bytes");
        let help = "Fetch its branch with git, or have the server's `max_request_size` raised.";
        return Err(ApiError::new(Code::PayloadTooLarge, message).with_help(help.to_owned()));
    }
    app.audit(&caller, "agent.export", id.as_str()).await;
    Ok(([(CONTENT_TYPE, "application/octet-stream")], bytes).into_response())
}

/// Get the first 4 MiB of an idle agent's changes, as a unified diff
#[utoipa::path(get, path = "/v1/agents/{id}/diff", tag = "drover",
    params(("id" = String, Path), Choice),
    responses((status = 200, body = String, content_type = "text/plain")))]
pub(super) async fn get_diff(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(Choice { repository }): Query<Choice>,
) -> Result<String, ApiError> {
    diff_of(&app, &caller, &id, repository.as_deref()).await
}

pub(crate) async fn diff_of(
    app: &App,
    caller: &Caller,
    id: &AgentId,
    repository: Option<&str>,
) -> Result<String, ApiError> {
    let live = Live::of(app, &require_idle(app, caller, id).await?.record).await?;
    // A diff needs the workspace to itself, and would only wait for it in vain.
    if live.status().await.is_some_and(|status| status.lingers_until.is_some()) {
        return Err(ApiError::new(Code::Conflict, "the agent's desktop or app is still running"));
    }
    let bytes = app.engine.runner().diff(id, repository, MAX_DIFF_BYTES).await.map_err(failure)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

async fn require_idle(app: &App, caller: &Caller, id: &AgentId) -> Result<CloudAgent, ApiError> {
    let agent = steerable_agent(app, caller, id).await?;
    let busy = || StoreError::AgentBusy(id.clone()).into();
    agent.record.status.has_ended().then_some(agent).ok_or_else(busy)
}

fn failure(error: RunError) -> ApiError {
    match error {
        RunError::Cloud(error) => refusal(error),
        RunError::Store(error) => error.into(),
        RunError::Config(error) => ApiError::new(Code::Conflict, error),
        error => ApiError::internal(error),
    }
}
