//! What the server keeps for a bot's code.

mod artifacts;
mod hearings;
mod reminders;
mod values;

pub use artifacts::{ArtifactFilter, BotArtifact};
pub use hearings::Hearing;
pub use reminders::{Reminder, ReminderRecord};
pub use values::{Expected, Shelf, Versioned};

/// They rise with time.
fn new_id(kind: &str) -> String {
    drover_protocol::DeliveryId::generate().as_str().replacen("delivery", kind, 1)
}
