//! Turns deliveries into runs of bots: the inbox, triggers and schedules.
//!
//! A delivery passes four stages. Each reads it from the store and ends in one transaction, so a
//! crash at any point repeats no more than that stage.
//!
//! | Stage | Does |
//! |---|---|
//! | `intake` | puts it on disk, before it is acknowledged |
//! | `sorting` | sets aside what no bot listens for |
//! | `routing` | asks its service for the rest, and applies each bot's `rules` |
//! | `launch` | gives it to the topic's agent, once that can take it |

mod arrivals;
mod automations;
mod cron;
mod error;
mod hitch;
mod index;
mod intake;
mod lanes;
mod launch;
mod plan;
mod press;
mod privacy;
mod prompt;
mod reading;
mod routing;
mod rules;
mod sink;
mod sorting;
mod stats;

pub use arrivals::Received;
pub use automations::Automations;
pub use error::AutomationError;
pub use stats::Stats;

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
