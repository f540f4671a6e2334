//! What an agent's runs have used.

use axum::extract::State;
use drover_protocol::{AgentId, RunId, Spend};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::routes::Routes;
use crate::wire::objects::{Cost, Tokens};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(get_usage))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct OneRun {
    /// Count this run alone.
    #[param(value_type = Option<String>)]
    run_id: Option<RunId>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AgentUsage {
    total_usage: Tokens,
    /// Absent if a model has no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<Cost>,
    runs: Vec<RunUsage>,
}

#[derive(Serialize, ToSchema)]
struct RunUsage {
    id: String,
    usage: Tokens,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<Cost>,
}

/// Get an agent's tokens and cost
#[utoipa::path(get, path = "/v1/agents/{id}/usage", tag = "agents",
    params(("id" = String, Path), OneRun), responses((status = 200, body = AgentUsage)))]
async fn get_usage(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(OneRun { run_id }): Query<OneRun>,
) -> Result<Json<AgentUsage>, ApiError> {
    let agent = app.readable_agent(&caller, &id).await?;
    let records = match run_id {
        Some(run_id) => vec![app.run(&agent, &run_id).await?],
        None => app.store().runs(&id, None, u32::MAX).await?,
    };
    let (mut total, mut runs) = (Spend::default(), Vec::new());
    for run in records {
        total += run.spend;
        let (usage, cost) = (run.spend.usage.into(), Cost::of(&run.spend));
        runs.push(RunUsage { id: run.id.to_string(), usage, cost });
    }
    Ok(Json(AgentUsage { total_usage: total.usage.into(), cost: Cost::of(&total), runs }))
}
