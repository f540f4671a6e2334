//! What goes around every page: the viewer on the way in; headers and error pages on the way out.

use askama::Template;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{
    ACCEPT, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERER, REFERRER_POLICY,
    RETRY_AFTER, X_FRAME_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

use super::cookies::NOTICE;
use super::form::require_own_origin;
use super::viewer::Look;
use super::{Form, Viewer, show};
use crate::app::App;
use crate::error::{ApiError, SHORT_WAIT};

const HTML: &str = "text/html; charset=utf-8";
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; media-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; \
                      frame-ancestors 'none'";

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    viewer: &'a Viewer,
    trouble: Trouble,
}

/// For somebody who is not signed in.
#[derive(Template)]
#[template(path = "error_outside.html")]
struct BareErrorPage<'a> {
    look: &'a Look,
    trouble: Trouble,
}

struct Trouble {
    title: &'static str,
    text: String,
}

pub(super) async fn frame(State(app): State<App>, request: Request, next: Next) -> Response {
    around(app, request, |request| next.run(request)).await
}

pub(super) async fn around<Reply: Future<Output = Response>>(
    app: App,
    request: Request,
    handle: impl FnOnce(Request) -> Reply,
) -> Response {
    let (mut head, body) = request.into_parts();
    let look = Look::of(&head, &app);
    let viewer = Viewer::of(&head, &look, &app).await;
    let (is_for_script, sign_in) = (is_for_script(&head.headers), sign_in_address(&head));
    let is_page_load = head.headers.get("sec-fetch-dest").is_none_or(|it| it == "document");
    let allowed = if head.method.is_safe() { Ok(()) } else { require_own_origin(&head, &app) };
    head.extensions.insert(look.clone());
    head.extensions.insert(viewer.clone());
    let mut response = match allowed {
        Ok(()) => handle(Request::from_parts(head, body)).await,
        Err(error) => error.into_response(),
    };

    let viewer = viewer.ok();
    if let Some(error) = response.extensions_mut().remove::<ApiError>().filter(|_| !is_for_script) {
        response = match response.status() {
            StatusCode::UNAUTHORIZED => Redirect::to(&sign_in).into_response(),
            _ => as_page(response, &error, viewer.as_ref(), &look),
        };
    }
    let is_page = is_page_load && response.headers().get(CONTENT_TYPE).is_some_and(|it| it == HTML);
    if is_page && viewer.is_some_and(|viewer| viewer.notice.is_some()) {
        NOTICE.clear(&mut response, &app);
    }
    // A form that is shown again has only the status of its error.
    if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().entry(RETRY_AFTER).or_insert(SHORT_WAIT.as_secs().into());
    }
    protect(response.headers_mut(), &look);
    response
}

fn is_for_script(headers: &HeaderMap) -> bool {
    let accepted = headers.get(ACCEPT).and_then(|it| it.to_str().ok()).unwrap_or_default();
    accepted.contains("application/json") || accepted.contains("text/event-stream")
}

/// It leads back to the page that was asked for, or to the one whose form was sent.
fn sign_in_address(request: &Parts) -> String {
    let sender = request.headers.get(REFERER).and_then(|it| Uri::try_from(it.as_bytes()).ok());
    let page = if request.method.is_safe() { Some(&request.uri) } else { sender.as_ref() };
    let next = page.and_then(Uri::path_and_query).map(|it| it.as_str()).filter(|it| *it != "/");
    Form::default().link("/sign-in", "next", next.unwrap_or_default())
}

/// The status and headers such as `Retry-After` stay.
fn as_page(response: Response, error: &ApiError, viewer: Option<&Viewer>, look: &Look) -> Response {
    let title = match response.status().as_u16() {
        403 => "Not allowed",
        404 => "Not found",
        429 => "Over a limit",
        503 => "Unavailable for now",
        500.. => "Something went wrong",
        _ => "That cannot be done",
    };
    let trouble = Trouble { title, text: show::explained(&error.message, error.help.as_deref()) };
    let rendered = match viewer {
        Some(viewer) => ErrorPage { viewer, trouble }.render(),
        None => BareErrorPage { look, trouble }.render(),
    };
    let Ok(html) = rendered else { return response };
    let (mut head, _) = response.into_parts();
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(HTML));
    head.headers.remove(CONTENT_LENGTH);
    Response::from_parts(head, Body::from(html))
}

fn protect(headers: &mut HeaderMap, look: &Look) {
    let policy = format!("{POLICY}; script-src 'nonce-{}'", look.nonce);
    // A download may have a stricter one of its own.
    if let Ok(policy) = HeaderValue::try_from(policy) {
        headers.entry(CONTENT_SECURITY_POLICY).or_insert(policy);
    }
    let same_origin = HeaderValue::from_static("same-origin");
    headers.entry(REFERRER_POLICY).or_insert(same_origin.clone());
    headers.insert("cross-origin-opener-policy", same_origin.clone());
    headers.insert("cross-origin-resource-policy", same_origin);
    headers.insert(X_FRAME_OPTIONS, HeaderValue::from_static("DENY"));
}
