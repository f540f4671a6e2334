//! Each effect's write, beside the search for an earlier try at it.

use drover_protocol::{Effect, Landed};
use http::Method;
use serde_json::Value;

use super::SERVICE;
use super::checks::status_of;
use super::repo::Repo;
use crate::common::address::number;
use crate::common::mark;
use crate::common::relay::{method_named, relayed, segments, untraceable};
use crate::common::rest::{Rest, data};
use crate::common::text::{tagged, untagged};
use crate::common::writes::{Proposal, Review};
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
            Effect::Request { method, path, body, .. } => {
                self.relay(method, path, body.clone(), tag).await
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
            Effect::Request { method, path, .. } => Err(untraceable("Gitea", method, path)),
            _ => Ok(None),
        }
    }

    /// A request that a bot's code has worded. `path` begins below the repository.
    async fn relay(
        &self,
        method: &str,
        path: &str,
        mut body: Value,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        let method = method_named(method)?;
        let parts = segments(path);
        // The token's account may be a person's, and only the tag tells our words from theirs.
        if let (["issues" | "pulls", ..], Some(Value::String(text))) =
            (&parts[..], body.get_mut("body"))
        {
            *text = tagged(untagged(text).text, tag, None);
        }
        let (is_new, body) = (method == Method::POST, Some(body).filter(|it| !it.is_null()));
        let reply = data(&self.client.change(method, path, body).await?);
        let id = reply["id"].as_u64();
        let made = |kind| id.filter(|_| is_new).map(|id| mark::of(SERVICE.name, kind, id));
        let mark = match parts[..] {
            ["issues", _, "comments"] => made("comment"),
            ["pulls", _, "reviews"] => made("review"),
            ["contents", ..] => reply["commit"]["sha"].as_str().map(mark::commit),
            _ => None,
        };
        Ok(relayed(reply, "/html_url", mark))
    }
}
