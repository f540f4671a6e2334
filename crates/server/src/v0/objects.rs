//! An agent as v0 shows it: with its latest run folded in.

use drover_protocol::Outcome;
use drover_store::RunRecord;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::app::CloudAgent;
use crate::wire::objects::{Status, Time, agent_url};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct V0Agent {
    pub id: String,
    name: String,
    /// `CREATING`, `RUNNING`, `FINISHED`, `ERROR`, or for a run that was stopped, `EXPIRED`.
    pub status: &'static str,
    pub source: V0Source,
    pub target: V0Target,
    /// The answer, or why there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    created_at: Time,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct V0Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<String>,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub starting_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr_url: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct V0Target {
    url: String,
    branch_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pr_url: Option<String>,
    auto_create_pr: bool,
    skip_reviewer_request: bool,
}

impl V0Agent {
    pub(super) fn of(
        CloudAgent { record, cloud }: &CloudAgent,
        run: &RunRecord,
        base_url: &str,
    ) -> Self {
        let source = cloud.spec.repos.first().cloned().map(|repo| V0Source {
            repository: Some(repo.url),
            starting_ref: repo.starting_ref,
            pr_url: repo.pr_url,
        });
        Self {
            id: record.id.to_string(),
            name: record.name.clone(),
            status: match Status::of(run) {
                Status::Creating => "CREATING",
                Status::Running => "RUNNING",
                Status::Finished => "FINISHED",
                Status::Error => "ERROR",
                Status::Cancelled => "EXPIRED",
            },
            source: source.unwrap_or_default(),
            target: V0Target {
                url: agent_url(base_url, &record.id),
                branch_name: cloud
                    .branches
                    .first()
                    .map_or(&cloud.spec.branch, |it| &it.name)
                    .clone(),
                pr_url: cloud.branches.iter().find_map(|branch| branch.pr_url.clone()),
                auto_create_pr: cloud.spec.auto_create_pr,
                skip_reviewer_request: cloud.spec.skip_reviewer_request,
            },
            summary: match &run.outcome {
                Some(Outcome::Finished { answer }) => Some(answer.clone()),
                Some(Outcome::Error(failure)) => Some(failure.message.clone()),
                Some(Outcome::Cancelled) | None => None,
            },
            created_at: Time(record.created_at),
        }
    }
}
