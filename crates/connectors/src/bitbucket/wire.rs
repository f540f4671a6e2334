//! The parts of Bitbucket's objects that are read, from its API and its webhooks alike.

use drover_protocol::{Actor, PullRequest, Standing};
use jiff::Timestamp;
use serde::Deserialize;

use crate::common::checks::is_our_check;
use crate::common::text::{Tagged, untagged};

/// A pull request names its commits by this many digits.
const SHORT: usize = 12;
/// Bitbucket names a run after its branch, or its number. On every commit this stands for both.
const PIPELINES: &str = "Pipelines";

pub(super) fn short(commit: &str) -> &str {
    commit.get(..SHORT).unwrap_or(commit)
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct User {
    #[serde(rename = "type")]
    pub kind: String,
    pub uuid: Option<String>,
    pub account_id: Option<String>,
    /// Anyone may choose the same one.
    pub nickname: Option<String>,
    pub display_name: Option<String>,
}

impl User {
    pub(super) fn actor(&self) -> Actor {
        let is_bot = matches!(self.kind.as_str(), "app_user" | "team");
        Actor {
            id: self.uuid.clone().unwrap_or_default(),
            name: self.nickname.clone().or_else(|| self.display_name.clone()).unwrap_or_default(),
            standing: if is_bot { Standing::Bot } else { Standing::Unknown },
        }
    }

    pub(super) fn answers_to(&self, name: &str) -> bool {
        let names = [&self.uuid, &self.account_id, &self.nickname, &self.display_name];
        names.into_iter().flatten().any(|it| it.to_lowercase() == name.to_lowercase())
    }
}

/// A deleted account leaves none.
pub(super) fn actor(user: Option<&User>) -> Actor {
    user.cloned().unwrap_or_default().actor()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Repo {
    pub full_name: String,
    /// Not in a webhook.
    pub mainbranch: Option<Branch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Branch {
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub target: Option<Commit>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Commit {
    pub hash: String,
    pub message: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Links {
    pub html: Option<Link>,
    pub commit: Option<Link>,
}

#[derive(Deserialize)]
pub(super) struct Link {
    pub href: String,
}

impl Links {
    pub(super) fn page(&self) -> Option<String> {
        self.html.as_ref().map(|link| link.href.clone())
    }
}

/// A pull request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Item {
    pub id: u64,
    pub title: String,
    pub description: Option<String>,
    pub state: String,
    pub draft: bool,
    pub close_source_branch: bool,
    pub author: Option<User>,
    pub source: End,
    pub destination: End,
    pub merge_commit: Option<Commit>,
    /// A list of pull requests leaves these two out.
    pub reviewers: Vec<User>,
    pub participants: Vec<Participant>,
    pub updated_on: Option<Timestamp>,
    pub links: Links,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct End {
    pub branch: Branch,
    pub commit: Option<Commit>,
    /// Absent once a fork has been deleted.
    pub repository: Option<Repo>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Participant {
    pub user: Option<User>,
    /// `approved` or `changes_requested`.
    pub state: Option<String>,
    pub participated_on: Option<Timestamp>,
}

impl Item {
    pub(super) fn body(&self) -> Tagged<'_> {
        untagged(self.description.as_deref().unwrap_or_default())
    }

    pub(super) fn head(&self) -> Option<&str> {
        Some(self.source.commit.as_ref()?.hash.as_str()).filter(|hash| !hash.is_empty())
    }

    pub(super) fn is_from(&self, repo: &str) -> bool {
        self.source.repository.as_ref().is_some_and(|it| it.full_name.eq_ignore_ascii_case(repo))
    }

    /// Its commits' names are short.
    pub(super) fn pull_request(&self, repo: &str) -> Option<PullRequest> {
        let head = self.head().filter(|_| self.id > 0)?;
        let merged = self.merge_commit.as_ref().map_or(head, |commit| &commit.hash);
        Some(PullRequest {
            number: self.id,
            url: self.links.page().unwrap_or_default(),
            title: self.title.clone(),
            body: self.body().text.to_owned(),
            author: actor(self.author.as_ref()).name,
            base_branch: self.destination.branch.name.clone(),
            head_branch: self.source.branch.name.clone(),
            head_commit: head.to_owned(),
            merge_commit: (self.state == "MERGED").then(|| merged.to_owned()),
            is_open: self.state == "OPEN",
            is_draft: self.draft,
            is_from_fork: !self.is_from(repo),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Comment {
    pub id: u64,
    pub content: Content,
    pub user: Option<User>,
    pub parent: Option<Parent>,
    pub inline: Option<Inline>,
    pub resolution: Option<serde::de::IgnoredAny>,
    pub deleted: bool,
    /// Part of a review that its author has yet to finish.
    pub pending: bool,
    pub created_on: Timestamp,
    pub links: Links,
}

#[derive(Deserialize)]
pub(super) struct Parent {
    pub id: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Inline {
    pub path: String,
    pub from: Option<u64>,
    pub to: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Content {
    pub raw: Option<String>,
    pub html: Option<String>,
}

impl Content {
    /// With each mention as people see it. Only the HTML has a name for `@{account's id}`.
    pub(super) fn text(&self) -> String {
        let mentions = self.html.as_deref().unwrap_or_default().split("data-atlassian-id=\"");
        let mentions = mentions.skip(1).filter_map(|rest| {
            let (id, rest) = rest.split_once('"')?;
            Some((id, rest.split_once('>')?.1.split_once('<')?.0))
        });
        let raw = self.raw.clone().unwrap_or_default();
        mentions.fold(raw, |text, (id, name)| text.replace(&format!("@{{{id}}}"), name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub key: String,
    pub name: Option<String>,
    pub state: String,
    pub description: Option<String>,
    pub url: Option<String>,
    pub refname: Option<String>,
    pub updated_on: Option<Timestamp>,
    pub commit: Option<Commit>,
    pub links: Links,
}

impl Status {
    pub(super) fn name(&self) -> &str {
        let name = self.name.as_deref().filter(|it| !it.is_empty()).unwrap_or(&self.key);
        // A custom pipeline is started by hand or by a schedule, and does other work.
        let is_usual = self.run().is_some() && !self.key.starts_with("custom:");
        if is_usual && !is_our_check(name) { PIPELINES } else { name }
    }

    /// Its number, if it is of a run of Pipelines.
    pub(super) fn run(&self) -> Option<u64> {
        let (page, number) = self.url.as_deref()?.rsplit_once("/results/")?;
        let is_of_pipelines = page.ends_with("/pipelines") || page.ends_with("/pipelines/home#!");
        number.split('/').next()?.parse().ok().filter(|_| is_of_pipelines)
    }

    /// In GitHub's words, once it has ended.
    pub(super) fn conclusion(&self) -> Option<&'static str> {
        match self.state.as_str() {
            "SUCCESSFUL" => Some("success"),
            "FAILED" => Some("failure"),
            "STOPPED" => Some("cancelled"),
            _ => None,
        }
    }
}
