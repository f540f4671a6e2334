//! The automations that the viewer sees.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_store::{BotRecord, RunRecord};
use jiff::Timestamp;

use super::{is_paused, scope_name, url_of};
use crate::app::App;
use crate::automations::registry;
use crate::automations::wire::next_run;
use crate::dashboard::agents::status_badge;
use crate::dashboard::{Form, Html, Reply, Viewer, page, show};

const PAGE: usize = 50;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/automations", get(list))
}

#[derive(Template)]
#[template(path = "automations/list.html")]
struct List {
    viewer: Viewer,
    query: Form,
    has_any: bool,
    rows: Vec<Row>,
    first: String,
    more: String,
}

struct Row {
    url: String,
    record: BotRecord,
    description: String,
    scope: &'static str,
    triggers: Vec<String>,
    is_paused: bool,
    next_run: Option<Timestamp>,
    last_run: Option<RunRecord>,
    badge: Html,
}

async fn list(State(app): State<App>, viewer: Viewer, query: Form) -> Reply {
    let (all, pauses) = (registry(&app).list(&viewer).await?, app.store().pauses().await?);
    let (words, from, has_any) =
        (query.trimmed("q").to_lowercase(), query.get("from"), !all.is_empty());
    let is_wanted =
        |it: &BotRecord| it.name.as_str() >= from && it.name.to_lowercase().contains(&words);
    let mut records: Vec<_> = all.into_iter().filter(is_wanted).take(PAGE + 1).collect();
    let next = if records.len() > PAGE { records.pop() } else { None };
    let mut rows = Vec::new();
    for record in records {
        let bot = registry(&app).revision(&viewer, &record, record.revision).await?;
        let handled = bot.manifest.channels.iter().flat_map(|channel| &channel.triggers);
        let mut triggers: Vec<_> =
            bot.spec.triggers.iter().chain(handled).map(|it| it.on.clone()).collect();
        triggers.extend(bot.manifest.schedules.iter().map(|it| it.trigger().on));
        triggers.sort();
        triggers.dedup();
        let last_run = registry(&app).runs(&viewer, &record, None, 1).await?.pop();
        rows.push(Row {
            url: url_of(&record.name),
            scope: scope_name(record.scope),
            is_paused: is_paused(&pauses, &record.name),
            next_run: next_run(&bot).map(|time| time.0).filter(|_| record.enabled),
            badge: last_run.as_ref().map(|run| status_badge(run.status)).unwrap_or_default(),
            last_run,
            description: bot.spec.description.unwrap_or_default(),
            triggers,
            record,
        });
    }
    let link = |from: &str| query.link("/automations", "from", from);
    let first = if from.is_empty() { String::new() } else { link("") };
    let more = next.map(|next| link(&next.name)).unwrap_or_default();
    page(&List { viewer, query, has_any, rows, first, more })
}
