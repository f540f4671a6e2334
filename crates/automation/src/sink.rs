//! Lets a connector bring in what no webhook does.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use drover_connectors::{Connector, Envelope, Sink};

use crate::automations::Inbox;

struct ServiceSink {
    inbox: Inbox,
    service: &'static str,
}

pub(crate) async fn listen(inbox: Inbox, connector: Arc<dyn Connector>) {
    connector.listen(&ServiceSink { inbox, service: connector.service().name }).await;
}

#[async_trait]
impl Sink for ServiceSink {
    async fn deliver(&self, envelope: Envelope) -> io::Result<()> {
        self.inbox.deliver(self.service, envelope).await.map(drop).map_err(io::Error::other)
    }

    async fn has(&self, envelope_id: &str) -> io::Result<bool> {
        let found = self.inbox.store().delivery_from(self.service, envelope_id).await;
        Ok(found.map_err(io::Error::other)?.is_some())
    }

    fn repos(&self) -> Vec<String> {
        self.inbox.index().repos(self.service)
    }

    async fn bookmark(&self, name: &str) -> io::Result<Option<String>> {
        self.inbox.store().bookmark(self.service, name).await.map_err(io::Error::other)
    }

    async fn set_bookmark(&self, name: &str, value: &str) -> io::Result<()> {
        let store = self.inbox.store();
        store.set_bookmark(self.service, name, Some(value)).await.map_err(io::Error::other)
    }
}
