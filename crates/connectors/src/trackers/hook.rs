//! What the trackers' webhooks and their activities have in common.

use std::collections::BTreeMap;

use drover_config::Secret;
use drover_protocol::{Activity, Place, Topic, TopicKind};
use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::{filled, text};
use crate::common::address::is_name;
use crate::common::webhook::header;
use crate::common::{mark, signature};
use crate::{Envelope, EventKind, Filter, Refusal, Webhook};

const LONGEST_NAME: usize = 100;

/// Something that happens to an issue, mostly at the hands of programs.
pub(super) const CHANGE: EventKind = EventKind {
    name: "",
    description: "",
    filters: &[Filter::Projects, Filter::Text],
    facts: &[],
    is_message: false,
    supersedes: false,
};

pub(super) const COMMENT: EventKind = EventKind {
    description: "Somebody comments on an issue",
    filters: &[Filter::Projects, Filter::Authors, Filter::Text],
    is_message: true,
    ..CHANGE
};

pub(super) const BY_PEOPLE: &[Filter] =
    &[Filter::Projects, Filter::Authors, Filter::Labels, Filter::Text];

/// Checks that the header holds the body's HMAC after `prefix`. It may hold several, with commas,
/// while a secret is being replaced.
pub(super) fn verified(
    secret: &Secret,
    webhook: Webhook<'_>,
    name: &str,
    prefix: &str,
) -> Result<Value, Refusal> {
    let signed = webhook.headers.get(name).and_then(|value| value.to_str().ok());
    let signed = signed.ok_or_else(|| Refusal::BadSignature(format!("it has no {name}")))?;
    let mut signatures = signed.split(',').take(8).filter_map(|it| it.trim().strip_prefix(prefix));
    if !signatures.any(|it| signature::is_valid(secret, &[webhook.body], it)) {
        let cause = "its signature was not made with the webhook secret";
        return Err(Refusal::BadSignature(cause.into()));
    }
    serde_json::from_slice(webhook.body)
        .map_err(|_| Refusal::Malformed("its body is not JSON".into()))
}

/// Without the header that names the delivery, its body does.
pub(super) fn envelope(webhook: Webhook<'_>, event: Option<&str>, id: &str) -> Envelope {
    let id = header(webhook, id).map(str::to_owned);
    Envelope {
        id: id.unwrap_or_else(|| hex::encode(digest(&SHA256, webhook.body))),
        event: event.filter(|it| it.len() <= LONGEST_NAME).unwrap_or("unnamed").to_owned(),
        payload: webhook.body.clone(),
    }
}

/// An id or a key that can stand in a path, and in Drover's own words.
pub(super) fn name(value: &Value, what: &str) -> Result<String, String> {
    let name = filled(value).filter(|name| is_safe(name));
    name.ok_or_else(|| format!("its payload has no usable {what}"))
}

pub(super) fn is_safe(name: &str) -> bool {
    name.len() <= LONGEST_NAME && is_name(name)
}

pub(super) fn place(id: &Value, name: &Value) -> Option<Place> {
    Some(Place { id: filled(id).filter(|id| is_safe(id))?, name: filled(name) })
}

pub(super) fn facts<const N: usize>(all: [(&str, &Value); N]) -> BTreeMap<String, String> {
    all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), filled(value)?))).collect()
}

pub(super) fn joined(parts: [&Value; 2]) -> String {
    parts.map(text).join("\n\n").trim().to_owned()
}

pub(super) fn mark(service: &str, comment_id: &str) -> String {
    mark::of(service, "comment", comment_id)
}

/// The issue that a delivery is about.
pub(super) struct Subject {
    pub service: &'static str,
    pub noun: &'static str,
    pub id: String,
    pub lasting_id: String,
    /// Absent until the service is asked.
    pub place: Option<Place>,
    pub url: Option<String>,
}

impl Subject {
    /// `news` tells it from all else that happens to the issue.
    pub(super) fn activity(self, kinds: &[&str], news: &str, did: &str) -> Activity {
        let Self { service, noun, id, lasting_id, place, url } = self;
        let within = place.as_ref().map(|place| place.id.clone()).unwrap_or_default();
        Activity {
            kinds: kinds.iter().map(|&kind| kind.to_owned()).collect(),
            key: format!("{service}:{lasting_id}:{news}"),
            summary: format!("{noun} {id} {did}"),
            topic: Some(Topic {
                service: service.to_owned(),
                kind: TopicKind::Issue,
                place: within,
                id,
            }),
            lasting_id: Some(lasting_id),
            place,
            url,
            ..Activity::default()
        }
    }

    pub(super) fn comment(self, id: String, text: String) -> Activity {
        let (kind, mark) = (format!("{}.comment", self.service), mark(self.service, &id));
        let activity = self.activity(&[&kind], &format!("comment:{id}"), "has a new comment");
        Activity { text, message_id: Some(id), marks: vec![mark], ..activity }
    }
}
