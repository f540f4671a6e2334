//! Checks on a commit: Drover's own statuses, and the logs of the others.

use drover_protocol::{CheckState, Landed};
use http::Method;
use serde_json::json;

use super::wire::{Commit, Item, Pipeline, Project, Status};
use crate::common::address::encode;
use crate::common::api::{optional, status_in};
use crate::common::checks::{LOG_BYTES, MOST_LOGS, description, is_our_check, own_name};
use crate::common::rest::Rest;
use crate::common::token::Client;
use crate::{CheckLog, ServiceError};

const LONGEST_URL: usize = 255;

pub(super) struct Check<'a> {
    pub commit: &'a str,
    pub name: &'a str,
    pub state: CheckState,
    pub summary: &'a str,
    pub url: &'a str,
}

impl Check<'_> {
    pub(super) async fn show(&self, project: &Client<'_>) -> Result<Landed, ServiceError> {
        if optional(would_pass_for_ci(project, self.commit).await)? == Some(true) {
            return Ok(Landed::default());
        }
        // GitLab refuses to start one that runs, as an interrupted run's still does.
        if self.state == CheckState::Running
            && let Some(running) = self.shown(project).await?
        {
            return Ok(landed(&running));
        }
        let (name, description) = (own_name(self.name), description(self.summary));
        let mut request = json!({"name": name, "state": self.word(), "description": description});
        if let Some(url) = self.link() {
            request["target_url"] = url.into();
        }
        let path = format!("/statuses/{}", encode(self.commit));
        match project.write(Method::POST, &path, request).await {
            // Another status of the commit is being written.
            Err(ServiceError::Rejected { message, .. }) if status_in(&message) == Some(409) => {
                Err(ServiceError::unavailable(message))
            }
            made => Ok(landed(&made?)),
        }
    }

    pub(super) async fn find(&self, project: &Client<'_>) -> Result<Option<Landed>, ServiceError> {
        let is_this = |it: &Status| {
            it.description.as_deref().unwrap_or_default() == description(self.summary)
                && it.target_url.as_deref() == self.link()
        };
        Ok(self.shown(project).await?.filter(is_this).as_ref().map(landed))
    }

    /// The latest of its name, if that is in the same state.
    async fn shown(&self, project: &Client<'_>) -> Result<Option<Status>, ServiceError> {
        let query = format!("?name={}", encode(&own_name(self.name)));
        let all = optional(statuses(project, self.commit, &query).await)?.unwrap_or_default();
        Ok(all.into_iter().max_by_key(|it| it.id).filter(|it| it.status == self.word()))
    }

    /// Anything but success would hold up a merge.
    fn word(&self) -> &'static str {
        match self.state {
            CheckState::Running => "running",
            CheckState::Passed | CheckState::Neutral => "success",
            CheckState::Failed => "failed",
        }
    }

    fn link(&self) -> Option<&str> {
        Some(self.url).filter(|url| (1..=LONGEST_URL).contains(&url.len()))
    }
}

/// GitLab makes a pipeline of a commit's first status, and judges the merge request by that one.
/// So a bot's success must not be the first where CI is required, or has tested a merged result.
async fn would_pass_for_ci(project: &Client<'_>, commit: &str) -> Result<bool, ServiceError> {
    if !statuses(project, commit, "").await?.is_empty() {
        return Ok(false);
    }
    let is_required = project.get::<Project>("").await?.only_allow_merge_if_pipeline_succeeds;
    Ok(is_required == Some(true) || trial(project, commit).await?.is_some())
}

/// The statuses that programs other than GitLab's CI and Drover have given the commit.
pub(super) async fn outside(
    project: &Client<'_>,
    commit: &str,
) -> Result<Vec<Status>, ServiceError> {
    let mut all = statuses(project, commit, "?stage=external").await?;
    all.retain(|status| !is_our_check(&status.name));
    Ok(all)
}

/// Whether GitLab made `tested` by merging `head` into its target, for CI alone.
pub(super) async fn is_trial_of(
    project: &Client<'_>,
    tested: &str,
    head: &str,
) -> Result<bool, ServiceError> {
    if tested == head {
        return Ok(false);
    }
    let path = format!("/repository/commits/{}", encode(tested));
    let commit: Option<Commit> = optional(project.get(&path).await)?;
    Ok(commit.is_some_and(|it| it.parent_ids.get(1).is_some_and(|parent| parent == head)))
}

/// `page` is the project's address for people.
pub(super) async fn logs(
    project: &Client<'_>,
    page: &str,
    commit: &str,
) -> Result<Vec<CheckLog>, ServiceError> {
    let mut all = with_children(project, commit).await?;
    if let Some(trial) = optional(trial(project, commit).await)?.flatten() {
        all.extend(with_children(project, &trial).await?);
    }
    // A commit may have had several pipelines. The latest of each name counts.
    all.sort_by(|a, b| a.name.cmp(&b.name).then(b.id.cmp(&a.id)));
    all.dedup_by(|older, latest| older.name == latest.name);
    let (mut logs, mut fetched) = (Vec::new(), 0);
    for status in all {
        let (has_failed, id, mut log) = (status.has_failed(), status.id, None);
        if has_failed && fetched < MOST_LOGS {
            fetched += 1;
            // An outside status has no trace.
            log = optional(project.tail(&format!("/jobs/{id}/trace"), LOG_BYTES).await)?.flatten();
        }
        logs.push(CheckLog {
            url: status.target_url.or_else(|| log.as_ref().map(|_| format!("{page}/-/jobs/{id}"))),
            log: log.as_deref().map(plain).or(status.description.filter(|_| has_failed)),
            name: status.name,
            state: status.status,
            has_failed,
        });
    }
    Ok(logs)
}

/// The merged result on which the pipeline of the commit's merge request ran, if it ran on one.
async fn trial(project: &Client<'_>, commit: &str) -> Result<Option<String>, ServiceError> {
    let path = format!("/repository/commits/{}/merge_requests", encode(commit));
    let items: Vec<Item> = project.list(&path).await?;
    let is_its = |it: &&Item| it.state == "opened" && it.sha.as_deref() == Some(commit);
    let Some(number) = items.iter().find(is_its).map(|item| item.iid) else { return Ok(None) };
    let item: Item = project.get(&format!("/merge_requests/{number}")).await?;
    let Some(Pipeline { sha, .. }) = item.head_pipeline else { return Ok(None) };
    Ok(is_trial_of(project, &sha, commit).await?.then_some(sha))
}

/// A commit's statuses leave out the jobs of child pipelines.
async fn with_children(project: &Client<'_>, commit: &str) -> Result<Vec<Status>, ServiceError> {
    let mut all = statuses(project, commit, "").await?;
    let path = format!("/pipelines?source=parent_pipeline&sha={}", encode(commit));
    let children: Vec<Pipeline> = optional(project.list(&path).await)?.unwrap_or_default();
    for Pipeline { id, .. } in children {
        all.extend(project.list::<Status>(&format!("/pipelines/{id}/jobs")).await?);
    }
    Ok(all)
}

async fn statuses(
    project: &Client<'_>,
    commit: &str,
    query: &str,
) -> Result<Vec<Status>, ServiceError> {
    project.list(&format!("/repository/commits/{}/statuses{query}", encode(commit))).await
}

/// A trace is what a terminal was sent: it has colours, and markers that a return overwrites.
fn plain(trace: &str) -> String {
    let shown = |line: &str| {
        let mut parts =
            line.trim_end_matches('\r').rsplit('\r').next().unwrap_or("").split("\x1b[");
        let first = parts.next().unwrap_or_default().to_owned();
        let after_code = |part| str::split_once(part, char::is_alphabetic).map_or("", |it| it.1);
        first + &parts.map(after_code).collect::<String>()
    };
    trace.lines().map(shown).collect::<Vec<_>>().join("\n")
}

fn landed(status: &Status) -> Landed {
    Landed { id: status.id.to_string(), ..Landed::default() }
}
