//! Turns deliveries into runs of bots: the inbox, triggers and schedules.
//!
//! A delivery passes these stages. Each reads it from the store and ends in one transaction, so a
//! crash at any point repeats no more than that stage.
//!
//! | Stage | Does |
//! |---|---|
//! | `intake` | puts it on disk, before it is acknowledged |
//! | `sorting` | sets aside what no bot listens for |
//! | `routing` | asks its service for the rest, and applies each bot's `rules` |
//! | `code` | puts it to the bot's own handler, if it has one |
//! | `launch` | gives it to the topic's agent, once that can take it |
//!
//! Any front takes a delivery in. The later stages are `duties`, which one front holds at a time.

mod arrivals;
mod autofix;
mod automations;
mod code;
mod cron;
mod duties;
mod error;
mod explaining;
mod handover;
mod hitch;
mod index;
mod intake;
mod lanes;
mod launch;
mod mode;
mod plan;
mod press;
mod privacy;
mod prompt;
mod reading;
mod roster;
mod routing;
mod rules;
mod sessions;
mod sink;
mod sorting;
mod stage;
mod stats;
mod testing;

pub use arrivals::Received;
pub use autofix::autofix_name;
pub use automations::Automations;
pub use code::{RouteRequest, RouteResponse};
pub use error::AutomationError;
pub use explaining::Unheard;
pub use mode::Mode;
pub use sessions::{Admission, Fixture, Message, Sent};
pub use stage::Stage;
pub use stats::Stats;
pub use testing::{Sample, can_test_with, is_test};

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
