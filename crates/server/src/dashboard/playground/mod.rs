//! `/playground`: the bot that `drover dev` serves. Its pages call the session API's handlers.

mod chat;
mod discovered;
mod evals;
mod live;
mod tools;

use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use drover_automation::AutomationError;
use drover_bot::Bot;
use drover_protocol::{AgentId, DeliveryId};

use super::Viewer;
use crate::app::App;
use crate::bots::Visitor;
use crate::error::{ApiError, Code};
use crate::{Load, Playground};

pub(super) const HOME: &str = "/playground";
/// The label of each, and its address. A tab's template extends `playground/frame.html`, and its
/// struct has a `viewer` and a [`Frame`].
const TABS: [(&str, &str); 5] = [
    ("Chat", HOME),
    ("Discovered", "/playground/discovered"),
    ("Tools", "/playground/tools"),
    ("Schedules", "/playground/schedules"),
    ("Evals", "/playground/evals"),
];
const WAIT_FOR_RUN: Duration = Duration::from_secs(15);

pub(super) fn routes() -> Router<App> {
    Router::new()
        .route(HOME, get(chat::blank).post(chat::open))
        .route("/playground/sessions/{id}", get(chat::show).post(chat::follow_up))
        .route("/playground/discovered", get(discovered::show))
        .route("/playground/schedules", get(discovered::schedules))
        .route("/playground/schedules/{name}", post(discovered::fire))
        .route("/playground/tools", get(tools::list))
        .route("/playground/tools/{name}", get(tools::show).post(tools::call))
        .route("/playground/evals", get(evals::list).post(evals::start))
        .route("/playground/evals/{run}", get(evals::show_run))
        .route("/playground/evals/{run}/cancel", post(evals::cancel))
        .route("/playground/evals/{run}/cases/{index}", get(evals::show_case))
        .route("/playground/live", get(live::follow))
}

/// What all of its tabs have around them.
struct Frame {
    bot: Bot,
    load: Load,
    /// A page that is told of another is out of date.
    version: String,
}

impl Frame {
    async fn of(app: &App, viewer: &Viewer) -> Result<Self, ApiError> {
        let playground = playground(app)?;
        // First, so that the page holds no less than it claims.
        let version = live::version(app, playground);
        let load = playground.loads.borrow().clone();
        let bot = visitor(app, viewer, "").await?.definition(app).await?;
        Ok(Self { bot, load, version })
    }

    /// Each with whether `viewer` is on it.
    fn tabs(&self, viewer: &Viewer) -> [(&'static str, &'static str, bool); TABS.len()] {
        let current = TABS.iter().rfind(|(_, address)| viewer.is_in(address));
        TABS.map(|(label, address)| (label, address, current == Some(&(label, address))))
    }
}

fn playground(app: &App) -> Result<&Playground, ApiError> {
    let absent = || ApiError::new(Code::NotFound, "only `drover dev` has a playground");
    app.playground.get().ok_or_else(absent)
}

/// The caller of a route of the session API whose path has `id`.
async fn visitor(app: &App, viewer: &Viewer, id: &str) -> Result<Visitor, ApiError> {
    Visitor::of(app, viewer.caller.clone(), &playground(app)?.bot, id).await
}

/// `None` if the delivery starts no run, or none soon. Its own page says why.
pub(super) async fn agent_of(
    app: &App,
    bot: &str,
    delivery: &DeliveryId,
) -> Result<Option<AgentId>, ApiError> {
    match tokio::time::timeout(WAIT_FOR_RUN, app.automations.started(bot, delivery)).await {
        Ok(Err(AutomationError::NotRun { .. })) | Err(_) => Ok(None),
        Ok(sent) => Ok(Some(sent?.agent)),
    }
}

pub(crate) fn session_address(id: &str) -> String {
    format!("{HOME}/sessions/{id}")
}
