//! Test runs of an automation, and the writes that they would have made.

use std::collections::HashMap;

use axum::extract::State;
use axum::http::StatusCode;
use drover_automation::{Sample, is_test};
use drover_protocol::{DeliveryId, Detail, EventBody, Outcome, RunId};
use drover_store::{RunRecord, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{managed, visible};
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path};
use crate::routes::Routes;
use crate::v1::deliveries::{Delivery, seen, settled};
use crate::wire::objects::Run;

const EVENTS_A_READ: u32 = 500;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(test_automation)).routes(routes!(get_automation_test))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct TestRequest {
    /// A past delivery to repeat. Absent: the other fields describe a sample.
    pub delivery_id: Option<String>,
    /// One of the automation's triggers. Absent: a request by hand.
    pub on: Option<String>,
    pub text: String,
    /// A real one that the sample is about: `12`, or `owner/name#12`.
    pub pull_request: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct AutomationTest {
    pub delivery: Delivery,
    /// Absent unless the delivery has started one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// Each is an effect, or a `tool_call` that was not made.
    #[schema(value_type = Vec<Object>)]
    pub writes: Vec<Value>,
    #[serde(skip)]
    pub record: Option<RunRecord>,
}

/// Run an automation on a sample or a past delivery, with its writes captured
#[utoipa::path(post, path = "/v1/automations/{name}/tests", tag = "automations",
    params(("name" = String, Path)), request_body = Option<TestRequest>,
    responses((status = 202, body = Delivery)))]
pub(crate) async fn test_automation(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    request: Option<Json<TestRequest>>,
) -> Result<(StatusCode, Json<Delivery>), ApiError> {
    managed(&app, &caller, &name).await?;
    let TestRequest { delivery_id, on, text, pull_request } =
        request.map(|Json(request)| request).unwrap_or_default();
    let id = match delivery_id.map(DeliveryId::new) {
        Some(_) if on.is_some() || pull_request.is_some() || !text.is_empty() => {
            return Err(ApiError::invalid("send either `deliveryId` or a sample"));
        }
        Some(past) => {
            seen(&app, &caller, &past).await?;
            app.automations.test_with(&past, &name).await?
        }
        None => app.automations.test_sample(&name, Sample { on, text, pull_request }).await?,
    };
    app.audit(&caller, "automation.test", &name).await;
    Ok((StatusCode::ACCEPTED, Json(settled(&app, &id).await?)))
}

/// Get a test's result, by the id of its delivery
#[utoipa::path(get, path = "/v1/automations/{name}/tests/{id}", tag = "automations",
    params(("name" = String, Path), ("id" = String, Path)),
    responses((status = 200, body = AutomationTest)))]
pub(crate) async fn get_automation_test(
    State(app): State<App>,
    caller: Caller,
    Path((name, id)): Path<(String, DeliveryId)>,
) -> Result<Json<AutomationTest>, ApiError> {
    let bot = visible(&app, &caller, &name).await?;
    let delivery = seen(&app, &caller, &id).await?;
    let own = delivery.bots.iter().find(|it| it.bot == name);
    if !is_test(&delivery.source_id) || own.is_none() && !delivery.bots.is_empty() {
        return Err(StoreError::NoSuchDelivery(id).into());
    }
    // A handler's writes are listed under the delivery.
    let mut effects = app.store().effects_of_run(&RunId::new(id.as_str())).await?;
    effects.retain(|it| it.sender.owner == bot.runs_as || caller.may_see(it.sender.owner));
    let (mut record, mut calls) = (None, Vec::new());
    if let Some(run) = own.filter(|it| it.run_status.is_some()).and_then(|it| it.run_id.as_ref()) {
        let run = app.store().run(&RunId::new(run.as_str())).await?;
        app.readable_agent(&caller, &run.agent_id).await?;
        effects.extend(app.store().effects_of_run(&run.id).await?);
        calls = stubbed_calls(&app, &run).await?;
        record = Some(run);
    }
    let writes = effects.iter().map(|it| json!(it.intent.effect)).chain(calls).collect();
    let run = record.as_ref().map(|run| Run::of(run, &[]));
    Ok(Json(AutomationTest { delivery, run, writes, record }))
}

impl AutomationTest {
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.record.as_ref()?.outcome.as_ref()
    }
}

/// The calls of MCP servers' tools, and of the bot's own, that would have written.
async fn stubbed_calls(app: &App, run: &RunRecord) -> Result<Vec<Value>, StoreError> {
    let (mut open, mut stubbed) = (HashMap::new(), Vec::new());
    let mut after = run.first_seq.saturating_sub(1);
    loop {
        let events = app.store().events(&run.agent_id, after, EVENTS_A_READ).await?;
        let Some(last) = events.last() else { return Ok(stubbed) };
        after = last.seq;
        for event in events {
            match event.body {
                _ if event.run_id != run.id => return Ok(stubbed),
                EventBody::CallRequested { call_id, tool, arguments } => {
                    let call = json!({"type": "tool_call", "tool": tool, "arguments": arguments});
                    open.insert((event.parent_call, call_id), call);
                }
                EventBody::CallRewritten { call_id, arguments } => {
                    let call = open.entry((event.parent_call, call_id));
                    call.and_modify(|call| call["arguments"] = arguments);
                }
                EventBody::CallFinished { call_id, result, .. } => {
                    let call = open.remove(&(event.parent_call, call_id));
                    stubbed.extend(call.filter(|_| result.detail == Some(Detail::Stubbed)));
                }
                _ => {}
            }
        }
    }
}
