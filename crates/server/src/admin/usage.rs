//! What users and bots have used.

use axum::extract::State;
use drover_store::{UsageFilter, UsageRow};
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Owner;
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Query};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::objects::Tokens;

const USUAL_DAYS: i64 = 30;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_usage))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct UsageQuery {
    /// The first day, in UTC. Absent: so that there are 30.
    #[param(value_type = Option<String>, format = Date)]
    pub since: Option<Date>,
    /// The last day. Absent: today.
    #[param(value_type = Option<String>, format = Date)]
    pub until: Option<Date>,
    /// As an admin, one user's. `team` is the team's service account.
    pub user: Option<String>,
    pub bot: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct DailyUsage {
    #[schema(value_type = String, format = Date)]
    day: Date,
    user: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    bot: Option<String>,
    source: String,
    model: String,
    runs: u64,
    finished_runs: u64,
    failed_runs: u64,
    usage: Tokens,
    /// Without the calls to models that have no price.
    cost_usd: f64,
    unpriced_calls: u64,
}

/// List usage by day, user, bot, source and model: your own or a bot's, or as an admin everyone's
#[utoipa::path(get, path = "/v1/usage", tag = "admin", params(UsageQuery),
    responses((status = 200, body = Page<DailyUsage>)))]
async fn list_usage(
    State(app): State<App>,
    caller: Caller,
    Query(wanted): Query<UsageQuery>,
) -> Result<Json<Page<DailyUsage>>, ApiError> {
    let Report { rows, .. } = report(&app, &caller, wanted).await?;
    Ok(Json(Page::whole(rows.into_iter().map(|row: UsageRow| DailyUsage {
        day: row.day,
        user: row.user,
        bot: row.bot,
        source: row.source,
        model: row.model,
        runs: row.runs,
        finished_runs: row.finished_runs,
        failed_runs: row.failed_runs,
        usage: row.usage.into(),
        cost_usd: row.cost_usd,
        unpriced_calls: row.unpriced_calls,
    }))))
}

pub(crate) struct Report {
    pub since: Date,
    pub until: Date,
    pub rows: Vec<UsageRow>,
}

pub(crate) async fn report(
    app: &App,
    caller: &Caller,
    UsageQuery { since, until, user, bot }: UsageQuery,
) -> Result<Report, ApiError> {
    let until = until.unwrap_or_else(today);
    let since = since.unwrap_or(until.saturating_sub((USUAL_DAYS - 1).days()));
    if since > until {
        return Err(ApiError::invalid("`since` is later than `until`"));
    }
    let user = match (&user, &bot) {
        (Some(name), _) => Some(Owner(caller.clone()).user(app, Some(name)).await?.id),
        (None, Some(bot)) if !caller.is_admin() => {
            Some(crate::automations::visible(app, caller, bot).await?.runs_as)
        }
        (None, _) => caller.owner_filter(),
    };
    let start = |day: Date| Offset::UTC.to_timestamp(day.at(0, 0, 0, 0));
    let first = start(since).unwrap_or(Timestamp::MIN);
    let before = until.tomorrow().and_then(start).unwrap_or(Timestamp::MAX);
    let rows = app.store().usage(&UsageFilter { since: first, before, user, bot }).await?;
    Ok(Report { since, until, rows })
}

pub(crate) fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}
