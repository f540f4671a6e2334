//! Connections, and what happens around every request.

mod impatient;
mod listener;
mod observe;

pub(crate) use listener::Peer;
pub use listener::accept;
pub(crate) use observe::observe;
