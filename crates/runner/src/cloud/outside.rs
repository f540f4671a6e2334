//! A server's dealings with forges and chats, which go on beside its runs and after them.

use std::sync::Arc;

use drover_connectors::{Connectors, ServiceError};
use drover_protocol::{AgentId, Effect};
use drover_store::{Bell, Fence, Sender, StoreError, Term};
use drover_workspace::{CloudError, Tokens};
use futures_util::FutureExt;

use super::CloudRunner;
use crate::outbox::{Mailbox, Outbox};
use crate::redact::Redactor;

impl CloudRunner {
    pub fn connectors(&self) -> &Connectors {
        &self.connectors
    }

    /// The same runner, which can store nothing once `fence` has been passed.
    #[must_use]
    pub fn fenced(&self, fence: impl Into<Fence>) -> Self {
        Self { store: self.store.fenced(fence), ..self.clone() }
    }

    /// Sends what is owed, by any process. It never returns, and can be dropped at any point.
    pub async fn keep_outbox(self, term: Term) {
        let keeper = self.fenced(term);
        let outbox = Outbox { store: keeper.store.clone(), connectors: self.connectors };
        tokio::join!(outbox.keep(), keeper.keep_reporting());
    }

    /// For whoever has changed the stored effects.
    pub fn wake_outbox(&self) {
        self.store.ring(Bell::EffectAdded);
        self.store.ring(Bell::EffectChanged);
    }

    pub fn transcript_url(&self, agent: &AgentId) -> String {
        format!("{}/agents/{agent}", self.base_url())
    }

    pub(super) fn base_url(&self) -> String {
        let settings = self.config().server();
        let own = || format!("http://{}", self.runner.address.unwrap_or(settings.listen));
        settings.public_url.clone().unwrap_or_else(own)
    }

    /// Says something of the server's own, outside any run. A sender uses each `key` once.
    pub async fn post(&self, sender: Sender, key: &str, effect: Effect) -> Result<(), StoreError> {
        self.mailbox(sender, false, Arc::default()).put(key, effect).await
    }

    pub(crate) fn mailbox(
        &self,
        sender: Sender,
        captured: bool,
        redactor: Arc<Redactor>,
    ) -> Mailbox {
        Mailbox { store: self.store().clone(), sender, captured, redactor }
    }
}

/// A forge's tokens expire, so one is asked for before each git command.
pub(super) fn git_tokens(connectors: Connectors) -> Arc<Tokens> {
    Arc::new(move |url: String| {
        let connectors = connectors.clone();
        let token = async move {
            let Some((_, forge, repo)) = connectors.forge_of(&url) else { return Ok(None) };
            forge.git_credential(&repo).await.map_err(|error| match error {
                ServiceError::Rejected { message: cause, .. } => {
                    CloudError::Repository { url, cause }
                }
                _ => CloudError::TokenDelayed { url, cause: error.to_string() },
            })
        };
        token.boxed()
    })
}
