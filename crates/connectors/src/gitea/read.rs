//! What a webhook's payload means.

use std::collections::BTreeSet;

use drover_protocol::{Activity, TopicKind};
use ring::digest::{SHA256, digest};
use serde::Deserialize;

use super::SERVICE;
use super::wire::{Item, Named, Post, Repository, Status, User};
use crate::Envelope;
use crate::common::address::is_repo;
use crate::common::checks::is_our_check;
use crate::common::mark;
use crate::common::news::{Read, Source, needed, parse, with_outcome};
use crate::common::text::untagged;

/// A fact for [`super::complete`]: when it happened. That is all that tells which review it was,
/// or which label.
pub(super) const AT: &str = "at";
/// Another: the number of the run of Forgejo's Actions that has ended.
pub(super) const RUN: &str = "run";
/// What makes a pull request a draft, unless the server is set up otherwise.
pub(super) const DRAFT_PREFIXES: [&str; 2] = ["WIP:", "[WIP]"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    action: String,
    repository: Repository,
    sender: Option<User>,
    pull_request: Option<Item>,
    issue: Option<Item>,
    comment: Option<Post>,
    review: Option<Review>,
    changes: Option<Changes>,
    #[serde(rename = "ref")]
    reference: String,
    before: String,
    after: String,
    compare_url: Option<String>,
    commits: Option<Vec<Commit>>,
    total_commits: usize,
    sha: String,
    workflow: Option<Named>,
    workflow_run: Option<Run>,
    run: Option<Run>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Review {
    content: String,
}

#[derive(Deserialize)]
struct Changes {
    title: Option<Earlier>,
}

#[derive(Deserialize)]
struct Earlier {
    from: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Commit {
    message: String,
    added: Option<Vec<String>>,
    modified: Option<Vec<String>>,
    removed: Option<Vec<String>>,
}

/// Of Actions. The aliases are Forgejo's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Run {
    id: u64,
    html_url: Option<String>,
    #[serde(alias = "commit_sha")]
    head_sha: String,
    #[serde(alias = "stopped")]
    completed_at: String,
    conclusion: String,
    status: String,
    index_in_repo: u64,
    workflow_id: String,
    repository: Option<Repository>,
}

pub(super) fn activity(envelope: &Envelope) -> Read {
    let (event, mut payload) = (envelope.event.as_str(), parse::<Payload>(envelope)?);
    if let Some(repository) = payload.run.as_mut().and_then(|run| run.repository.take()) {
        payload.repository = repository;
    }
    if !is_repo(&payload.repository.full_name) {
        return Err("it names no repository".into());
    }
    match (event, payload.action.as_str()) {
        ("pull_request", "opened" | "reopened") => payload.opened("was opened"),
        ("pull_request", "edited") => payload.edited(),
        ("pull_request", "closed") => payload.closed(),
        ("pull_request_sync", _) => payload.pushed_to_pull_request(),
        ("pull_request_label" | "issue_label", _) => payload.label(),
        ("pull_request_comment" | "issue_comment", "created") => payload.comment(),
        ("pull_request_review_approved", _) => payload.review("approved"),
        ("pull_request_review_rejected", _) => payload.review("changes_requested"),
        ("pull_request_review_comment", _) => payload.review("commented"),
        ("push", _) => payload.push(),
        ("status", _) => payload.status(&parse(envelope)?),
        ("workflow_run", "completed") => payload.workflow(),
        (_, "failure" | "success" | "recover") if payload.run.is_some() => payload.forgejo_run(),
        (_, "") => Err(format!("no trigger is for the event {event:?}")),
        (_, action) => Err(format!("no trigger is for the action {action:?} of {event}")),
    }
}

impl Payload {
    fn opened(&self, did: &str) -> Read {
        let (item, repo) = (needed(&self.pull_request)?, &self.repository.full_name);
        let mut activity = match item.pull_request(repo).ok_or(HEADLESS)?.is_draft {
            true => self.about("draft_opened", &item.head.sha, "was opened as a draft")?,
            false => self.about("pr_opened", &item.head.sha, did)?,
        };
        // To reopen a bot's pull request, or to mark it ready, is a person's own action.
        if self.action == "opened" {
            activity.tag = item.body().tag.map(str::to_owned);
            activity.marks.push(mark::pull_request(SERVICE.name, repo, item.number));
            activity.marks.push(mark::commit(&item.head.sha));
        }
        Ok(activity)
    }

    fn edited(&self) -> Read {
        let is_draft =
            |title: &str| DRAFT_PREFIXES.iter().any(|it| title.to_uppercase().starts_with(it));
        let earlier = self.changes.as_ref().and_then(|changes| changes.title.as_ref());
        if is_draft(&needed(&self.pull_request)?.title)
            || earlier.is_none_or(|it| !is_draft(&it.from))
        {
            return Err("the edit has not made a draft ready for review".into());
        }
        self.opened("was marked ready for review")
    }

    fn closed(&self) -> Read {
        let mut activity = self.about("pr_merged", "", "was merged")?;
        let merge = activity.pull_request.as_ref().and_then(|pull| pull.merge_commit.clone());
        activity.commit = Some(merge.ok_or("the pull request was closed without a merge")?);
        Ok(activity)
    }

    fn pushed_to_pull_request(&self) -> Read {
        let item = needed(&self.pull_request)?;
        // It does not say what the head was before, and a branch may be forced back.
        let step = format!("{}:{}", item.head.sha, item.updated_at);
        let activity = self.about("pr_pushed", &step, "got new commits")?;
        Ok(Activity { marks: vec![mark::commit(&item.head.sha)], ..activity })
    }

    fn label(&self) -> Read {
        let item = self.item()?;
        let kind = if self.is_on_pull_request() { "pr_label" } else { "issue_label" };
        let id = format!("{}:{}", item.updated_at, item.labels().join(","));
        let mut activity = self.about(kind, &id, "had its labels changed")?;
        activity.facts.insert(AT.into(), item.updated_at.to_string());
        Ok(activity)
    }

    fn comment(&self) -> Read {
        let comment =
            needed(&self.comment).ok().filter(|it| it.id > 0).ok_or("it names no comment")?;
        let kind = if self.is_on_pull_request() { "pr_comment" } else { "issue_comment" };
        let mut activity = self.about(kind, &comment.id.to_string(), "got a comment")?;
        // A reply in a review thread looks the same.
        activity.kinds.extend(self.is_on_pull_request().then(|| REVIEW_COMMENT.into()));
        Ok(Activity {
            text: comment.body().text.to_owned(),
            tag: comment.body().tag.map(str::to_owned),
            url: comment.html_url.clone().or(activity.url.clone()),
            actor: comment.user.as_ref().map(User::actor).or(activity.actor.clone()),
            message_id: Some(comment.id.to_string()),
            marks: vec![mark::of(SERVICE.name, "comment", comment.id)],
            ..activity
        })
    }

    /// It has neither the review's id nor its comments, which may make it a `review_comment` too.
    fn review(&self, state: &str) -> Read {
        let (item, content) = (self.item()?, &needed(&self.review)?.content);
        let said = format!("{} {state} {content}", needed(&self.sender)?.login);
        let said = hex::encode(digest(&SHA256, said.as_bytes()));
        let id = format!("{}:{}:{said:.16}", item.updated_at, item.review_comments);
        let mut activity = self.about("review_submitted", &id, "got a review")?;
        activity.kinds.push(REVIEW_COMMENT.into());
        activity.facts.insert("state".into(), state.into());
        activity.facts.insert(AT.into(), item.updated_at.to_string());
        let body = untagged(content);
        Ok(Activity { text: body.text.to_owned(), tag: body.tag.map(str::to_owned), ..activity })
    }

    fn push(&self) -> Read {
        let activity = self.source().pushed(&self.reference, &self.before, &self.after)?;
        let commits = self.commits.as_deref().unwrap_or_default();
        let files = commits.iter().flat_map(|it| [&it.added, &it.modified, &it.removed]);
        let files: BTreeSet<_> = files.flatten().flatten().cloned().collect();
        // Of a long push, only the last few commits are listed.
        let is_whole = !files.is_empty() && commits.len() >= self.total_commits;
        Ok(Activity {
            paths: is_whole.then(|| files.into_iter().collect()),
            text: commits.iter().map(|it| it.message.trim()).collect::<Vec<_>>().join("\n\n"),
            url: self.compare_url.clone(),
            actor: self.sender.as_ref().map(User::actor),
            ..activity
        })
    }

    fn status(&self, status: &Status) -> Read {
        if is_our_check(&status.context) {
            return Err("it is one of Drover's own checks".into());
        }
        let conclusion = status.conclusion().ok_or("the check has not ended")?;
        let activity = self.ended("check", &format!("status:{}", status.id), &self.sha)?;
        let url = Some(status.target_url.clone()).filter(|url| !url.is_empty());
        let activity = Activity { url, ..activity };
        Ok(with_outcome(activity, &status.context, conclusion, &status.description))
    }

    fn workflow(&self) -> Read {
        let (run, name) = (needed(&self.workflow_run)?, &needed(&self.workflow)?.name);
        let id = format!("{}:{}", run.id, run.completed_at);
        let activity = self.ended("workflow", &id, &run.head_sha)?;
        Ok(with_outcome(
            Activity { url: run.html_url.clone(), ..activity },
            name,
            &run.conclusion,
            "",
        ))
    }

    /// Forgejo tells of no commit status, so the end of a run stands for its checks as well.
    fn forgejo_run(&self) -> Read {
        let run = needed(&self.run)?;
        let id = format!("{}:{}", run.id, run.completed_at);
        let mut activity = self.ended("workflow", &id, &run.head_sha)?;
        activity.kinds.push(format!("{}.check_completed", SERVICE.name));
        activity.facts.insert(RUN.into(), run.index_in_repo.to_string());
        activity.url.clone_from(&run.html_url);
        Ok(with_outcome(activity, &run.workflow_id, &run.status, ""))
    }

    /// `what` is `check` or `workflow`.
    fn ended(&self, what: &str, id: &str, commit: &str) -> Read {
        if commit.is_empty() {
            return Err("it names no commit".into());
        }
        let (kind, did) = (format!("{what}_completed"), format!("had a {what} end"));
        Ok(self.source().on_commit(&kind, id, None, commit, &did))
    }

    fn about(&self, kind: &str, id: &str, did: &str) -> Read {
        let (item, source) = (self.item()?, self.source());
        let activity = match item.pull_request(source.repo) {
            Some(pull) => source.on_pull_request(pull, kind, id, did),
            None => {
                let is_pull = self.is_on_pull_request();
                let topic = if is_pull { TopicKind::PullRequest } else { TopicKind::Issue };
                Activity {
                    text: format!("{}\n\n{}", item.title, item.body().text).trim().to_owned(),
                    url: Some(item.html_url.clone()).filter(|url| !url.is_empty()),
                    ..source.on_topic(topic, item.number, kind, id, did)
                }
            }
        };
        let actor = self.sender.as_ref().map(User::actor);
        Ok(Activity { actor, labels: item.labels(), ..activity })
    }

    fn source(&self) -> Source<'_> {
        let Repository { full_name, default_branch } = &self.repository;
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

const REVIEW_COMMENT: &str = "gitea.review_comment";
const HEADLESS: &str = "its pull request has no head";
