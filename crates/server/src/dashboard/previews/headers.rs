//! What an app may learn from a request's headers, and what it may do with a reply's.

use axum::http::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_SECURITY_POLICY, COOKIE, HOST, LOCATION, ORIGIN, REFERER,
    SET_COOKIE, UPGRADE,
};
use axum::http::{HeaderMap, HeaderName, HeaderValue};

use super::hosts::Site;

/// These are about one connection. Here and below, an entry stands for all names that start so.
const HOP_BY_HOP: [&str; 4] = ["connection", "keep-alive", "proxy-", "transfer-encoding"];
/// What a proxy in front says of the visitor. It would also contradict `Host`.
const NOT_INWARD: [&str; 3] = ["forwarded", "x-forwarded-", "x-real-ip"];
/// These command a proxy in front, or reach beyond the preview's own host.
const NOT_OUTWARD: [&str; 5] =
    ["x-accel-", "x-sendfile", "clear-site-data", "alt-svc", "strict-transport-security"];
const IMPOSED: [(&str, &str); 3] = [
    ("cross-origin-resource-policy", "same-origin"),
    // Or two previews could share a `document.domain`.
    ("origin-agent-cluster", "?1"),
    ("x-accel-buffering", "no"),
];

/// Each `name=value` of a request.
pub(super) fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    headers.get_all(COOKIE).into_iter().flat_map(pieces)
}

pub(super) fn is_websocket(headers: &HeaderMap) -> bool {
    headers.get(UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// The app is addressed as `localhost`, which is the only name that many dev servers answer to.
pub(super) fn inward(headers: &mut HeaderMap, site: &Site, port: u16) {
    remove(headers, &NOT_INWARD);
    let own = format!("localhost:{port}");
    for name in [ORIGIN, REFERER] {
        rebase(headers, name, &site.origin, &format!("http://{own}"));
    }
    headers.remove(HOST);
    headers.extend(HeaderValue::try_from(own).map(|own| (HOST, own)));
    let kept: Vec<_> = cookies(headers).filter(|pair| !is_reserved(pair)).collect();
    let kept = joined(&kept);
    headers.remove(COOKIE);
    headers.extend(kept.map(|line| (COOKIE, line)));
}

pub(super) fn outward(headers: &mut HeaderMap, site: &Site, port: u16) {
    remove(headers, &NOT_OUTWARD);
    for host in ["localhost", "127.0.0.1"] {
        rebase(headers, LOCATION, &format!("http://{host}:{port}"), &site.origin);
    }
    let kept: Vec<_> = headers.get_all(SET_COOKIE).iter().filter_map(confined).collect();
    headers.remove(SET_COOKIE);
    for line in kept {
        headers.append(SET_COOKIE, line);
    }
    // No shared cache may answer in place of the check of the pass.
    headers.append(CACHE_CONTROL, HeaderValue::from_static("private"));
    headers.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static("frame-ancestors 'self'"));
    for (name, value) in IMPOSED {
        headers.insert(name, HeaderValue::from_static(value));
    }
}

/// Also those of the connection, but for a WebSocket's handshake.
fn remove(headers: &mut HeaderMap, starts: &[&str]) {
    let is_meant = |name: &&HeaderName| {
        starts.iter().chain(&HOP_BY_HOP).any(|start| name.as_str().starts_with(start))
    };
    for name in headers.keys().filter(is_meant).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
    if is_websocket(headers) {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    } else {
        headers.remove(UPGRADE);
    }
}

/// Moves the address in a header from one origin to another.
fn rebase(headers: &mut HeaderMap, name: HeaderName, from: &str, to: &str) {
    let rest = headers.get(&name).and_then(|value| value.to_str().ok()?.strip_prefix(from));
    let rest = rest.filter(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']));
    if let Some(moved) = rest.and_then(|rest| HeaderValue::try_from(format!("{to}{rest}")).ok()) {
        headers.insert(name, moved);
    }
}

/// A `Set-Cookie` for the preview's host alone. `None` if its name is one of Drover's.
fn confined(line: &HeaderValue) -> Option<HeaderValue> {
    let mut pieces = pieces(line);
    let pair = pieces.next().filter(|pair| !is_reserved(pair))?;
    let attributes = pieces.filter(|it| !it.to_ascii_lowercase().starts_with(b"domain"));
    joined(&[pair].into_iter().chain(attributes).collect::<Vec<_>>())
}

/// A cookie without a name is sent as its bare value, which can then pass for a name.
fn is_reserved(pair: &[u8]) -> bool {
    let pair = String::from_utf8_lossy(pair).to_ascii_lowercase();
    pair.trim_start_matches(['=', ' ', '\t']).trim_start_matches("__host-").starts_with("drover_")
}

fn pieces(line: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    line.as_bytes().split(|byte| *byte == b';').map(<[u8]>::trim_ascii)
}

fn joined(pieces: &[&[u8]]) -> Option<HeaderValue> {
    HeaderValue::from_bytes(&pieces.join(&b"; "[..])).ok().filter(|line| !line.is_empty())
}
