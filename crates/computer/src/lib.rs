//! A browser and a desktop inside a sandbox, for a model's tools and for a person who looks in.
//!
//! All of it is programs that the sandbox's helper starts and whose pipes it carries. So it works
//! in any root, is bound by the same policy as commands, and opens no port on the host.

mod browser;
mod computer;
mod daemon;
mod desktop;
mod error;
mod keys;
mod needs;
mod ports;

pub use browser::{Browse, Seen};
pub use computer::Computer;
pub use desktop::{Button, Frames, Input, SCREEN};
pub use error::ComputerError;
pub use keys::Chord;
pub use needs::{Facility, Lack};

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
