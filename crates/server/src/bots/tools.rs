//! Runs a bot's code with no model: its tools, and in development its schedules and reminders.

use std::time::Instant;

use axum::extract::State;
use axum::routing::{get, post};
use drover_automation::Mode;
use drover_bot::manifest::{Effect, ToolManifest};
use drover_bot::{Bot, Confinement, HostError, ToolCall};
use drover_protocol::{AgentId, Session, SessionInfo, SessionPurpose};
use drover_runner::Redactor;
use drover_store::SecretKind;
use serde::Deserialize;
use serde_json::{Value, json};

use super::sessions::{HTTP, session_of_token};
use super::{Refusal, Reply, Visitor};
use crate::app::App;
use crate::error::{ApiError, Code};
use crate::extract::Json;
use crate::routes::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/bots/{name}/v1/tools", get(list))
        .route("/bots/{name}/v1/tools/{id}", get(show).post(call))
        .route("/bots/{name}/v1/dev/schedules/{id}", post(fire_schedule))
        .route("/bots/{name}/v1/dev/reminders/{id}", post(fire_reminder))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Call {
    pub input: Option<Value>,
    pub session_id: Option<String>,
    pub continuation_token: Option<String>,
}

async fn list(State(app): State<App>, visitor: Visitor) -> Reply {
    let bot = visitor.definition(&app).await?;
    let tools = bot.manifest.tools.iter().filter(|tool| !tool.is_hidden);
    Ok(Json(json!({"ok": true, "tools": tools.collect::<Vec<_>>()})))
}

async fn show(State(app): State<App>, visitor: Visitor) -> Reply {
    let bot = visitor.definition(&app).await?;
    Ok(Json(json!({"ok": true, "tool": find(&bot, &visitor.id)?})))
}

pub(crate) fn find<'a>(bot: &'a Bot, name: &str) -> Result<&'a ToolManifest, Refusal> {
    let unknown =
        || Refusal::new(Code::NotFound, "unknown_tool", format!("it has no tool `{name}`"));
    bot.manifest.tool(name).filter(|tool| !tool.is_hidden).ok_or_else(unknown)
}

pub(crate) async fn call(
    State(app): State<App>,
    visitor: Visitor,
    body: Result<Option<Json<Call>>, ApiError>,
) -> Reply {
    let (call, bot) =
        (body?.map(|Json(it)| it).unwrap_or_default(), visitor.definition(&app).await?);
    let tool = find(&bot, &visitor.id)?;
    if tool.script.is_some() || !visitor.bot.enabled {
        let message = "it runs only in an agent's workspace, or its bot is disabled";
        return Err(Refusal::new(Code::ValidationError, "tool_not_callable", message));
    }
    let within = within(&app, &visitor, &call).await?;
    let input = call.input.unwrap_or_else(|| json!({}));
    let runner = app.engine.runner();
    // Only there is the KV a scratch one, as a tool that declares no effect needs.
    let is_isolated = tool.effect.is_none() && app.automations.mode().captures();
    let confinement = if is_isolated { Confinement::Isolated } else { Confinement::Declared };
    let host = runner.host_of(&bot.name, visitor.bot.revision, confinement).await?;
    let judgement = host.judge(tool, &input).await?;
    let may_write = judgement.effect != Some(Effect::Read);
    if may_write && within.as_ref().is_some_and(|(_, is_busy)| *is_busy) {
        let message = "a tool that may write cannot be called while the session has a turn";
        return Err(Refusal::new(Code::Conflict, "session_busy", message));
    }

    let agent = within.as_ref().map(|(info, _)| info.id.clone());
    let call_id = format!("call-{}", uuid::Uuid::new_v4());
    let mut info = within.map(|(info, _)| info).unwrap_or_else(|| SessionInfo {
        id: AgentId::new(&call_id),
        session: Session { channel: HTTP.to_owned(), ..Session::default() },
    });
    info.session.auth = Some(visitor.auth());
    let is_captured = info.session.dry_run
        || info.session.purpose == SessionPurpose::Eval
        || app.automations.mode().captures();
    let request = ToolCall {
        name: visitor.id.clone(),
        input,
        call_id: call_id.clone(),
        session: json!(info),
        // Whoever makes this call is one who would be asked.
        approved_by: judgement.needs_approval.then(|| json!(visitor.auth())),
        stub: may_write && is_captured && !is_isolated,
    };
    let (stubbed, callbacks) = (request.stub, app.automations.callbacks(&bot.name, agent).await?);
    app.audit(&visitor.caller, "automation.call_tool", &format!("{}/{}", bot.name, visitor.id))
        .await;
    let began = Instant::now();
    let outcome = host.call_tool(request, callbacks).await;
    let secrets = host.secrets().values().map(String::as_str);
    let hidden = secrets.filter(|value| SecretKind::for_value(value) != SecretKind::Variable);
    let outcome = Redactor::new(hidden).whole(outcome).map_err(ApiError::internal)?;
    if outcome.is_invalid_input {
        return Err(Refusal::new(Code::ValidationError, "invalid_tool_input", outcome.text()));
    }
    Ok(Json(json!({
        "ok": true,
        "toolName": visitor.id,
        "callId": call_id,
        "isError": outcome.is_error,
        "stubbed": stubbed,
        "result": outcome.output.clone().unwrap_or_else(|| outcome.text().into()),
        "durationMs": began.elapsed().as_millis() as u64,
    })))
}

/// The session that the call names, and whether it has a turn.
async fn within(
    app: &App,
    visitor: &Visitor,
    call: &Call,
) -> Result<Option<(SessionInfo, bool)>, Refusal> {
    let invalid = || {
        let message = "that is not a token of the session";
        Refusal::new(Code::ValidationError, "invalid_continuation_token", message)
    };
    let of_token = call.continuation_token.as_deref().map(session_of_token);
    let id = match (call.session_id.as_deref(), of_token) {
        (None, None) => return Ok(None),
        (Some(id), None) | (None, Some(Some(id))) => id,
        (Some(id), Some(Some(same))) if id == same => id,
        _ => return Err(invalid()),
    };
    let (agent, info) = visitor.session(app, id).await?;
    Ok(Some((info, !agent.record.status.has_ended())))
}

pub(crate) async fn fire_schedule(State(app): State<App>, visitor: Visitor) -> Reply {
    only_in_development(&app)?;
    let delivery = app.automations.fire_schedule(&visitor.bot.name, &visitor.id).await?;
    Ok(Json(json!({"ok": true, "deliveryId": delivery})))
}

async fn fire_reminder(State(app): State<App>, visitor: Visitor) -> Reply {
    only_in_development(&app)?;
    let delivery = app.automations.fire_reminder(&visitor.bot.name, &visitor.id).await?;
    Ok(Json(json!({"ok": true, "deliveryId": delivery})))
}

fn only_in_development(app: &App) -> Result<(), Refusal> {
    let refusal = || Refusal::new(Code::NotFound, "not_found", "only `drover dev` has this route");
    (app.automations.mode() != Mode::Serve).then_some(()).ok_or_else(refusal)
}

impl From<HostError> for Refusal {
    fn from(error: HostError) -> Self {
        match error {
            HostError::Store(error) => error.into(),
            HostError::Failed(it) if it.code.as_deref() == Some("invalid_input") => {
                Self::new(Code::ValidationError, "invalid_tool_input", it)
            }
            error => Self::new(Code::UpstreamError, "host_unavailable", error),
        }
    }
}
