//! The parts of GitLab's objects that are read. Its API and its webhooks name some differently.

use drover_protocol::{Actor, PullRequest, Standing};
use jiff::Timestamp;
use serde::Deserialize;

use crate::common::text::{Tagged, untagged};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    pub id: u64,
    pub username: String,
    /// Only a request for the account itself tells.
    pub bot: bool,
}

impl User {
    pub(super) fn actor(&self) -> Actor {
        let standing = if self.bot { Standing::Bot } else { Standing::Unknown };
        Actor { id: self.id.to_string(), name: self.username.clone(), standing }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Project {
    pub id: u64,
    pub path_with_namespace: String,
    pub web_url: String,
    /// An empty repository has none.
    pub default_branch: Option<String>,
    pub only_allow_merge_if_pipeline_succeeds: Option<bool>,
}

/// A merge request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Item {
    pub iid: u64,
    pub title: String,
    pub description: Option<String>,
    pub state: String,
    pub draft: bool,
    pub source_branch: String,
    pub target_branch: String,
    /// Absent once a fork has been deleted.
    pub source_project_id: Option<u64>,
    pub target_project_id: Option<u64>,
    pub merge_commit_sha: Option<String>,
    pub squash_commit_sha: Option<String>,
    pub labels: Vec<Label>,
    /// These are the API's.
    pub web_url: Option<String>,
    pub sha: Option<String>,
    pub author: Option<User>,
    pub reviewers: Option<Vec<User>>,
    pub diff_refs: Option<DiffRefs>,
    pub head_pipeline: Option<Pipeline>,
    /// These are a webhook's.
    pub url: Option<String>,
    pub last_commit: Option<Commit>,
    pub action: Option<String>,
    pub oldrev: Option<String>,
    /// In one of several formats.
    pub updated_at: Option<String>,
}

impl Item {
    pub(super) fn body(&self) -> Tagged<'_> {
        untagged(self.description.as_deref().unwrap_or_default())
    }

    pub(super) fn is_from_fork(&self) -> bool {
        self.source_project_id.is_none() || self.source_project_id != self.target_project_id
    }

    pub(super) fn pull_request(&self) -> Option<PullRequest> {
        let head = self.sha.as_ref().or(self.last_commit.as_ref().map(|commit| &commit.id));
        let head = head.filter(|head| !head.is_empty() && self.iid > 0)?;
        // A fast-forward makes no commit of its own.
        let merged = self.merge_commit_sha.as_ref().or(self.squash_commit_sha.as_ref());
        Some(PullRequest {
            number: self.iid,
            url: self.web_url.clone().or_else(|| self.url.clone()).unwrap_or_default(),
            title: self.title.clone(),
            body: self.body().text.to_owned(),
            author: self.author.as_ref().map(|it| it.username.clone()).unwrap_or_default(),
            base_branch: self.target_branch.clone(),
            head_branch: self.source_branch.clone(),
            head_commit: head.clone(),
            merge_commit: (self.state == "merged").then(|| merged.unwrap_or(head).clone()),
            is_open: matches!(self.state.as_str(), "opened" | "locked"),
            is_draft: self.draft,
            is_from_fork: self.is_from_fork(),
        })
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Label {
    Title(String),
    Whole { title: String },
}

pub(super) fn titles(labels: &[Label]) -> Vec<String> {
    labels.iter().map(|(Label::Title(title) | Label::Whole { title })| title.clone()).collect()
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct DiffRefs {
    pub base_sha: Option<String>,
    pub start_sha: Option<String>,
    pub head_sha: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Commit {
    pub id: String,
    pub message: String,
    pub parent_ids: Vec<String>,
    pub added: Vec<String>,
    pub modified: Vec<String>,
    pub removed: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct File {
    pub old_path: String,
    pub new_path: String,
    pub diff: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Discussion {
    pub id: String,
    pub notes: Vec<Note>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Note {
    pub id: u64,
    pub body: String,
    pub author: User,
    pub created_at: Timestamp,
    /// GitLab's own record of something that was done.
    pub system: bool,
    /// Only members may see it.
    pub internal: Option<bool>,
    pub resolved: Option<bool>,
    pub position: Option<Position>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Position {
    pub new_path: Option<String>,
    pub new_line: Option<u64>,
    pub old_line: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pipeline {
    pub id: u64,
    pub sha: String,
    pub status: String,
    #[serde(rename = "ref")]
    pub reference: String,
    pub tag: bool,
    pub stages: Option<Vec<String>>,
}

/// A job of GitLab's CI, or the status that another program has given a commit.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub id: u64,
    pub name: String,
    pub status: String,
    pub allow_failure: bool,
    pub description: Option<String>,
    pub target_url: Option<String>,
}

impl Status {
    /// In GitHub's words, once it has ended.
    pub(super) fn conclusion(&self) -> Option<&'static str> {
        Some(match self.status.as_str() {
            "success" => "success",
            "failed" if self.allow_failure => "neutral",
            "failed" => "failure",
            "canceled" => "cancelled",
            "skipped" => "skipped",
            _ => return None,
        })
    }

    pub(super) fn has_failed(&self) -> bool {
        self.conclusion() == Some("failure")
    }
}
