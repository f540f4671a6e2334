//! The activities of a forge, worded and keyed alike on all of them.

use std::fmt::Display;

use drover_protocol::{Activity, Place, PullRequest, Topic, TopicKind};
use serde::Deserialize;

use super::mark;
use crate::{Envelope, Reading};

/// Facts that are noted for [`crate::Connector::complete`].
const BEFORE: &str = "before";
pub(crate) const DEFAULT_BRANCH: &str = "default_branch";

/// The error is the reason to ignore the delivery.
pub(crate) type Read = Result<Activity, String>;

/// The repository that a delivery is about. A `kind` is an event's name without the service.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub service: &'static str,
    pub repo: &'a str,
    pub default_branch: &'a str,
}

impl Source<'_> {
    /// `id` tells it from the others of its kind on the same pull request.
    pub(crate) fn on_pull_request(
        self,
        pull: PullRequest,
        kind: &str,
        id: impl Display,
        did: &str,
    ) -> Activity {
        Activity {
            text: format!("{}\n\n{}", pull.title, pull.body).trim().to_owned(),
            url: Some(pull.url.clone()).filter(|url| !url.is_empty()),
            branch: Some(pull.head_branch.clone()),
            commit: Some(pull.head_commit.clone()),
            pull_request: Some(pull.clone()),
            ..self.on_topic(TopicKind::PullRequest, pull.number, kind, id, did)
        }
    }

    pub(crate) fn on_topic(
        self,
        topic: TopicKind,
        number: u64,
        kind: &str,
        id: impl Display,
        did: &str,
    ) -> Activity {
        let noun = if topic == TopicKind::PullRequest { "Pull request" } else { "Issue" };
        Activity {
            summary: format!("{noun} {}#{number} {did}", self.repo),
            topic: Some(self.topic(topic, number)),
            ..self.of_kind(kind, format_args!("{number}:{id}"))
        }
    }

    pub(crate) fn on_commit(
        self,
        kind: &str,
        id: impl Display,
        branch: Option<&str>,
        commit: &str,
        did: &str,
    ) -> Activity {
        Activity {
            summary: format!("A branch of {} {did}", self.repo),
            branch: branch.map(str::to_owned),
            commit: Some(commit.to_owned()),
            marks: vec![mark::commit(commit)],
            facts: [(DEFAULT_BRANCH.into(), self.default_branch.into())].into(),
            ..self.of_kind(kind, id)
        }
    }

    /// `reference` is such as `refs/heads/main`.
    pub(crate) fn pushed(self, reference: &str, before: &str, after: &str) -> Read {
        let branch = reference.strip_prefix("refs/heads/").ok_or("it pushed no branch")?;
        if is_no_commit(after) {
            return Err("the branch was deleted".into());
        }
        let id = format!("{branch}:{before}..{after}");
        let mut activity = self.on_commit("push", id, Some(branch), after, "got new commits");
        activity.facts.insert(BEFORE.into(), before.into());
        Ok(activity)
    }

    pub(crate) fn topic(self, kind: TopicKind, number: u64) -> Topic {
        topic(self.service, self.repo, kind, number)
    }

    fn of_kind(self, kind: &str, id: impl Display) -> Activity {
        let Self { service, repo, .. } = self;
        Activity {
            kinds: vec![format!("{service}.{kind}")],
            key: format!("{service}:{}:{kind}:{id}", repo.to_ascii_lowercase()),
            place: Some(Place { id: repo.to_owned(), name: None }),
            ..Activity::default()
        }
    }
}

pub(crate) fn topic(service: &str, repo: &str, kind: TopicKind, number: u64) -> Topic {
    Topic { service: service.into(), kind, place: repo.to_owned(), id: number.to_string() }
}

pub(crate) fn reading(read: Read) -> Reading {
    read.map_or_else(Reading::Ignored, |activity| Reading::Activity(activity.into()))
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(envelope: &'a Envelope) -> Result<T, String> {
    serde_json::from_slice(&envelope.payload)
        .map_err(|error| format!("its payload is not that of {}: {error}", envelope.event))
}

pub(crate) fn needed<T>(part: &Option<T>) -> Result<&T, String> {
    part.as_ref().ok_or_else(|| "its payload lacks the object that it is about".to_owned())
}

/// Git's name for the far end of a branch that is made or deleted.
fn is_no_commit(id: &str) -> bool {
    id.bytes().all(|digit| digit == b'0')
}

/// For a check that has ended. `conclusion` is in GitHub's words.
pub(crate) fn with_outcome(
    mut activity: Activity,
    name: &str,
    conclusion: &str,
    details: &str,
) -> Activity {
    activity.facts.extend([("name".into(), name.into()), ("conclusion".into(), conclusion.into())]);
    Activity { text: format!("{name}: {conclusion}\n\n{details}").trim().to_owned(), ..activity }
}

/// Whether it is of that kind, on whichever service.
pub(crate) fn is(activity: &Activity, kind: &str) -> bool {
    activity.kinds.iter().any(|it| it.split_once('.').is_some_and(|(_, name)| name == kind))
}

/// A pull request from the default branch into a release's does not make that branch its own.
pub(crate) fn is_on_default_branch(activity: &Activity) -> bool {
    activity.branch.is_some() && activity.branch.as_ref() == activity.facts.get(DEFAULT_BRANCH)
}

/// The base and the head between which a push has changed files. A new branch's base is the
/// default branch.
pub(crate) fn pushed_range(activity: &Activity) -> Option<(&str, &str)> {
    let before = activity.facts.get(BEFORE).filter(|before| !is_no_commit(before));
    let base = before.or(activity.facts.get(DEFAULT_BRANCH))?;
    Some((base, activity.commit.as_deref()?))
}

/// Adds the pull request as it stands now. A push to its branch is news of it, not of the branch.
pub(crate) fn add_pull_request(
    activity: &mut Activity,
    topic: Topic,
    pull: PullRequest,
    labels: Vec<String>,
) {
    if is(activity, "push") {
        activity.kinds.clear();
        return;
    }
    if !is(activity, "pr_label") {
        activity.labels = labels;
    }
    activity.topic.get_or_insert(topic);
    activity.branch.get_or_insert_with(|| pull.head_branch.clone());
    activity.commit.get_or_insert_with(|| pull.head_commit.clone());
    activity.pull_request = Some(pull);
}
