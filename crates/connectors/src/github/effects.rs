//! Each effect's write, beside the search for an earlier try at it.

use drover_protocol::{Effect, Landed, Topic};

use super::checks::Check;
use super::client::Client;
use super::reviews::Conversation;
use super::{pulls, relay};
use crate::common::address::number;
use crate::common::relay::untraceable;
use crate::common::writes::{Proposal, Review};
use crate::{ServiceError, Write};

pub(super) async fn perform(client: &Client<'_>, write: Write<'_>) -> Result<Landed, ServiceError> {
    let tag = write.tag;
    match write.effect {
        Effect::Comment { topic, body, reply_to } => {
            let thread = reply_to.as_deref().map(number).transpose()?;
            conversation(client, topic)?.comment(body, thread, tag).await
        }
        Effect::Review { topic, commit, verdict, body, findings } => {
            let review = Review { commit, verdict: *verdict, body, findings };
            conversation(client, topic)?.review(review, tag).await
        }
        Effect::DismissReview { topic, review_id, reason } => {
            conversation(client, topic)?.dismiss(number(review_id)?, reason).await
        }
        Effect::ResolveThread { topic, thread_id } => {
            conversation(client, topic)?.resolve(number(thread_id)?).await
        }
        Effect::RequestReviewers { topic, reviewers } => {
            pulls::request_reviewers(client, number(&topic.id)?, reviewers).await
        }
        Effect::OpenPullRequest { head, base, title, body, draft, .. } => {
            let proposal = Proposal { head, base: base.as_deref(), title, body, draft: *draft };
            pulls::open(client, proposal, tag).await
        }
        Effect::Check { commit, name, key, state, summary, url, .. } => {
            Check { commit, name, key, state: *state, summary, url }.show(client).await
        }
        Effect::Request { method, path, body, .. } => {
            relay::write(client, method, path, body, tag).await
        }
        Effect::UpdateIssue { .. } => Err(ServiceError::rejected("only a tracker takes that")),
        Effect::Push { .. } => Err(ServiceError::rejected("only git can push")),
        Effect::Message { .. } | Effect::Question { .. } => {
            Err(ServiceError::rejected("GitHub has no channels to send a message to"))
        }
    }
}

pub(super) async fn find(
    client: &Client<'_>,
    write: Write<'_>,
) -> Result<Option<Landed>, ServiceError> {
    let tag = write.tag;
    match write.effect {
        Effect::Comment { topic, reply_to, .. } => {
            let thread = reply_to.as_deref().map(number).transpose()?;
            conversation(client, topic)?.find_comment(thread, tag).await
        }
        Effect::Review { topic, .. } => conversation(client, topic)?.find_review(tag).await,
        Effect::DismissReview { topic, review_id, .. } => {
            conversation(client, topic)?.find_dismissal(number(review_id)?).await
        }
        Effect::ResolveThread { topic, thread_id } => {
            conversation(client, topic)?.find_resolution(number(thread_id)?).await
        }
        Effect::RequestReviewers { topic, reviewers } => {
            pulls::find_request(client, number(&topic.id)?, reviewers, write.since).await
        }
        Effect::OpenPullRequest { head, .. } => pulls::find(client, head, tag).await,
        Effect::Check { commit, name, key, state, summary, url, .. } => {
            Check { commit, name, key, state: *state, summary, url }.find(client).await
        }
        Effect::Request { method, path, .. } => Err(untraceable("GitHub", method, path)),
        Effect::Message { .. }
        | Effect::Question { .. }
        | Effect::Push { .. }
        | Effect::UpdateIssue { .. } => Ok(None),
    }
}

pub(super) fn conversation<'a>(
    client: &'a Client<'a>,
    topic: &Topic,
) -> Result<Conversation<'a>, ServiceError> {
    Ok(Conversation { client, number: number(&topic.id)? })
}
