//! Review threads, and what was said before a comment.
//!
//! The API knows no threads. Gitea's pages show the comments on one line together, so a thread is
//! those, and a reply is a review with one more of them.

use drover_protocol::{Activity, Landed, Topic, TopicKind};
use serde_json::json;

use super::repo::Repo;
use super::reviews::landed;
use super::wire::{Item, Post, login};
use crate::common::address::number;
use crate::common::api::optional;
use crate::common::background::{issue_opening, thread_opening, told};
use crate::common::news::is;
use crate::common::rest::Rest;
use crate::common::text::tagged;
use crate::{Background, ServiceError};

/// The API cannot resolve a thread. A reply whose fingerprint is this and its id stands for that.
const RESOLVED: &str = "resolved";
const RESOLUTION: &str = "This no longer applies.";

pub(super) struct Thread {
    pub first: Post,
    replies: Vec<Post>,
}

impl Thread {
    pub(super) fn comments(&self) -> impl Iterator<Item = &Post> {
        [&self.first].into_iter().chain(&self.replies)
    }

    pub(super) fn line(&self) -> Option<u64> {
        Some(self.first.position).filter(|line| *line > 0)
    }

    pub(super) fn is_resolved(&self, account: &str) -> bool {
        let says_so = |it: &Post| it.is_by(account) && it.body().fingerprint.is_some();
        self.first.resolver.is_some() || self.replies.iter().any(says_so)
    }

    fn is_where(&self, comment: &Post) -> bool {
        let Post { path, position, original_position, .. } = &self.first;
        (path, position, original_position)
            == (&comment.path, &comment.position, &comment.original_position)
    }
}

impl Repo<'_> {
    pub(super) async fn threads(&self, number: u64) -> Result<Vec<Thread>, ServiceError> {
        let mut comments = Vec::new();
        for review in self.reviews(number).await?.iter().filter(|it| it.verdict().is_some()) {
            comments.extend(self.comments_of(number, review).await?);
        }
        comments.sort_by_key(|comment| comment.id);
        let mut threads: Vec<Thread> = Vec::new();
        for comment in comments {
            let joined = match comment.body().fingerprint {
                // Two findings on one line stay two, and each resolution names its own.
                Some(fingerprint) => {
                    let first = fingerprint.strip_prefix(RESOLVED).and_then(|id| id.parse().ok());
                    threads.iter_mut().find(|thread| Some(thread.first.id) == first)
                }
                None => threads.iter_mut().rfind(|thread| thread.is_where(&comment)),
            };
            match joined {
                Some(thread) => thread.replies.push(comment),
                None => threads.push(Thread { first: comment, replies: Vec::new() }),
            }
        }
        Ok(threads)
    }

    pub(super) async fn reply(
        &self,
        number: u64,
        first: u64,
        body: &str,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        self.add_to(number, first, tagged(body, tag, None)).await
    }

    pub(super) async fn resolve(
        &self,
        number: u64,
        first: u64,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        self.add_to(number, first, tagged(RESOLUTION, tag, Some(&format!("{RESOLVED}{first}"))))
            .await
    }

    pub(super) async fn find_reply(
        &self,
        number: u64,
        tag: &str,
    ) -> Result<Option<Landed>, ServiceError> {
        let threads = self.threads(number).await?;
        let reply = threads.iter().flat_map(Thread::comments).find(|it| it.body().tag == Some(tag));
        Ok(reply.map(|it| landed("review", &Post { id: it.pull_request_review_id, ..it.clone() })))
    }

    async fn add_to(&self, number: u64, first: u64, body: String) -> Result<Landed, ServiceError> {
        let thread = self.threads(number).await?.into_iter().find(|it| it.first.id == first);
        let missing =
            || ServiceError::rejected(format!("no review thread begins with comment {first}"));
        let Post { path, position, original_position, .. } = thread.ok_or_else(missing)?.first;
        let comment = json!({
            "path": path, "new_position": position, "old_position": original_position, "body": body,
        });
        self.submit(number, json!({"event": "COMMENT", "comments": [comment]})).await
    }

    /// `seen` is the id of the last top-level comment that the agent was shown.
    pub(super) async fn background(
        &self,
        topic: &Topic,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError> {
        let (item, own) =
            (number(&topic.id)?, activity.message_id.as_deref().map(number).transpose()?);
        let mut seen = seen.and_then(|id| id.parse::<u64>().ok());
        let (mut opening, mut earlier) = (None, Vec::new());
        if let Some(first) = &activity.reply_to {
            let threads = optional(self.threads(item).await)?.unwrap_or_default();
            if let Some(thread) = threads.iter().find(|it| it.first.id.to_string() == *first) {
                let Post { path, diff_hunk, .. } = &thread.first;
                opening = Some(thread_opening(path, thread.line(), diff_hunk));
                earlier.extend(thread.comments().cloned());
            }
        } else if is(activity, "pr_comment") || is(activity, "issue_comment") {
            if seen.is_none() && topic.kind == TopicKind::Issue {
                let issue: Option<Item> =
                    optional(self.client.get(&format!("/issues/{item}")).await)?;
                opening = issue.map(|it| issue_opening(login(&it.user), &it.title, it.body().text));
            }
            earlier = optional(self.comments(item).await)?.unwrap_or_default();
            earlier.retain(|comment| Some(comment.id) > seen);
            seen = seen.max(own);
        }
        earlier.retain(|comment| own.is_none_or(|own| comment.id < own));
        let said: Vec<_> = earlier.iter().map(|it| (login(&it.user), it.body().text)).collect();
        Ok(told(opening, &said, activity, seen.map(|id| id.to_string())))
    }
}
