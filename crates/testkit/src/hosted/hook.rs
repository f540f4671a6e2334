//! Webhooks, sent when the test says so.

use std::sync::Arc;

use serde_json::Value;

use super::{Hosted, Shared};
use crate::webhook::Signed;

#[derive(Clone)]
pub struct Hook {
    pub id: String,
    pub event: &'static str,
    pub payload: Value,
    shared: Arc<Shared>,
}

impl Hook {
    pub(super) fn new(shared: &Arc<Shared>, (event, payload): (&'static str, Value)) -> Self {
        let id = format!("00000000-0000-4000-8000-{:012}", shared.lock().next_id());
        Self { id, event, payload, shared: Arc::clone(shared) }
    }

    pub fn body(&self) -> Vec<u8> {
        self.payload.to_string().into_bytes()
    }

    pub fn signed(&self) -> Signed {
        self.signed_with(Hosted::WEBHOOK_SECRET)
    }

    /// As from a webhook that has this secret.
    pub fn signed_with(&self, secret: &str) -> Signed {
        let mut headers = self.shared.dialect.headers(self, secret);
        headers.push(("content-type", "application/json".into()));
        Signed::new(headers, self.body())
    }

    /// The reply's status, or zero if there was none.
    pub fn send(&self) -> u16 {
        let url = self.shared.lock().hook_url.clone();
        url.map_or(0, |url| self.signed().send(&url))
    }
}
