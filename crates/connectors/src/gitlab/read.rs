//! What a webhook's payload means.

use std::collections::BTreeSet;
use std::fmt::Display;

use drover_protocol::{Activity, TopicKind};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::NAME;
use super::wire::{Commit, Item, Label, Pipeline, Project, Status, User, titles};
use crate::Envelope;
use crate::common::address::is_nested_repo;
use crate::common::checks::is_our_check;
use crate::common::mark;
use crate::common::news::{Read, Source, needed, parse, with_outcome};
use crate::common::text::untagged;

/// The fact that marks a pipeline's end, for which [`super::complete`] finds the check.
pub(super) const PIPELINE: &str = "pipeline";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    object_kind: String,
    project: Project,
    user: Option<User>,
}

/// What an event is about, and the merge request to which that belongs.
#[derive(Deserialize)]
struct About<T> {
    object_attributes: T,
    merge_request: Option<Item>,
    changes: Option<Changes>,
}

#[derive(Deserialize)]
struct Changes {
    draft: Option<Change<Option<bool>>>,
    labels: Option<Change<Vec<Label>>>,
}

#[derive(Deserialize)]
struct Change<T> {
    previous: T,
    current: T,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    note: String,
    noteable_type: String,
    /// Editions that do not send it send no edits either.
    action: Option<String>,
    system: Option<bool>,
    internal: Option<bool>,
    #[serde(rename = "type")]
    kind: Option<String>,
    position: Option<IgnoredAny>,
    discussion_id: Option<String>,
    url: Option<String>,
}

#[derive(Deserialize)]
struct Push {
    #[serde(rename = "ref")]
    reference: String,
    before: String,
    after: String,
    user_id: u64,
    user_username: String,
    #[serde(default)]
    commits: Vec<Commit>,
    total_commits_count: Option<usize>,
}

#[derive(Deserialize)]
struct Job {
    #[serde(rename = "ref")]
    reference: String,
    tag: Option<bool>,
    sha: String,
    build_id: u64,
    build_name: String,
    build_status: String,
    build_allow_failure: Option<bool>,
    build_failure_reason: Option<String>,
}

pub(super) fn activity(envelope: &Envelope) -> Read {
    let payload: Payload = parse(envelope)?;
    if envelope.event.starts_with("Confidential") {
        return Err(INTERNAL.into());
    }
    if !is_nested_repo(&payload.project.path_with_namespace) {
        return Err("it names no project".into());
    }
    // A system hook has the same payloads, all under one event's name.
    match payload.object_kind.as_str() {
        "merge_request" => payload.merge_request(parse(envelope)?),
        "note" => payload.note(parse(envelope)?),
        "push" => payload.push(parse(envelope)?),
        "build" => payload.job(parse(envelope)?),
        "pipeline" => payload.pipeline(parse(envelope)?),
        kind => Err(format!("no trigger is for the event {kind:?}")),
    }
}

const INTERNAL: &str = "the comment is internal, and an answer would not be";

impl Payload {
    fn merge_request(&self, about: About<Item>) -> Read {
        let item = &about.object_attributes;
        let (draft, labels) = about.changes.map(|it| (it.draft, it.labels)).unwrap_or_default();
        let is_readied =
            draft.is_some_and(|it| (it.previous, it.current) == (Some(true), Some(false)));
        let head = item.pull_request().ok_or(HEADLESS)?.head_commit;
        let opened = |did| match item.draft {
            true => self.about(item, "draft_opened", &head, "was opened as a draft"),
            false => self.about(item, "pr_opened", &head, did),
        };
        match (item.action.as_deref().unwrap_or_default(), &item.oldrev, labels) {
            ("open", ..) => {
                let made = mark::pull_request(NAME, self.source().repo, item.iid);
                let (tag, marks) =
                    (item.body().tag.map(Into::into), vec![made, mark::commit(&head)]);
                Ok(Activity { tag, marks, ..opened("was opened")? })
            }
            // To reopen a bot's merge request, or to mark it ready, is a person's own action.
            ("reopen", ..) => opened("was opened"),
            ("update", Some(before), _) => {
                let step = format!("{before}..{head}");
                let activity = self.about(item, "pr_pushed", step, "got new commits")?;
                Ok(Activity { marks: vec![mark::commit(&head)], ..activity })
            }
            ("update", ..) if is_readied => opened("was marked ready for review"),
            ("update", _, Some(labels)) => self.labels(item, &labels),
            ("update", ..) => Err("the merge request was only edited".into()),
            ("merge", ..) => {
                let activity = self.about(item, "pr_merged", "", "was merged")?;
                let commit = activity.pull_request.as_ref().and_then(|it| it.merge_commit.clone());
                Ok(Activity { commit: commit.or(Some(head.clone())), ..activity })
            }
            // The second is for the approval that completes those that are required.
            ("approval" | "approved", ..) => {
                let id = format!("{}:{head}", needed(&self.user)?.id);
                let mut activity = self.about(item, "review_submitted", id, "was approved")?;
                activity.facts.insert("state".into(), "approved".into());
                Ok(Activity { text: String::new(), ..activity })
            }
            ("close", ..) => Err("the merge request was closed without a merge".into()),
            (action, ..) => {
                Err(format!("no trigger is for the action {action:?} of a merge request"))
            }
        }
    }

    /// Where one edit adds some and removes others, it is news of those that it adds.
    fn labels(&self, item: &Item, labels: &Change<Vec<Label>>) -> Read {
        let [previous, current] =
            [&labels.previous, &labels.current].map(|it| BTreeSet::from_iter(titles(it)));
        let (change, labels): (_, Vec<_>) =
            [("added", &current - &previous), ("removed", &previous - &current)]
                .into_iter()
                .find_map(|(change, it)| {
                    (!it.is_empty()).then(|| (change, it.into_iter().collect()))
                })
                .ok_or("its labels are the same as before")?;
        let when = item.updated_at.as_deref().unwrap_or_default();
        let id = format!("{change}:{when}:{}", labels.join(","));
        let mut activity = self.about(item, "pr_label", id, &format!("had a label {change}"))?;
        activity.facts.insert("change".into(), change.into());
        Ok(Activity { labels, ..activity })
    }

    fn note(&self, about: About<Note>) -> Read {
        let note = about.object_attributes;
        if note.noteable_type != "MergeRequest" {
            return Err("the comment is not on a merge request".into());
        } else if note.action.is_some_and(|action| action != "create") {
            return Err("the comment was only edited".into());
        } else if note.system == Some(true) {
            return Err("the comment is GitLab's own".into());
        } else if note.internal == Some(true) {
            return Err(INTERNAL.into());
        }
        let is_inline = note.position.is_some() || note.kind.as_deref() == Some("DiffNote");
        let (kind, did) = match is_inline {
            true => ("review_comment", "got a comment on its diff"),
            false => ("pr_comment", "got a comment"),
        };
        let activity = self.about(needed(&about.merge_request)?, kind, note.id, did)?;
        let body = untagged(&note.note);
        Ok(Activity {
            text: body.text.to_owned(),
            tag: body.tag.map(Into::into),
            url: note.url.or(activity.url.clone()),
            message_id: Some(note.id.to_string()),
            // A comment that is in no thread has a discussion's id too, but no type.
            reply_to: note.discussion_id.filter(|_| is_inline || note.kind.is_some()),
            marks: vec![mark::of(NAME, "comment", note.id)],
            ..activity
        })
    }

    fn push(&self, push: Push) -> Read {
        let activity = self.source().pushed(&push.reference, &push.before, &push.after)?;
        let commits = || push.commits.iter();
        let files = commits().flat_map(|it| it.added.iter().chain(&it.modified).chain(&it.removed));
        let files: BTreeSet<_> = files.cloned().collect();
        // It lists the newest twenty commits.
        let is_whole = push.total_commits_count == Some(push.commits.len()) && !files.is_empty();
        Ok(Activity {
            paths: is_whole.then(|| files.into_iter().collect()),
            text: commits().map(|it| it.message.trim()).collect::<Vec<_>>().join("\n\n"),
            url: Some(format!("{}/-/commit/{}", self.project.web_url, push.after)),
            actor: Some(
                User { id: push.user_id, username: push.user_username, bot: false }.actor(),
            ),
            ..activity
        })
    }

    fn job(&self, job: Job) -> Read {
        if is_our_check(&job.build_name) {
            return Err("it is one of Drover's own checks".into());
        }
        let allow_failure = job.build_allow_failure == Some(true);
        let status = Status { status: job.build_status, allow_failure, ..Status::default() };
        // A job that has not failed has a reason too.
        let reason = job.build_failure_reason.filter(|_| status.has_failed()).unwrap_or_default();
        let conclusion = status.conclusion().ok_or("the job has not ended")?;
        let conclusion = if reason.contains("timeout") { "timed_out" } else { conclusion };
        let activity = self.check(job.build_id, &job.reference, job.tag == Some(true), &job.sha)?;
        let url = Some(format!("{}/-/jobs/{}", self.project.web_url, job.build_id));
        Ok(with_outcome(Activity { url, ..activity }, &job.build_name, conclusion, &reason))
    }

    /// Another program's status has no event. It joins a pipeline, whose end then tells of it.
    fn pipeline(&self, about: About<Pipeline>) -> Read {
        let Pipeline { id, sha, status, reference, tag, stages } = about.object_attributes;
        let status = Status { status, ..Status::default() };
        let conclusion = status.conclusion().ok_or("the pipeline has not ended")?;
        if stages.is_some_and(|stages| !stages.iter().any(|it| it == "external")) {
            return Err("the pipeline has only jobs, which have events of their own".into());
        }
        let mut activity = self.check(format!("{PIPELINE}:{id}"), &reference, tag, &sha)?;
        let pull = about.merge_request.filter(|it| it.target_project_id == Some(self.project.id));
        let topic = pull.map(|pull| self.source().topic(TopicKind::PullRequest, pull.iid));
        activity.topic = topic.or(activity.topic);
        activity.facts.insert(PIPELINE.into(), id.to_string());
        Ok(with_outcome(activity, PIPELINE, conclusion, ""))
    }

    fn check(&self, id: impl Display, reference: &str, is_tag: bool, commit: &str) -> Read {
        if is_tag || commit.is_empty() {
            return Err("it is about no branch".into());
        }
        let number = reference.strip_prefix("refs/merge-requests/");
        let number = number.and_then(|rest| rest.split('/').next()?.parse().ok());
        let (source, branch) = (self.source(), number.is_none().then_some(reference));
        Ok(Activity {
            topic: number.map(|number| source.topic(TopicKind::PullRequest, number)),
            ..source.on_commit("check_completed", id, branch, commit, "had a check end")
        })
    }

    fn about(&self, item: &Item, kind: &str, id: impl Display, did: &str) -> Read {
        Ok(Activity {
            actor: Some(needed(&self.user)?.actor()),
            labels: titles(&item.labels),
            ..self.source().on_pull_request(item.pull_request().ok_or(HEADLESS)?, kind, id, did)
        })
    }

    fn source(&self) -> Source<'_> {
        let default_branch = self.project.default_branch.as_deref().unwrap_or_default();
        Source { service: NAME, repo: &self.project.path_with_namespace, default_branch }
    }
}

const HEADLESS: &str = "its merge request has no number or no commit";
