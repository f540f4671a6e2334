//! Creating, listing and removing agents.

use axum::extract::State;
use axum::http::StatusCode;
use drover_protocol::{AgentId, Source, UserId};
use drover_store::{AgentFilter, Cursor, RunStatus, StoreError};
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

/// An empty value is as good as none.
#[derive(Clone, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    pub pr_url: Option<String>,
    #[param(default = true)]
    pub include_archived: Option<bool>,
    /// Only those that are archived, or only the others.
    pub archived: Option<bool>,
    /// The beginnings of words in its name, its bot's or its repositories'; or its id.
    pub q: Option<String>,
    /// Of its latest run.
    #[param(pattern = "^(|queued|running|waiting|finished|error|cancelled)$")]
    pub status: Option<String>,
    /// Of its latest run.
    #[param(pattern = "^(|dashboard|automation|api|sdk|cli|acp|bench|eval)$")]
    pub source: Option<String>,
    /// With this, a member also gets the agents of a teammate's bot that they can see.
    pub bot: Option<String>,
    /// An address, `owner/name` or a name alone.
    pub repository: Option<String>,
    /// A user's name.
    pub owner: Option<String>,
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
    wanted: Filter,
) -> Result<Page<CloudAgent>, ApiError> {
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let bot = given(wanted.bot);
    let Some(owners) = owners(app, caller, given(wanted.owner), bot.as_deref()).await? else {
        return Ok(Page::whole([]));
    };
    let filter = AgentFilter {
        owners,
        pr_url: wanted.pr_url,
        archived: wanted.archived.or(wanted.include_archived.filter(|included| !included)),
        status: one_of("status", given(wanted.status), &RunStatus::ALL, RunStatus::as_str)?,
        source: one_of("source", given(wanted.source), &Source::ALL, Source::as_str)?,
        bot,
        repository: given(wanted.repository),
        search: wanted.q,
    };
    let limit = paging.limit()?;
    let records = app.store().cloud_agents(&filter, paging.cursor()?.as_ref(), limit + 1).await?;
    let agents = records.into_iter().filter_map(CloudAgent::of).collect();
    Ok(Page::cut(agents, limit, |it| Cursor::after(it.record.created_at, it.record.id.as_str())))
}

/// Whose agents the list holds. Empty: everyone's. `None`: nobody's.
async fn owners(
    app: &App,
    caller: &Caller,
    name: Option<String>,
    bot: Option<&str>,
) -> Result<Option<Vec<UserId>>, ApiError> {
    let mut readable = Vec::from_iter(caller.owner_filter());
    if let Some(bot) = bot.filter(|_| !caller.is_admin()) {
        let seen = app.store().bot(bot).await?.filter(|bot| caller.may_see_bot(bot));
        readable.extend(seen.map(|bot| bot.runs_as));
    }
    let Some(name) = name else { return Ok(Some(readable)) };
    // A member cannot tell a name that is unknown from one whose agents are hidden.
    let named = match app.store().find_user(&name).await {
        Err(StoreError::NoSuchUser(_)) => return Ok(None),
        found => found?.id,
    };
    Ok((readable.is_empty() || readable.contains(&named)).then(|| vec![named]))
}

fn one_of<T: Copy>(
    field: &str,
    given: Option<String>,
    all: &[T],
    name: fn(T) -> &'static str,
) -> Result<Option<T>, ApiError> {
    let Some(given) = given else { return Ok(None) };
    all.iter().copied().find(|it| name(*it) == given).map(Some).ok_or_else(|| {
        let names: Vec<_> = all.iter().copied().map(name).collect();
        ApiError::invalid(format!("`{field}` must be one of {}", names.join(", ")))
    })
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

pub(crate) async fn set_archived(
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
