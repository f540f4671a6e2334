//! The audit log.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;

use crate::admin::audit::{AuditEntry, Filter, list_audit_entries};
use crate::admin::users::{User, list_users};
use crate::app::App;
use crate::dashboard::{Form, Reply, Viewer, page, pages_of, show};
use crate::extract::{Json, Query};
use crate::paging::Paging;

const PAGE: &str = "/settings/audit";

#[derive(Template)]
#[template(path = "settings/audit.html")]
struct AuditPage {
    viewer: Viewer,
    query: Form,
    entries: Vec<AuditEntry>,
    users: Vec<User>,
    newest: String,
    older: String,
}

pub(super) fn routes() -> Router<App> {
    Router::new().route(PAGE, get(list))
}

async fn list(State(app): State<App>, viewer: Viewer, paging: Query<Paging>, query: Form) -> Reply {
    let filter = Query(Filter { user: query.optional("user"), action: query.optional("action") });
    let Json(found) =
        list_audit_entries(State(app.clone()), viewer.admin()?, paging, filter).await?;
    let users = list_users(State(app), viewer.admin()?).await?.0.items;
    let (newest, older) = pages_of(&query, PAGE, found.next_cursor);
    page(&AuditPage { viewer, query, entries: found.items, users, newest, older })
}
