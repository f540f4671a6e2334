//! What has arrived, and what became of it. Each caller sees the part of the bots that they see.

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use drover_automation::Unheard;
use drover_protocol::DeliveryId;
use drover_store::{
    Cursor, DeliveryFilter, DeliveryRecord, DeliveryState, Dispatch, Fate, StoreError,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::automations::{managed, registry, visible};
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::wire::objects::Time;

/// How long a request that makes a delivery waits to tell what came of it.
const SETTLING_TIME: Duration = Duration::from_secs(5);
const SETTLING_STEP: Duration = Duration::from_millis(20);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(get_delivery))
        .routes(routes!(redeliver))
        .routes(routes!(list_backlog, drop_backlog))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delivery {
    pub id: String,
    pub service: String,
    pub event: String,
    /// What its sender calls it.
    pub source_id: String,
    pub received_at: Time,
    #[schema(pattern = "^(pending|routed|ignored|failed)$")]
    pub status: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub summary: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub bots: Vec<DeliveryOutcome>,
    /// Your bots that never heard of it. Only for whoever asks for this one delivery.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unheard: Vec<UnheardBot>,
    /// Only for an admin who asks for this one delivery.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Value>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeliveryOutcome {
    pub bot: String,
    /// `delayed`, `waiting`, `started`, `steered`, `answered`, `ignored`, `superseded`, `dropped`
    /// or `failed`.
    pub outcome: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    /// `queued`, `running`, `waiting`, `finished`, `error` or `cancelled`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_status: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UnheardBot {
    pub bot: String,
    /// By its definition as it is now.
    pub reason: String,
    /// Whether it has a trigger for that kind of event.
    pub has_trigger: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Narrowing {
    pub bot: Option<String>,
    pub service: Option<String>,
    pub outcome: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Redelivery {
    /// Absent: the one bot that it concerned.
    pub bot: Option<String>,
}

/// A misspelt field must not drop everything.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct BacklogPart {
    /// Absent: all of it.
    pub delivery: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct DroppedBacklog {
    pub dropped: usize,
}

impl Delivery {
    fn of(record: &DeliveryRecord, pauses: &[Option<String>]) -> Self {
        Self {
            id: record.id.to_string(),
            service: record.service.clone(),
            event: record.event.clone(),
            source_id: record.source_id.clone(),
            received_at: Time(record.received_at),
            status: if is_pending(record) { "pending" } else { record.state.as_str() },
            summary: record.summary.clone(),
            reason: record.reason.clone(),
            bots: record.dispatches.iter().map(|it| DeliveryOutcome::of(it, pauses)).collect(),
            unheard: Vec::new(),
            payload: None,
        }
    }
}

impl DeliveryOutcome {
    fn of(dispatch: &Dispatch, pauses: &[Option<String>]) -> Self {
        let is_paused = pauses.iter().any(|it| it.as_ref().is_none_or(|bot| *bot == dispatch.bot));
        let reason = match (dispatch.fate, dispatch.reason.as_str()) {
            (Fate::Waiting, _) if is_paused => "the bot is paused",
            (Fate::Waiting, "") => "its agent is busy, or the queue is full",
            (_, reason) => reason,
        };
        Self {
            bot: dispatch.bot.clone(),
            outcome: dispatch.fate.as_str(),
            reason: reason.to_owned(),
            agent_id: dispatch.agent_id.as_ref().map(ToString::to_string),
            run_id: dispatch.run_id.as_ref().map(ToString::to_string),
            run_status: dispatch.run_status.map(|status| status.as_str()),
        }
    }
}

/// List deliveries, and what became of each
#[utoipa::path(get, path = "/v1/deliveries", tag = "deliveries", params(Narrowing, Paging),
    responses((status = 200, body = Page<Delivery>)))]
pub(crate) async fn list_deliveries(
    State(app): State<App>,
    caller: Caller,
    Query(Narrowing { bot, service, outcome }): Query<Narrowing>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Delivery>>, ApiError> {
    let unknown = || {
        ApiError::invalid(format!("`outcome` is one of {}", Fate::ALL.map(Fate::as_str).join(", ")))
    };
    let fate = outcome.map(|name| Fate::named(&name).ok_or_else(unknown)).transpose()?;
    let bots = match bot {
        Some(bot) => Some(vec![visible(&app, &caller, &bot).await?.name]),
        None => bots_seen_by(&app, &caller).await?,
    };
    page(&app, &DeliveryFilter { bots, service, fate, ..DeliveryFilter::default() }, &paging).await
}

/// Get a delivery
#[utoipa::path(get, path = "/v1/deliveries/{id}", tag = "deliveries",
    params(("id" = String, Path)), responses((status = 200, body = Delivery)))]
pub(crate) async fn get_delivery(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<DeliveryId>,
) -> Result<Json<Delivery>, ApiError> {
    let mut delivery = seen(&app, &caller, &id).await?;
    if delivery.status != "pending" {
        let bots = registry(&app).list(&caller).await?.into_iter().map(|bot| bot.name);
        let others: Vec<_> =
            bots.filter(|bot| delivery.bots.iter().all(|it| it.bot != *bot)).collect();
        for Unheard { bot, reason, has_trigger } in app.automations.explain(&id, &others).await? {
            delivery.unheard.push(UnheardBot { bot, reason, has_trigger });
        }
    }
    // It is raw: it may hold more than any bot was shown.
    if caller.is_admin() {
        let bytes = app.store().stored_delivery(&id).await?.content.payload;
        let parsed = serde_json::from_slice(&bytes);
        delivery.payload = Some(parsed.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()));
    }
    Ok(Json(delivery))
}

/// Send a copy of a delivery to a bot that you manage
#[utoipa::path(post, path = "/v1/deliveries/{id}/redeliver", tag = "deliveries",
    params(("id" = String, Path)), request_body = Option<Redelivery>,
    responses((status = 202, body = Delivery)))]
pub(crate) async fn redeliver(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<DeliveryId>,
    request: Option<Json<Redelivery>>,
) -> Result<(StatusCode, Json<Delivery>), ApiError> {
    let record = find(&app, &id, bots_seen_by(&app, &caller).await?).await?;
    let bot = match (request.and_then(|Json(it)| it.bot), record.dispatches.as_slice()) {
        (Some(bot), _) => bot,
        (None, [only]) => only.bot.clone(),
        (None, all) => {
            let message = format!("it concerned {} bots, so `bot` must name one", all.len());
            return Err(ApiError::invalid(message));
        }
    };
    managed(&app, &caller, &bot).await?;
    let copy = app.automations.redeliver(&id, &bot).await?;
    app.audit(&caller, "delivery.redeliver", id.as_str()).await;
    Ok((StatusCode::ACCEPTED, Json(settled(&app, &copy).await?)))
}

/// List what an automation has accepted and is not working on
#[utoipa::path(get, path = "/v1/automations/{name}/backlog", tag = "deliveries",
    params(("name" = String, Path), Paging), responses((status = 200, body = Page<Delivery>)))]
async fn list_backlog(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Delivery>>, ApiError> {
    let bots = Some(vec![visible(&app, &caller, &name).await?.name]);
    let filter = DeliveryFilter { bots, only_backlog: true, ..DeliveryFilter::default() };
    page(&app, &filter, &paging).await
}

/// Drop an automation's backlog, or one delivery of it
#[utoipa::path(delete, path = "/v1/automations/{name}/backlog", tag = "deliveries",
    params(("name" = String, Path), BacklogPart), responses((status = 200, body = DroppedBacklog)))]
pub(crate) async fn drop_backlog(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(BacklogPart { delivery }): Query<BacklogPart>,
) -> Result<Json<DroppedBacklog>, ApiError> {
    // An admin may pause and disable any bot, and so must be able to clear up after it.
    if !caller.may_disable_bot(&visible(&app, &caller, &name).await?) {
        managed(&app, &caller, &name).await?;
    }
    let (only, reason) =
        (delivery.map(DeliveryId::new), format!("{} dropped it", caller.user.name));
    let dropped = app.automations.drop_backlog(&name, only.as_ref(), &reason).await?;
    app.audit(&caller, "automation.drop_backlog", &name).await;
    Ok(Json(DroppedBacklog { dropped }))
}

/// As much of a delivery as the caller may see.
pub(crate) async fn seen(
    app: &App,
    caller: &Caller,
    id: &DeliveryId,
) -> Result<Delivery, ApiError> {
    let record = find(app, id, bots_seen_by(app, caller).await?).await?;
    Ok(Delivery::of(&record, &app.store().pauses().await?))
}

/// A delivery that the caller has just made for one bot, once it is known what came of it.
pub(crate) async fn settled(app: &App, id: &DeliveryId) -> Result<Delivery, ApiError> {
    let deadline = Instant::now() + SETTLING_TIME;
    loop {
        let (record, pauses) = (find(app, id, None).await?, app.store().pauses().await?);
        let will_start = |it: &Dispatch| {
            it.fate == Fate::Waiting
                && !pauses.iter().any(|bot| bot.iter().all(|bot| *bot == it.bot))
        };
        let is_open = is_pending(&record) || record.dispatches.iter().any(will_start);
        if !is_open || Instant::now() >= deadline {
            return Ok(Delivery::of(&record, &pauses));
        }
        tokio::time::sleep(SETTLING_STEP).await;
    }
}

fn is_pending(record: &DeliveryRecord) -> bool {
    matches!(record.state, DeliveryState::New | DeliveryState::Routing)
        || record.dispatches.iter().any(|it| it.fate == Fate::Delayed)
}

/// `None`: every delivery, also those that concern no bot.
async fn bots_seen_by(app: &App, caller: &Caller) -> Result<Option<Vec<String>>, StoreError> {
    if caller.is_admin() {
        return Ok(None);
    }
    let seen = app.store().bots().await?.into_iter().filter(|bot| caller.may_see_bot(bot));
    Ok(Some(
        seen.map(|bot| bot.name)
            .chain([drover_automation::autofix_name(&caller.user.name)])
            .collect(),
    ))
}

async fn find(
    app: &App,
    id: &DeliveryId,
    bots: Option<Vec<String>>,
) -> Result<DeliveryRecord, StoreError> {
    let filter = DeliveryFilter { id: Some(id.clone()), bots, ..DeliveryFilter::default() };
    let found = app.store().deliveries(&filter, None, 1).await?.pop();
    found.ok_or_else(|| StoreError::NoSuchDelivery(id.clone()))
}

async fn page(
    app: &App,
    filter: &DeliveryFilter,
    paging: &Paging,
) -> Result<Json<Page<Delivery>>, ApiError> {
    let limit = paging.limit()?;
    let records = app.store().deliveries(filter, paging.cursor()?.as_ref(), limit + 1).await?;
    let pauses = app.store().pauses().await?;
    let page = Page::cut(records, limit, |it| Cursor::after(it.received_at, it.id.as_str()));
    Ok(Json(page.map(|record| Delivery::of(record, &pauses))))
}
