//! An effect as it is stored.

use drover_protocol::{AgentId, Effect, Landed, RunId, UserId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::marks::{Origin, read_origin};
use crate::StoreError;
use crate::columns::{read_json, read_time};
use crate::sql::Row;

/// The run on whose behalf an effect is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sender {
    pub run_id: RunId,
    pub agent_id: AgentId,
    pub owner: UserId,
    /// Set for a bot's run.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub effect: Effect,
    /// The tool whose call asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// Whose linked account makes it. Absent: the server's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<UserId>,
    /// For a pull request: its repository, as the agent's branches name it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repo_url: Option<String>,
    /// For a pull request: who is asked to review it once it is open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reviewers: Vec<String>,
    /// For a review: the fingerprint of each finding that holds, be it on a line or not, new or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reported: Vec<String>,
}

impl From<Effect> for Intent {
    fn from(effect: Effect) -> Self {
        let (reviewers, reported) = Default::default();
        Self { effect, tool: None, author: None, repo_url: None, reviewers, reported }
    }
}

#[derive(Clone, Debug)]
pub struct NewEffect {
    pub tag: String,
    pub lane: String,
    pub intent: Intent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EffectState {
    Waiting,
    Landed,
    /// The service refused it.
    Rejected,
    /// It may have landed, and the service will not say.
    Unknown,
    /// What it was about had passed when its turn came.
    Outdated,
    /// A person gave it up.
    Dropped,
    /// Its run's effects are captured, so it is never sent.
    Recorded,
}

impl EffectState {
    pub const ALL: [Self; 7] = [
        Self::Waiting,
        Self::Landed,
        Self::Rejected,
        Self::Unknown,
        Self::Outdated,
        Self::Dropped,
        Self::Recorded,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Landed => "landed",
            Self::Rejected => "rejected",
            Self::Unknown => "unknown",
            Self::Outdated => "outdated",
            Self::Dropped => "dropped",
            Self::Recorded => "recorded",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.as_str() == text)
    }

    /// Whether its run has what it asked for.
    pub fn is_made(self) -> bool {
        matches!(self, Self::Landed | Self::Recorded)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct EffectRecord {
    pub tag: String,
    pub sender: Sender,
    pub intent: Intent,
    pub state: EffectState,
    /// Whether it must be looked for before it is tried again.
    pub in_doubt: bool,
    pub tries: u32,
    pub landed: Option<Landed>,
    /// Why it has not landed.
    pub cause: Option<String>,
    pub created_at: Timestamp,
    pub due_at: Timestamp,
}

pub(super) fn read_effect(row: &Row) -> Result<EffectRecord, StoreError> {
    let state: String = row.try_get("state")?;
    let is_a_bots = row.try_get::<Option<&str>, _>("bot")?.is_some();
    Ok(EffectRecord {
        tag: row.try_get("tag")?,
        sender: Sender {
            run_id: RunId::new(row.try_get::<String, _>("run_id")?),
            agent_id: AgentId::new(row.try_get::<String, _>("agent_id")?),
            owner: UserId(row.try_get("owner")?),
            origin: is_a_bots.then(|| read_origin(row)).transpose()?,
        },
        intent: read_json(row, "intent", "an effect")?,
        state: EffectState::parse(&state)
            .ok_or(StoreError::Unreadable { what: "an effect's state", cause: state })?,
        in_doubt: row.try_get("in_doubt")?,
        tries: row.try_get("tries")?,
        landed: read_json(row, "landed", "an effect's result")?,
        cause: row.try_get("cause")?,
        created_at: read_time(row, "created_at")?,
        due_at: read_time(row, "due_at")?,
    })
}
