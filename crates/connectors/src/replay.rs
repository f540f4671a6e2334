//! The webhooks that a forge would have sent of a pull request, made from what its API says now.

use async_trait::async_trait;
use drover_config::{Config, Secret};
use jiff::Timestamp;
use serde_json::Value;

use crate::common::address::is_nested_repo;
use crate::common::checks::is_our_check;
use crate::common::signature;
use crate::common::text::untagged;
use crate::{Forge, ServiceError, bitbucket, gitea, github, gitlab};

/// GitHub's names stand for the like on every forge. Only GitHub tells the last three apart.
pub const EVENTS: [&str; 7] = [
    "pull_request",
    "issue_comment",
    "pull_request_review",
    "pull_request_review_comment",
    "check_run",
    "workflow_run",
    "status",
];

/// Which webhooks to make, and what to change in them, all in GitHub's words.
pub struct Wish<'a> {
    pub events: &'a [&'a str],
    /// Of `pull_request`.
    pub action: &'a str,
    /// In place of the last comment's text.
    pub comment: Option<&'a str>,
    /// In place of that of each check, workflow and status.
    pub conclusion: Option<&'a str>,
    /// Only the checks, workflows and statuses of this name.
    pub context: Option<&'a str>,
}

pub struct Replay {
    pub is_open: bool,
    /// Each with the forge's name for its event.
    pub payloads: Vec<(&'static str, Value)>,
}

#[async_trait]
pub trait Replayer: Forge {
    /// What comes between a repository's address and the number of a pull request.
    fn pulls_path(&self) -> &'static str;

    fn secret_variable(&self) -> &str;

    async fn replay(
        &self,
        repo: &str,
        number: u64,
        wish: &Wish<'_>,
    ) -> Result<Replay, ServiceError>;

    /// Those that name the event and the delivery, and prove the sender.
    fn headers(&self, secret: &Secret, webhook: &Unsigned<'_>) -> Vec<(&'static str, String)>;

    /// Reads the address of a pull request, or `owner/name#12`.
    fn locate(&self, text: &str) -> Option<(String, u64)> {
        let (repo, rest) = match self.repo_at(text) {
            Some(repo) => (repo, text.rsplit_once(self.pulls_path())?.1),
            None => text.split_once(['#', '!']).map(|(repo, rest)| (repo.to_owned(), rest))?,
        };
        let number = rest.split(['/', '?', '#']).next()?.parse().ok()?;
        is_nested_repo(&repo).then_some((repo, number))
    }
}

pub struct Unsigned<'a> {
    pub event: &'a str,
    pub id: &'a str,
    pub body: &'a [u8],
}

impl Unsigned<'_> {
    /// For a forge that signs as GitHub does. `names` are for the event, the id and the signature.
    pub(crate) fn headers(
        &self,
        secret: &Secret,
        names: [&'static str; 3],
    ) -> Vec<(&'static str, String)> {
        let signature = format!("sha256={}", signature::sign(secret, self.body));
        names.into_iter().zip([self.event.to_owned(), self.id.to_owned(), signature]).collect()
    }
}

/// `None` if `config.toml` lacks the forge's table. GitHub needs none.
pub fn replayer(config: &Config, service: &str) -> Option<Box<dyn Replayer>> {
    match service {
        "github" => Some(Box::new(github::GitHub::new(config))),
        "gitlab" => Some(Box::new(gitlab::GitLab::new(config)?)),
        "bitbucket" => Some(Box::new(bitbucket::Bitbucket::new(config)?)),
        "gitea" => Some(Box::new(gitea::Gitea::new(config)?)),
        _ => None,
    }
}

impl Wish<'_> {
    pub(crate) fn has(&self, event: &str) -> bool {
        self.events.contains(&event)
    }

    pub(crate) fn has_checks(&self) -> bool {
        ["check_run", "workflow_run", "status"].iter().any(|event| self.has(event))
    }

    pub(crate) fn has_check(&self, name: Option<&str>) -> bool {
        name.is_some_and(|name| self.context.is_none_or(|it| it == name) && !is_our_check(name))
    }

    /// The forge's word for the conclusion, of those for success, cancellation and any other end.
    pub(crate) fn conclusion_in(&self, words: [&'static str; 3]) -> Option<&'static str> {
        Some(match self.conclusion? {
            "success" | "neutral" | "skipped" => words[0],
            "cancelled" => words[1],
            _ => words[2],
        })
    }
}

/// The last post that Drover did not write. `text` is a JSON pointer.
pub(crate) fn last_foreign(posts: impl IntoIterator<Item = Value>, text: &str) -> Option<Value> {
    let said = |post: &Value| Some(untagged(post.pointer(text)?.as_str()?).tag.is_some());
    posts.into_iter().filter(|post| said(post) != Some(true)).last()
}

/// For a comment that nobody has made: it is above the ids of the real ones.
pub(crate) fn new_id() -> i64 {
    Timestamp::now().as_millisecond()
}
