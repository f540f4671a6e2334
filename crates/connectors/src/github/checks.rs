//! Checks on a commit: Drover's own, and the logs of the others.

use std::collections::HashSet;

use drover_protocol::{CheckState, Landed};
use http::Method;
use serde_json::{Value, json};

use super::client::Client;
use super::wire::{Run, Status};
use crate::common::address::encode;
use crate::common::api::optional;
use crate::common::checks::{LOG_BYTES, MOST_LOGS, description, own_name};
use crate::common::rest::{Listing, Rest};
use crate::common::text::clip;
use crate::{CheckLog, ServiceError};

/// GitHub takes 65,535 bytes, and a character has up to four.
const LONGEST_SUMMARY: usize = 16_000;

pub(super) struct Check<'a> {
    pub commit: &'a str,
    pub name: &'a str,
    pub key: &'a str,
    pub state: CheckState,
    pub summary: &'a str,
    pub url: &'a str,
}

impl Check<'_> {
    /// A check run where that can be had, since only an App may make one, and otherwise a status.
    pub(super) async fn show(&self, client: &Client<'_>) -> Result<Landed, ServiceError> {
        if client.is_app()
            && let Some(landed) = optional(self.show_run(client).await)?
        {
            return Ok(landed);
        }
        let mut request = json!({
            "context": own_name(self.name),
            "state": self.status_state(),
            "description": description(self.summary),
        });
        self.link(&mut request, "target_url");
        let path = format!("/statuses/{}", encode(self.commit));
        Ok(landed_status(&client.write(Method::POST, &path, request).await?))
    }

    pub(super) async fn find(&self, client: &Client<'_>) -> Result<Option<Landed>, ServiceError> {
        if client.is_app()
            && let Some(Some(run)) = optional(self.run(client).await)?
        {
            let is_shown = run.conclusion.as_deref() == self.conclusion()
                && run.output.summary.as_deref().unwrap_or_default() == self.summary();
            return Ok(is_shown.then(|| landed_run(&run)));
        }
        // The latest status of a name is the one that shows, so another does no harm.
        let (name, statuses) =
            (own_name(self.name), optional(statuses(client, self.commit).await)?);
        let shown = statuses.into_iter().flatten().find(|status| {
            status.context == name
                && status.state == self.status_state()
                && status.description.as_deref().unwrap_or_default() == description(self.summary)
                && status.target_url.as_deref().unwrap_or_default() == self.url
        });
        Ok(shown.as_ref().map(landed_status))
    }

    async fn show_run(&self, client: &Client<'_>) -> Result<Landed, ServiceError> {
        let title = match self.state {
            CheckState::Running => "Running",
            CheckState::Passed => "Done",
            CheckState::Failed => "Failed",
            CheckState::Neutral => "No verdict",
        };
        let output = json!({"title": title, "summary": self.summary()});
        let mut request = json!({"status": "in_progress", "output": output});
        if let Some(conclusion) = self.conclusion() {
            request["status"] = "completed".into();
            request["conclusion"] = conclusion.into();
        }
        self.link(&mut request, "details_url");
        let run = match self.run(client).await? {
            // A late word that it has begun must not undo its end.
            Some(run) if run.conclusion.is_some() && self.conclusion().is_none() => run,
            Some(run) => {
                client.write(Method::PATCH, &format!("/check-runs/{}", run.id), request).await?
            }
            None => {
                request["name"] = own_name(self.name).into();
                request["head_sha"] = self.commit.into();
                request["external_id"] = self.key.into();
                client.write(Method::POST, "/check-runs", request).await?
            }
        };
        Ok(landed_run(&run))
    }

    async fn run(&self, client: &Client<'_>) -> Result<Option<Run>, ServiceError> {
        let query = format!("?filter=all&check_name={}", encode(&own_name(self.name)));
        let runs = runs(client, self.commit, &query).await?;
        Ok(runs.into_iter().find(|run| run.external_id.as_deref() == Some(self.key)))
    }

    fn link(&self, request: &mut Value, field: &str) {
        if !self.url.is_empty() {
            request[field] = self.url.into();
        }
    }

    fn conclusion(&self) -> Option<&'static str> {
        match self.state {
            CheckState::Running => None,
            CheckState::Passed => Some("success"),
            CheckState::Failed => Some("failure"),
            CheckState::Neutral => Some("neutral"),
        }
    }

    /// A status cannot be neutral, and anything but success would block a merge.
    fn status_state(&self) -> &'static str {
        match self.state {
            CheckState::Running => "pending",
            CheckState::Passed | CheckState::Neutral => "success",
            CheckState::Failed => "failure",
        }
    }

    fn summary(&self) -> String {
        clip(self.summary, LONGEST_SUMMARY)
    }
}

pub(super) async fn logs(client: &Client<'_>, commit: &str) -> Result<Vec<CheckLog>, ServiceError> {
    // A token may be let see one of the two lists and not the other.
    let (runs, statuses) = match (runs(client, commit, "").await, statuses(client, commit).await) {
        (Err(error), Err(_)) => return Err(error),
        (runs, statuses) => (optional(runs)?, optional(statuses)?),
    };
    let (mut all, mut fetched) = (Vec::new(), 0);
    for run in runs.into_iter().flatten() {
        let state = run.conclusion.or(run.status).unwrap_or_default();
        let has_failed = ["failure", "timed_out", "startup_failure"].contains(&state.as_str());
        let mut log = None;
        if has_failed
            && fetched < MOST_LOGS
            && run.app.is_some_and(|app| app.slug == "github-actions")
        {
            fetched += 1;
            // A job of Actions has the id of its check run.
            let tail = client.tail(&format!("/actions/jobs/{}/logs", run.id), LOG_BYTES).await;
            log = optional(tail)?.flatten();
        }
        let told =
            Some(clip(&run.output.joined(), LOG_BYTES)).filter(|it| has_failed && !it.is_empty());
        let name = run.name.unwrap_or_default();
        all.push(CheckLog { name, state, has_failed, url: run.html_url, log: log.or(told) });
    }
    all.extend(statuses.into_iter().flatten().map(|status| {
        let has_failed = matches!(status.state.as_str(), "failure" | "error");
        let log = status.description.filter(|_| has_failed);
        CheckLog {
            name: status.context,
            state: status.state,
            has_failed,
            url: status.target_url,
            log,
        }
    }));
    Ok(all)
}

async fn runs(client: &Client<'_>, commit: &str, query: &str) -> Result<Vec<Run>, ServiceError> {
    let path = format!("/commits/{}/check-runs{query}", encode(commit));
    client.list_while(Listing(&path, Some("check_runs")), &mut None, |_| true).await
}

/// The latest of each name.
async fn statuses(client: &Client<'_>, commit: &str) -> Result<Vec<Status>, ServiceError> {
    let mut all: Vec<Status> =
        client.list(&format!("/commits/{}/statuses", encode(commit))).await?;
    let mut seen = HashSet::new();
    all.retain(|status| seen.insert(status.context.clone()));
    Ok(all)
}

fn landed_run(run: &Run) -> Landed {
    Landed { id: run.id.to_string(), url: run.html_url.clone(), ..Landed::default() }
}

fn landed_status(status: &Status) -> Landed {
    Landed { id: status.id.to_string(), ..Landed::default() }
}
