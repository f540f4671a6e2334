//! The outbox, above all the writes that have not landed.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use drover_store::EffectState;
use serde_json::json;

use super::Write;
use crate::app::App;
use crate::dashboard::{Form, Posted, Reply, Viewer, automations, page, pages_of, show, wording};
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::Paging;
use crate::v1::effects::{Effect, Filter, drop_effect, list_effects, retry_effect};

const PATH: &str = "/deliveries/writes";

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(PATH, get(list))
        .route("/deliveries/writes/{id}/retry", post(retry))
        .route("/deliveries/writes/{id}/drop", post(give_up))
}

#[derive(Template)]
#[template(path = "deliveries/writes.html")]
struct Writes {
    viewer: Viewer,
    query: Form,
    /// Each with its label.
    states: Vec<(&'static str, &'static str)>,
    rows: Vec<Row>,
    pages: (String, String),
}

struct Row {
    effect: Effect,
    write: Write,
    url: String,
    label: &'static str,
    tone: &'static str,
    /// Where it has landed.
    link: Option<String>,
}

fn describe(state: EffectState) -> (&'static str, &'static str) {
    match state {
        EffectState::Waiting => ("Waiting", "info"),
        EffectState::Landed => ("Landed", "ok"),
        EffectState::Rejected => ("Failed", "bad"),
        EffectState::Unknown => ("Outcome unknown", "warn"),
        EffectState::Outdated => ("Outdated", ""),
        EffectState::Dropped => ("Dropped", ""),
        EffectState::Recorded => ("Captured", ""),
    }
}

/// Whether any of the viewer's writes needs a person to say what happens to it.
pub(super) async fn any_stuck(app: &App, viewer: &Viewer) -> Result<bool, ApiError> {
    let filter = Query(Filter { state: Some(EffectState::Unknown.as_str().to_owned()) });
    let (state, caller) = (State(app.clone()), viewer.caller.clone());
    Ok(!list_effects(state, caller, Query(Paging::first(1)), filter).await?.0.items.is_empty())
}

async fn list(State(app): State<App>, viewer: Viewer, paging: Query<Paging>, query: Form) -> Reply {
    let filter = Query(Filter { state: query.optional("state") });
    let Json(found) = list_effects(State(app), viewer.caller.clone(), paging, filter).await?;
    let row = |effect: Effect| {
        let (label, tone) = EffectState::parse(effect.state).map_or(("", ""), describe);
        let link = effect.landed.as_ref().and_then(|it| show::link(it.url.as_deref()?));
        let (link, write) = (link.map(str::to_owned), Write::of(&json!(effect.effect)));
        Row {
            url: format!("{PATH}/{}", show::segment(&effect.id)),
            effect,
            write,
            label,
            tone,
            link,
        }
    };
    let states = EffectState::ALL.map(|state| (state.as_str(), describe(state).0)).into();
    let pages = pages_of(&query, PATH, found.next_cursor);
    page(&Writes { viewer, query, states, rows: found.items.into_iter().map(row).collect(), pages })
}

async fn retry(State(app): State<App>, id: Path<String>, Posted { viewer, .. }: Posted) -> Reply {
    retry_effect(State(app), viewer.caller.clone(), id).await?;
    viewer.redirect(PATH, "It is being sent.")
}

async fn give_up(State(app): State<App>, id: Path<String>, Posted { viewer, .. }: Posted) -> Reply {
    drop_effect(State(app), viewer.caller.clone(), id).await?;
    viewer.redirect(PATH, "Dropped.")
}
