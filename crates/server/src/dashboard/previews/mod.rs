//! Serves the ports of agents' workspaces, each on a host of its own that has nothing else.

mod headers;
mod hosts;
mod pass;
mod relay;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, ORIGIN, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use self::hosts::Site;
pub(super) use self::hosts::Sites;
use self::pass::Pass;
use super::{Form, Reply, show};
use crate::app::{App, CloudAgent};
use crate::auth::Caller;
use crate::error::{ApiError, Code};
use crate::launch::steerable_agent;
use crate::worker::Live;

/// The one path of a preview that is not the app's.
const ENTRANCE: &str = "/.drover/enter";

/// The address by which `caller` enters a preview, for the next minute.
pub(super) fn invitation(
    app: &App,
    caller: &Caller,
    sites: &Sites,
    agent: &CloudAgent,
    port: u16,
) -> Result<String, ApiError> {
    let site = sites.of(app, agent, port);
    let pass =
        Pass { credential: caller.credential().clone(), agent: agent.record.id.clone(), port };
    let ticket = pass.into_ticket(app, &site)?;
    Ok(Form::default().link(format!("{}{ENTRANCE}", site.origin), "ticket", ticket))
}

/// Takes every request to a preview's host, before any route sees it.
pub(crate) async fn divert(State(app): State<App>, request: Request, next: Next) -> Response {
    let Some(site) = Site::asked_for(request.headers(), &app) else {
        return next.run(request).await;
    };
    let response = serve(&app, &site, request).await.unwrap_or_else(refusal);
    tracing::debug!(status = response.status().as_u16(), "answered for a preview");
    response
}

async fn serve(app: &App, site: &Site, request: Request) -> Reply {
    let (head, body) = request.into_parts();
    require_own_page(&head, site)?;
    if head.uri.path() == ENTRANCE {
        return enter(app, site, &head).await;
    }
    let pass = Pass::of_cookie(app, site, &head.headers).ok_or_else(uninvited)?;
    let (caller, agent) = admit(app, &pass, &head).await?;
    // It would see later tickets, and answer for the host when the sandbox is long gone.
    if head.headers.contains_key("service-worker") {
        return Err(ApiError::new(Code::RoleForbidden, "a preview cannot have a service worker"));
    }
    let live = Live::of(app, &agent.record).await?;
    let stream = live.connect(pass.port).await?;
    let visit = relay::Visit { app: app.clone(), caller, live, agent: pass.agent, port: pass.port };
    visit.relay(site, Request::from_parts(head, body), stream).await
}

async fn enter(app: &App, site: &Site, request: &Parts) -> Reply {
    let query = Form::parse(request.uri.query().unwrap_or_default().as_bytes());
    let pass = Pass::of_ticket(app, site, query.get("ticket")).ok_or_else(uninvited)?;
    admit(app, &pass, request).await?;
    let headers = [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer")];
    Ok((headers, [pass.cookie(app, site)?], Redirect::to("/")).into_response())
}

async fn admit(app: &App, pass: &Pass, request: &Parts) -> Result<(Caller, CloudAgent), ApiError> {
    let caller = Caller::of(pass.credential.clone(), request, app).await;
    let is_signed_out = |error: &ApiError| error.code.status() == StatusCode::UNAUTHORIZED;
    let caller = caller.map_err(|error| if is_signed_out(&error) { uninvited() } else { error })?;
    let agent = steerable_agent(app, &caller, &pass.agent).await?;
    Ok((caller, agent))
}

/// To a browser all previews may be one site, whose cookies go with each other's requests.
fn require_own_page(request: &Parts, site: &Site) -> Result<(), ApiError> {
    let header = |name| request.headers.get(name);
    let is_followed_link = request.method == Method::GET
        && header("sec-fetch-dest").is_some_and(|it| it == "document");
    let is_own = match header("sec-fetch-site") {
        Some(from) => from == "same-origin" || from == "none" || is_followed_link,
        None => request.headers.get(ORIGIN).is_none_or(|origin| *origin == site.origin),
    };
    let foreign = || ApiError::new(Code::RoleForbidden, "a preview answers only its own pages");
    is_own.then_some(()).ok_or_else(foreign)
}

fn uninvited() -> ApiError {
    ApiError::new(Code::Unauthorized, "this browser has no access to the preview")
        .with_help("Sign in to Drover, and open it from the agent's Preview tab.".to_owned())
}

/// Plain text, as this host has none of the dashboard's styles.
fn refusal(error: ApiError) -> Response {
    let headers = [(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let text = show::explained(&error.message, error.help.as_deref());
    (error.code.status(), headers, text).into_response()
}
