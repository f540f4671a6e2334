//! The audit log.

use axum::extract::State;
use drover_store::{AuditFilter, Cursor};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Admin;
use crate::error::ApiError;
use crate::extract::{Json, Query};
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::wire::objects::Time;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_audit_entries))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AuditEntry {
    pub at: Time,
    /// Both are absent for what was done on the server's own machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<i64>,
    pub action: String,
    pub target: String,
    pub detail: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    /// The name of the user who acted.
    pub user: Option<String>,
    /// Such as `key.revoke`, or `key` for all that start so.
    pub action: Option<String>,
}

/// List who changed what, the newest first
#[utoipa::path(get, path = "/v1/audit", tag = "admin", params(Paging, Filter),
    responses((status = 200, body = Page<AuditEntry>)))]
pub(crate) async fn list_audit_entries(
    State(app): State<App>,
    _: Admin,
    Query(paging): Query<Paging>,
    Query(Filter { user, action }): Query<Filter>,
) -> Result<Json<Page<AuditEntry>>, ApiError> {
    let (limit, cursor, filter) = (paging.limit()?, paging.cursor()?, AuditFilter { user, action });
    let entries = app.store().audit_log(&filter, cursor.as_ref(), limit + 1).await?;
    let page = Page::cut(entries, limit, |entry| Cursor::after(entry.at, &entry.id));
    Ok(Json(page.map(|entry| AuditEntry {
        at: Time(entry.at),
        user: entry.user.as_ref().map(|(_, name)| name.clone()),
        user_id: entry.user.as_ref().map(|(id, _)| id.0),
        action: entry.action.clone(),
        target: entry.target.clone(),
        detail: entry.detail.clone(),
    })))
}
