//! The small writes to a pull request or an issue.

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Builtin, CallContext, ToolError};
use drover_protocol::{Effect, ToolResult};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kit, failed, text};

pub(super) struct CommentOnPr(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CommentArguments {
    /// Markdown.
    body: String,
    /// `owner/name`. Default: that of the event.
    repo: Option<String>,
    /// Of the pull request or issue. Default: that of the event.
    number: Option<u64>,
    /// The review thread to answer in, as `read_pr` gives it. Default: that of the event, if any.
    reply_to: Option<u64>,
}

#[async_trait]
impl Builtin for CommentOnPr {
    const NAME: &'static str = "comment_on_pr";
    const DESCRIPTION: &'static str =
        "Post a comment on a pull request or an issue, or reply in a review thread.";
    const RESUMABLE: bool = true;
    type Arguments = CommentArguments;

    async fn run(
        &self,
        CommentArguments { body, repo, number, reply_to }: CommentArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let draft = async {
            let target = self.0.target(repo, number).await?;
            let asked_in = self.0.duty.assignment.reply_to.clone().filter(|_| target.is_own);
            let reply_to = reply_to.map(|id| id.to_string()).or(asked_in);
            let body = text("body", self.0.with_links(body).await?)?;
            Ok(Effect::Comment { topic: target.topic, body, reply_to })
        };
        self.0.write(Self::NAME, context, draft).await
    }
}

pub(super) struct DismissReview(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct DismissArguments {
    /// As `read_pr` gives it.
    review_id: u64,
    reason: String,
    /// `owner/name`. Default: that of the event.
    repo: Option<String>,
    /// Default: the event's pull request.
    number: Option<u64>,
}

#[async_trait]
impl Builtin for DismissReview {
    const NAME: &'static str = "dismiss_review";
    const DESCRIPTION: &'static str =
        "Dismiss a review that approved a pull request or requested changes.";
    const RESUMABLE: bool = true;
    type Arguments = DismissArguments;

    async fn run(
        &self,
        DismissArguments { review_id, reason, repo, number }: DismissArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let draft = async {
            if !self.0.duty.bot.spec.allow_approvals {
                return Err(failed("This bot may not dismiss reviews: `allow_approvals` is off."));
            }
            let topic = self.0.target(repo, number).await?.topic;
            let (review_id, reason) = (review_id.to_string(), text("reason", reason)?);
            Ok(Effect::DismissReview { topic, review_id, reason })
        };
        self.0.write(Self::NAME, context, draft).await
    }
}

pub(super) struct RequestReviewers(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReviewersArguments {
    /// Accounts' names, or teams as `organisation/team`.
    reviewers: Vec<String>,
    /// `owner/name`. Default: that of the event.
    repo: Option<String>,
    /// Default: the event's pull request.
    number: Option<u64>,
}

#[async_trait]
impl Builtin for RequestReviewers {
    const NAME: &'static str = "request_reviewers";
    const DESCRIPTION: &'static str = "Ask people to review a pull request. `git log` and \
                                       `git blame` show who knows the code; leave out its author.";
    const RESUMABLE: bool = true;
    type Arguments = ReviewersArguments;

    async fn run(
        &self,
        ReviewersArguments { reviewers, repo, number }: ReviewersArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let draft = async {
            let names = reviewers.iter().map(|name| name.trim().trim_start_matches('@'));
            let reviewers: Vec<_> = names.filter(|it| !it.is_empty()).map(str::to_owned).collect();
            if reviewers.is_empty() {
                return Err(failed("`reviewers` names nobody."));
            }
            let topic = self.0.target(repo, number).await?.topic;
            Ok(Effect::RequestReviewers { topic, reviewers })
        };
        self.0.write(Self::NAME, context, draft).await
    }
}
