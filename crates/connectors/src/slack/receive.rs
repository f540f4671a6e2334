//! Checks that a request is Slack's, and makes an envelope of it.

use drover_config::Secret;
use jiff::Timestamp;
use serde_json::Value;

use super::message::text_at;
use crate::common::signature;
use crate::{Arrival, Envelope, Refusal, Webhook};

/// Slack signs each retry anew, so an older signature is a replay.
const WINDOW_SECONDS: u64 = 5 * 60;

pub(super) fn verify(secret: &Secret, webhook: Webhook<'_>, now: Timestamp) -> Result<(), Refusal> {
    let header = |name: &str| {
        let value = webhook.headers.get(name).and_then(|value| value.to_str().ok());
        value.ok_or_else(|| Refusal::BadSignature(format!("the header {name} is missing")))
    };
    let (signed_at, given) = (header("x-slack-request-timestamp")?, header("x-slack-signature")?);
    let signed = [b"v0:", signed_at.as_bytes(), b":", webhook.body];
    if !given.strip_prefix("v0=").is_some_and(|hex| signature::is_valid(secret, &signed, hex)) {
        return Err(Refusal::BadSignature("the signature does not match".into()));
    }
    if !signed_at.parse().is_ok_and(|at| now.as_second().abs_diff(at) <= WINDOW_SECONDS) {
        let cause = "it was signed over five minutes from now, by this machine's clock";
        return Err(Refusal::BadSignature(cause.into()));
    }
    Ok(())
}

/// An event is JSON. A button press is a form, with the JSON in one field.
pub(super) fn arrival(body: &[u8]) -> Result<Arrival, Refusal> {
    let field = |name| url::form_urlencoded::parse(body).find(|(key, _)| key == name);
    let payload = if body.trim_ascii_start().starts_with(b"{") {
        serde_json::from_slice(body)
    } else if let Some((_, json)) = field("payload") {
        serde_json::from_str(&json)
    } else if field("ssl_check").is_some() {
        return Ok(Arrival::Handshake(String::new()));
    } else {
        return Err(Refusal::Malformed("it is neither an event nor a button press".into()));
    };
    let payload: Value =
        payload.map_err(|error| Refusal::Malformed(format!("it is not JSON: {error}")))?;
    if payload["type"] == "url_verification" {
        return Ok(Arrival::Handshake(text_at(&payload, "/challenge").unwrap_or_default().into()));
    }
    Ok(Arrival::Delivery(envelope(payload)))
}

pub(super) fn envelope(mut payload: Value) -> Envelope {
    // People can read stored deliveries, and these two are credentials.
    if let Some(fields) = payload.as_object_mut() {
        fields.retain(|name, _| name != "token" && name != "response_url");
    }
    let json = payload.to_string();
    let digest = || hex::encode(ring::digest::digest(&ring::digest::SHA256, json.as_bytes()));
    let event = text_at(&payload, "/event/type").or_else(|| text_at(&payload, "/type"));
    Envelope {
        id: text_at(&payload, "/event_id").map_or_else(digest, str::to_owned),
        event: event.unwrap_or("unknown").to_owned(),
        payload: json.into(),
    }
}
