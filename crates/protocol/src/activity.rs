//! What a delivery says has happened, in words that all services share.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Activity {
    /// The triggers that it answers to: a Slack mention is also a message.
    pub kinds: Vec<String>,
    /// The same however the news arrives: again, by polling, or under another event's name.
    pub key: String,
    /// One line, written by Drover, with none of a stranger's text.
    pub summary: String,
    /// What a person or a program wrote. It is untrusted.
    pub text: String,
    /// The addresses of the images that came with the text. They are untrusted too.
    pub images: Vec<String>,
    pub url: Option<String>,
    pub actor: Option<Actor>,
    /// The repository, channel or project.
    pub place: Option<Place>,
    pub topic: Option<Topic>,
    /// What the service knows the topic by, where a move to another place renames it.
    pub lasting_id: Option<String>,
    pub pull_request: Option<PullRequest>,
    /// The comment or message itself, as the service names it.
    pub message_id: Option<String>,
    /// The thread within the topic in which an answer belongs.
    pub reply_to: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// For a change of label that one, otherwise all that the topic has.
    pub labels: Vec<String>,
    /// Absent until the service has been asked.
    pub paths: Option<Vec<String>>,
    /// What a trigger's `when` is held against.
    pub facts: BTreeMap<String, String>,
    /// The comments, messages and commits that it is about, as in [`crate::Landed::marks`].
    pub marks: Vec<String>,
    /// The tag in its text, if one of our effects wrote that.
    pub tag: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Actor {
    pub id: String,
    pub name: String,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The service has yet to be asked.
    Unknown,
    /// A person with write access, or a full member of the workspace.
    Member,
    /// Any other person.
    Outsider,
    Bot,
    /// The account through which this server writes.
    Ourselves,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    /// `owner/name`, or a channel's id.
    pub id: String,
    /// Such as `#eng`, where people know it by something other than its id.
    pub name: Option<String>,
}

/// What one agent of a bot attends to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Topic {
    pub service: String,
    pub kind: TopicKind,
    /// As in [`Place::id`].
    pub place: String,
    /// A number, or the timestamp of a thread's first message.
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TopicKind {
    PullRequest,
    Issue,
    Thread,
}

impl fmt::Display for Topic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            TopicKind::PullRequest => "pr",
            TopicKind::Issue => "issue",
            TopicKind::Thread => "thread",
        };
        write!(formatter, "{}:{kind}:{}#{}", self.service, self.place, self.id)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub author: String,
    pub base_branch: String,
    pub head_branch: String,
    pub head_commit: String,
    /// Set once it is merged.
    pub merge_commit: Option<String>,
    pub is_open: bool,
    pub is_draft: bool,
    pub is_from_fork: bool,
}
