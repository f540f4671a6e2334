//! An agent's log as it is stored, for Drover's own clients.

use axum::extract::State;
use drover_protocol::{AgentId, Event};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::routes::Routes;

const MAX_EVENTS: u32 = 500;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_events))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Range {
    /// The `seq` of the last event that you have.
    after: Option<u64>,
    #[param(minimum = 1, maximum = 500, default = 100)]
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Events {
    #[schema(value_type = Vec<Object>)]
    items: Vec<Event>,
    /// The next page's `after`. Absent on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_after: Option<u64>,
}

/// Read an agent's log, oldest first
#[utoipa::path(get, path = "/v1/agents/{id}/events", tag = "drover",
    params(("id" = String, Path), Range), responses((status = 200, body = Events)))]
async fn list_events(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Query(Range { after, limit }): Query<Range>,
) -> Result<Json<Events>, ApiError> {
    let limit = Some(limit.unwrap_or(100)).filter(|limit| (1..=MAX_EVENTS).contains(limit));
    let limit = limit.ok_or_else(|| ApiError::invalid("`limit` must be from 1 to 500"))?;
    app.readable_agent(&caller, &id).await?;
    let mut items = app.store().events(&id, after.unwrap_or(0), limit + 1).await?;
    let next_after = items.get(limit as usize).map(|next| next.seq - 1);
    items.truncate(limit as usize);
    Ok(Json(Events { items, next_after }))
}
