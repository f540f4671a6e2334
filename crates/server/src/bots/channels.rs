//! `/bots/{name}/v1/channels/{id}/...`: a channel's own routes. Anyone may ask, and the channel's
//! auth policies decide.

use std::collections::HashMap;
use std::net::IpAddr;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_SECURITY_POLICY, HOST, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use axum::routing::any;
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_automation::{AutomationError, RouteRequest, RouteResponse};
use drover_protocol::Auth;
use url::Url;

use super::{LocalKey, Refusal, Visitor};
use crate::app::App;
use crate::auth::presented_key;
use crate::extract::{Path, read_at_most};
use crate::http::Peer;
use crate::routes::Routes;

const MAX_BODY_BYTES: usize = 1024 * 1024;
/// Those of the connection, and those that would act on the whole server's origin.
const NOT_FOR_A_BOT_TO_SET: [&str; 9] = [
    "clear-site-data",
    "connection",
    "content-length",
    "keep-alive",
    "service-worker-allowed",
    "set-cookie",
    "strict-transport-security",
    "transfer-encoding",
    "upgrade",
];

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/bots/{name}/v1/channels/{id}", any(serve))
        .route("/bots/{name}/v1/channels/{id}/", any(serve))
        .route("/bots/{name}/v1/channels/{id}/{*rest}", any(serve))
}

async fn serve(
    State(app): State<App>,
    Path(mut names): Path<HashMap<String, String>>,
    request: Request,
) -> Result<Response, Refusal> {
    let (bot, channel) = (names.remove("name").unwrap_or_default(), names.remove("id"));
    let (mut head, body) = request.into_parts();
    let peer = head.extensions.get().map(|Peer(address)| address.to_canonical());
    let asker = format!("route {bot:.64} {}", peer.map(network_of).unwrap_or_default());
    app.rates.count(&asker, app.config().server().requests_a_minute)?;

    let caller = identify(&app, &mut head).await?;
    let headers = head.headers.iter().filter(|(name, _)| *name != "cookie").map(|(name, value)| {
        // Each byte is one character, as the Fetch standard has it.
        (name.to_string(), value.as_bytes().iter().copied().map(char::from).collect())
    });
    let below = head.uri.path().splitn(7, '/').nth(6).unwrap_or_default();
    let request = RouteRequest {
        channel: channel.unwrap_or_default(),
        method: head.method.to_string(),
        path: format!("/{below}"),
        url: address_of(&app, &head),
        headers: headers.collect(),
        peer: peer.map(|peer| peer.to_string()),
        is_dev: head.extensions.get::<LocalKey>().is_some(),
        caller,
        body: BASE64_STANDARD
            .encode(read_at_most(Request::from_parts(head, body), &app, MAX_BODY_BYTES).await?),
    };
    let response = app.automations.serve_route(&bot, request).await?;
    Ok(into_response(response).ok_or(AutomationError::RouteFailed)?)
}

/// The bot's manager, if it is they who ask. No bot's code ever sees one of the server's keys.
async fn identify(app: &App, head: &mut Parts) -> Result<Option<Auth>, Refusal> {
    let has_key = match presented_key(head) {
        Some(key) => app.store().authenticate(&key).await?.is_some(),
        None => false,
    };
    if !has_key {
        return Ok(None);
    }
    let visitor = Visitor::from_request_parts(head, app).await;
    head.headers.remove(AUTHORIZATION);
    match visitor {
        // Or the bot would take its manager for a stranger.
        Err(refusal) if refusal.error.code.status().is_server_error() => Err(refusal),
        visitor => Ok(visitor.ok().map(|visitor| visitor.auth())),
    }
}

fn address_of(app: &App, head: &Parts) -> String {
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok());
    let asked = host.and_then(|host| Url::parse(&format!("http://{host}")).ok());
    let origin = asked.filter(|_| app.config().server().public_url.is_none());
    let origin = origin.map_or(app.base_url.clone(), |url| url.origin().ascii_serialization());
    format!("{origin}{}", head.uri.path_and_query().map_or("", |it| it.as_str()))
}

/// One IPv6 subscriber has a whole /64.
fn network_of(peer: IpAddr) -> String {
    match peer {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("{:x}", address.to_bits() >> 64),
    }
}

fn into_response(RouteResponse { status, headers, body }: RouteResponse) -> Option<Response> {
    let mut response = Response::new(Body::from(BASE64_STANDARD.decode(body).ok()?));
    *response.status_mut() =
        StatusCode::from_u16(status).ok().filter(|it| !it.is_informational())?;
    let all = response.headers_mut();
    for (name, value) in headers {
        let name = HeaderName::try_from(name).ok()?;
        if !NOT_FOR_A_BOT_TO_SET.contains(&name.as_str()) {
            all.append(name, HeaderValue::try_from(value).ok()?);
        }
    }
    // A bot's page gets an origin of its own, and not the server's.
    all.append(
        CONTENT_SECURITY_POLICY,
        HeaderValue::from_static("sandbox allow-scripts allow-forms"),
    );
    all.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Some(response)
}
