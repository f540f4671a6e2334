//! The questions for which runs wait.

use axum::extract::State;
use drover_protocol::{ApprovalId, Decision, Question};
use drover_store::{ApprovalRecord, StoreError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path};
use crate::paging::Page;
use crate::routes::Routes;
use crate::wire::objects::Time;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_approvals)).routes(routes!(answer_approval))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Approval {
    id: String,
    agent_id: String,
    run_id: String,
    /// As the log has it.
    #[schema(value_type = Object)]
    question: Question,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    decision: Option<Decision>,
    created_at: Time,
    expires_at: Time,
}

impl From<ApprovalRecord> for Approval {
    fn from(record: ApprovalRecord) -> Self {
        Self {
            id: record.question.id.to_string(),
            agent_id: record.agent_id.to_string(),
            run_id: record.run_id.to_string(),
            question: record.question,
            decision: record.decision,
            created_at: Time(record.created_at),
            expires_at: Time(record.expires_at),
        }
    }
}

#[derive(Deserialize, ToSchema)]
struct Answer {
    allow: bool,
}

/// List the open questions of your agents, or as an admin of everyone's
#[utoipa::path(get, path = "/v1/approvals", tag = "drover",
    responses((status = 200, body = Page<Approval>)))]
async fn list_approvals(
    State(app): State<App>,
    caller: Caller,
) -> Result<Json<Page<Approval>>, ApiError> {
    let open = app.store().open_approvals(caller.owner_filter()).await?;
    Ok(Json(Page::whole(open.into_iter().map(Approval::from))))
}

/// Answer a question. The first answer counts, and the reply holds that one
#[utoipa::path(post, path = "/v1/approvals/{id}", tag = "drover", request_body = Answer,
    params(("id" = String, Path)), responses((status = 200, body = Approval)))]
async fn answer_approval(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<ApprovalId>,
    Json(Answer { allow }): Json<Answer>,
) -> Result<Json<Approval>, ApiError> {
    Ok(Json(answer(&app, &caller, id, allow).await?.into()))
}

pub(crate) async fn answer(
    app: &App,
    caller: &Caller,
    id: ApprovalId,
    allow: bool,
) -> Result<ApprovalRecord, ApiError> {
    let before = app.store().approval(&id).await?;
    if !caller.may_see(app.anyones_agent(&before.agent_id).await?.cloud.owner) {
        return Err(StoreError::NoSuchApproval(id).into());
    }
    let after = app.engine.answer(&id, allow, &caller.user.name).await?;
    if before.decision.is_none() && after.decision.as_ref().is_some_and(|it| it.allowed == allow) {
        let action = if allow { "approval.allow" } else { "approval.deny" };
        app.audit(caller, action, id.as_str()).await;
    }
    Ok(after)
}
