//! Whether a request is GitLab's.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_config::Secret;
use jiff::Timestamp;
use ring::hmac;

use crate::common::signature;
use crate::common::webhook::{envelope, header};
use crate::replay::Unsigned;
use crate::{Envelope, Refusal, Webhook};

/// What the signing tokens that GitLab makes begin with.
const SIGNING: &str = "whsec_";
const MOST_SECONDS_OFF: u64 = 300;

pub(super) fn open(secret: &Secret, webhook: Webhook<'_>) -> Result<Envelope, Refusal> {
    // A retry repeats either id. `X-Gitlab-Event-UUID` is shared by events that cause one another.
    let (checked, id) = match secret.expose().strip_prefix(SIGNING) {
        Some(key) => (check_signature(key, webhook), "webhook-id"),
        None => (check_token(secret, webhook), "Idempotency-Key"),
    };
    checked.map_err(|cause| Refusal::BadSignature(cause.to_owned()))?;
    envelope(webhook, "X-Gitlab-Event", id)
}

/// What GitLab sends, for a replay.
pub(super) fn headers(secret: &Secret, webhook: &Unsigned<'_>) -> Vec<(&'static str, String)> {
    let Unsigned { event, id, body } = *webhook;
    let mut headers = vec![("X-Gitlab-Event", event.into()), ("Idempotency-Key", id.into())];
    let Some(key) = secret.expose().strip_prefix(SIGNING).and_then(signing_key) else {
        headers.push(("X-Gitlab-Token", secret.expose().into()));
        return headers;
    };
    let time = Timestamp::now().as_second().to_string();
    let tag = BASE64_STANDARD.encode(hmac::sign(&key, &signed_part(id, &time, body)));
    headers.push(("webhook-signature", format!("v1,{tag}")));
    headers.extend([("webhook-id", id.into()), ("webhook-timestamp", time)]);
    headers
}

fn signing_key(encoded: &str) -> Option<hmac::Key> {
    let key = BASE64_STANDARD.decode(encoded).ok().filter(|key| !key.is_empty())?;
    Some(hmac::Key::new(hmac::HMAC_SHA256, &key))
}

fn signed_part(id: &str, time: &str, body: &[u8]) -> Vec<u8> {
    [format!("{id}.{time}.").as_bytes(), body].concat()
}

fn check_token(secret: &Secret, webhook: Webhook<'_>) -> Result<(), &'static str> {
    let sent = webhook.headers.get("x-gitlab-token").ok_or("it has no X-Gitlab-Token")?;
    // To compare their HMACs takes the same time wherever the two differ.
    let expected = signature::sign(secret, secret.expose().as_bytes());
    let is_right = signature::is_valid(secret, &[sent.as_bytes()], &expected);
    is_right.then_some(()).ok_or("its X-Gitlab-Token is not the webhook secret")
}

/// As the Standard Webhooks specification has it.
fn check_signature(key: &str, webhook: Webhook<'_>) -> Result<(), &'static str> {
    let key = signing_key(key).ok_or("the signing token is damaged")?;
    let signatures = webhook.headers.get("webhook-signature").and_then(|it| it.to_str().ok());
    let (Some(id), Some(time), Some(signatures)) =
        (header(webhook, "webhook-id"), header(webhook, "webhook-timestamp"), signatures)
    else {
        return Err("it is not signed, although the webhook secret is a signing token");
    };
    let signed = signed_part(id, time, webhook.body);
    let mut tags = signatures.split(' ').filter_map(|it| it.strip_prefix("v1,"));
    let is_valid = |tag: Vec<u8>| hmac::verify(&key, &signed, &tag).is_ok();
    if !tags.any(|tag| BASE64_STANDARD.decode(tag).is_ok_and(is_valid)) {
        return Err("its signature was not made with the signing token");
    }
    let now = Timestamp::now().as_second();
    let is_fresh = time.parse().is_ok_and(|time| now.abs_diff(time) <= MOST_SECONDS_OFF);
    is_fresh.then_some(()).ok_or("it was signed over five minutes from now, by this server's clock")
}
