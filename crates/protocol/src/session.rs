//! A bot's agent, as the bot's own code sees it. The names on the wire are that code's.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{AgentId, CloudSpec, RunOptions};

/// Fixed when its agent is created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Session {
    #[serde(rename = "channelId")]
    pub channel: String,
    /// Messages with the same one in a channel share the session.
    #[serde(rename = "continuationKey", skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub mode: SessionMode,
    pub purpose: SessionPurpose,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Auth>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What its tools are told that the time is.
    #[schemars(with = "Option<String>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub as_of: Option<Timestamp>,
    pub dry_run: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionMode {
    #[default]
    Chat,
    /// It has one turn.
    Task,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SessionPurpose {
    #[default]
    Live,
    Eval,
}

/// On whose behalf something is done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Auth {
    pub authenticator: String,
    pub principal_id: String,
    pub principal_type: String,
    pub attributes: Map<String, Value>,
}

/// A session during one of its turns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    pub id: AgentId,
    #[serde(flatten)]
    pub session: Session,
}

impl Session {
    /// The channel of an agent that a trigger has started.
    pub const TRIGGER: &str = "trigger";
}

impl SessionInfo {
    pub fn of(agent: &AgentId, spec: &CloudSpec, turn: &RunOptions) -> Self {
        let of_trigger = || Session { channel: Session::TRIGGER.to_owned(), ..Session::default() };
        let mut session = spec.session.clone().unwrap_or_else(of_trigger);
        session.auth = turn.auth.clone().or(session.auth);
        Self { id: agent.clone(), session }
    }
}
