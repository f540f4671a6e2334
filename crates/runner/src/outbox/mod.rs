//! Gets each write to the outside world there once, however the process or the service fails.
//!
//! A run only stores what it wants written. One keeper sends it, so a write that outlasts its run
//! or its process takes the same path as any other.

mod keeper;
mod mailbox;
mod send;

use std::sync::Arc;

use drover_connectors::Connectors;
use drover_protocol::{Effect, Topic};
use drover_store::Store;
use tokio::sync::{Notify, watch};

pub(crate) use self::mailbox::Mailbox;

#[derive(Clone)]
pub(crate) struct Outbox(Arc<Shared>);

struct Shared {
    store: Store,
    connectors: Connectors,
    /// The keeper has something new to look at.
    added: Notify,
    /// An effect may have left the waiting state.
    changed: watch::Sender<()>,
}

impl Outbox {
    pub(crate) fn new(store: Store, connectors: Connectors) -> Self {
        let (added, changed) = Default::default();
        Self(Arc::new(Shared { store, connectors, added, changed }))
    }

    pub(crate) fn connectors(&self) -> &Connectors {
        &self.0.connectors
    }

    /// For whoever has changed the stored effects.
    pub(crate) fn wake(&self) {
        self.0.added.notify_one();
        self.0.changed.send_replace(());
    }
}

/// Effects of one lane land in order, and one that is stuck holds up no other lane.
fn lane_of(effect: &Effect) -> String {
    match effect {
        Effect::Comment { topic, .. }
        | Effect::Review { topic, .. }
        | Effect::DismissReview { topic, .. }
        | Effect::ResolveThread { topic, .. }
        | Effect::UpdateIssue { topic, .. }
        | Effect::RequestReviewers { topic, .. } => lane_of_topic(topic),
        Effect::Message { service, channel, .. } => format!("{service}:{channel}"),
        Effect::Question { service, approval_id, .. } => format!("{service}:{approval_id}"),
        Effect::OpenPullRequest { service, repo, head, .. }
        | Effect::Push { service, repo, branch: head, .. } => format!("{service}:{repo}:{head}"),
        Effect::Check { service, key, .. } => format!("{service}:check:{key}"),
        Effect::Request { service, place, .. } => format!("{service}:{place}"),
    }
}

pub fn lane_of_topic(Topic { service, place, id, .. }: &Topic) -> String {
    format!("{service}:{}#{id}", place.to_ascii_lowercase())
}
