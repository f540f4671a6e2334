//! What a service that hosts repositories can be asked.

use async_trait::async_trait;
use drover_config::GitCredential;
use drover_protocol::{PullRequest, Standing, Topic};
use jiff::Timestamp;

use crate::{Identity, ServiceError};

#[async_trait]
pub trait Forge: Send + Sync {
    fn clone_url(&self, repo: &str) -> String;

    /// `owner/name`, if the address is of a repository or a pull request on this forge.
    fn repo_at(&self, url: &str) -> Option<String>;

    /// Good for at least the next git command.
    async fn git_credential(&self, repo: &str) -> Result<Option<GitCredential>, ServiceError>;

    /// What the account may do in the repository: [`Standing::Member`] if it may write.
    async fn standing(&self, repo: &str, account: &str) -> Result<Standing, ServiceError>;

    async fn pull_request(&self, topic: &Topic) -> Result<PullRequest, ServiceError>;

    /// The open pull request whose head is this branch.
    async fn pull_request_from(
        &self,
        repo: &str,
        branch: &str,
        identity: &Identity,
    ) -> Result<Option<PullRequest>, ServiceError>;

    async fn changed_files(&self, topic: &Topic) -> Result<Vec<ChangedFile>, ServiceError>;

    /// Top-level comments and the bodies of reviews, oldest first.
    async fn remarks(&self, topic: &Topic) -> Result<Vec<Remark>, ServiceError>;

    async fn review_threads(&self, topic: &Topic) -> Result<Vec<ReviewThread>, ServiceError>;

    /// The commit's checks, with the end of the log of each that failed.
    async fn check_logs(&self, repo: &str, commit: &str) -> Result<Vec<CheckLog>, ServiceError>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: String,
    pub previous_path: Option<String>,
    /// The hunks of a unified diff. Absent for a file that is binary or too large.
    pub patch: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub id: String,
    pub author: String,
    /// Without Drover's unseen tags.
    pub body: String,
    /// Of a review: `approved`, `changes_requested`, `commented` or `dismissed`.
    pub review_state: Option<String>,
    /// Only if our own account wrote it: anyone can copy a tag.
    pub tag: Option<String>,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReviewThread {
    pub id: String,
    pub path: String,
    /// Absent once the lines have changed.
    pub line: Option<u64>,
    pub is_resolved: bool,
    /// Of the finding that began it, if our own account wrote that.
    pub fingerprint: Option<String>,
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckLog {
    pub name: String,
    /// In the forge's own words.
    pub state: String,
    pub has_failed: bool,
    pub url: Option<String>,
    pub log: Option<String>,
}
