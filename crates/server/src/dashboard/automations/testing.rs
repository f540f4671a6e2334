//! Trying an automation with its writes captured.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_automation::{can_test_with, is_test};
use drover_connectors::ServiceKind;
use drover_protocol::{DeliveryId, Outcome};

use super::form::event_name;
use super::{Shown, url_of};
use crate::app::App;
use crate::automations::managed;
use crate::automations::testing::{
    AutomationTest, TestRequest, get_automation_test, test_automation,
};
use crate::dashboard::deliveries::{self, Verdict, Write};
use crate::dashboard::{Form, Posted, Reply, Viewer, form_page, markdown, page, show, wording};
use crate::extract::{Json, Path, Query};
use crate::paging::Paging;
use crate::v1::deliveries::{Delivery, Narrowing, list_deliveries};

const SHOWN: usize = 8;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route("/automations/{name}/tests", get(offer).post(begin))
        .route("/automations/{name}/tests/{id}", get(result))
}

#[derive(Template)]
#[template(path = "automations/tests.html")]
struct Offer<'a> {
    viewer: Viewer,
    it: Shown,
    form: &'a Form,
    /// Each with what it means.
    events: Vec<(String, String)>,
    has_forge: bool,
    past: Vec<Delivery>,
    tests: Vec<Delivery>,
}

#[derive(Template)]
#[template(path = "automations/test.html")]
struct Tested {
    viewer: Viewer,
    it: Shown,
    test: AutomationTest,
    verdict: Option<Verdict>,
    writes: Vec<Write>,
    is_open: bool,
}

async fn offer(State(app): State<App>, viewer: Viewer, Path(name): Path<String>) -> Reply {
    let it = Shown::find(&app, &viewer, &name).await?;
    let first = it.bot.spec.triggers.first().map_or("", |trigger| trigger.on.as_str());
    let form = Form::default().with("on", first);
    offering(&app, viewer, it, &form).await
}

async fn offering(app: &App, viewer: Viewer, it: Shown, form: &Form) -> Reply {
    let mut events = Vec::new();
    for trigger in &it.bot.spec.triggers {
        let event = (trigger.on.clone(), event_name(&trigger.on));
        if !events.contains(&event) {
            events.push(event);
        }
    }
    let mut services = events.iter().filter_map(|(on, _)| drover_bot::event_kind(on));
    let has_forge = services.any(|(service, _)| service.kind == ServiceKind::Forge);

    let own = Narrowing { bot: Some(it.record.name.clone()), service: None, outcome: None };
    let (state, caller) = (State(app.clone()), viewer.caller.clone());
    let Json(recent) =
        list_deliveries(state, caller, Query(own), Query(Paging::first(100))).await?;
    let (mut tests, mut past): (Vec<_>, Vec<_>) =
        recent.items.into_iter().partition(|it| is_test(&it.source_id));
    past.retain(|it| can_test_with(&it.service));
    past.truncate(SHOWN);
    tests.truncate(SHOWN);
    form_page(&Offer { viewer, it, form, events, has_forge, past, tests }, form)
}

async fn begin(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted { viewer, mut form }: Posted,
) -> Reply {
    managed(&app, &viewer, &name).await?;
    let request = TestRequest {
        delivery_id: form.optional("deliveryId"),
        on: form.optional("on"),
        text: form.get("text").to_owned(),
        pull_request: form.optional("pullRequest"),
    };
    let (state, caller) = (State(app.clone()), viewer.caller.clone());
    match test_automation(state, caller, Path(name.clone()), Some(Json(request))).await {
        Ok((_, Json(made))) => viewer.redirect(&format!("{}/tests/{}", url_of(&name), made.id), ""),
        Err(error) => {
            form.refuse_with("", error)?;
            let it = Shown::find(&app, &viewer, &name).await?;
            offering(&app, viewer, it, &form).await
        }
    }
}

async fn result(
    State(app): State<App>,
    viewer: Viewer,
    Path((name, id)): Path<(String, DeliveryId)>,
) -> Reply {
    let it = Shown::find(&app, &viewer, &name).await?;
    let Json(test) =
        get_automation_test(State(app), viewer.caller.clone(), Path((name, id))).await?;
    let verdict = test.delivery.bots.first().map(Verdict::of);
    let writes = test.writes.iter().map(Write::of).collect();
    let is_open = deliveries::is_open(&test.delivery);
    page(&Tested { viewer, it, test, verdict, writes, is_open })
}
