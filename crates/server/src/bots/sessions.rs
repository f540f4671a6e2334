//! Opens sessions, and gives them more turns.

use std::collections::BTreeMap;

use axum::extract::State;
use axum::routing::{get, post};
use drover_automation::{Admission, AutomationError, Message, Sent};
use drover_bot::events::usage;
use drover_engine::EngineError;
use drover_protocol::{AgentId, Session, SessionInfo, SessionMode, SessionPurpose};
use drover_store::{AgentRecord, Cursor, RunStatus};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Refusal, Reply, Visitor};
use crate::app::App;
use crate::dashboard::session_address;
use crate::error::{ApiError, Code};
use crate::extract::{Json, Query};
use crate::paging::{Page, Paging};
use crate::routes::Routes;
use crate::wire::objects::agent_url;

pub(super) const HTTP: &str = "http";

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/bots/{name}/v1/sessions", get(list))
        .route("/bots/{name}/v1/session", post(open))
        .route("/bots/{name}/v1/session/{id}", get(show).post(follow_up))
        .route("/bots/{name}/v1/session/{id}/stop", post(stop))
        .route("/bots/{name}/v1/session/{id}/cost", get(cost))
}

/// A misspelt `dryRun` must not make real writes.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Opening {
    pub message: String,
    pub title: Option<String>,
    pub dry_run: Option<bool>,
    pub as_of: Option<Timestamp>,
    pub workspace_files: Option<BTreeMap<String, String>>,
    pub purpose: Option<SessionPurpose>,
    pub mode: Option<SessionMode>,
    pub delivery_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct FollowUp {
    pub continuation_token: String,
    pub message: String,
    pub workspace_files: Option<BTreeMap<String, String>>,
    pub admission: Option<Admission>,
}

pub(crate) async fn open(
    State(app): State<App>,
    visitor: Visitor,
    body: Result<Json<Opening>, ApiError>,
) -> Reply {
    let Json(it) = body?;
    let purpose = it.purpose.unwrap_or_default();
    let session = Session {
        channel: HTTP.to_owned(),
        key: Some(uuid::Uuid::new_v4().simple().to_string()),
        mode: it.mode.unwrap_or_default(),
        purpose,
        auth: Some(visitor.auth()),
        title: it.title,
        as_of: it.as_of,
        dry_run: it.dry_run == Some(true),
    };
    let message = Message {
        session,
        text: it.message,
        files: it.workspace_files.unwrap_or_default(),
        captured: purpose == SessionPurpose::Eval,
        request_id: it.delivery_id,
        ..Message::default()
    };
    let sent = app.automations.send(&visitor.bot.name, message).await?;
    let used = app.store().tokens_used(&sent.agent).await?;
    Ok(accepted(&app, &visitor, &sent, used))
}

pub(crate) async fn follow_up(
    State(app): State<App>,
    visitor: Visitor,
    body: Result<Json<FollowUp>, ApiError>,
) -> Reply {
    let (Json(it), (agent, info)) = (body?, visitor.session(&app, &visitor.id).await?);
    if info.session.mode == SessionMode::Task || agent.cloud.archived {
        return Err(AutomationError::SessionOver.into());
    }
    let message = Message {
        session: Session { auth: Some(visitor.auth()), ..info.session },
        to: Some(info.id.clone()),
        text: it.message,
        files: it.workspace_files.unwrap_or_default(),
        admission: it.admission.unwrap_or_default(),
        ..Message::default()
    };
    // A message that is refused costs no token.
    message.check().map_err(ApiError::invalid)?;
    let used = app.store().tokens_used(&info.id).await?;
    if it.continuation_token != token(&info.id, used)
        || !app.store().use_token(&info.id, used).await?
    {
        let message = "that is not the session's latest token, which a GET of the session gives";
        return Err(Refusal::new(Code::Conflict, "stale_continuation_token", message));
    }
    let bot = &visitor.bot.name;
    if message.admission != Admission::Queue || agent.record.status.has_ended() {
        return Ok(accepted(&app, &visitor, &app.automations.send(bot, message).await?, used + 1));
    }
    let (delivery, next) = (app.automations.post(bot, message).await?, token(&info.id, used + 1));
    Ok(Json(json!({
        "ok": true, "sessionId": info.id, "continuationToken": next, "deliveryId": delivery,
    })))
}

/// It is no secret. It shows that its holder knows of every earlier message.
pub(crate) fn token(session: &AgentId, used: u32) -> String {
    format!("{HTTP}:{session}:{used}")
}

pub(super) fn session_of_token(token: &str) -> Option<&str> {
    Some(token.strip_prefix(HTTP)?.strip_prefix(':')?.rsplit_once(':')?.0)
}

fn accepted(app: &App, visitor: &Visitor, sent: &Sent, tokens_used: u32) -> Json<Value> {
    let base_url = &visitor.caller.base_url;
    let page = match app.playground.get() {
        Some(it) if it.bot == visitor.bot.name => {
            format!("{base_url}{}", session_address(sent.agent.as_str()))
        }
        _ => agent_url(base_url, &sent.agent),
    };
    Json(json!({
        "ok": true,
        "sessionId": sent.agent,
        "turnId": sent.run,
        "deliveryId": sent.delivery,
        "continuationToken": token(&sent.agent, tokens_used),
        "coalesced": sent.coalesced,
        "playgroundUrl": page,
        "traceUrl": visitor.url(&format!("session/{}/events", sent.agent)),
    }))
}

async fn stop(State(app): State<App>, visitor: Visitor) -> Reply {
    let (agent, info) = visitor.session(&app, &visitor.id).await?;
    let stopped = match app.engine.cancel(&info.id, &agent.record.latest_run_id).await {
        Err(EngineError::NotCancellable(_)) => false,
        cancelled => cancelled.map(|()| true)?,
    };
    Ok(Json(json!({"ok": true, "sessionId": info.id, "stopped": stopped})))
}

async fn cost(State(app): State<App>, visitor: Visitor) -> Reply {
    let AgentRecord { id, spend, model, .. } = visitor.session(&app, &visitor.id).await?.0.record;
    let cost = spend.cost_usd.map(|usd| json!({"totalUsd": usd, "model": model}));
    Ok(Json(json!({"ok": true, "sessionId": id, "usage": usage(&spend.usage), "cost": cost})))
}

async fn show(State(app): State<App>, visitor: Visitor) -> Reply {
    let (agent, info) = visitor.session(&app, &visitor.id).await?;
    let mut shown = describe(&agent.record, &info);
    shown["ok"] = true.into();
    shown["continuationToken"] = token(&info.id, app.store().tokens_used(&info.id).await?).into();
    Ok(Json(shown))
}

pub(crate) async fn list(
    State(app): State<App>,
    visitor: Visitor,
    paging: Result<Query<Paging>, ApiError>,
) -> Reply {
    let Query(paging) = paging?;
    let (limit, before) = (paging.limit()?, paging.cursor()?);
    let agents = app.store().agents_of_bot(&visitor.bot.name, before.as_ref(), limit + 1).await?;
    let page = Page::cut(agents, limit, |it| Cursor::after(it.created_at, it.id.as_str()));
    let sessions = page.items.iter().filter_map(|agent| {
        let cloud = agent.cloud.as_ref().filter(|cloud| visitor.caller.may_see(cloud.owner))?;
        Some(describe(agent, &SessionInfo::of(&agent.id, &cloud.spec, &Default::default())))
    });
    let sessions: Vec<_> = sessions.collect();
    Ok(Json(json!({"ok": true, "sessions": sessions, "nextCursor": page.next_cursor})))
}

fn describe(agent: &AgentRecord, SessionInfo { id, session }: &SessionInfo) -> Value {
    let status = match (agent.status, session.mode) {
        (RunStatus::Waiting, _) => "input_requested",
        (status, _) if !status.has_ended() => "running",
        (_, SessionMode::Chat) => "waiting",
        (RunStatus::Finished, SessionMode::Task) => "completed",
        (_, SessionMode::Task) => "failed",
    };
    json!({
        "sessionId": id,
        "channelId": session.channel,
        "continuationKey": session.key.as_ref().map(|key| format!("{}:{key}", session.channel)),
        "title": session.title.as_ref().unwrap_or(&agent.name),
        "mode": session.mode,
        "purpose": session.purpose,
        "dryRun": session.dry_run,
        "status": status,
        "createdAt": agent.created_at,
        "updatedAt": agent.updated_at,
    })
}
