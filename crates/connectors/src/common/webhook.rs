//! The parts of a webhook that most services share.

use bytes::Bytes;
use drover_config::Secret;
use ring::digest::{SHA256, digest};
use serde::de::IgnoredAny;

use super::signature;
use crate::{Envelope, Refusal, Webhook};

const LONGEST_HEADER: usize = 100;

pub(crate) fn header<'a>(webhook: Webhook<'a>, name: &str) -> Option<&'a str> {
    let value = webhook.headers.get(name)?.to_str().ok();
    value.filter(|value| (1..=LONGEST_HEADER).contains(&value.len()))
}

/// Checks that the header `name` holds `sha256=` and the body's HMAC.
pub(crate) fn verify(secret: &Secret, webhook: Webhook<'_>, name: &str) -> Result<(), Refusal> {
    let signed = header(webhook, name).and_then(|value| value.strip_prefix("sha256="));
    let signed = signed.ok_or_else(|| Refusal::BadSignature(format!("it has no {name}")))?;
    if !signature::is_valid(secret, &[webhook.body], signed) {
        let cause = "its signature was not made with the webhook secret";
        return Err(Refusal::BadSignature(cause.into()));
    }
    Ok(())
}

/// From the headers that name the event and the delivery. Without the latter, the body names it.
pub(crate) fn envelope(webhook: Webhook<'_>, event: &str, id: &str) -> Result<Envelope, Refusal> {
    let missing = || Refusal::Malformed(format!("it has no {event}"));
    let event = header(webhook, event).ok_or_else(missing)?;
    // Some forges send a form unless they are told otherwise.
    let form =
        webhook.body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(webhook.body));
    let payload = match form.and_then(|mut fields| fields.next()) {
        Some((_, json)) => Bytes::from(json.into_owned()),
        None => webhook.body.clone(),
    };
    serde_json::from_slice::<IgnoredAny>(&payload)
        .map_err(|_| Refusal::Malformed("its body is not JSON".into()))?;
    let id = header(webhook, id).map(str::to_owned);
    let id = id.unwrap_or_else(|| hex::encode(digest(&SHA256, &payload)));
    Ok(Envelope { id, event: event.to_owned(), payload })
}
