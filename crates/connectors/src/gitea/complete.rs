//! What a delivery leaves out: its review or label, its actor's access, its pull request.

use std::time::Duration;

use drover_protocol::{Activity, Standing, TopicKind};
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;

use super::read::{AT, RUN};
use super::repo::Repo;
use super::wire::{Item, Post, Status};
use super::{Gitea, SERVICE};
use crate::common::address::{encode, number};
use crate::common::api::{optional, waiting_for_token};
use crate::common::mark;
use crate::common::news::{
    DEFAULT_BRANCH, add_pull_request, is, is_on_default_branch, pushed_range, topic, with_outcome,
};
use crate::common::rest::Rest;
use crate::{Needs, ServiceError};

/// How far the time of a change may be from the one that its payload gives.
const SLACK: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    filename: String,
    previous_filename: Option<String>,
}

impl Gitea {
    pub(super) async fn complete_activity(
        &self,
        activity: &mut Activity,
        needs: Needs,
    ) -> Result<(), ServiceError> {
        let Some(name) = activity.place.as_ref().map(|place| place.id.clone()) else {
            return Ok(());
        };
        let (repo, account) = (self.own_repo(&name)?, self.login().await?);
        if is(activity, "review_submitted") {
            repo.add_review(activity).await?;
        } else if is(activity, "pr_comment") {
            repo.place_comment(activity).await?;
        } else if is(activity, "pr_label") || is(activity, "issue_label") {
            repo.add_label(activity).await?;
        } else if activity.facts.contains_key(RUN) {
            repo.name_failed_job(activity).await?;
        }
        repo.judge_actor(activity, account).await?;
        repo.find_pull_request(activity).await?;
        if needs.paths && activity.paths.is_none() && !activity.kinds.is_empty() {
            let files = repo.files_of(activity).await?.into_iter();
            let paths = files.flat_map(|file| [Some(file.filename), file.previous_filename]);
            activity.paths = Some(paths.flatten().filter(|path| !path.is_empty()).collect());
        }
        Ok(())
    }
}

impl Repo<'_> {
    /// Only a repository's administrators may ask.
    pub(super) async fn standing(&self, login: &str) -> Result<Standing, ServiceError> {
        #[derive(Deserialize)]
        struct Access {
            permission: String,
        }
        let path = format!("/collaborators/{}/permission", encode(login));
        let access: Option<Access> = self.client.get_if_there(&path).await?;
        let may_write =
            access.is_some_and(|it| ["owner", "admin", "write"].contains(&&*it.permission));
        Ok(if may_write { Standing::Member } else { Standing::Outsider })
    }

    async fn judge_actor(
        &self,
        activity: &mut Activity,
        account: &str,
    ) -> Result<(), ServiceError> {
        let Some(actor) = &mut activity.actor else { return Ok(()) };
        // The token's account may also be a person, whose own words have no tag.
        activity.tag = activity.tag.take().filter(|_| actor.name.eq_ignore_ascii_case(account));
        if activity.tag.is_some() {
            actor.standing = Standing::Ourselves;
        } else if actor.standing == Standing::Unknown {
            let standing = self.standing(&actor.name).await.map_err(waiting_for_token);
            actor.standing = optional(standing)?.unwrap_or(Standing::Unknown);
        }
        Ok(())
    }

    /// Finds the review by its author, its words and its time.
    async fn add_review(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        let (pull, author, at) = clues(activity)?;
        let mut reviews = self.reviews(pull).await?;
        reviews.retain(|it| {
            it.is_by(&author)
                && it.verdict() == activity.facts.get("state").map(String::as_str)
                && it.body().text.trim() == activity.text.trim()
        });
        let review = reviews.iter().rev().min_by_key(|it| it.updated_at.duration_since(at).abs());
        let comments = match review {
            Some(review) => self.comments_of(pull, review).await?,
            None => Vec::new(),
        };
        if comments.is_empty() {
            activity.kinds.truncate(1);
        }
        let Some(review) = review else { return Ok(()) };
        activity.message_id = Some(review.id.to_string());
        activity.url = review.html_url.clone().or(activity.url.take());
        activity.marks.push(mark::of(SERVICE.name, "review", review.id));
        match &comments[..] {
            [only] if review.body.is_empty() => {
                activity.text = only.body().text.to_owned();
                activity.tag = only.body().tag.map(str::to_owned);
                activity.message_id = Some(only.id.to_string());
                self.add_thread(activity).await?;
            }
            _ => {
                let placed = |it: &Post| {
                    let line = it.position.max(it.original_position);
                    format!("\n\n{}, line {line}: {}", it.path, it.body().text)
                };
                let inline: String = comments.iter().map(placed).collect();
                activity.text = format!("{}{inline}", activity.text).trim().to_owned();
            }
        }
        Ok(())
    }

    /// The route for comments has nothing to say of one that is in a review thread.
    async fn place_comment(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        let id = number(activity.message_id.as_deref().unwrap_or_default())?;
        let reply =
            self.client.send(&self.client.request(&format!("/issues/comments/{id}"))).await?;
        let is_inline = reply.status == StatusCode::NO_CONTENT;
        activity.kinds.retain(|kind| kind.ends_with(".review_comment") == is_inline);
        if is_inline { self.add_thread(activity).await } else { Ok(()) }
    }

    async fn add_thread(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        let (Some(topic), Some(id)) = (&activity.topic, &activity.message_id) else {
            return Ok(());
        };
        let (threads, id) = (self.threads(number(&topic.id)?).await?, number(id)?);
        let thread = threads.iter().find(|thread| thread.comments().any(|it| it.id == id));
        activity.reply_to = thread.map(|thread| thread.first.id.to_string());
        Ok(())
    }

    /// The payload has the labels as they became. The timeline says which of them changed.
    async fn add_label(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        let (item, author, at) = clues(activity)?;
        let [since, before] = [at.saturating_sub(SLACK), at.saturating_add(SLACK)]
            .map(|time| encode(&time.unwrap_or(at).to_string()));
        let path = format!("/issues/{item}/timeline?since={since}&before={before}");
        let entries: Vec<Post> = self.whole(&path).await?;
        let changes = entries.iter().filter(|it| it.is_by(&author)).filter_map(|entry| {
            let (name, is_added) = (&entry.label.as_ref()?.name, !entry.body.is_empty());
            let distance = entry.created_at.duration_since(at).abs();
            (activity.labels.contains(name) == is_added).then_some((distance, is_added, name))
        });
        let changes: Vec<_> = changes.collect();
        // Where one label took another's place, the new one is the news.
        let Some((nearest, is_added, _)) = changes.iter().min_by_key(|it| (it.0, !it.1)) else {
            activity.kinds.clear();
            return Ok(());
        };
        let changed = changes.iter().filter(|it| (it.0, it.1) == (*nearest, *is_added));
        let changed = changed.map(|it| it.2.clone()).collect();
        activity.facts.insert("change".into(), if *is_added { "added" } else { "removed" }.into());
        activity.labels = changed;
        Ok(())
    }

    /// Checks are named for jobs, where Forgejo names only the workflow.
    async fn name_failed_job(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        let (Some(commit), Some(run)) = (&activity.commit, activity.facts.get(RUN)) else {
            return Ok(());
        };
        let jobs = format!("/actions/runs/{run}/jobs/");
        let is_it = |it: &Status| it.has_failed() && it.target_url.contains(&jobs);
        if let Some(job) = self.statuses(commit).await?.into_iter().find(is_it) {
            let unnamed = std::mem::take(activity);
            *activity = with_outcome(unnamed, &job.context, "failure", &job.description);
        }
        Ok(())
    }

    async fn find_pull_request(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        let item = match (&activity.topic, &activity.branch, activity.commit.clone()) {
            (Some(topic), ..) if topic.kind == TopicKind::PullRequest => {
                Some(self.pull(number(&topic.id)?).await?)
            }
            (None, Some(branch), _) if !is_on_default_branch(activity) => {
                self.open_from(branch).await?
            }
            (None, None, Some(commit)) => self.place_commit(&commit, activity).await?,
            _ => None,
        };
        if let Some((pull, item)) = item.and_then(|it| Some((it.pull_request(self.name)?, it))) {
            let topic = topic(SERVICE.name, self.name, TopicKind::PullRequest, pull.number);
            add_pull_request(activity, topic, pull, item.labels());
        }
        Ok(())
    }

    /// News of a check names only its commit. Gives the pull request whose head that is, or else
    /// notes the branch.
    async fn place_commit(
        &self,
        commit: &str,
        activity: &mut Activity,
    ) -> Result<Option<Item>, ServiceError> {
        #[derive(Deserialize)]
        struct Branch {
            name: String,
            commit: Head,
        }
        #[derive(Deserialize)]
        struct Head {
            id: String,
        }
        let default = activity.facts.get(DEFAULT_BRANCH).cloned().unwrap_or_default();
        let is_it = |it: &Item| it.head.sha == commit && it.head.label != default;
        if let Some(item) = self.first_pull("state=open&sort=recentupdate", is_it).await? {
            return Ok(Some(item));
        }
        let mut branches: Vec<Branch> = self.counted("/branches", |_| true).await?;
        branches.retain(|branch| branch.commit.id == commit);
        activity.branch = branches.into_iter().map(|it| it.name).min_by_key(|it| *it != default);
        Ok(None)
    }

    async fn files_of(&self, activity: &Activity) -> Result<Vec<File>, ServiceError> {
        #[derive(Deserialize)]
        struct Comparison {
            commits: Option<Vec<Commit>>,
        }
        #[derive(Deserialize)]
        struct Commit {
            files: Option<Vec<File>>,
        }
        if let Some(pull) = &activity.pull_request {
            return self.client.list(&format!("/pulls/{}/files", pull.number)).await;
        }
        let Some((base, head)) = pushed_range(activity) else { return Ok(Vec::new()) };
        let path = format!("/compare/{}...{}", encode(base), encode(head));
        let Comparison { commits } = self.client.get(&path).await?;
        Ok(commits.into_iter().flatten().filter_map(|commit| commit.files).flatten().collect())
    }
}

/// The number of its pull request or issue, its actor, and its time.
fn clues(activity: &Activity) -> Result<(u64, String, Timestamp), ServiceError> {
    let item = number(activity.topic.as_ref().map_or("", |topic| &topic.id))?;
    let author = activity.actor.as_ref().map(|actor| actor.name.clone()).unwrap_or_default();
    Ok((item, author, activity.facts.get(AT).and_then(|it| it.parse().ok()).unwrap_or_default()))
}
