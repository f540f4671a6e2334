//! An automation's history.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_protocol::{Assignment, Outcome};
use drover_store::{Cursor, RunRecord};

use super::Shown;
use crate::app::App;
use crate::automations::registry;
use crate::dashboard::agents::status_badge;
use crate::dashboard::{Form, Html, Reply, Viewer, page, pages_of, show};
use crate::extract::{Path, Query};
use crate::paging::{Page, Paging};

const GIST_CHARACTERS: usize = 160;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/automations/{name}/runs", get(history))
}

#[derive(Template)]
#[template(path = "automations/runs.html")]
struct History {
    viewer: Viewer,
    it: Shown,
    runs: Vec<RunRow>,
    pages: (String, String),
}

pub(super) struct RunRow {
    pub run: RunRecord,
    pub badge: Html,
    /// How its answer or its failure begins.
    pub gist: String,
    pub assignment: Option<Assignment>,
    pub took: String,
}

pub(super) fn rows(runs: Vec<RunRecord>) -> Vec<RunRow> {
    let row = |run: RunRecord| {
        let said = match &run.outcome {
            Some(Outcome::Finished { answer }) if !answer.trim().is_empty() => answer.trim(),
            Some(Outcome::Error(failure)) => &failure.message,
            Some(_) => "No answer",
            None => "No answer yet",
        };
        let took = run.updated_at.duration_since(run.created_at).unsigned_abs();
        RunRow {
            gist: said.chars().take(GIST_CHARACTERS).collect(),
            badge: status_badge(run.status),
            assignment: run.options.assignment.clone(),
            took: if run.status.has_ended() { show::duration(took) } else { String::new() },
            run,
        }
    };
    runs.into_iter().map(row).collect()
}

async fn history(
    State(app): State<App>,
    viewer: Viewer,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
    query: Form,
) -> Reply {
    let (it, limit) = (Shown::find(&app, &viewer, &name).await?, paging.limit()?);
    let runs =
        registry(&app).runs(&viewer, &it.record, paging.cursor()?.as_ref(), limit + 1).await?;
    let runs = Page::cut(runs, limit, |run| Cursor::after(run.created_at, run.id.as_str()));
    let pages = pages_of(&query, &it.at("runs"), runs.next_cursor);
    page(&History { viewer, it, runs: rows(runs.items), pages })
}
