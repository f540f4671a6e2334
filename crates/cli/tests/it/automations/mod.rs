//! Bots on a server, from a delivery to its effects.

mod team;

pub(crate) use self::team::{REPO, Team, run_of};
