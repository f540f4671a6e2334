//! Lets programs on this machine use a development server without a key, and keeps web pages out.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::http::header::{FORWARDED, HOST, ORIGIN};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::{Host, Url};

use super::Refusal;
use crate::error::Code;

const OPEN_PATHS: [&str; 3] = ["/bots/", "/v1/approvals", "/v1/deliveries"];

/// On a request, it takes the place of any key that the request has.
#[derive(Clone)]
pub(crate) struct LocalKey(pub Arc<str>);

/// On a request, the dashboard takes its key in place of a sign-in.
#[derive(Clone)]
pub(crate) struct LocalBrowser(pub LocalKey);

/// Only for a server that listens on loopback.
pub(crate) async fn admit_local(
    State(key): State<LocalKey>,
    mut request: Request,
    next: Next,
) -> Response {
    if is_from_web_page(request.headers()) {
        let message = "a development server takes no requests from other sites' pages";
        return Refusal::new(Code::RoleForbidden, "cross_origin", message).into_response();
    }
    let is_open = OPEN_PATHS.iter().any(|path| request.uri().path().starts_with(path));
    if is_local(request.headers()) {
        if is_open {
            request.extensions_mut().insert(key.clone());
        }
        request.extensions_mut().insert(LocalBrowser(key));
    }
    next.run(request).await
}

/// A browser sends no `Origin` with a page's images and scripts, but does say where they are from.
fn is_from_web_page(headers: &HeaderMap) -> bool {
    let own = [&b"http://"[..], headers.get(HOST).map_or(&[][..], |it| it.as_bytes())].concat();
    headers.get_all(ORIGIN).iter().any(|origin| origin.as_bytes() != own)
        || headers.get("sec-fetch-site").is_some_and(|site| site != "none" && site != "same-origin")
}

/// A page can make a name of its own lead here, and a tunnel brings requests from anywhere.
fn is_local(headers: &HeaderMap) -> bool {
    let is_forwarded = headers.keys().any(|name| {
        name == FORWARDED || name == "x-real-ip" || name.as_str().starts_with("x-forwarded-")
    });
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let url = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let is_loopback = match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    is_loopback && !is_forwarded
}
