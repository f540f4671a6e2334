//! What a bot is, has printed and has made.

use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use drover_bot::manifest::Origin;
use drover_protocol::AgentId;
use drover_store::ArtifactFilter;
use serde::Deserialize;
use serde_json::json;

use super::{Refusal, Reply, Visitor};
use crate::app::App;
use crate::changes::{Change, next_change};
use crate::error::{ApiError, Code};
use crate::extract::{Json, Query};
use crate::routes::Routes;

const LONGEST_WAIT: Duration = Duration::from_secs(25);
const USUAL_ARTIFACTS: u32 = 100;
const MOST_ARTIFACTS: u32 = 1000;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/bots/{name}", get(info))
        .route("/bots/{name}/v1/info", get(info))
        .route("/bots/{name}/v1/logs", get(logs))
        .route("/bots/{name}/v1/artifacts", get(artifacts))
        .route("/bots/{name}/v1/artifacts/{id}/content", get(content))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lines {
    after: u64,
    /// Whether an answer with no lines is held back for a while.
    wait: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Artifacts {
    kind: Option<String>,
    session_id: Option<AgentId>,
    limit: Option<u32>,
}

async fn info(State(app): State<App>, visitor: Visitor) -> Reply {
    fn names<T>(all: &[T], origin: fn(&T) -> &Origin) -> Vec<&str> {
        all.iter().map(|it| origin(it).name.as_str()).collect()
    }
    let bot = visitor.definition(&app).await?;
    let manifest = &*bot.manifest;
    let channels = manifest.channels.iter();
    let channels =
        channels.map(|it| json!({"name": it.origin.name, "kind": it.kind, "routes": it.routes}));
    Ok(Json(json!({
        "ok": true,
        "name": bot.name,
        "description": bot.spec.description,
        "model": bot.spec.model,
        "revision": visitor.bot.revision,
        "enabled": visitor.bot.enabled,
        "tools": names(&manifest.tools, |it| &it.origin),
        "skills": names(&manifest.skills, |it| &it.origin),
        "subagents": names(&manifest.subagents, |it| &it.origin),
        "connections": names(&manifest.connections, |it| &it.origin),
        "hooks": names(&manifest.hooks, |it| &it.origin),
        "schedules": names(&manifest.schedules, |it| &it.origin),
        "reminders": names(&manifest.reminders, |it| it),
        "channels": channels.collect::<Vec<_>>(),
        "hosting": manifest.hosting,
    })))
}

async fn logs(
    State(app): State<App>,
    visitor: Visitor,
    wanted: Result<Query<Lines>, ApiError>,
) -> Reply {
    let Query(Lines { after, wait }) = wanted?;
    let (hosts, bot) = (app.engine.runner().hosts(), &visitor.bot.name);
    let mut changes = app.changes.subscribe();
    let mut lines = hosts.stored_log(bot, after).await?;
    if wait && lines.is_empty() {
        let is_its = |it: &Change| matches!(it, Change::Log(name) if name == bot);
        let changed = app.draining.run_until_cancelled(next_change(&mut changes, is_its));
        let _ = tokio::time::timeout(LONGEST_WAIT, changed).await;
        lines = hosts.stored_log(bot, after).await?;
    }
    let last = lines.last().map_or(after, |line| line.index);
    Ok(Json(json!({"ok": true, "logs": lines, "nextAfter": last})))
}

async fn artifacts(
    State(app): State<App>,
    visitor: Visitor,
    wanted: Result<Query<Artifacts>, ApiError>,
) -> Reply {
    let Query(Artifacts { kind, session_id: session, limit }) = wanted?;
    let limit = limit.unwrap_or(USUAL_ARTIFACTS).min(MOST_ARTIFACTS);
    let filter = ArtifactFilter { kind, session, limit };
    let artifacts = app.store().bot_artifacts(&visitor.bot.name, &filter).await?;
    Ok(Json(json!({"ok": true, "artifacts": artifacts})))
}

async fn content(State(app): State<App>, visitor: Visitor) -> Result<Response, Refusal> {
    let found = app.store().bot_artifact(&visitor.bot.name, &visitor.id).await?;
    let missing =
        || Refusal::new(Code::NotFound, "artifact_not_found", "there is no such artifact");
    let (artifact, bytes) = found.ok_or_else(missing)?;
    let Some(bytes) = bytes else { return Ok(Json(artifact.data).into_response()) };
    let kind = artifact.content_type.and_then(|kind| HeaderValue::try_from(kind).ok());
    let kind = kind.unwrap_or(HeaderValue::from_static("application/octet-stream"));
    // A model may have written it, so as a page it gets no scripts and an origin of its own.
    let policy = HeaderValue::from_static("sandbox; default-src 'none'; style-src 'unsafe-inline'");
    Ok(([(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, policy)], bytes).into_response())
}
