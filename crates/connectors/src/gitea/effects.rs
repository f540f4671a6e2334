//! Each effect's write, beside the search for an earlier try at it.

use drover_protocol::{Effect, Landed};

use super::checks::status_of;
use super::pulls::Proposal;
use super::repo::Repo;
use super::reviews::Review;
use crate::common::address::number;
use crate::{ServiceError, Write};

impl Repo<'_> {
    pub(super) async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        let tag = write.tag;
        match write.effect {
            Effect::Comment { topic, body, reply_to: None } => {
                self.comment(number(&topic.id)?, body, tag).await
            }
            Effect::Comment { topic, body, reply_to: Some(thread) } => {
                self.reply(number(&topic.id)?, number(thread)?, body, tag).await
            }
            Effect::Review { topic, commit, verdict, body, findings } => {
                let review = Review { commit, verdict: *verdict, body, findings };
                self.review(number(&topic.id)?, review, tag).await
            }
            Effect::DismissReview { topic, review_id, reason } => {
                self.dismiss(number(&topic.id)?, number(review_id)?, reason).await
            }
            Effect::ResolveThread { topic, thread_id } => {
                self.resolve(number(&topic.id)?, number(thread_id)?, tag).await
            }
            Effect::RequestReviewers { topic, reviewers } => {
                self.request_reviewers(number(&topic.id)?, reviewers).await
            }
            Effect::OpenPullRequest { head, base, title, body, draft, .. } => {
                let proposal = Proposal { head, base: base.as_deref(), title, body, draft: *draft };
                self.open(proposal, tag).await
            }
            Effect::Check { commit, name, state, summary, url, .. } => {
                self.show(commit, &status_of(name, *state, summary, url)).await
            }
            Effect::Push { .. } => Err(ServiceError::rejected("only git can push")),
            _ => Err(ServiceError::rejected("Gitea takes no such write")),
        }
    }

    pub(super) async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        let tag = write.tag;
        match write.effect {
            Effect::Comment { topic, reply_to: None, .. } => {
                self.find_comment(number(&topic.id)?, tag).await
            }
            Effect::Comment { topic, .. } | Effect::ResolveThread { topic, .. } => {
                self.find_reply(number(&topic.id)?, tag).await
            }
            Effect::Review { topic, .. } => self.find_review(number(&topic.id)?, tag).await,
            Effect::DismissReview { topic, review_id, .. } => {
                self.find_dismissal(number(&topic.id)?, number(review_id)?).await
            }
            Effect::RequestReviewers { topic, reviewers } => {
                self.find_request(number(&topic.id)?, reviewers, write.since).await
            }
            Effect::OpenPullRequest { .. } => self.find_pull(tag, write.since).await,
            Effect::Check { commit, name, state, summary, url, .. } => {
                self.find_status(commit, &status_of(name, *state, summary, url)).await
            }
            _ => Ok(None),
        }
    }
}
