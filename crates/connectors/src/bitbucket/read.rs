//! What a webhook's payload means.

use std::fmt::Display;

use drover_protocol::Activity;
use serde::Deserialize;

use super::NAME;
use super::wire::{Branch, Comment, Commit, Item, Links, Repo, Status, User, actor, short};
use crate::Envelope;
use crate::common::address::is_repo;
use crate::common::checks::is_our_check;
use crate::common::mark;
use crate::common::news::{Read, Source, needed, parse, with_outcome};
use crate::common::text::untagged;

/// The fact that holds the time of an update, for which [`super::complete`] finds what changed.
pub(super) const UPDATED: &str = "updated";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    repository: Repo,
    actor: Option<User>,
    pullrequest: Option<Item>,
    comment: Option<Comment>,
    approval: Option<Verdict>,
    changes_request: Option<Verdict>,
    commit_status: Option<Status>,
    push: Option<Push>,
}

#[derive(Deserialize)]
struct Verdict {
    date: String,
    user: User,
}

#[derive(Deserialize)]
struct Push {
    changes: Vec<Change>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Change {
    old: Option<Branch>,
    new: Option<Branch>,
    commits: Vec<Commit>,
    links: Links,
}

pub(super) fn activity(envelope: &Envelope) -> Read {
    let read: fn(&Payload) -> Read = match envelope.event.as_str() {
        "pullrequest:created" => Payload::opened,
        "pullrequest:updated" => Payload::updated,
        "pullrequest:fulfilled" => |it| it.about("pr_merged", "", "was merged"),
        "pullrequest:approved" => |it| it.verdict(needed(&it.approval)?, "approved"),
        "pullrequest:changes_request_created" => {
            |it| it.verdict(needed(&it.changes_request)?, "changes_requested")
        }
        "pullrequest:comment_created" => Payload::comment,
        "repo:push" => Payload::push,
        "repo:commit_status_created" | "repo:commit_status_updated" => Payload::status,
        "pullrequest:rejected" => return Err("the pull request was declined".into()),
        event => return Err(format!("no trigger is for the event {event:?}")),
    };
    let payload: Payload = parse(envelope)?;
    if !is_repo(&payload.repository.full_name) {
        return Err("it names no repository".into());
    }
    read(&payload)
}

impl Payload {
    fn opened(&self) -> Read {
        let item = needed(&self.pullrequest)?;
        let (kind, did) = match item.draft {
            true => ("draft_opened", "was opened as a draft"),
            false => ("pr_opened", "was opened"),
        };
        Ok(Activity {
            tag: item.body().tag.map(Into::into),
            marks: vec![mark::pull_request(NAME, self.source().repo, item.id)],
            ..self.about(kind, short(item.head().unwrap_or_default()), did)?
        })
    }

    /// It may be a push, the end of a draft or a mere edit. The payload does not say which.
    fn updated(&self) -> Read {
        let item = needed(&self.pullrequest)?;
        let head = short(item.head().unwrap_or_default());
        let mut activity = self.about("pr_pushed", head, "got new commits")?;
        activity.kinds.extend((!item.draft).then(|| format!("{NAME}.pr_opened")));
        let when = item.updated_on.map(|it| it.to_string()).unwrap_or_default();
        activity.facts.insert(UPDATED.into(), when);
        Ok(activity)
    }

    fn verdict(&self, Verdict { date, user }: &Verdict, state: &str) -> Read {
        let actor = user.actor();
        let mut activity =
            self.about("review_submitted", format!("{}:{date}", actor.id), "got a review")?;
        activity.facts.insert("state".into(), state.into());
        Ok(Activity { actor: Some(actor), text: String::new(), ..activity })
    }

    fn comment(&self) -> Read {
        let comment = needed(&self.comment)?;
        if comment.pending || comment.id == 0 {
            return Err("the comment has not been published".into());
        }
        let (kind, did) = match comment.inline {
            Some(_) => ("review_comment", "got a comment on its diff"),
            None => ("pr_comment", "got a comment"),
        };
        let (activity, text) = (self.about(kind, comment.id, did)?, comment.content.text());
        let is_in_thread = comment.inline.is_some() || comment.parent.is_some();
        Ok(Activity {
            text: untagged(&text).text.to_owned(),
            tag: untagged(&text).tag.map(Into::into),
            url: comment.links.page().or(activity.url.clone()),
            actor: Some(actor(comment.user.as_ref().or(self.actor.as_ref()))),
            message_id: Some(comment.id.to_string()),
            reply_to: is_in_thread.then(|| comment.id.to_string()),
            marks: vec![mark::of(NAME, "comment", comment.id)],
            ..activity
        })
    }

    /// Of several branches that are pushed at once, it is news of the first.
    fn push(&self) -> Read {
        let mut changes = needed(&self.push)?.changes.iter();
        let (change, branch, after) = changes
            .find_map(|change| {
                let new = change.new.as_ref().filter(|new| new.kind == "branch")?;
                Some((change, &new.name, &new.target.as_ref()?.hash))
            })
            .ok_or("it pushed to no branch")?;
        let before = change.old.as_ref().and_then(|old| old.target.as_ref());
        let before = before.map_or("0", |commit| &commit.hash);
        let messages: Vec<_> = change.commits.iter().rev().map(|it| it.message.trim()).collect();
        Ok(Activity {
            text: messages.join("\n\n"),
            url: change.links.page(),
            actor: Some(actor(self.actor.as_ref())),
            ..self.source().pushed(&format!("refs/heads/{branch}"), before, after)?
        })
    }

    fn status(&self) -> Read {
        let status = needed(&self.commit_status)?;
        if is_our_check(status.name()) {
            return Err("it is one of Drover's own checks".into());
        }
        let conclusion = status.conclusion().ok_or("the check has not ended")?;
        let linked = || status.links.commit.as_ref()?.href.rsplit('/').next();
        let commit = status.commit.as_ref().map(|it| it.hash.as_str()).or_else(linked);
        let commit = commit.filter(|it| !it.is_empty()).ok_or("it names no commit")?;
        let id = format!("{commit}:{}:{}", status.key, status.updated_on.unwrap_or_default());
        let branch = status.refname.as_deref().filter(|it| !it.is_empty());
        let activity =
            self.source().on_commit("check_completed", id, branch, commit, "had a check end");
        let details = status.description.as_deref().unwrap_or_default();
        let activity = Activity { url: status.url.clone(), ..activity };
        Ok(with_outcome(activity, status.name(), conclusion, details))
    }

    fn about(&self, kind: &str, id: impl Display, did: &str) -> Read {
        let (source, item) = (self.source(), needed(&self.pullrequest)?);
        let pull =
            item.pull_request(source.repo).ok_or("its pull request has no number or no commit")?;
        let commit = pull.merge_commit.clone().filter(|_| kind == "pr_merged");
        let activity = source.on_pull_request(pull, kind, id, did);
        Ok(Activity {
            actor: Some(actor(self.actor.as_ref())),
            commit: commit.or(activity.commit.clone()),
            ..activity
        })
    }

    fn source(&self) -> Source<'_> {
        Source { service: NAME, repo: &self.repository.full_name, default_branch: "" }
    }
}
