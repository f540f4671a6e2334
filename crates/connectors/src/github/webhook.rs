//! Whether a request is GitHub's.

use bytes::Bytes;
use drover_config::Secret;
use ring::digest::{SHA256, digest};
use serde::de::IgnoredAny;

use crate::{Envelope, Refusal, Webhook, signature};

const LONGEST_HEADER: usize = 100;

pub(super) fn open(secret: Option<&Secret>, webhook: Webhook<'_>) -> Result<Envelope, Refusal> {
    let header = |name| {
        let value = webhook.headers.get(name)?.to_str().ok();
        value.filter(|value| (1..=LONGEST_HEADER).contains(&value.len()))
    };
    let refused = |cause: &str| Refusal::BadSignature(cause.to_owned());
    let secret =
        secret.ok_or_else(|| refused("[github] has no webhook secret to check it with"))?;
    let signed = header("x-hub-signature-256").and_then(|value| value.strip_prefix("sha256="));
    let signed = signed.ok_or_else(|| refused("it has no X-Hub-Signature-256"))?;
    if !signature::is_valid(secret, &[webhook.body], signed) {
        return Err(refused("its signature was not made with the webhook secret"));
    }

    let malformed = |cause: &str| Refusal::Malformed(cause.to_owned());
    let event = header("x-github-event").ok_or_else(|| malformed("it has no X-GitHub-Event"))?;
    // A repository's webhook sends a form unless it is told otherwise.
    let form =
        webhook.body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(webhook.body));
    let payload = match form.and_then(|mut fields| fields.next()) {
        Some((_, json)) => Bytes::from(json.into_owned()),
        None => webhook.body.clone(),
    };
    serde_json::from_slice::<IgnoredAny>(&payload)
        .map_err(|_| malformed("its body is not JSON"))?;
    let id = header("x-github-delivery").map(str::to_owned);
    let id = id.unwrap_or_else(|| hex::encode(digest(&SHA256, &payload)));
    Ok(Envelope { id, event: event.to_owned(), payload })
}
