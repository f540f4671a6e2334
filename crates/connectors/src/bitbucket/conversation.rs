//! The comments, threads, verdicts and reviewers of a pull request.

use std::collections::HashMap;

use drover_protocol::Finding;
use http::Method;
use serde_json::{Value, json};

use super::NAME;
use super::repository::{Repository, values};
use super::wire::{Comment, Item, actor, short};
use crate::common::address::number;
use crate::common::api::status_in;
use crate::common::mark;
use crate::common::piecemeal::Conversation;
use crate::common::posts::Post;
use crate::common::rest::Rest;
use crate::common::text::tagged_without_html;
use crate::{ServiceError, Write};

pub(super) struct Pull<'a> {
    pub repository: Repository<'a>,
    pub number: u64,
}

impl Pull<'_> {
    pub(super) async fn item(&self) -> Result<Item, ServiceError> {
        self.repository.item(self.number).await
    }

    /// Bitbucket takes a comment or a verdict for whatever the head is by then.
    async fn is_at(&self, commit: &str) -> Result<bool, ServiceError> {
        Ok(self.item().await?.head().map(short) == Some(short(commit)))
    }

    async fn add(&self, request: Value) -> Result<Post, ServiceError> {
        let client = &self.repository.client;
        Ok(post(&client.write(Method::POST, &self.path("/comments"), request).await?))
    }

    async fn press(&self, rest: &str) -> Result<(), ServiceError> {
        match self.repository.client.change(Method::POST, &self.path(rest), None).await {
            // It has been done already.
            Err(refusal) if status_in(&refusal.to_string()) == Some(409) => Ok(()),
            other => other.map(drop),
        }
    }

    fn path(&self, rest: &str) -> String {
        format!("/pullrequests/{}{rest}", self.number)
    }
}

impl Conversation for Pull<'_> {
    const TITLE: &'static str = "Bitbucket";
    /// Whether the diff is still that of the commit.
    type Diff = bool;

    async fn posts(&self) -> Result<Vec<Post>, ServiceError> {
        let mut all: Vec<Comment> =
            values(&self.repository.client, &self.path("/comments")).await?;
        all.sort_by_key(|comment| comment.id);
        // A reply names only the comment that it answers, which may have been deleted since.
        let (mut threads, mut posts) = (HashMap::new(), Vec::new());
        for comment in all {
            let mut post = post(&comment);
            if let Some(thread) = comment.parent.and_then(|parent| threads.get(&parent.id)) {
                (post.thread, post.anchor, post.is_resolved) = Clone::clone(thread);
            }
            threads.insert(post.id, (post.thread.clone(), post.anchor.clone(), post.is_resolved));
            posts.extend((!comment.deleted && !comment.pending).then_some(post));
        }
        Ok(posts)
    }

    async fn say(&self, text: &str, tag: &str, thread: Option<&str>) -> Result<Post, ServiceError> {
        let mut request = json!({"content": {"raw": tagged_without_html(text, tag, None)}});
        if let Some(parent) = thread {
            request["parent"] = json!({"id": number(parent)?});
        }
        self.add(request).await
    }

    async fn diff(&self, commit: &str, _: Write<'_>) -> Result<bool, ServiceError> {
        self.is_at(commit).await
    }

    async fn place(
        &self,
        is_current: &bool,
        finding: &Finding,
        tag: &str,
    ) -> Result<Option<Post>, ServiceError> {
        if !is_current {
            return Ok(None);
        }
        let side = if finding.on_old_side { "from" } else { "to" };
        let mut inline = json!({"path": finding.path, side: finding.line});
        if let Some(start) = finding.start_line.filter(|start| *start < finding.line) {
            inline[format!("start_{side}")] = start.into();
        }
        let raw = tagged_without_html(&finding.body, tag, Some(&finding.fingerprint));
        self.add(json!({"content": {"raw": raw}, "inline": inline})).await.map(Some)
    }

    async fn judge(&self, commit: &str, approves: bool) -> Result<(), ServiceError> {
        if !self.is_at(commit).await? {
            return Err(ServiceError::rejected("the pull request has moved on from that commit"));
        }
        self.press(if approves { "/approve" } else { "/request-changes" }).await
    }

    async fn resolve(&self, thread: &str) -> Result<(), ServiceError> {
        self.press(&format!("/comments/{}/resolve", number(thread)?)).await
    }

    async fn request_reviewers(&self, names: &[&str]) -> Result<(), ServiceError> {
        let (uuids, item) = (self.repository.uuids(names).await?, self.item().await?);
        let mut all: Vec<_> = item.reviewers.iter().filter_map(|user| user.uuid.clone()).collect();
        let before = all.len();
        for (name, uuid) in names.iter().zip(uuids) {
            let uuid = uuid.ok_or_else(|| {
                ServiceError::rejected(format!("{name:?} is not just one member of the workspace"))
                    .with_help("Name the account by its nickname, or by its UUID in braces.")
            })?;
            if !all.contains(&uuid) {
                all.push(uuid);
            }
        }
        if all.len() == before {
            return Ok(());
        }
        // The request rewrites the pull request, so it repeats what is to stay.
        let request = json!({
            "title": item.title,
            "description": item.description.unwrap_or_default(),
            "draft": item.draft,
            "close_source_branch": item.close_source_branch,
            "reviewers": all.iter().map(|uuid| json!({"uuid": uuid})).collect::<Value>(),
        });
        self.repository.client.change(Method::PUT, &self.path(""), Some(request)).await.map(drop)
    }
}

/// As the first of a thread.
fn post(comment: &Comment) -> Post {
    Post {
        id: comment.id,
        thread: comment.id.to_string(),
        author: actor(comment.user.as_ref()),
        body: comment.content.text(),
        anchor: comment.inline.as_ref().map(|it| (it.path.clone(), it.to.or(it.from))),
        is_resolved: comment.resolution.is_some(),
        at: comment.created_on,
        url: comment.links.page(),
        mark: mark::of(NAME, "comment", comment.id),
    }
}
