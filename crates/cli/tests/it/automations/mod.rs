//! Bots on a server, from a delivery to its effects.

mod autofix;
mod budgets;
mod channels;
mod clock;
mod e2e_emulate;
mod effects;
mod github;
mod inbox;
mod memory;
mod schedules;
mod slack_app;
mod team;
mod threads;
mod topics;
mod waking;

pub(crate) use self::team::{REPO, Team, names, run_of};
