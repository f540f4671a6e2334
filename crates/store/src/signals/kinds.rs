//! What processes tell each other. During an upgrade two versions listen, so add variants and
//! optional fields, and rename nothing: what a process cannot read, it ignores.

use drover_protocol::{AgentId, CallId, RunId, Spend, UserId};
use serde::{Deserialize, Serialize};

/// Wakes whoever waits for one kind of work. Rings that come together count as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bell {
    EffectAdded,
    EffectChanged,
    BotRunEnded,
    HearingAdded,
    DeliveryStored,
    DeliveryReady,
    Asked,
    BudgetReleased,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Any signals may have been lost.
    Missed,
    Keys,
    AgentChanged(AgentId),
    AgentDeleted(AgentId),
    BotChanged(String),
    BotLogged(String),
    Engine(EngineSignal),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EngineSignal {
    /// The agent's log has grown to `seq`, or with 0, something else about it has changed.
    Stored {
        agent: AgentId,
        seq: u64,
    },
    /// The agent's run may have been cancelled or taken over.
    Look(AgentId),
    Pauses,
    StopLingeringOf(UserId),
    AttemptOver {
        agent: AgentId,
        tally: Tally,
    },
    /// Somebody has begun to follow the agent, and wants its draft from the start.
    Followed(AgentId),
    StillFollowed(Vec<AgentId>),
    Progress(Box<Advance>),
    Ask {
        id: String,
        worker: String,
        agent: AgentId,
        errand: Errand,
    },
    Answer {
        id: String,
        yes: bool,
    },
}

/// What another process asks of the worker that has an agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    /// Will this run read the messages that are stored for it?
    Steer(RunId),
    /// Is an attempt at this run going on?
    IsAtWork(RunId),
    StopLingering,
}

/// What came of attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub finished: u64,
    pub failed: u64,
    pub cancelled: u64,
    /// Its cost covers the calls that have a price.
    pub spend: Spend,
    /// Attempts that stopped because the store could not be written.
    pub log_failures: u64,
}

/// How far an attempt has come since its worker last said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advance {
    pub agent: AgentId,
    pub seq: u64,
    /// The event that the draft follows, and how often it was begun again.
    pub draft: (u64, u32),
    /// Each is a piece of the draft, after the number of bytes that come before it.
    pub reasoning: (usize, String),
    pub text: (usize, String),
    /// How many pieces of output came before these, and were not kept.
    pub skipped: u64,
    pub output: Vec<(CallId, String)>,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.finished += other.finished;
        self.failed += other.failed;
        self.cancelled += other.cancelled;
        self.spend += other.spend;
        self.log_failures += other.log_failures;
    }
}
