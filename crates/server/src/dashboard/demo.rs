//! `/demo`: the sample pull request of `drover demo --web`, and the button that opens it.

use askama::Template;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use drover_connectors::Envelope;
use serde_json::Value;
use uuid::Uuid;

use super::playground::agent_of;
use super::{Html, Posted, Reply, Viewer, deliveries, diff, page};
use crate::Demo;
use crate::app::App;
use crate::error::{ApiError, Code};

pub(super) const HOME: &str = "/demo";

pub(super) fn routes() -> Router<App> {
    Router::new().route(HOME, get(show).post(fire))
}

#[derive(Template)]
#[template(path = "demo.html")]
struct DemoPage<'a> {
    viewer: &'a Viewer,
    demo: &'a Demo,
    payload: Value,
    patch: Html,
}

async fn show(State(app): State<App>, viewer: Viewer) -> Reply {
    let demo = demo(&app, &viewer)?;
    let payload = serde_json::from_slice(&demo.event.payload).map_err(ApiError::internal)?;
    let patch = diff::highlighted(&demo.path, &demo.patch);
    page(&DemoPage { viewer: &viewer, demo, payload, patch })
}

async fn fire(State(app): State<App>, Posted { viewer, .. }: Posted) -> Reply {
    let demo = demo(&app, &viewer)?;
    let event = Envelope { id: Uuid::new_v4().to_string(), ..demo.event.clone() };
    let delivery = app.automations.deliver(demo.service, event).await?;
    let address = match agent_of(&app, &demo.bot, &delivery).await? {
        Some(agent) => format!("/agents/{agent}"),
        None => deliveries::url_of(delivery.as_str()),
    };
    viewer.redirect(&address, "")
}

/// Its event passes for the forge's own, so it is for admins.
fn demo<'a>(app: &'a App, viewer: &Viewer) -> Result<&'a Demo, ApiError> {
    let absent = || ApiError::new(Code::NotFound, "only `drover demo --web` has this page");
    let demo = app.demo.get().ok_or_else(absent)?;
    viewer.admin().map(|_| demo)
}

impl DemoPage<'_> {
    fn field(&self, pointer: &str) -> &str {
        self.payload.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn json(&self) -> String {
        format!("{:#}", self.payload)
    }
}
