//! Takes a server's queued runs and decides when they are worked on. It knows nothing of what a
//! run does, or of who may ask for one.
//!
//! The store is the truth: whatever is held here is rebuilt from it at the next start.

mod attempt;
mod engine;
mod error;
mod feed;
mod home_lock;
mod housekeeping;
mod requests;
mod reserve;
mod schedule;
mod turns;

pub use drover_runner::{
    Button, ControlError, DesktopStatus, Frames, Input, LiveError, LiveStatus, LiveWorkspace,
    PortStream, SCREEN,
};
pub use engine::{Engine, Stats};
pub use error::EngineError;
pub use feed::{Draft, Output, Progress};
pub use home_lock::HomeLock;
pub use requests::Steered;

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
