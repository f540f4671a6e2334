//! Every save of an automation, and going back to one.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};

use super::{Shown, required, url_of};
use crate::app::App;
use crate::automations::history::{
    AutomationRevision, RollBack, list_automation_revisions, roll_back_automation,
};
use crate::dashboard::{Form, Posted, Reply, Viewer, page, pages_of, show, wording};
use crate::extract::{Json, Path, Query};
use crate::paging::Paging;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/automations/{name}/revisions", get(list))
        .route("/automations/{name}/rollback", post(roll_back))
}

#[derive(Template)]
#[template(path = "automations/revisions.html")]
struct Revisions {
    viewer: Viewer,
    it: Shown,
    revisions: Vec<AutomationRevision>,
    pages: (String, String),
}

async fn list(
    State(app): State<App>,
    viewer: Viewer,
    Path(name): Path<String>,
    paging: Query<Paging>,
    query: Form,
) -> Reply {
    let it = Shown::find(&app, &viewer, &name).await?;
    let Json(found) =
        list_automation_revisions(State(app), viewer.caller.clone(), Path(name), paging).await?;
    let pages = pages_of(&query, &it.at("revisions"), found.next_cursor);
    page(&Revisions { viewer, it, revisions: found.items, pages })
}

async fn roll_back(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, form }: Posted,
) -> Reply {
    let (revision, back) = (required(&form, "revision")?, url_of(&name) + "/revisions");
    let request = Json(RollBack { revision });
    let Json(saved) =
        roll_back_automation(State(app), viewer.caller.clone(), Path(name), request).await?;
    viewer.redirect(&back, &format!("Revision {revision} is live, as {}.", saved.revision))
}
