//! A handler's `callTool`, and `ctx.host.mcp`. They pass the server, so that capture and approvals hold.

use std::sync::Arc;

use drover_bot::manifest::Effect;
use drover_bot::{Confinement, HostError, ToolCall};
use drover_protocol::{AgentId, Auth, Session, SessionInfo, SessionMode, SessionPurpose};
use drover_runner::McpRequest;
use serde::Deserialize;
use serde_json::{Value, json};

use super::scope::Scope;
use super::unmet::{Reply, invalid};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wanted {
    name: String,
    #[serde(default)]
    input: Value,
    session_id: Option<AgentId>,
    auth: Option<Auth>,
}

impl Scope {
    pub(super) async fn mcp(&self, method: &str, params: Value) -> Reply {
        let session = json!(match &self.session {
            Some(id) => self.store().session_info(id).await?,
            None => self.passing_session(),
        });
        let (bot, revision, captured) = (&self.bot().name, self.revision, self.envoy.captured);
        let request = McpRequest { bot, revision, session, method, params, captured };
        Ok(self.envoy.server.bot_mcp(request).await.map_err(HostError::Failed)?)
    }

    pub(super) async fn call_tool(&self, wanted: Wanted) -> Reply {
        let Wanted { name, input, session_id, auth } = wanted;
        let tool = self.bot().manifest.tools.iter().find(|it| it.origin.name == name);
        let tool = tool.ok_or_else(|| invalid(format!("the bot has no tool `{name}`")))?;
        if tool.script.is_some() {
            return Err(invalid(format!(
                "`{name}` runs in a workspace, so only a turn can call it"
            )));
        }
        let mut scope = self.child(&json!([name, input]));
        let mut session = match &session_id {
            Some(id) => {
                scope.enter(id).await?;
                self.store().session_info(id).await?
            }
            None => self.passing_session(),
        };
        session.session.auth = auth.or(session.session.auth);

        let mut host = scope.host().await?;
        let judged = host.judge(tool, &input).await?;
        if judged.needs_approval || self.bot().spec.ask.contains(&name) {
            return Err(invalid(format!("`{name}` needs an approval, so only a turn can call it")));
        }
        if judged.effect == Some(Effect::Read) {
            host = scope.host_with(Confinement::Declared).await?;
        }
        let stub = scope.envoy.captured && judged.effect.is_some_and(|it| it != Effect::Read);
        let (call_id, session) = (scope.envoy.keys.next(&Value::Null), json!(session));
        let call = ToolCall { name, input, call_id, session, approved_by: None, stub };
        Ok(json!(host.call_tool(call, Arc::new(scope)).await))
    }

    /// What a tool is told of its session when it has none.
    fn passing_session(&self) -> SessionInfo {
        let purpose = match self.inbox.mode.is_trial() {
            true => SessionPurpose::Eval,
            false => SessionPurpose::Live,
        };
        let (channel, mode) = (self.source.to_owned(), SessionMode::Task);
        SessionInfo {
            id: AgentId::new("none"),
            session: Session { channel, mode, purpose, ..Session::default() },
        }
    }
}
