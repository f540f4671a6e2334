//! What makes a run a bot's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DeliveryId, Topic};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Assignment {
    pub bot: String,
    pub revision: u32,
    pub delivery: DeliveryId,
    /// The trigger's `on`, or `manual`.
    pub trigger: String,
    pub lineage: Lineage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<Topic>,
    /// The thread within the topic in which an answer belongs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    /// Whether somebody wrote to the bot, and waits for an answer there.
    #[serde(default)]
    pub was_asked: bool,
    /// The run ends at once, as an error with this cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Whether effects are recorded instead of made.
    #[serde(default)]
    pub captured: bool,
}

impl Assignment {
    /// The trigger of a turn that is only conversation, so that `require` does not hold for it.
    pub const CHAT: &str = "chat";
}

/// All work that descends from one human action shares a root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Lineage {
    pub root: DeliveryId,
    /// How many runs lie between the root and this one.
    pub depth: u32,
}
