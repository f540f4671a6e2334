//! What a server's bot really did, as material for tests.
//!
//! The server tells of each delivery as an `episode`. Its `staging` is the case that repeats it, on
//! the commits in a `mirror`. A `backtest` plays that case at once, and `adding` writes it down.

mod adding;
mod backtest;
mod conduct;
mod episode;
mod mirror;
mod staging;

pub use self::adding::{Added, Addition};
pub use self::backtest::{Backtest, Cap, Retrial};
pub use self::conduct::{Changes, Conduct, Remark};
pub use self::episode::Episode;
pub(super) use self::mirror::Commits;
