//! The inbox. A delivery is stored, then routed to the bots that accept it, and waits for each of
//! them until the transaction that queues its run.

mod asking;
mod bookmarks;
mod folding;
mod intake;
mod listing;
mod routing;
mod waiting;

pub use asking::{Asked, Asking};
pub use folding::Fold;
pub use intake::{NewDelivery, Sorted, StoredDelivery};
pub use listing::{DeliveryFilter, DeliveryRecord, Dispatch};
pub use routing::{Acceptance, Routed, Ruling};
pub(crate) use waiting::consume;
pub use waiting::{Claim, TopicAgent, Waiting};

use crate::StoreError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeliveryState {
    New,
    /// Some bot may want it.
    Routing,
    Routed,
    Ignored,
    /// It can never be routed.
    Failed,
}

/// What became of a delivery for one bot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// Its service or the bot's own code has yet to answer, so the bot has not decided.
    Delayed,
    /// It is accepted, and its run is still to be queued.
    Waiting,
    Started,
    Steered,
    /// It was the press of a button, which decided a question.
    Answered,
    /// The bot's own code has dealt with it.
    Handled,
    Ignored,
    Superseded,
    Dropped,
    Failed,
}

impl DeliveryState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Routing => "routing",
            Self::Routed => "routed",
            Self::Ignored => "ignored",
            Self::Failed => "failed",
        }
    }

    fn parse(text: &str) -> Result<Self, StoreError> {
        [Self::New, Self::Routing, Self::Routed, Self::Ignored, Self::Failed]
            .into_iter()
            .find(|state| state.as_str() == text)
            .ok_or_else(|| unreadable(text))
    }
}

impl Fate {
    pub const ALL: [Self; 10] = [
        Self::Delayed,
        Self::Waiting,
        Self::Started,
        Self::Steered,
        Self::Answered,
        Self::Handled,
        Self::Ignored,
        Self::Superseded,
        Self::Dropped,
        Self::Failed,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Delayed => "delayed",
            Self::Waiting => "waiting",
            Self::Started => "started",
            Self::Steered => "steered",
            Self::Answered => "answered",
            Self::Handled => "handled",
            Self::Ignored => "ignored",
            Self::Superseded => "superseded",
            Self::Dropped => "dropped",
            Self::Failed => "failed",
        }
    }

    pub fn named(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|fate| fate.as_str() == text)
    }
}

fn unreadable(text: &str) -> StoreError {
    StoreError::Unreadable { what: "a delivery's state", cause: text.to_owned() }
}
