//! `/deliveries`: what has arrived and what became of it, and the writes that went out.

mod delivery;
mod effects;
mod verdict;
mod write;

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_automation::is_test;
use drover_store::Fate;

pub(super) use self::verdict::{Verdict, is_open, title};
pub(super) use self::write::Write;
use super::{Form, Reply, Viewer, page, pages_of, show, wording};
use crate::app::App;
use crate::automations::registry;
use crate::extract::{Json, Query};
use crate::paging::Paging;
use crate::v1::deliveries::{Delivery, Narrowing, list_deliveries};

/// The sources of deliveries that are no service.
const OWN_SOURCES: [&str; 6] = ["webhook", "cron", "manual", "session", "reminder", "sample"];
const OUTCOMES: [(Fate, &str); Fate::ALL.len()] = [
    (Fate::Started, "Ran"),
    (Fate::Ignored, "Did not run"),
    (Fate::Failed, "Failed to start"),
    (Fate::Waiting, "Waiting"),
    (Fate::Delayed, "Deciding"),
    (Fate::Steered, "Joined a run"),
    (Fate::Handled, "Handled"),
    (Fate::Answered, "Answered"),
    (Fate::Superseded, "Superseded"),
    (Fate::Dropped, "Dropped"),
];
/// A row names no more bots than this.
const VERDICTS_A_ROW: usize = 3;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/deliveries", get(list)).merge(delivery::routes()).merge(effects::routes())
}

pub(super) fn url_of(id: &str) -> String {
    format!("/deliveries/{}", show::segment(id))
}

#[derive(Template)]
#[template(path = "deliveries/list.html")]
struct List {
    viewer: Viewer,
    query: Form,
    bots: Vec<String>,
    services: Vec<&'static str>,
    rows: Vec<Row>,
    is_filtered: bool,
    has_stuck_writes: bool,
    pages: (String, String),
}

struct Row {
    delivery: Delivery,
    verdicts: Vec<Verdict>,
    /// How many bots are left out.
    more: usize,
}

async fn list(State(app): State<App>, viewer: Viewer, paging: Query<Paging>, query: Form) -> Reply {
    let [bot, service, outcome] = ["bot", "service", "outcome"].map(|name| query.optional(name));
    let is_filtered = bot.is_some() || service.is_some() || outcome.is_some();
    let (narrowing, caller) = (Narrowing { bot, service, outcome }, viewer.caller.clone());
    let Json(found) = list_deliveries(State(app.clone()), caller, Query(narrowing), paging).await?;
    let row = |delivery: Delivery| {
        let mut verdicts: Vec<_> = delivery.bots.iter().map(Verdict::of).collect();
        verdicts.sort_by_key(|verdict| verdict.tone.is_empty());
        verdicts.truncate(VERDICTS_A_ROW);
        Row { more: delivery.bots.len() - verdicts.len(), verdicts, delivery }
    };
    let services = app.engine.connectors().iter().map(|it| it.service().name);
    page(&List {
        bots: registry(&app).list(&viewer).await?.into_iter().map(|bot| bot.name).collect(),
        services: services.chain(OWN_SOURCES).collect(),
        rows: found.items.into_iter().map(row).collect(),
        has_stuck_writes: effects::any_stuck(&app, &viewer).await?,
        pages: pages_of(&query, "/deliveries", found.next_cursor),
        is_filtered,
        viewer,
        query,
    })
}
