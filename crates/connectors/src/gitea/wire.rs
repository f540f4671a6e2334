//! Gitea's objects, as far as Drover reads them. Go writes an empty list as null.

use drover_protocol::{Actor, PullRequest, Standing};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::common::text::{Tagged, untagged};

/// The account under which Actions work.
const ACTIONS_USER: i64 = -2;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub id: i64,
    pub login: String,
}

impl User {
    pub(super) fn actor(&self) -> Actor {
        let standing = if self.id == ACTIONS_USER { Standing::Bot } else { Standing::Unknown };
        Actor { id: self.id.to_string(), name: self.login.clone(), standing }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Repository {
    pub full_name: String,
    pub default_branch: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Side {
    /// The branch. `ref` stops naming it once it is deleted.
    pub label: String,
    pub sha: String,
    /// Null for a fork that was deleted.
    pub repo: Option<Repository>,
}

/// An issue or a pull request.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Item {
    pub number: u64,
    pub html_url: String,
    pub title: String,
    body: String,
    pub user: Option<User>,
    state: String,
    draft: bool,
    labels: Option<Vec<Named>>,
    pub head: Side,
    base: Side,
    merged: bool,
    merge_commit_sha: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// How many comments its reviews have.
    pub review_comments: u64,
    /// Set on an issue that is a pull request.
    pub pull_request: Option<IgnoredAny>,
}

impl Item {
    pub(super) fn body(&self) -> Tagged<'_> {
        untagged(&self.body)
    }

    pub(super) fn labels(&self) -> Vec<String> {
        self.labels.iter().flatten().map(|label| label.name.clone()).collect()
    }

    pub(super) fn is_from(&self, repo: &str) -> bool {
        self.head.repo.as_ref().is_some_and(|source| source.full_name.eq_ignore_ascii_case(repo))
    }

    /// `None` for an issue, which has no head even if it stands for a pull request.
    pub(super) fn pull_request(&self, repo: &str) -> Option<PullRequest> {
        (!self.head.sha.is_empty()).then(|| PullRequest {
            number: self.number,
            url: self.html_url.clone(),
            title: self.title.clone(),
            body: self.body().text.to_owned(),
            author: login(&self.user).to_owned(),
            base_branch: self.base.label.clone(),
            head_branch: self.head.label.clone(),
            head_commit: self.head.sha.clone(),
            merge_commit: self.merge_commit_sha.clone().filter(|_| self.merged),
            is_open: self.state != "closed",
            is_draft: self.draft,
            is_from_fork: !self.is_from(repo),
        })
    }
}

/// A comment, a review, a comment of a review, or an entry of a timeline.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Post {
    pub id: u64,
    pub html_url: Option<String>,
    pub body: String,
    pub user: Option<User>,
    #[serde(alias = "submitted_at")]
    pub created_at: Timestamp,
    pub updated_at: Timestamp,

    pub state: String,
    pub dismissed: bool,
    pub comments_count: u64,
    pub team: Option<Named>,

    pub pull_request_review_id: u64,
    pub path: String,
    /// The line in the new file, or else zero and the line in the old.
    pub position: u64,
    pub original_position: u64,
    pub diff_hunk: String,
    pub resolver: Option<User>,

    pub label: Option<Named>,
}

impl Post {
    pub(super) fn body(&self) -> Tagged<'_> {
        untagged(&self.body)
    }

    pub(super) fn is_by(&self, account: &str) -> bool {
        login(&self.user).eq_ignore_ascii_case(account)
    }

    /// `None` for a review that is yet to be submitted, and for a request for one.
    pub(super) fn verdict(&self) -> Option<&'static str> {
        match self.state.as_str() {
            "APPROVED" => Some("approved"),
            "REQUEST_CHANGES" => Some("changes_requested"),
            "COMMENT" => Some("commented"),
            _ => None,
        }
    }
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub id: u64,
    pub context: String,
    /// The API and webhooks differ.
    #[serde(alias = "state")]
    pub status: String,
    pub description: String,
    pub target_url: String,
}

impl Status {
    /// In GitHub's words. `None` until it has ended.
    pub(super) fn conclusion(&self) -> Option<&'static str> {
        match self.status.as_str() {
            "success" => Some("success"),
            // Actions have no other way to say so.
            "failure" if self.description == "Has been cancelled" => Some("cancelled"),
            "failure" | "error" => Some("failure"),
            "warning" => Some("neutral"),
            "skipped" => Some("skipped"),
            _ => None,
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.conclusion() == Some("failure")
    }
}

/// Gitea shows the work of a deleted account under this name.
pub(super) fn login(user: &Option<User>) -> &str {
    user.as_ref().map_or("Ghost", |user| &user.login)
}
