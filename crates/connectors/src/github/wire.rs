//! GitHub's objects, as far as Drover reads them. Its editions differ, so most fields may be absent.

use drover_protocol::PullRequest;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::common::text::{Tagged, untagged};

#[derive(Deserialize)]
pub(super) struct Id {
    pub id: u64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub login: String,
    pub id: u64,
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Repository {
    pub id: u64,
    pub full_name: String,
    pub default_branch: String,
    pub fork: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub name: String,
}

#[derive(Deserialize)]
#[serde(default)]
pub(super) struct Side {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    /// Null for a fork that was deleted.
    pub repo: Option<Repository>,
}

impl Default for Side {
    fn default() -> Self {
        Self { branch: String::new(), sha: String::new(), repo: Some(Repository::default()) }
    }
}

/// An issue or a pull request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Item {
    pub number: u64,
    pub html_url: String,
    pub title: String,
    pub body: Option<String>,
    pub user: Option<User>,
    pub author_association: Option<String>,
    pub state: Option<String>,
    pub draft: Option<bool>,
    pub labels: Vec<Named>,
    pub head: Side,
    pub base: Side,
    pub merged: Option<bool>,
    pub merged_at: Option<Timestamp>,
    pub merge_commit_sha: Option<String>,
    pub updated_at: Option<Timestamp>,
    /// Set on an issue that is a pull request.
    pub pull_request: Option<IgnoredAny>,
    pub requested_reviewers: Vec<Option<User>>,
    pub requested_teams: Vec<Slug>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Slug {
    pub slug: String,
}

impl Item {
    pub(super) fn body(&self) -> Tagged<'_> {
        untagged(self.body.as_deref().unwrap_or_default())
    }

    pub(super) fn is_open(&self) -> bool {
        self.state.as_deref() != Some("closed")
    }

    pub(super) fn is_merged(&self) -> bool {
        self.merged == Some(true) || self.merged_at.is_some()
    }

    pub(super) fn is_draft(&self) -> bool {
        self.draft == Some(true)
    }

    /// `None` for an issue, which has no head even if it stands for a pull request.
    pub(super) fn pull_request(&self, repo: &str) -> Option<PullRequest> {
        let is_from_fork = self.head.repo.as_ref().is_none_or(|source| match &*source.full_name {
            "" => source.fork,
            name => !name.eq_ignore_ascii_case(repo),
        });
        (!self.head.sha.is_empty()).then(|| PullRequest {
            number: self.number,
            url: self.html_url.clone(),
            title: self.title.clone(),
            body: self.body().text.to_owned(),
            author: login(self.user.as_ref()).to_owned(),
            base_branch: self.base.branch.clone(),
            head_branch: self.head.branch.clone(),
            head_commit: self.head.sha.clone(),
            // Before the merge it names a trial.
            merge_commit: self.merge_commit_sha.clone().filter(|_| self.is_merged()),
            is_open: self.is_open(),
            is_draft: self.is_draft(),
            is_from_fork,
        })
    }
}

/// A comment, a review, or a comment of a review.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Post {
    pub id: u64,
    pub html_url: Option<String>,
    pub body: Option<String>,
    pub user: Option<User>,
    pub author_association: Option<String>,
    pub created_at: Option<Timestamp>,
    pub submitted_at: Option<Timestamp>,
    pub state: Option<String>,
    pub pull_request_review_id: Option<u64>,
    pub in_reply_to_id: Option<u64>,
    pub path: String,
    pub line: Option<u64>,
    pub diff_hunk: String,
}

impl Post {
    pub(super) fn body(&self) -> Tagged<'_> {
        untagged(self.body.as_deref().unwrap_or_default())
    }

    pub(super) fn at(&self) -> Timestamp {
        self.submitted_at.or(self.created_at).unwrap_or_default()
    }

    /// The id of the first comment of its thread.
    pub(super) fn thread(&self) -> u64 {
        self.in_reply_to_id.unwrap_or(self.id)
    }

    /// The API spells it in capitals, and webhooks do not.
    pub(super) fn state(&self) -> Option<String> {
        self.state.as_deref().map(str::to_ascii_lowercase)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct File {
    pub filename: String,
    pub previous_filename: Option<String>,
    pub patch: Option<String>,
}

/// Of a check or of a workflow.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Run {
    pub id: u64,
    pub name: Option<String>,
    pub html_url: Option<String>,
    pub external_id: Option<String>,
    pub head_sha: String,
    pub head_branch: Option<String>,
    pub head_repository: Option<Repository>,
    pub check_suite: Option<Suite>,
    pub pull_requests: Option<Vec<Option<Item>>>,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    pub completed_at: Option<Timestamp>,
    pub run_attempt: Option<u64>,
    pub output: Output,
    pub app: Option<Slug>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Suite {
    pub head_branch: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Output {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub text: Option<String>,
}

impl Output {
    pub(super) fn joined(&self) -> String {
        let parts = [&self.title, &self.summary, &self.text].into_iter().flatten();
        parts.map(String::as_str).collect::<Vec<_>>().join("\n\n")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub id: u64,
    pub context: String,
    pub state: String,
    pub description: Option<String>,
    pub target_url: Option<String>,
}

/// GitHub shows the work of a deleted account under this name.
pub(super) fn login(user: Option<&User>) -> &str {
    user.map_or("ghost", |user| &user.login)
}
