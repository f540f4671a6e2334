//! The web pages. Each calls the code that the API calls, as the user who is signed in.

mod agents;
mod assets;
mod automations;
mod cookies;
mod deliveries;
mod demo;
mod diff;
mod form;
mod frame;
mod html;
mod markdown;
mod oidc;
mod playground;
mod previews;
mod settings;
mod show;
mod sign_in;
mod transcript;
mod usage;
mod viewer;
mod wording;

use std::time::Duration;

use askama::Template;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::ACCEPT;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::mpsc;

use self::form::{Form, Posted};
use self::html::Html;
use self::markdown::markdown;
pub(crate) use self::playground::session_address;
pub(crate) use self::previews::divert as divert_previews;
use self::viewer::Viewer;
use crate::app::App;
use crate::error::{ApiError, Code};
use crate::streams::body_of;

const THEME_LIFETIME: Duration = Duration::from_hours(365 * 24);

/// The frame makes a page of the error.
type Reply = Result<Response, ApiError>;

fn pages() -> Router<App> {
    Router::new()
        .route("/", get(home))
        .route("/theme", post(choose_theme))
        .merge(sign_in::routes())
        .merge(oidc::routes())
        .merge(settings::routes())
        .merge(agents::routes())
        .merge(transcript::routes())
        .merge(usage::routes())
        .merge(automations::routes())
        .merge(deliveries::routes())
        .merge(playground::routes())
        .merge(demo::routes())
}

pub(crate) fn routes(app: &App) -> Router<App> {
    pages()
        .method_not_allowed_fallback(async || {
            ApiError::new(Code::MethodNotAllowed, "this address is not a page to open")
        })
        .layer(from_fn_with_state(app.clone(), frame::frame))
        .route("/assets/{version}/{name}", get(assets::serve))
}

/// Whether a browser wants to show the reply.
pub(crate) fn wants_page(request: &Request) -> bool {
    request
        .headers()
        .get(ACCEPT)
        .is_some_and(|accepted| accepted.as_bytes().starts_with(b"text/html"))
}

pub(crate) async fn no_such_page(app: App, request: Request) -> Response {
    let missing = ApiError::new(Code::NotFound, "there is no page at this address");
    frame::around(app, request, |_| std::future::ready(missing.into_response())).await
}

fn page(template: &impl Template) -> Reply {
    Ok(axum::response::Html(template.render().map_err(ApiError::internal)?).into_response())
}

/// With the status of whatever `form` was refused for.
fn form_page(template: &impl Template, form: &Form) -> Reply {
    Ok((form.status(), page(template)?).into_response())
}

fn event_stream(chunks: mpsc::Receiver<String>) -> Response {
    let headers = [("content-type", "text/event-stream"), ("x-accel-buffering", "no")];
    (headers, body_of(chunks)).into_response()
}

/// The addresses of a list's newest page and of its next, each empty if there is none to go to.
fn pages_of(query: &Form, path: &str, next_cursor: Option<String>) -> (String, String) {
    let link = |cursor: &str| query.link(path, "cursor", cursor);
    let newest = query.optional("cursor").map(|_| link("")).unwrap_or_default();
    (newest, next_cursor.map(|cursor| link(&cursor)).unwrap_or_default())
}

async fn home(viewer: Viewer) -> Reply {
    let home = match viewer {
        Viewer { is_dev: true, .. } => playground::HOME,
        Viewer { is_demo: true, .. } => demo::HOME,
        _ => "/agents",
    };
    viewer.redirect(home, "")
}

async fn choose_theme(State(app): State<App>, Posted { viewer, form }: Posted) -> Reply {
    let theme = viewer::THEMES.into_iter().find(|theme| form.holds("theme", theme));
    let theme = theme.ok_or_else(|| ApiError::invalid("there is no such theme"))?;
    let mut response = viewer.redirect(form.get("next"), "")?;
    cookies::THEME.set(&mut response, theme, THEME_LIFETIME, &app);
    Ok(response)
}
