//! An automation's revisions and runs.

use axum::extract::State;
use axum::http::StatusCode;
use drover_store::Cursor;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::wire::Automation;
use super::{changed, registry};
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path, Query};
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::v1::deliveries::{Delivery, settled};
use crate::wire::objects::{Cost, Run, Time};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_automation_revisions))
        .routes(routes!(roll_back_automation))
        .routes(routes!(list_automation_runs, run_automation))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AutomationRevision {
    pub revision: u32,
    /// Absent if it came from a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    pub note: String,
    /// The one that was checked out in the folder from which it was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Unified, from the revision before.
    pub diff: String,
    pub created_at: Time,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RollBack {
    pub revision: u32,
}

#[derive(Serialize, ToSchema)]
struct AutomationRun {
    #[serde(flatten)]
    run: Run,
    /// The one that it used.
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: Option<u32>,
    /// The trigger's `on`, or `manual`.
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<String>,
    #[serde(rename = "deliveryId", skip_serializing_if = "Option::is_none")]
    delivery_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<Cost>,
    /// Set if its writes were recorded instead of made, as a test's are.
    #[serde(skip_serializing_if = "Option::is_none")]
    captured: Option<bool>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunNow {
    /// What the bot is told beside its instructions.
    pub text: String,
}

/// List an automation's revisions, the newest first
#[utoipa::path(get, path = "/v1/automations/{name}/revisions", tag = "automations",
    params(("name" = String, Path), Paging),
    responses((status = 200, body = Page<AutomationRevision>)))]
pub(crate) async fn list_automation_revisions(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AutomationRevision>>, ApiError> {
    let bot = registry(&app).visible(&caller, &name).await?;
    let newest = paging.place()?.unwrap_or(bot.revision);
    let revisions = registry(&app).revisions(&caller, &bot, newest, paging.limit()?).await?;
    let older = revisions.last().map(|(saved, _)| saved.number - 1).filter(|number| *number > 0);
    let items = revisions.into_iter().map(|(saved, diff)| AutomationRevision {
        revision: saved.number,
        author: saved.author,
        note: saved.note,
        commit: saved.source.and_then(|it| it.commit),
        diff,
        created_at: Time(saved.created_at),
    });
    Ok(Json(Page { items: items.collect(), next_cursor: older.map(|number| number.to_string()) }))
}

/// Save an earlier revision again, as the newest
#[utoipa::path(post, path = "/v1/automations/{name}/rollback", tag = "automations",
    params(("name" = String, Path)), request_body = RollBack,
    responses((status = 200, body = Automation)))]
pub(crate) async fn roll_back_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(RollBack { revision }): Json<RollBack>,
) -> Result<Json<Automation>, ApiError> {
    changed(&app, &caller, registry(&app).roll_back(&caller, &name, revision).await?).await
}

/// List an automation's runs, the newest first
#[utoipa::path(get, path = "/v1/automations/{name}/runs", tag = "automations",
    params(("name" = String, Path), Paging), responses((status = 200, body = Page<AutomationRun>)))]
async fn list_automation_runs(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AutomationRun>>, ApiError> {
    let (bot, limit) = (registry(&app).visible(&caller, &name).await?, paging.limit()?);
    let runs = registry(&app).runs(&caller, &bot, paging.cursor()?.as_ref(), limit + 1).await?;
    let page = Page::cut(runs, limit, |run| Cursor::after(run.created_at, run.id.as_str()));
    Ok(Json(page.map(|run| {
        let assignment = run.options.assignment.as_ref();
        AutomationRun {
            run: Run::of(run, &[]),
            revision: assignment.map(|it| it.revision),
            trigger: assignment.map(|it| it.trigger.clone()),
            delivery_id: assignment.map(|it| it.delivery.to_string()),
            cost: Cost::of(&run.spend),
            captured: assignment.and_then(|it| it.captured.then_some(true)),
        }
    })))
}

/// Run an automation now
#[utoipa::path(post, path = "/v1/automations/{name}/runs", tag = "automations",
    params(("name" = String, Path)), request_body = Option<RunNow>,
    responses((status = 202, body = Delivery)))]
pub(crate) async fn run_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    request: Option<Json<RunNow>>,
) -> Result<(StatusCode, Json<Delivery>), ApiError> {
    registry(&app).managed(&caller, &name).await?;
    let RunNow { text } = request.map(|Json(request)| request).unwrap_or_default();
    let delivery = app.automations.run_now(&name, &caller.user, &text).await?;
    app.audit(&caller, "automation.run", &name).await;
    Ok((StatusCode::ACCEPTED, Json(settled(&app, &delivery).await?)))
}
