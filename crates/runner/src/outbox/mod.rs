//! Gets each write to the outside world there once, however the process or the service fails.
//!
//! A run only stores what it wants written. One keeper sends it, so a write that outlasts its run
//! or its process takes the same path as any other.

mod keeper;
mod mailbox;
mod permit;
mod send;

use drover_connectors::Connectors;
use drover_protocol::{Effect, Topic};
use drover_store::Store;

pub(crate) use self::mailbox::Mailbox;

/// The keeper's side, for one term.
#[derive(Clone)]
pub(crate) struct Outbox {
    /// Fenced by that term.
    pub(crate) store: Store,
    pub(crate) connectors: Connectors,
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
