//! Takes a server's queued runs and decides when they are worked on. It knows nothing of what a
//! run does, or of who may ask for one.
//!
//! The store is the truth: whatever is held here is rebuilt from it at the next start. One
//! machine has its queue in `schedule`; many machines have theirs in Temporal, through `cluster`.

mod attempt;
#[cfg_attr(not(feature = "cluster"), path = "no_cluster.rs")]
mod cluster;
mod duty;
mod engine;
mod error;
mod feed;
mod home_lock;
mod housekeeping;
mod pausing;
mod requests;
mod reserve;
mod schedule;
mod turns;

pub use cluster::check_temporal;
pub use drover_runner::{
    Button, ControlError, DesktopStatus, Frames, Input, LiveError, LiveStatus, LiveWorkspace,
    SCREEN,
};
pub use engine::{Engine, Role, Stats, WorkerOptions};
pub use error::EngineError;
pub use feed::{Draft, Output, Progress};
pub use home_lock::HomeLock;
pub use requests::Steered;

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
