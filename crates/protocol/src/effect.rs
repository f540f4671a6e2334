//! Writes to the outside world. Each is stored before it is made.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ApprovalId, Topic};

/// All text is Markdown; a connector turns it into its service's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Effect {
    /// On a pull request or an issue, or in a chat's thread.
    Comment {
        topic: Topic,
        body: String,
        reply_to: Option<String>,
    },
    /// Begins a thread. `channel` may be a user's id, for a direct message.
    Message {
        service: String,
        channel: String,
        body: String,
    },
    /// A message with buttons that allow or deny.
    Question {
        service: String,
        channel: String,
        thread: Option<String>,
        approval_id: ApprovalId,
        body: String,
    },
    Review {
        topic: Topic,
        commit: String,
        verdict: Verdict,
        body: String,
        findings: Vec<Finding>,
    },
    DismissReview {
        topic: Topic,
        review_id: String,
        reason: String,
    },
    ResolveThread {
        topic: Topic,
        thread_id: String,
    },
    RequestReviewers {
        topic: Topic,
        reviewers: Vec<String>,
    },
    /// In a tracker.
    UpdateIssue {
        topic: Topic,
        #[serde(flatten)]
        change: IssueChange,
    },
    OpenPullRequest {
        service: String,
        repo: String,
        head: String,
        base: Option<String>,
        title: String,
        body: String,
        draft: bool,
    },
    /// Only ever recorded, for a captured run. A real push is made by git.
    Push {
        service: String,
        repo: String,
        branch: String,
        message: String,
    },
    /// Creates the check that `key` names on that commit, or updates it.
    Check {
        service: String,
        repo: String,
        commit: String,
        name: String,
        key: String,
        state: CheckState,
        summary: String,
        url: String,
    },
    /// What a bot's code has asked for in the service's own terms. For a forge, `method` is HTTP's
    /// and `path` begins below the repository. A chat has only its own `method`.
    Request {
        service: String,
        place: String,
        method: String,
        path: String,
        body: Value,
    },
}

impl Effect {
    /// The service, and the repository or channel there.
    pub fn destination(&self) -> (&str, &str) {
        match self {
            Self::Comment { topic, .. }
            | Self::Review { topic, .. }
            | Self::DismissReview { topic, .. }
            | Self::ResolveThread { topic, .. }
            | Self::UpdateIssue { topic, .. }
            | Self::RequestReviewers { topic, .. } => (&topic.service, &topic.place),
            Self::Message { service, channel, .. } | Self::Question { service, channel, .. } => {
                (service, channel)
            }
            Self::OpenPullRequest { service, repo, .. }
            | Self::Push { service, repo, .. }
            | Self::Check { service, repo, .. } => (service, repo),
            Self::Request { service, place, .. } => (service, place),
        }
    }
}

/// In the words that people use at the service. What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IssueChange {
    pub status: Option<String>,
    pub assignee: Option<String>,
    pub priority: Option<String>,
    pub add_labels: Vec<String>,
    pub remove_labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Comment,
    Approve,
    RequestChanges,
}

/// A comment on lines that the diff shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub path: String,
    pub start_line: Option<u64>,
    pub line: u64,
    /// Whether the lines are numbered as they were before the change.
    pub on_old_side: bool,
    pub body: String,
    /// Lasts when the code moves. It is written into the comment, unseen, and read back from it.
    pub fingerprint: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    Running,
    Passed,
    Failed,
    /// Ended with no verdict. It never blocks a merge.
    Neutral,
}

/// What an effect made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Landed {
    pub id: String,
    pub url: Option<String>,
    /// Such as `github:comment:12` or `commit:<id>`. A delivery about one inherits the run's root.
    pub marks: Vec<String>,
    /// The service's answer to an [`Effect::Request`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Value>,
}
