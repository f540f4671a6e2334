//! Creating, listing and removing agents.

use axum::extract::State;
use axum::http::StatusCode;
use drover_protocol::AgentId;
use drover_store::{AgentFilter, Cursor};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::{App, CloudAgent};
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::idempotency::Keyed;
use crate::launch;
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::wire::objects::{Agent, AgentSummary, Id, Run};
use crate::wire::requests::CreateAgent;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_agent, list_agents))
        .routes(routes!(get_agent, delete_agent))
        .routes(routes!(archive_agent))
        .routes(routes!(unarchive_agent))
}

#[derive(Serialize, ToSchema)]
struct CreatedAgent {
    agent: Agent,
    run: Run,
    /// What was accepted and has no effect.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<&'static str>,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    pr_url: Option<String>,
    #[param(default = true)]
    include_archived: Option<bool>,
}

/// Create an agent and queue its first run
#[utoipa::path(post, path = "/v1/agents", tag = "agents", request_body = CreateAgent,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false)),
    responses((status = 201, body = CreatedAgent)))]
async fn create_agent(
    State(app): State<App>,
    caller: Caller,
    Keyed(request, idempotency): Keyed<CreateAgent>,
) -> Result<(StatusCode, Json<CreatedAgent>), ApiError> {
    let warnings = request.warnings();
    let (agent, run) = launch::create(&app, &caller, request, None, idempotency).await?;
    let run = Run::of(&run, &agent.cloud.branches);
    let agent = Agent::of(&agent, &caller.base_url);
    Ok((StatusCode::CREATED, Json(CreatedAgent { agent, run, warnings })))
}

/// List your agents, or as an admin everyone's
#[utoipa::path(get, path = "/v1/agents", tag = "agents", params(Paging, Filter),
    responses((status = 200, body = Page<AgentSummary>)))]
async fn list_agents(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
    Query(filter): Query<Filter>,
) -> Result<Json<Page<AgentSummary>>, ApiError> {
    let page = page_of_agents(&app, &caller, &paging, filter).await?;
    Ok(Json(page.map(|agent| AgentSummary::of(agent, &caller.base_url))))
}

pub(crate) async fn page_of_agents(
    app: &App,
    caller: &Caller,
    paging: &Paging,
    Filter { pr_url, include_archived }: Filter,
) -> Result<Page<CloudAgent>, ApiError> {
    let include_archived = include_archived != Some(false);
    let filter = AgentFilter { owner: caller.owner_filter(), pr_url, include_archived };
    let limit = paging.limit()?;
    let records = app.store().cloud_agents(&filter, paging.cursor()?.as_ref(), limit + 1).await?;
    let agents = records.into_iter().filter_map(CloudAgent::of).collect();
    Ok(Page::cut(agents, limit, |it| Cursor::after(it.record.created_at, it.record.id.as_str())))
}

/// Get an agent
#[utoipa::path(get, path = "/v1/agents/{id}", tag = "agents", params(("id" = String, Path)),
    responses((status = 200, body = Agent)))]
async fn get_agent(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<Agent>, ApiError> {
    Ok(Json(Agent::of(&app.readable_agent(&caller, &id).await?, &caller.base_url)))
}

/// Delete an agent with its log, workspace and artifacts
#[utoipa::path(delete, path = "/v1/agents/{id}", tag = "agents", params(("id" = String, Path)),
    responses((status = 200, body = Id)))]
pub(crate) async fn delete_agent(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<Id>, ApiError> {
    app.agent(&caller, &id).await?;
    app.engine.delete(&id).await?;
    app.agent_changed(&id);
    app.audit(&caller, "agent.delete", id.as_str()).await;
    Ok(Json(Id::of(&id)))
}

/// Cancel an agent's run, and have it take no more
#[utoipa::path(post, path = "/v1/agents/{id}/archive", tag = "agents",
    params(("id" = String, Path)), responses((status = 200, body = Id)))]
async fn archive_agent(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<Id>, ApiError> {
    set_archived(&app, &caller, &id, true).await
}

/// Have an archived agent take runs again
#[utoipa::path(post, path = "/v1/agents/{id}/unarchive", tag = "agents",
    params(("id" = String, Path)), responses((status = 200, body = Id)))]
async fn unarchive_agent(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<Id>, ApiError> {
    set_archived(&app, &caller, &id, false).await
}

async fn set_archived(
    app: &App,
    caller: &Caller,
    id: &AgentId,
    archived: bool,
) -> Result<Json<Id>, ApiError> {
    app.agent(caller, id).await?;
    app.engine.set_archived(id, archived).await?;
    app.agent_changed(id);
    let action = if archived { "agent.archive" } else { "agent.unarchive" };
    app.audit(caller, action, id.as_str()).await;
    Ok(Json(Id::of(id)))
}
