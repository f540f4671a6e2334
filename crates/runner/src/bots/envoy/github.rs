//! The requests to GitHub's API that are effects which can be looked for after a crash.

use drover_connectors::github::SERVICE;
use drover_protocol::{Effect, Topic, TopicKind, Verdict};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::pulls::NewFinding;
use super::{Envoy, EnvoyError};

// A body with any other field is passed on as it is, so that none is lost.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewComment {
    body: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewReview {
    event: String,
    commit_id: Option<String>,
    #[serde(default)]
    body: String,
    #[serde(default)]
    comments: Vec<LineComment>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LineComment {
    path: String,
    line: u64,
    body: String,
    start_line: Option<u64>,
    side: Option<String>,
    start_side: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewReviewers {
    reviewers: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewPullRequest {
    head: String,
    base: String,
    title: String,
    #[serde(default)]
    body: String,
    #[serde(default)]
    draft: bool,
}

impl Envoy {
    /// A POST as one of those effects, if it is one.
    pub(super) async fn typed(
        &self,
        repo: &str,
        below: &[&str],
        body: &Value,
    ) -> Result<Option<Effect>, EnvoyError> {
        let topic = |kind, number: &str| self.topic_at(SERVICE.name, repo, kind, number);
        let pull_request = |number| topic(TopicKind::PullRequest, number);
        let comment = |topic, reply_to| {
            fit(body).map(|NewComment { body }| Effect::Comment { topic, body, reply_to })
        };
        Ok(match *below {
            ["issues", number, "comments"] => comment(topic(TopicKind::Issue, number), None),
            ["pulls", number, "comments", first, "replies"] => {
                comment(pull_request(number), Some(first.to_owned()))
            }
            ["pulls", number, "reviews"] => match fit(body) {
                Some(review) => self.review(pull_request(number), review).await?,
                None => None,
            },
            ["pulls", number, "requested_reviewers"] => {
                fit(body).map(|NewReviewers { reviewers }| Effect::RequestReviewers {
                    topic: pull_request(number),
                    reviewers,
                })
            }
            ["pulls"] => fit(body).filter(|it: &NewPullRequest| !it.head.contains(':')).map(|it| {
                let NewPullRequest { head, base, title, body, draft } = it;
                let (service, repo, base) = (SERVICE.name.to_owned(), repo.to_owned(), Some(base));
                Effect::OpenPullRequest { service, repo, head, base, title, body, draft }
            }),
            _ => None,
        })
    }

    async fn review(&self, topic: Topic, review: NewReview) -> Result<Option<Effect>, EnvoyError> {
        let verdict = match review.event.as_str() {
            "COMMENT" => Verdict::Comment,
            "APPROVE" => Verdict::Approve,
            "REQUEST_CHANGES" => Verdict::RequestChanges,
            _ => return Ok(None),
        };
        let findings = review.comments.into_iter().map(|it| {
            let LineComment { path, line, body, start_line, side, start_side } = it;
            let on_old_side = side.as_deref() == Some("LEFT");
            let is_one_sided = start_side.is_none_or(|it| (it == "LEFT") == on_old_side);
            is_one_sided.then_some(NewFinding { path, start_line, line, on_old_side, body })
        });
        let Some(findings) = findings.collect::<Option<Vec<_>>>() else { return Ok(None) };
        self.review_of(topic, review.commit_id, verdict, review.body, findings).await.map(Some)
    }
}

fn fit<T: DeserializeOwned>(body: &Value) -> Option<T> {
    T::deserialize(body).ok()
}
