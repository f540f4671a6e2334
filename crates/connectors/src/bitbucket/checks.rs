//! Checks on a commit: Drover's own statuses, and the logs of Pipelines.

use drover_protocol::{CheckState, Landed};
use http::Method;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::repository::values;
use super::wire::Status;
use crate::common::address::encode;
use crate::common::api::optional;
use crate::common::checks::{LOG_BYTES, MOST_LOGS, description, own_name};
use crate::common::rest::Rest;
use crate::common::token::Client;
use crate::{CheckLog, ServiceError};

const LONGEST_KEY: usize = 40;

pub(super) struct Check<'a> {
    pub commit: &'a str,
    pub name: &'a str,
    pub state: CheckState,
    pub summary: &'a str,
    /// Bitbucket requires one.
    pub url: &'a str,
}

impl Check<'_> {
    /// It overwrites the commit's status with the same key, so another try does no harm.
    pub(super) async fn show(&self, client: &Client<'_>) -> Result<Landed, ServiceError> {
        let name = own_name(self.name);
        let key = match name.len() {
            ..=LONGEST_KEY => name.clone(),
            _ => hex::encode(&digest(&SHA256, name.as_bytes()).as_ref()[..LONGEST_KEY / 2]),
        };
        // Anything but success would hold up a merge.
        let state = match self.state {
            CheckState::Running => "INPROGRESS",
            CheckState::Passed | CheckState::Neutral => "SUCCESSFUL",
            CheckState::Failed => "FAILED",
        };
        let request = json!({
            "key": key,
            "name": name,
            "state": state,
            "description": description(self.summary),
            "url": self.url,
        });
        let path = format!("/commit/{}/statuses/build", encode(self.commit));
        client.change(Method::POST, &path, Some(request)).await?;
        Ok(Landed { id: key, ..Landed::default() })
    }
}

pub(super) async fn logs(client: &Client<'_>, commit: &str) -> Result<Vec<CheckLog>, ServiceError> {
    let statuses: Vec<Status> =
        values(client, &format!("/commit/{}/statuses", encode(commit))).await?;
    let (mut all, mut allowance) = (Vec::new(), MOST_LOGS);
    for status in statuses {
        let has_failed = status.conclusion() == Some("failure");
        let log = match status.run().filter(|_| has_failed) {
            Some(run) => optional(log_of_run(client, commit, run, &mut allowance).await)?,
            None => None,
        };
        let told = status.description.clone().filter(|it| has_failed && !it.is_empty());
        all.push(CheckLog {
            name: status.name().to_owned(),
            state: status.state,
            has_failed,
            url: status.url,
            log: log.filter(|log| !log.is_empty()).or(told),
        });
    }
    Ok(all)
}

/// The end of the log of each step that failed, under the step's name.
async fn log_of_run(
    client: &Client<'_>,
    commit: &str,
    number: u64,
    allowance: &mut usize,
) -> Result<String, ServiceError> {
    #[derive(Deserialize)]
    struct Run {
        uuid: String,
        build_number: u64,
    }
    #[derive(Deserialize)]
    struct Step {
        uuid: String,
        name: Option<String>,
        state: Value,
    }
    let path = format!("/pipelines?target.commit.hash={}", encode(commit));
    let runs: Vec<Run> = values(client, &path).await?;
    let Some(run) = runs.iter().find(|run| run.build_number == number) else {
        return Ok(String::new());
    };
    let path = format!("/pipelines/{}/steps", encode(&run.uuid));
    let mut logs = Vec::new();
    for Step { uuid, name, state } in values(client, &path).await? {
        let result = &state["result"];
        if !matches!(result["name"].as_str(), Some("FAILED" | "ERROR")) || *allowance == 0 {
            continue;
        }
        *allowance -= 1;
        let log = client.tail(&format!("{path}/{}/log", encode(&uuid)), LOG_BYTES).await;
        let log = optional(log)?.flatten();
        // A step that could not start has only an error.
        let log = log.as_deref().or(result["error"]["message"].as_str()).unwrap_or_default();
        logs.push(format!("Step: {}\n{log}", name.unwrap_or(uuid)));
    }
    Ok(logs.join("\n\n"))
}
