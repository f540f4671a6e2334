//! Webhooks, signed and sent when the test says so.

use std::sync::Arc;

use serde_json::{Value, json};

use super::GitHub;
use super::state::{News, Shared, now};
use crate::webhook::{Signed, sign};

#[derive(Clone)]
pub struct Hook {
    pub id: String,
    pub event: &'static str,
    pub payload: Value,
    shared: Arc<Shared>,
}

impl Hook {
    pub(super) fn new(shared: &Arc<Shared>, (event, payload): News) -> Self {
        let id = format!("00000000-0000-4000-8000-{:012}", shared.lock().next_id());
        Self { id, event, payload, shared: Arc::clone(shared) }
    }

    /// The same news, as another delivery.
    #[must_use]
    pub fn with_new_id(&self) -> Self {
        Self::new(&self.shared, (self.event, self.payload.clone()))
    }

    /// Of its pull request or issue.
    pub fn number(&self) -> u64 {
        let numbers = ["pull_request", "issue"].map(|key| self.payload[key]["number"].as_u64());
        numbers.into_iter().flatten().next().expect("a pull request or an issue")
    }

    pub fn body(&self) -> Vec<u8> {
        self.payload.to_string().into_bytes()
    }

    pub fn headers(&self) -> [(&'static str, String); 4] {
        self.headers_signed_with(GitHub::WEBHOOK_SECRET)
    }

    /// The reply's status, or zero if there was none. The try is listed among the deliveries.
    pub fn send(&self) -> u16 {
        let status = self.post(GitHub::WEBHOOK_SECRET);
        let mut state = self.shared.lock();
        let delivery = json!({
            "id": state.next_id(),
            "guid": self.id,
            "event": self.event,
            "delivered_at": now(),
            "status_code": status,
            "request": {"headers": {}, "payload": self.payload},
        });
        state.deliveries.push(delivery);
        status
    }

    /// As from somebody who does not know the secret.
    pub fn send_forged(&self) -> u16 {
        self.post("a guess")
    }

    fn headers_signed_with(&self, secret: &str) -> [(&'static str, String); 4] {
        [
            ("content-type", "application/json".into()),
            ("x-github-event", self.event.into()),
            ("x-github-delivery", self.id.clone()),
            ("x-hub-signature-256", format!("sha256={}", sign(secret, &self.body()))),
        ]
    }

    fn post(&self, secret: &str) -> u16 {
        let url = self.shared.lock().hook_url.clone();
        url.map_or(0, |url| Signed::new(self.headers_signed_with(secret), self.body()).send(&url))
    }
}
