//! v0's routes for one agent.

use axum::extract::State;
use axum::http::StatusCode;
use drover_protocol::{AgentId, EventBody, MessageOrigin, text_of};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::objects::{V0Agent, V0Source};
use crate::app::App;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::extract::{Json, Path};
use crate::idempotency::Keyed;
use crate::launch::{self, Webhook};
use crate::routes::Routes;
use crate::wire::check_length;
use crate::wire::objects::Id;
use crate::wire::prompt::Prompt;
use crate::wire::requests::{CreateAgent, ModelChoice, Repo};
use crate::{outbound, v1};

const EVENTS_A_PAGE: u32 = 200;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(v0_create_agent))
        .routes(routes!(v0_get_agent, v0_delete_agent))
        .routes(routes!(v0_follow_up))
        .routes(routes!(v0_stop))
        .routes(routes!(v0_conversation))
}

#[derive(Deserialize, ToSchema)]
struct V0CreateAgent {
    prompt: Prompt,
    model: Option<ModelChoice>,
    source: Option<V0Source>,
    target: Option<V0TargetRequest>,
    webhook: Option<V0Webhook>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct V0TargetRequest {
    /// Stored only: Drover does not open pull requests yet.
    auto_create_pr: Option<bool>,
    skip_reviewer_request: Option<bool>,
    branch_name: Option<String>,
    /// With `source.prUrl`, false pushes to the pull request's own branch.
    auto_branch: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct V0Webhook {
    #[schema(max_length = 2048)]
    url: String,
    #[schema(min_length = 32, max_length = 256)]
    secret: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct V0FollowUp {
    prompt: Prompt,
}

#[derive(Serialize, ToSchema)]
struct V0Conversation {
    id: String,
    messages: Vec<V0Message>,
}

#[derive(Serialize, ToSchema)]
struct V0Message {
    id: String,
    /// `user_message` or `assistant_message`.
    #[serde(rename = "type")]
    kind: &'static str,
    text: String,
}

/// Create an agent
#[utoipa::path(post, path = "/v0/agents", tag = "v0", request_body = V0CreateAgent,
    responses((status = 201, body = V0Agent)))]
async fn v0_create_agent(
    State(app): State<App>,
    caller: Caller,
    Keyed(request, idempotency): Keyed<V0CreateAgent>,
) -> Result<(StatusCode, Json<V0Agent>), ApiError> {
    let webhook = match request.webhook {
        Some(webhook) => Some(checked(&app, &caller, webhook).await?),
        None => None,
    };
    let target = request.target.unwrap_or_default();
    let repo = request.source.map(|V0Source { repository, starting_ref, pr_url }| Repo {
        url: repository,
        starting_ref,
        pr_url,
    });
    let has_pr = repo.as_ref().is_some_and(|repo| repo.pr_url.is_some());
    let request = CreateAgent {
        model: request.model,
        repos: repo.map(|repo| vec![repo]),
        branch_name: target.branch_name,
        work_on_current_branch: Some(has_pr && target.auto_branch == Some(false)),
        auto_create_pr: target.auto_create_pr,
        skip_reviewer_request: target.skip_reviewer_request,
        ..CreateAgent::of(request.prompt)
    };
    let (agent, run) = launch::create(&app, &caller, request, webhook, idempotency).await?;
    Ok((StatusCode::CREATED, Json(V0Agent::of(&agent, &run, &caller.base_url))))
}

/// The address is judged again at each delivery; this only tells the caller early.
async fn checked(app: &App, caller: &Caller, webhook: V0Webhook) -> Result<Webhook, ApiError> {
    let V0Webhook { url, secret } = webhook;
    check_length("webhook.url", &url, 1..=2048)?;
    if let Some(secret) = &secret {
        check_length("webhook.secret", secret, 32..=256)?;
    }
    let admitted = app.courier.check(&url, outbound::reach(&caller.user)).await;
    let refusal =
        |error| ApiError::invalid(format!("`webhook.url`: {}", outbound::describe(&error)));
    admitted.map(|()| Webhook { url, secret }).map_err(refusal)
}

/// Get an agent
#[utoipa::path(get, path = "/v0/agents/{id}", tag = "v0", params(("id" = String, Path)),
    responses((status = 200, body = V0Agent)))]
async fn v0_get_agent(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<V0Agent>, ApiError> {
    let agent = app.readable_agent(&caller, &id).await?;
    let run = app.run(&agent, &agent.record.latest_run_id).await?;
    Ok(Json(V0Agent::of(&agent, &run, &caller.base_url)))
}

/// Delete an agent
#[utoipa::path(delete, path = "/v0/agents/{id}", tag = "v0", params(("id" = String, Path)),
    responses((status = 200, body = Id)))]
async fn v0_delete_agent(
    app: State<App>,
    caller: Caller,
    id: Path<AgentId>,
) -> Result<Json<Id>, ApiError> {
    v1::agents::delete_agent(app, caller, id).await
}

/// Give an agent another prompt. One that is at work is steered
#[utoipa::path(post, path = "/v0/agents/{id}/followup", tag = "v0", request_body = V0FollowUp,
    params(("id" = String, Path)), responses((status = 200, body = Id)))]
async fn v0_follow_up(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
    Keyed(request, idempotency): Keyed<V0FollowUp>,
) -> Result<Json<Id>, ApiError> {
    let agent = app.agent(&caller, &id).await?;
    launch::steer(&app, &caller, &agent, request.prompt, idempotency).await?;
    Ok(Json(Id::of(&id)))
}

/// Stop an agent's run
#[utoipa::path(post, path = "/v0/agents/{id}/stop", tag = "v0", params(("id" = String, Path)),
    responses((status = 200, body = Id)))]
async fn v0_stop(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<Id>, ApiError> {
    let run = app.agent(&caller, &id).await?.record.latest_run_id;
    v1::runs::cancel_run(State(app), caller, Path((id.clone(), run))).await?;
    Ok(Json(Id::of(&id)))
}

/// Get what the user and the agent have said
#[utoipa::path(get, path = "/v0/agents/{id}/conversation", tag = "v0",
    params(("id" = String, Path)), responses((status = 200, body = V0Conversation)))]
async fn v0_conversation(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<AgentId>,
) -> Result<Json<V0Conversation>, ApiError> {
    app.readable_agent(&caller, &id).await?;
    let (mut messages, mut seen) = (Vec::new(), 0);
    loop {
        let events = app.store().events(&id, seen, EVENTS_A_PAGE).await?;
        let Some(last) = events.last() else { break };
        seen = last.seq;
        for event in events.iter().filter(|event| event.parent_call.is_none()) {
            let (kind, text) = match &event.body {
                EventBody::UserMessage {
                    content,
                    origin: MessageOrigin::Prompt | MessageOrigin::Steering,
                } => ("user_message", text_of(content)),
                EventBody::ModelReplied { reply } => ("assistant_message", reply.text()),
                _ => continue,
            };
            if !text.is_empty() {
                messages.push(V0Message { id: format!("msg-{}", event.seq), kind, text });
            }
        }
    }
    Ok(Json(V0Conversation { id: id.to_string(), messages }))
}
