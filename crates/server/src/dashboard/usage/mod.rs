//! What has been used, in charts and as a file.

mod budgets;
mod chart;
mod csv;
mod sums;

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use axum::routing::get;
use jiff::ToSpan;
use jiff::civil::Date;

use self::budgets::Budget;
use self::chart::{Chart, Unit};
use self::sums::{GROUPINGS, Grouping, Sum};
use super::{Form, Reply, Viewer, form_page, show};
use crate::admin::usage::{Report, UsageQuery, report, today};
use crate::app::App;
use crate::error::ApiError;

const PRESETS: [i64; 3] = [7, 30, 90];
/// A chart has a bar for each.
const MAX_DAYS: i32 = 366;

pub(super) fn routes() -> Router<App> {
    Router::new().route("/usage", get(show)).route("/usage/export", get(export))
}

#[derive(Template)]
#[template(path = "usage/usage.html")]
struct Usage<'a> {
    viewer: &'a Viewer,
    /// With the days that are shown.
    query: &'a Form,
    /// Each one's label and address, and whether it is the one in use.
    presets: Vec<(String, String, bool)>,
    groupings: Vec<(&'static str, String, bool)>,
    grouping: &'static Grouping,
    bots: Vec<String>,
    users: Vec<String>,
    total: Sum,
    /// The most costly first.
    groups: Vec<(String, Sum)>,
    charts: Vec<Chart>,
    budgets: Vec<Budget>,
}

async fn show(State(app): State<App>, viewer: Viewer, mut query: Form) -> Reply {
    let mut found = Report { since: today(), until: today(), rows: Vec::new() };
    let wanted = wanted(&mut query);
    if !query.is_refused() {
        match report(&app, &viewer, wanted).await {
            Ok(report) if (report.until - report.since).get_days() >= MAX_DAYS => {
                query.refuse("since", "The charts show a year at most. The export has no limit.");
            }
            Ok(report) => found = report,
            Err(error) => query.refuse_with("", error)?,
        }
    }
    if !query.is_refused() {
        query.set("since", found.since);
        query.set("until", found.until);
    }
    let grouping = GROUPINGS.iter().find(|it| query.holds("by", it.name)).unwrap_or(&GROUPINGS[0]);
    let groups = grouping.sums(&found.rows);
    let budgets = budgets::of(&app, &viewer, &query, &found).await?;
    let limit =
        budgets.iter().find(|it| it.bot.as_ref().is_some_and(|bot| query.holds("bot", bot)));

    let days: Vec<_> = found.since.series(1.day()).take_while(|day| *day <= found.until).collect();
    let by_group = |value| sums::series(&found.rows, &days, grouping, &groups, value);
    let charts = vec![
        Chart::new(
            "Cost",
            Unit::Dollars,
            &days,
            by_group(|it| it.cost_usd),
            limit.map(|it| it.limit),
        ),
        Chart::new("Tokens", Unit::Count, &days, by_group(|it| it.usage.total() as f64), None),
        Chart::new("Outcomes", Unit::Count, &days, sums::outcomes(&found.rows, &days), None),
    ];
    let mut bots = app.store().bots().await?;
    bots.retain(|bot| viewer.may_see_bot(bot));
    let users = if viewer.is_admin() { app.store().users().await? } else { Vec::new() };
    let choice = |it: &'static Grouping| {
        (it.label, query.link("/usage", "by", it.name), it.name == grouping.name)
    };
    let usage = Usage {
        viewer: &viewer,
        query: &query,
        presets: PRESETS.iter().map(|days| preset(&query, *days)).collect(),
        groupings: GROUPINGS.iter().map(choice).collect(),
        grouping,
        bots: bots.into_iter().map(|bot| bot.name).collect(),
        users: users.into_iter().map(|user| user.name).collect(),
        total: found.rows.iter().collect(),
        groups,
        charts,
        budgets,
    };
    form_page(&usage, &query)
}

async fn export(State(app): State<App>, viewer: Viewer, mut query: Form) -> Reply {
    let wanted = wanted(&mut query);
    if let Some(refusal) = query.refusals().first() {
        return Err(ApiError::invalid(&refusal.message));
    }
    let Report { since, until, rows } = report(&app, &viewer, wanted).await?;
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"drover-usage-{since}-{until}.csv\"")),
    ];
    Ok((headers, csv::write(&rows)).into_response())
}

fn wanted(query: &mut Form) -> UsageQuery {
    let [since, until] =
        ["since", "until"].map(|name| query.parsed::<Date>(name, "Write a day like 2026-01-31."));
    UsageQuery { since, until, user: query.optional("user"), bot: query.optional("bot") }
}

fn preset(query: &Form, days: i64) -> (String, String, bool) {
    let since = today().saturating_sub((days - 1).days()).to_string();
    let is_chosen = query.holds("since", &since) && query.holds("until", today().to_string());
    let address = query.clone().with("until", "").link("/usage", "since", since);
    (format!("{days} days"), address, is_chosen)
}

impl Usage<'_> {
    fn export(&self) -> String {
        self.query.link("/usage/export", "by", "")
    }
}
