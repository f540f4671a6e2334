//! The outbox: writes to forges and chats, above all those that have not landed.

use axum::extract::State;
use drover_protocol::{Effect as Write, Landed};
use drover_store::{Cursor, EffectRecord, EffectState};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Path, Query};
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::wire::objects::Time;

pub(super) fn routes() -> Routes {
    let routes = Routes::new().routes(routes!(list_effects));
    routes.routes(routes!(retry_effect)).routes(routes!(drop_effect))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Effect {
    pub id: String,
    /// `waiting`, `unknown`, `landed`, `rejected`, `outdated`, `dropped` or `recorded`.
    pub state: &'static str,
    pub agent_id: String,
    pub run_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bot: Option<String>,
    /// As the log has it.
    #[schema(value_type = Object)]
    pub effect: Write,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub landed: Option<Landed>,
    /// Why it has not landed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub tries: u32,
    pub created_at: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_try_at: Option<Time>,
}

impl From<&EffectRecord> for Effect {
    fn from(record: &EffectRecord) -> Self {
        Self {
            id: record.tag.clone(),
            state: record.state.as_str(),
            agent_id: record.sender.agent_id.to_string(),
            run_id: record.sender.run_id.to_string(),
            bot: record.sender.origin.as_ref().map(|origin| origin.bot.clone()),
            effect: record.intent.effect.clone(),
            landed: record.landed.clone(),
            cause: record.cause.clone(),
            tries: record.tries,
            created_at: Time(record.created_at),
            next_try_at: (record.state == EffectState::Waiting).then_some(Time(record.due_at)),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Filter {
    /// Absent: `waiting` and `unknown`.
    pub state: Option<String>,
}

/// List the effects of your agents, or as an admin of everyone's
#[utoipa::path(get, path = "/v1/effects", tag = "drover", params(Paging, Filter),
    responses((status = 200, body = Page<Effect>)))]
pub(crate) async fn list_effects(
    State(app): State<App>,
    caller: Caller,
    Query(paging): Query<Paging>,
    Query(Filter { state }): Query<Filter>,
) -> Result<Json<Page<Effect>>, ApiError> {
    let parse = |state: String| {
        let all = EffectState::ALL.map(EffectState::as_str).join(", ");
        EffectState::parse(&state).ok_or(ApiError::invalid(format!("`state` is one of {all}")))
    };
    let (state, limit) = (state.map(parse).transpose()?, paging.limit()?);
    let (owner, before) = (caller.owner_filter(), paging.cursor()?);
    let records = app.store().effects(state, owner, before.as_ref(), limit + 1).await?;
    let page = Page::cut(records, limit, |last| Cursor::after(last.created_at, &last.tag));
    Ok(Json(page.map(|record| record.into())))
}

/// Try an effect again now. One of unknown outcome is sent anew, and may so be doubled
#[utoipa::path(post, path = "/v1/effects/{id}/retry", tag = "drover",
    params(("id" = String, Path)), responses((status = 200, body = Effect)))]
pub(crate) async fn retry_effect(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Effect>, ApiError> {
    own(&app, &caller, &id).await?;
    let has_changed = app.store().retry_effect(&id).await?;
    after(&app, &caller, &id, has_changed, "effect.retry").await
}

/// Give up an effect that waits, or whose outcome is unknown
#[utoipa::path(post, path = "/v1/effects/{id}/drop", tag = "drover",
    params(("id" = String, Path)), responses((status = 200, body = Effect)))]
pub(crate) async fn drop_effect(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Effect>, ApiError> {
    own(&app, &caller, &id).await?;
    let cause = format!("{} dropped it", caller.user.name);
    let has_changed = app.store().give_up_effect(&id, EffectState::Dropped, &cause).await?;
    after(&app, &caller, &id, has_changed, "effect.drop").await
}

async fn own(app: &App, caller: &Caller, id: &str) -> Result<EffectRecord, ApiError> {
    let record = app.store().effect(id).await?.filter(|it| caller.may_see(it.sender.owner));
    record.ok_or_else(|| {
        ApiError::new(Code::NotFound, format!("there is no effect `{id}`"))
            .with_help("`drover effect list` shows their ids.".to_owned())
    })
}

async fn after(
    app: &App,
    caller: &Caller,
    id: &str,
    has_changed: bool,
    action: &str,
) -> Result<Json<Effect>, ApiError> {
    app.engine.wake_outbox();
    let record = own(app, caller, id).await?;
    if !has_changed {
        let message = format!("nothing more can be done: the effect is {}", record.state.as_str());
        return Err(ApiError::new(Code::Conflict, message));
    }
    app.audit(caller, action, id).await;
    Ok(Json((&record).into()))
}
