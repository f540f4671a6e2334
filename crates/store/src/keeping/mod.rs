//! What the server keeps for a bot's code.

mod artifacts;
mod hearings;
mod reminders;
mod values;

pub use artifacts::{ArtifactFilter, BotArtifact};
pub use hearings::Hearing;
pub use reminders::{Reminder, ReminderRecord};
pub use values::{Expected, Shelf, Versioned};

use drover_protocol::AgentId;

use crate::sql::Scope;

/// For a write of something that is deleted with `agent`.
fn scopes<'a>(bot: &'a str, agent: Option<&'a AgentId>) -> Vec<Scope<'a>> {
    agent.map(Scope::Agent).into_iter().chain([Scope::Keeping(bot)]).collect()
}

/// They rise with time.
pub(crate) fn new_id(kind: &str) -> String {
    drover_protocol::DeliveryId::generate().as_str().replacen("delivery", kind, 1)
}
