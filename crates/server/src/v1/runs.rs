//! Following up, steering and cancelling.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use drover_engine::Steered;
use drover_protocol::{AgentId, RunId};
use drover_store::Cursor;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::idempotency::Keyed;
use crate::launch;
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::wire::objects::{Id, Run};
use crate::wire::requests::{CreateRun, Delivery, ModelChoice};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_run, list_runs))
        .routes(routes!(get_run))
        .routes(routes!(cancel_run))
}

#[derive(Serialize, ToSchema)]
struct CreatedRun {
    run: Run,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<&'static str>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Steering {
    /// `steered` if the run at work takes the message, `queued` if it becomes the next run.
    delivery: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    run_id: Option<RunId>,
}

/// Queue a follow-up run, or steer the one at work
#[utoipa::path(post, path = "/v1/agents/{id}/runs", tag = "runs", request_body = CreateRun,
    params(("id" = String, Path), ("Idempotency-Key" = Option<String>, Header, nullable = false)),
    responses((status = 201, body = CreatedRun), (status = 202, body = Steering)))]
async fn create_run(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Keyed(request, idempotency): Keyed<CreateRun>,
) -> Result<Response, ApiError> {
    let agent = app.agent(&caller, &id).await?;
    if request.delivery == Some(Delivery::Steer) {
        let prompt = request.into_steer()?;
        let steering = match launch::steer(&app, &caller, &agent, prompt, idempotency).await? {
            Steered::Taken(run) => Steering { delivery: "steered", run_id: Some(run) },
            Steered::Queued(run_id) => Steering { delivery: "queued", run_id },
        };
        return Ok((StatusCode::ACCEPTED, Json(steering)).into_response());
    }
    let warnings = request.model.iter().filter_map(ModelChoice::warning).collect();
    let run = launch::follow_up(&app, &caller, &agent, request, idempotency).await?;
    let created = CreatedRun { run: Run::of(&run, &agent.cloud.branches), warnings };
    Ok((StatusCode::CREATED, Json(created)).into_response())
}

/// List an agent's runs
#[utoipa::path(get, path = "/v1/agents/{id}/runs", tag = "runs",
    params(("id" = String, Path), Paging), responses((status = 200, body = Page<Run>)))]
async fn list_runs(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Run>>, ApiError> {
    let limit = paging.limit()?;
    let runs = app.store().runs(&id, paging.cursor()?.as_ref(), limit + 1).await?;
    // Read second, so that a run that has ended comes with the branches that it pushed.
    let agent = app.readable_agent(&caller, &id).await?;
    let page = Page::cut(runs, limit, |run| Cursor::after(run.created_at, run.id.as_str()));
    Ok(Json(page.map(|run| Run::of(run, &agent.cloud.branches))))
}

/// Get a run
#[utoipa::path(get, path = "/v1/agents/{id}/runs/{runId}", tag = "runs",
    params(("id" = String, Path), ("runId" = String, Path)), responses((status = 200, body = Run)))]
async fn get_run(
    State(app): State<App>,
    caller: Caller,
    Path((id, run_id)): Path<(AgentId, RunId)>,
) -> Result<Json<Run>, ApiError> {
    let mut agent = app.readable_agent(&caller, &id).await?;
    let run = app.run(&agent, &run_id).await?;
    // It may have pushed and ended between those two reads.
    if run.status.has_ended() && !agent.record.status.has_ended() {
        agent = app.readable_agent(&caller, &id).await?;
    }
    Ok(Json(Run::of(&run, &agent.cloud.branches)))
}

/// Cancel a run
#[utoipa::path(post, path = "/v1/agents/{id}/runs/{runId}/cancel", tag = "runs",
    params(("id" = String, Path), ("runId" = String, Path)), responses((status = 200, body = Id)))]
pub(crate) async fn cancel_run(
    State(app): State<App>,
    caller: Caller,
    Path((id, run_id)): Path<(AgentId, RunId)>,
) -> Result<Json<Id>, ApiError> {
    app.run(&app.agent(&caller, &id).await?, &run_id).await?;
    app.engine.cancel(&id, &run_id).await?;
    app.audit(&caller, "run.cancel", id.as_str()).await;
    Ok(Json(Id::of(&run_id)))
}
