//! A bot's deliveries with what it did about each, for backtests and new evals.

use axum::extract::State;
use drover_bot::Bot;
use drover_evals::cases::Episode;
use drover_protocol::RunId;
use drover_store::{Cursor, DeliveryFilter, DeliveryRecord, Fate, StoreError};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::automations::{managed, visible};
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::{Page, Paging};
use crate::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_episodes))
}

/// Its fields are for the `drover` command of the server's own version.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
struct StoredEpisode(Episode);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Period {
    /// Only what arrived from this time on.
    #[param(value_type = Option<String>, format = DateTime)]
    since: Option<Timestamp>,
    /// Only the delivery that started this run.
    run: Option<String>,
}

/// List the deliveries of an automation that you manage, each with what it did
#[utoipa::path(get, path = "/v1/automations/{name}/episodes", tag = "deliveries",
    params(("name" = String, Path), Period, Paging),
    responses((status = 200, body = Page<StoredEpisode>)))]
async fn list_episodes(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(Period { since, run }): Query<Period>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<StoredEpisode>>, ApiError> {
    let record = match caller.is_admin() {
        true => visible(&app, &caller, &name).await?,
        false => managed(&app, &caller, &name).await?,
    };
    let (store, limit) = (app.store(), paging.limit()?);
    let bot = Bot::from(store.bot_revision(&record.name, record.revision).await?);
    // What a bot ignored may be from a place that its owner has no right to see.
    let fate = (!caller.is_admin()).then_some(Fate::Started);
    let mut filter = DeliveryFilter { bots: Some(vec![record.name]), fate, ..Default::default() };
    if let Some(id) = run.map(RunId::new) {
        let assignment = store.run(&id).await?.options.assignment;
        let own = assignment.filter(|it| it.bot == bot.name).ok_or(StoreError::NoSuchRun(id))?;
        filter.id = Some(own.delivery);
    }
    let mut records = store.deliveries(&filter, paging.cursor()?.as_ref(), limit + 1).await?;
    records.retain(|it| since.is_none_or(|since| it.received_at >= since));
    let after = |it: &DeliveryRecord| Cursor::after(it.received_at, it.id.as_str());
    let Page { items, next_cursor } = Page::cut(records, limit, after);
    let gathering = items.iter().filter_map(|record| {
        Some(Episode::gather(&app.engine, &bot, record, record.dispatches.first()?))
    });
    let items = try_join_all(gathering).await?.into_iter().map(StoredEpisode).collect();
    Ok(Json(Page { items, next_cursor }))
}
