//! Comments, reviews and the threads of reviews.

use std::collections::HashMap;

use drover_protocol::{Finding, Landed, Verdict};
use http::Method;
use serde_json::{Value, json};

use super::client::Client;
use super::mark;
use super::wire::Post;
use crate::ServiceError;
use crate::common::http::Intent;
use crate::common::rest::Rest;
use crate::common::text::{clip, tagged};
use crate::common::writes::Review;

const THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      nodes { id isResolved comments(first: 1) { nodes { fullDatabaseId } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";
const RESOLVE: &str = "mutation($thread: ID!) {
  resolveReviewThread(input: {threadId: $thread}) { thread { isResolved } }
}";
const MOST_PAGES: usize = 100;

/// One pull request or issue.
pub(super) struct Conversation<'a> {
    pub client: &'a Client<'a>,
    pub number: u64,
}

/// What only GraphQL knows of a thread.
pub(super) struct ThreadState {
    node: String,
    pub is_resolved: bool,
}

impl Conversation<'_> {
    pub(super) async fn comments(&self) -> Result<Vec<Post>, ServiceError> {
        self.client.list(&format!("/issues/{}/comments", self.number)).await
    }

    /// Without those that their authors have yet to submit.
    pub(super) async fn reviews(&self) -> Result<Vec<Post>, ServiceError> {
        let mut reviews: Vec<Post> = self.client.list(&self.path("/reviews")).await?;
        reviews.retain(|review| review.state().as_deref() != Some("pending"));
        Ok(reviews)
    }

    pub(super) async fn review_comments(&self) -> Result<Vec<Post>, ServiceError> {
        self.client.list(&self.path("/comments")).await
    }

    pub(super) async fn comment(
        &self,
        body: &str,
        thread: Option<u64>,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        let path = match thread {
            Some(first) => self.path(&format!("/comments/{first}/replies")),
            None => format!("/issues/{}/comments", self.number),
        };
        let request = json!({"body": tagged(body, tag, None)});
        Ok(landed_comment(&self.client.write(Method::POST, &path, request).await?, thread))
    }

    pub(super) async fn find_comment(
        &self,
        thread: Option<u64>,
        tag: &str,
    ) -> Result<Option<Landed>, ServiceError> {
        let all =
            if thread.is_some() { self.review_comments().await? } else { self.comments().await? };
        Ok(with_tag(&all, tag).map(|comment| landed_comment(comment, thread)))
    }

    pub(super) async fn review(
        &self,
        review: Review<'_>,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        let (event, note) = match review.verdict {
            Verdict::Comment => return self.submit(&review, "COMMENT", tag).await,
            Verdict::Approve => ("APPROVE", "an approval"),
            Verdict::RequestChanges => ("REQUEST_CHANGES", "a request for changes"),
        };
        match self.submit(&review, event, tag).await {
            // Only its words tell this refusal from the others with the same status.
            Err(ServiceError::Rejected { message, .. })
                if message.contains("your own pull request") =>
            {
                let body = format!(
                    "This would be {note}, but GitHub allows none on an account's own pull request.\n\n{}",
                    review.body
                );
                self.submit(&Review { body: &body, ..review }, "COMMENT", tag).await
            }
            other => other,
        }
    }

    pub(super) async fn find_review(&self, tag: &str) -> Result<Option<Landed>, ServiceError> {
        Ok(with_tag(&self.reviews().await?, tag).map(landed_review))
    }

    pub(super) async fn dismiss(&self, review: u64, reason: &str) -> Result<Landed, ServiceError> {
        let request = json!({"message": clip(reason, 1_000), "event": "DISMISS"});
        let path = self.path(&format!("/reviews/{review}/dismissals"));
        Ok(landed(&self.client.write(Method::PUT, &path, request).await?, Vec::new()))
    }

    pub(super) async fn find_dismissal(&self, review: u64) -> Result<Option<Landed>, ServiceError> {
        let review: Post = self.client.get(&self.path(&format!("/reviews/{review}"))).await?;
        Ok((review.state().as_deref() == Some("dismissed")).then(|| landed(&review, Vec::new())))
    }

    pub(super) async fn resolve(&self, first: u64) -> Result<Landed, ServiceError> {
        let missing =
            || ServiceError::rejected(format!("no review thread begins with comment {first}"));
        let thread = self.thread_states().await?.remove(&first).ok_or_else(missing)?;
        if !thread.is_resolved {
            self.client.graphql(RESOLVE, json!({"thread": thread.node}), Intent::Write).await?;
        }
        Ok(landed_resolution(first))
    }

    pub(super) async fn find_resolution(&self, first: u64) -> Result<Option<Landed>, ServiceError> {
        let is_resolved = self.thread_states().await?.get(&first).is_some_and(|it| it.is_resolved);
        Ok(is_resolved.then(|| landed_resolution(first)))
    }

    /// By the id of each thread's first comment.
    pub(super) async fn thread_states(&self) -> Result<HashMap<u64, ThreadState>, ServiceError> {
        let (owner, name) = self.client.repo.and_then(|it| it.split_once('/')).unwrap_or_default();
        let mut variables = json!({"owner": owner, "name": name, "number": self.number});
        let mut all = HashMap::new();
        for _ in 0..MOST_PAGES {
            let data = self.client.graphql(THREADS, variables.clone(), Intent::Read).await?;
            let page = &data["repository"]["pullRequest"]["reviewThreads"];
            all.extend(page["nodes"].as_array().into_iter().flatten().filter_map(thread_state));
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            variables["after"] = page["pageInfo"]["endCursor"].clone();
        }
        Ok(all)
    }

    async fn submit(
        &self,
        review: &Review<'_>,
        event: &str,
        tag: &str,
    ) -> Result<Landed, ServiceError> {
        let comments: Vec<_> = review.findings.iter().map(|finding| inline(finding, tag)).collect();
        let request = json!({
            "commit_id": review.commit,
            "event": event,
            "body": tagged(review.body, tag, None),
            "comments": comments,
        });
        Ok(landed_review(&self.client.write(Method::POST, &self.path("/reviews"), request).await?))
    }

    fn path(&self, rest: &str) -> String {
        format!("/pulls/{}{rest}", self.number)
    }
}

fn inline(finding: &Finding, tag: &str) -> Value {
    let side = if finding.on_old_side { "LEFT" } else { "RIGHT" };
    let body = tagged(&finding.body, tag, Some(&finding.fingerprint));
    let mut comment =
        json!({"path": finding.path, "line": finding.line, "side": side, "body": body});
    if let Some(start) = finding.start_line.filter(|start| *start < finding.line) {
        comment["start_line"] = start.into();
        comment["start_side"] = side.into();
    }
    comment
}

fn thread_state(node: &Value) -> Option<(u64, ThreadState)> {
    let first = node["comments"]["nodes"][0]["fullDatabaseId"].as_str()?.parse().ok()?;
    let is_resolved = node["isResolved"] == true;
    Some((first, ThreadState { node: node["id"].as_str()?.to_owned(), is_resolved }))
}

/// The oldest: a tag can be copied only once it has been written.
fn with_tag<'a>(posts: &'a [Post], tag: &str) -> Option<&'a Post> {
    posts.iter().find(|post| post.body().tag == Some(tag))
}

fn landed_comment(comment: &Post, thread: Option<u64>) -> Landed {
    let own = if thread.is_some() { mark::review_comment } else { mark::comment };
    let review = comment.pull_request_review_id.map(mark::review);
    landed(comment, [own(comment.id)].into_iter().chain(review).collect())
}

fn landed_review(review: &Post) -> Landed {
    landed(review, vec![mark::review(review.id)])
}

fn landed_resolution(first: u64) -> Landed {
    Landed { id: first.to_string(), marks: vec![mark::resolution(first)], ..Landed::default() }
}

fn landed(post: &Post, marks: Vec<String>) -> Landed {
    Landed { id: post.id.to_string(), url: post.html_url.clone(), marks, reply: None }
}
