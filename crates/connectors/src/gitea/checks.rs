//! Commit statuses: Drover's own, and the logs behind those of Actions.

use std::collections::{BTreeMap, BTreeSet};

use drover_protocol::{CheckState, Landed};
use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::repo::Repo;
use super::wire::Status;
use crate::common::address::encode;
use crate::common::api::optional;
use crate::common::checks::{LOG_BYTES, MOST_LOGS, description, own_name};
use crate::common::rest::{Listing, Rest};
use crate::{CheckLog, ServiceError};

const RUNS: &str = "/actions/runs/";

/// A run of Actions, or one of its jobs.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Work {
    id: u64,
    html_url: String,
}

/// A status cannot be neutral, and anything but success would block a merge.
pub(super) fn status_of(name: &str, state: CheckState, summary: &str, url: &str) -> Status {
    let status = match state {
        CheckState::Running => "pending",
        CheckState::Passed | CheckState::Neutral => "success",
        CheckState::Failed => "failure",
    };
    Status {
        id: 0,
        context: own_name(name),
        status: status.into(),
        description: description(summary),
        target_url: url.into(),
    }
}

impl Repo<'_> {
    pub(super) async fn show(&self, commit: &str, it: &Status) -> Result<Landed, ServiceError> {
        let request = json!({
            "context": it.context, "state": it.status,
            "description": it.description, "target_url": it.target_url,
        });
        let path = format!("/statuses/{}", encode(commit));
        Ok(landed(&self.client.write(Method::POST, &path, request).await?))
    }

    /// The latest status of a name is the one that shows, so another does no harm.
    pub(super) async fn find_status(
        &self,
        commit: &str,
        wanted: &Status,
    ) -> Result<Option<Landed>, ServiceError> {
        let statuses = optional(self.statuses(commit).await)?.unwrap_or_default();
        Ok(statuses
            .into_iter()
            .find(|it| Status { id: 0, ..it.clone() } == *wanted)
            .as_ref()
            .map(landed))
    }

    /// The latest of each name.
    pub(super) async fn statuses(&self, commit: &str) -> Result<Vec<Status>, ServiceError> {
        let path = format!("/commits/{}/statuses", encode(commit));
        let mut all: Vec<Status> = self.counted(&path, |_| true).await?;
        all.sort_by_key(|status| status.id);
        let latest: BTreeMap<_, _> = all.into_iter().map(|it| (it.context.clone(), it)).collect();
        Ok(latest.into_values().collect())
    }

    pub(super) async fn logs(&self, commit: &str) -> Result<Vec<CheckLog>, ServiceError> {
        let statuses = self.statuses(commit).await?;
        let is_job = |it: &Status| it.has_failed() && it.target_url.contains(RUNS);
        let pages: Vec<_> =
            statuses.iter().filter(|it| is_job(it)).map(|it| &*it.target_url).collect();
        let jobs = self.jobs(commit, &pages).await?;
        let (mut all, mut fetched) = (Vec::new(), 0);
        for status in statuses {
            let is_its =
                |job: &&Work| is_job(&status) && job.html_url.ends_with(&status.target_url);
            let mut log = None;
            if let Some(job) = jobs.iter().find(is_its).filter(|_| fetched < MOST_LOGS) {
                fetched += 1;
                let path = format!("/actions/jobs/{}/logs", job.id);
                log = optional(self.client.tail(&path, LOG_BYTES).await)?.flatten();
            }
            let has_failed = status.has_failed();
            let told = Some(status.description).filter(|it| has_failed && !it.is_empty());
            all.push(CheckLog {
                name: status.context,
                state: status.status,
                has_failed,
                url: Some(status.target_url).filter(|url| !url.is_empty()),
                log: log.or(told),
            });
        }
        Ok(all)
    }

    /// A status names its job only by the address of its page, whose number for the run is not
    /// always the run's id. Only the repository's owners may list the runs to find that out.
    async fn jobs(&self, commit: &str, pages: &[&str]) -> Result<Vec<Work>, ServiceError> {
        if pages.is_empty() {
            return Ok(Vec::new());
        }
        let path = format!("/actions/runs?head_sha={}", encode(commit));
        let number = |page: &&str| page.split_once(RUNS)?.1.split('/').next()?.parse().ok();
        let runs: BTreeSet<u64> =
            match optional(self.work(Listing(&path, Some("workflow_runs"))).await)? {
                Some(runs) => runs.iter().map(|run| run.id).collect(),
                None => pages.iter().filter_map(number).collect(),
            };
        let mut jobs = Vec::new();
        for run in runs {
            let path = format!("{RUNS}{run}/jobs");
            jobs.extend(
                optional(self.work(Listing(&path, Some("jobs"))).await)?.into_iter().flatten(),
            );
        }
        Ok(jobs)
    }

    async fn work(&self, listing: Listing<'_>) -> Result<Vec<Work>, ServiceError> {
        self.client.list_while(listing, &mut None, |_| true).await
    }
}

fn landed(status: &Status) -> Landed {
    Landed { id: status.id.to_string(), ..Landed::default() }
}
