//! What a webhook's payload means. Polling makes the same payloads, so both give the same keys.

use std::fmt::Display;

use drover_protocol::{Activity, Actor, Standing, TopicKind};
use jiff::Timestamp;
use serde::Deserialize;

use super::wire::{Id, Item, Named, Post, Repository, Run, Status, User};
use super::{SERVICE, mark};
use crate::common::address::is_repo;
use crate::common::checks::is_our_check;
use crate::common::news::{Read, Source, needed, parse, reading, with_outcome};
use crate::{Envelope, Reading};

/// The webhook events that Drover reads.
pub(super) const EVENTS: [&str; 10] = [
    "check_run",
    "issue_comment",
    "issues",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "pull_request_review_thread",
    "push",
    "status",
    "workflow_run",
];

/// A fact that is noted for [`super::complete`].
pub(super) const ASSOCIATION: &str = "association";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    action: String,
    repository: Repository,
    sender: Option<User>,
    pull_request: Option<Item>,
    issue: Option<Item>,
    comment: Option<Post>,
    review: Option<Post>,
    label: Option<Named>,
    thread: Option<Thread>,
    check_run: Option<Run>,
    workflow_run: Option<Run>,
    #[serde(rename = "ref")]
    reference: String,
    before: String,
    after: String,
    compare: Option<String>,
    commits: Vec<Commit>,
    updated_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Thread {
    comments: Vec<Id>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Commit {
    sha: String,
    message: String,
    added: Vec<String>,
    modified: Vec<String>,
    removed: Vec<String>,
}

#[derive(Deserialize)]
struct StatusPayload {
    #[serde(flatten)]
    status: Status,
    sha: String,
    branches: Vec<Branch>,
}

#[derive(Deserialize)]
struct Branch {
    name: String,
    commit: Commit,
}

pub(super) fn read(envelope: &Envelope) -> Reading {
    reading(activity(envelope))
}

fn activity(envelope: &Envelope) -> Read {
    let event = envelope.event.as_str();
    if event == "ping" {
        return Err("GitHub tested the address".into());
    }
    if !EVENTS.contains(&event) {
        return Err(format!("no trigger is for the event {event:?}"));
    }
    let payload: Payload = parse(envelope)?;
    if !is_repo(&payload.repository.full_name) {
        return Err("it names no repository".into());
    }
    match (event, payload.action.as_str()) {
        ("pull_request" | "issues", "labeled") => payload.label("added"),
        ("pull_request" | "issues", "unlabeled") => payload.label("removed"),
        ("pull_request", "opened" | "reopened" | "ready_for_review") => payload.opened(),
        ("pull_request", "synchronize") => payload.pushed_to_pull_request(),
        ("pull_request", "closed") => payload.closed(),
        ("issue_comment", "created") => payload.comment(),
        ("pull_request_review", "submitted") => payload.review(),
        ("pull_request_review_comment", "created") => payload.review_comment(),
        ("pull_request_review_thread", "resolved" | "unresolved") => payload.thread(&envelope.id),
        ("push", _) => payload.push(),
        ("check_run", "completed") => payload.run("check", needed(&payload.check_run)?),
        ("workflow_run", "completed") => payload.run("workflow", needed(&payload.workflow_run)?),
        ("status", _) => payload.status(parse(envelope)?),
        (_, action) => Err(format!("no trigger is for the action {action:?} of {event}")),
    }
}

impl Payload {
    fn opened(&self) -> Read {
        let pull = self.item()?;
        let (kind, did) = match (pull.is_draft(), self.action.as_str()) {
            (true, _) => ("draft_opened", "was opened as a draft"),
            (false, "ready_for_review") => ("pr_opened", "was marked ready for review"),
            (false, _) => ("pr_opened", "was opened"),
        };
        let mut activity = self.about(pull, kind, &pull.head.sha, did);
        // To reopen a bot's pull request, or to mark it ready, is a person's own action.
        if self.action == "opened" {
            activity.tag = pull.body().tag.map(str::to_owned);
            activity.marks.push(mark::pull_request(&self.repository.full_name, pull.number));
            // One that a bot opens as a person has no tag to believe, and may overtake the reply.
            activity.marks.push(mark::commit(&pull.head.sha));
        }
        Ok(activity)
    }

    fn pushed_to_pull_request(&self) -> Read {
        let pull = self.item()?;
        let step = format!("{}..{}", self.before, pull.head.sha);
        let activity = self.about(pull, "pr_pushed", step, "got new commits");
        Ok(Activity { marks: vec![mark::commit(&pull.head.sha)], ..activity })
    }

    fn closed(&self) -> Read {
        let pull = self.item()?;
        if !pull.is_merged() {
            return Err("the pull request was closed without a merge".into());
        }
        let activity = self.about(pull, "pr_merged", "", "was merged");
        Ok(Activity {
            commit: pull.merge_commit_sha.clone().or(activity.commit.clone()),
            ..activity
        })
    }

    fn label(&self, change: &str) -> Read {
        let (item, label) = (self.item()?, &needed(&self.label)?.name);
        let kind = if self.is_on_pull_request() { "pr_label" } else { "issue_label" };
        let id = format!("{change}:{}:{label}", item.updated_at.unwrap_or_default());
        let mut activity = self.about(item, kind, id, &format!("had a label {change}"));
        activity.labels = vec![label.clone()];
        activity.facts.insert("change".into(), change.into());
        Ok(activity)
    }

    fn comment(&self) -> Read {
        let comment = needed(&self.comment)?;
        let kind = if self.is_on_pull_request() { "pr_comment" } else { "issue_comment" };
        let activity = self.post(comment, kind, "got a comment")?;
        Ok(Activity { marks: vec![mark::comment(comment.id)], ..activity })
    }

    fn review(&self) -> Read {
        let review = needed(&self.review)?;
        let mut activity = self.post(review, "review_submitted", "got a review")?;
        activity.facts.extend(review.state().map(|state| ("state".into(), state)));
        Ok(Activity { marks: vec![mark::review(review.id)], ..activity })
    }

    fn review_comment(&self) -> Read {
        let comment = needed(&self.comment)?;
        let mut activity = self.post(comment, "review_comment", "got a comment on its diff")?;
        activity.marks.push(mark::review_comment(comment.id));
        activity.marks.extend(comment.pull_request_review_id.map(mark::review));
        Ok(Activity { reply_to: Some(comment.thread().to_string()), ..activity })
    }

    fn thread(&self, delivery: &str) -> Read {
        let first = needed(&self.thread)?.comments.first().ok_or("the thread has no comment")?.id;
        let action = &self.action;
        // A thread can be resolved again, and older editions do not say when it was.
        let when = self.updated_at.map_or(delivery.to_owned(), |time| time.to_string());
        let (kind, did) = (format!("thread_{action}"), format!("had a review thread {action}"));
        let mut activity = self.about(self.item()?, &kind, format!("{first}:{when}"), &did);
        activity.marks.extend((action == "resolved").then(|| mark::resolution(first)));
        Ok(Activity { reply_to: Some(first.to_string()), ..activity })
    }

    fn push(&self) -> Read {
        let mut activity = self.source().pushed(&self.reference, &self.before, &self.after)?;
        let commits = || self.commits.iter();
        let files = commits().flat_map(|it| it.added.iter().chain(&it.modified).chain(&it.removed));
        let files: std::collections::BTreeSet<_> = files.cloned().collect();
        activity.paths = (!files.is_empty()).then(|| files.into_iter().collect());
        activity.text = commits().map(|it| it.message.as_str()).collect::<Vec<_>>().join("\n\n");
        Ok(Activity {
            url: self.compare.clone(),
            actor: self.sender.as_ref().map(actor),
            ..activity
        })
    }

    /// `what` is `check` or `workflow`.
    fn run(&self, what: &str, run: &Run) -> Read {
        let name = run.name.as_deref().unwrap_or_default();
        if what == "check" && is_our_check(name) {
            return Err("it is one of Drover's own checks".into());
        }
        // For a fork's commit, a workflow names the fork and a check names no branch.
        let source = run.head_repository.as_ref().map(|source| &source.full_name);
        let is_here = source.is_none_or(|source| *source == self.repository.full_name);
        let suite = run.check_suite.as_ref().and_then(|suite| suite.head_branch.as_ref());
        let branch = run.head_branch.as_ref().or(suite).filter(|_| is_here).ok_or(ELSEWHERE)?;
        let ended = run.completed_at.unwrap_or_default().as_second();
        let id = format!("{}:{}:{ended}", run.id, run.run_attempt.unwrap_or(1));
        let (kind, did) = (format!("{what}_completed"), format!("had a {what} end"));
        let activity = self.source().on_commit(&kind, id, Some(branch), &run.head_sha, &did);
        // The list also holds pull requests that take this branch into other repositories.
        let mut pulls = run.pull_requests.iter().flatten().flatten();
        let pull = pulls
            .find(|it| it.base.repo.as_ref().is_some_and(|base| base.id == self.repository.id));
        let topic = pull.map(|pull| self.source().topic(TopicKind::PullRequest, pull.number));
        let activity = Activity { topic, url: run.html_url.clone(), ..activity };
        Ok(with_outcome(
            activity,
            name,
            run.conclusion.as_deref().unwrap_or_default(),
            &run.output.joined(),
        ))
    }

    fn status(&self, StatusPayload { status, sha, branches }: StatusPayload) -> Read {
        let conclusion = match status.state.as_str() {
            _ if is_our_check(&status.context) => {
                return Err("it is one of Drover's own checks".into());
            }
            "success" => "success",
            "failure" | "error" => "failure",
            _ => return Err("the check has not ended".into()),
        };
        let branch = branches.iter().find(|branch| branch.commit.sha == sha).or(branches.first());
        let (branch, id) = (&branch.ok_or(ELSEWHERE)?.name, format!("status:{}", status.id));
        let activity =
            self.source().on_commit("check_completed", id, Some(branch), &sha, "had a check end");
        let activity = Activity { url: status.target_url, ..activity };
        Ok(with_outcome(
            activity,
            &status.context,
            conclusion,
            &status.description.unwrap_or_default(),
        ))
    }

    fn post(&self, post: &Post, kind: &str, did: &str) -> Read {
        let mut activity = self.about(self.item()?, kind, post.id, did);
        activity.facts.remove(ASSOCIATION);
        activity.facts.extend(post.author_association.clone().map(|it| (ASSOCIATION.into(), it)));
        Ok(Activity {
            text: post.body().text.to_owned(),
            tag: post.body().tag.map(str::to_owned),
            url: post.html_url.clone().or(activity.url.clone()),
            actor: post.user.as_ref().or(self.sender.as_ref()).map(actor),
            message_id: Some(post.id.to_string()),
            ..activity
        })
    }

    fn about(&self, item: &Item, kind: &str, id: impl Display, did: &str) -> Activity {
        let topic =
            if self.is_on_pull_request() { TopicKind::PullRequest } else { TopicKind::Issue };
        let pull_request = item.pull_request(&self.repository.full_name);
        let is_author =
            |sender: &User| item.user.as_ref().is_some_and(|it| it.login == sender.login);
        let association =
            item.author_association.clone().filter(|_| self.sender.as_ref().is_some_and(is_author));
        Activity {
            text: format!("{}\n\n{}", item.title, item.body().text).trim().to_owned(),
            url: Some(item.html_url.clone()).filter(|url| !url.is_empty()),
            actor: self.sender.as_ref().map(actor),
            branch: pull_request.as_ref().map(|pull| pull.head_branch.clone()),
            commit: pull_request.as_ref().map(|pull| pull.head_commit.clone()),
            labels: item.labels.iter().map(|label| label.name.clone()).collect(),
            facts: association.map(|it| (ASSOCIATION.into(), it)).into_iter().collect(),
            pull_request,
            ..self.source().on_topic(topic, item.number, kind, id, did)
        }
    }

    fn source(&self) -> Source<'_> {
        let Repository { full_name, default_branch, .. } = &self.repository;
        Source { service: SERVICE.name, repo: full_name, default_branch }
    }

    fn item(&self) -> Result<&Item, String> {
        let item = self.pull_request.as_ref().map_or_else(|| needed(&self.issue), Ok)?;
        if item.number == 0 { Err("it names no pull request or issue".into()) } else { Ok(item) }
    }

    fn is_on_pull_request(&self) -> bool {
        self.pull_request.is_some()
            || self.issue.as_ref().is_some_and(|it| it.pull_request.is_some())
    }
}

const ELSEWHERE: &str = "its commit is on no branch of the repository, as a fork's would be";

pub(super) fn actor(user: &User) -> Actor {
    let is_bot = user.kind == "Bot" || user.login.ends_with("[bot]");
    let standing = if is_bot { Standing::Bot } else { Standing::Unknown };
    Actor { id: user.id.to_string(), name: user.login.clone(), standing }
}
