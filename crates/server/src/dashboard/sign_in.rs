//! Signing in with a key, and out again.

use askama::Template;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use jiff::Timestamp;

use super::cookies::SIGN_IN;
use super::viewer::{Look, own_address};
use super::{Form, Posted, Reply, Viewer, form_page};
use crate::app::App;
use crate::error::{ApiError, Code};
use crate::extract::read_at_most;

const MAX_FORM_BYTES: usize = 16 << 10;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    look: &'a Look,
    form: &'a Form,
    /// The identity provider's name, and where its button leads.
    provider: Option<(&'a str, String)>,
}

pub(super) fn routes() -> Router<App> {
    Router::new().route("/sign-in", get(ask).post(with_key)).route("/sign-out", post(sign_out))
}

async fn ask(
    State(app): State<App>,
    Extension(look): Extension<Look>,
    viewer: Result<Viewer, ApiError>,
    query: Form,
) -> Reply {
    match viewer {
        Ok(viewer) => viewer.redirect(query.get("next"), ""),
        Err(error) if error.is_outage => Err(error),
        Err(_) => sign_in_page(&app, &look, &Form::default().with("next", query.get("next"))),
    }
}

/// There is no token yet to check: the frame's test of the origin keeps other sites out.
async fn with_key(
    State(app): State<App>,
    Extension(look): Extension<Look>,
    headers: HeaderMap,
    request: Request,
) -> Reply {
    let typed = Form::parse(&read_at_most(request, &app, MAX_FORM_BYTES).await?);
    let Some(holder) = app.store().authenticate(typed.trimmed("key")).await? else {
        // The key is not sent back.
        let mut form = Form::default().with("next", typed.get("next"));
        let message = "that key is unknown, revoked or expired";
        form.refuse_with("key", ApiError::new(Code::RoleForbidden, message))?;
        return sign_in_page(&app, &look, &form);
    };
    app.rates.count(&holder.key_id, app.config().server().requests_a_minute)?;
    let token = app.store().sign_in_with_key(&holder, expiry(&app)).await?;
    enter(&app, &headers, &token, typed.get("next")).await
}

async fn sign_out(State(app): State<App>, headers: HeaderMap, _: Posted) -> Reply {
    end(&app, &headers).await?;
    let mut response = Redirect::to("/sign-in").into_response();
    SIGN_IN.clear(&mut response, &app);
    Ok(response)
}

pub(super) fn sign_in_page(app: &App, look: &Look, form: &Form) -> Reply {
    let start = Form::default().link("/sign-in/oidc", "next", form.get("next"));
    let provider = app.config().server().oidc.as_ref().map(|oidc| (oidc.name.as_str(), start));
    form_page(&SignInPage { look, form, provider }, form)
}

pub(super) fn expiry(app: &App) -> Timestamp {
    let end = Timestamp::now().checked_add(app.config().server().sign_in_lifetime);
    end.unwrap_or(Timestamp::MAX)
}

/// Hands the browser its `token`, in place of any that it had.
pub(super) async fn enter(
    app: &App,
    headers: &HeaderMap,
    token: &str,
    next: &str,
) -> Result<Response, ApiError> {
    end(app, headers).await?;
    let mut response = Redirect::to(own_address(next)).into_response();
    SIGN_IN.set(&mut response, token, app.config().server().sign_in_lifetime, app);
    Ok(response)
}

async fn end(app: &App, headers: &HeaderMap) -> Result<(), ApiError> {
    if let Some(token) = SIGN_IN.read(headers, app) {
        app.store().sign_out(token).await?;
        app.keys_changed();
    }
    Ok(())
}
