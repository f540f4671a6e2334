//! Bots on a server, from a delivery to its effects.

mod autofix;
mod budgets;
mod channels;
mod clock;
mod conformance;
mod e2e_emulate;
mod e2e_gitea;
mod effects;
mod forges;
mod github;
mod hosted;
mod inbox;
mod memory;
mod schedules;
mod slack_app;
mod team;
mod threads;
mod topics;
mod trackers;
mod waking;

pub(crate) use self::clock::Clock;
pub(crate) use self::forges::other_forges;
pub(crate) use self::team::{REPO, Team, names, run_of};
