//! Comments and reviews.

use drover_protocol::{Finding, Landed, Verdict};
use http::Method;
use serde_json::{Value, json};

use super::SERVICE;
use super::repo::Repo;
use super::wire::{Post, User};
use crate::ServiceError;
use crate::common::mark;
use crate::common::rest::Rest;
use crate::common::text::{clip, tagged};
use crate::common::writes::Review;

impl Repo<'_> {
    pub(super) async fn comments(&self, number: u64) -> Result<Vec<Post>, ServiceError> {
        self.whole(&format!("/issues/{number}/comments")).await
    }

    /// With the requests for reviews, and any that the account has yet to submit.
    pub(super) async fn reviews(&self, number: u64) -> Result<Vec<Post>, ServiceError> {
        self.counted(&format!("/pulls/{number}/reviews"), |_| true).await
    }

    pub(super) async fn comments_of(
        &self,
        number: u64,
        review: &Post,
    ) -> Result<Vec<Post>, ServiceError> {
        if review.comments_count == 0 {
            return Ok(Vec::new());
        }
        let path = format!("/pulls/{number}/reviews/{}/comments", review.id);
        let mut comments: Vec<Post> = self.whole(&path).await?;
        comments.sort_by_key(|comment| comment.id);
        Ok(comments)
    }

    pub(super) async fn comment(
        &self,
        number: u64,
        body: &str,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        let (path, body) = (format!("/issues/{number}/comments"), tagged(body, tag, None));
        let comment = self.client.write(Method::POST, &path, json!({"body": body})).await?;
        Ok(landed("comment", &comment))
    }

    pub(super) async fn find_comment(
        &self,
        number: u64,
        tag: &str,
    ) -> Result<Option<Landed>, ServiceError> {
        let comments = self.comments(number).await?;
        Ok(comments.iter().find(|it| it.body().tag == Some(tag)).map(|it| landed("comment", it)))
    }

    pub(super) async fn review(
        &self,
        number: u64,
        review: Review<'_>,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        let comments: Vec<_> = review.findings.iter().map(|finding| inline(finding, tag)).collect();
        let request = |event: &str, body: &str| {
            let body = tagged(body, tag, None);
            json!({"commit_id": review.commit, "event": event, "body": body, "comments": comments})
        };
        let (event, note) = match review.verdict {
            Verdict::Comment => ("COMMENT", ""),
            Verdict::Approve => ("APPROVED", "an approval"),
            Verdict::RequestChanges => ("REQUEST_CHANGES", "a request for changes"),
        };
        match self.submit(number, request(event, review.body)).await {
            // Only its words tell this refusal from the others with the same status.
            Err(ServiceError::Rejected { message, .. }) if message.contains("your own pull") => {
                let body = format!(
                    "This would be {note}, but Gitea allows none on an account's own pull request.\n\n{}",
                    review.body
                );
                self.submit(number, request("COMMENT", &body)).await
            }
            other => other,
        }
    }

    pub(super) async fn find_review(
        &self,
        number: u64,
        tag: &str,
    ) -> Result<Option<Landed>, ServiceError> {
        let is_it = |it: &&Post| it.verdict().is_some() && it.body().tag == Some(tag);
        Ok(self.reviews(number).await?.iter().find(is_it).map(|it| landed("review", it)))
    }

    pub(super) async fn dismiss(
        &self,
        number: u64,
        review: u64,
        reason: &str,
    ) -> Result<Landed, ServiceError> {
        let path = format!("/pulls/{number}/reviews/{review}/dismissals");
        let request = json!({"message": clip(reason, 1_000)});
        Ok(unmarked(&self.client.write(Method::POST, &path, request).await?))
    }

    pub(super) async fn find_dismissal(
        &self,
        number: u64,
        review: u64,
    ) -> Result<Option<Landed>, ServiceError> {
        let review: Post = self.client.get(&format!("/pulls/{number}/reviews/{review}")).await?;
        Ok(review.dismissed.then(|| unmarked(&review)))
    }

    /// Gitea adds the comments one by one to the account's pending review, and then submits all
    /// that is in it. What a broken request left there would be posted twice, so that goes first.
    pub(super) async fn submit(&self, number: u64, request: Value) -> Result<Landed, ServiceError> {
        let path = format!("/pulls/{number}/reviews");
        for pending in self.reviews(number).await?.iter().filter(|it| it.state == "PENDING") {
            if !self.is_own(pending).await? {
                continue;
            }
            let comments = self.comments_of(number, pending).await?;
            let is_persons = |it: &Post| !it.body.is_empty() && it.body().tag.is_none();
            if comments.iter().chain([pending]).any(is_persons) {
                let message = "the token's account has a review of its own pending there, which \
                               Gitea would publish too";
                return Err(ServiceError::rejected(message).with_help("Submit it, or delete it."));
            }
            self.client.change(Method::DELETE, &format!("{path}/{}", pending.id), None).await?;
        }
        Ok(landed("review", &self.client.write(Method::POST, &path, request).await?))
    }

    /// A site's administrator is shown everybody's pending reviews.
    async fn is_own(&self, review: &Post) -> Result<bool, ServiceError> {
        let account: User = self.client.succeed(&self.client.api().get("/user")).await?.json()?;
        Ok(review.is_by(&account.login))
    }
}

/// Gitea marks one line, so a finding about several names them.
fn inline(finding: &Finding, tag: &str) -> Value {
    let Finding { path, start_line, line, on_old_side, body, fingerprint } = finding;
    let range =
        start_line.filter(|start| start < line).map(|it| format!("Lines {it} to {line}:\n\n"));
    let body = tagged(&format!("{}{body}", range.unwrap_or_default()), tag, Some(fingerprint));
    let side = if *on_old_side { "old_position" } else { "new_position" };
    json!({"path": path, side: line, "body": body})
}

pub(super) fn landed(kind: &str, post: &Post) -> Landed {
    Landed { marks: vec![mark::of(SERVICE.name, kind, post.id)], ..unmarked(post) }
}

fn unmarked(post: &Post) -> Landed {
    Landed { id: post.id.to_string(), url: post.html_url.clone(), ..Landed::default() }
}
