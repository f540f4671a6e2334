//! Bots on a server, from a delivery to its effects.

mod budgets;
mod channels;
mod e2e_emulate;
mod effects;
mod github;
mod memory;
mod slack_app;
mod clock;
mod inbox;
mod schedules;
mod team;
mod threads;
mod topics;
mod waking;

pub(crate) use self::team::{REPO, Team, names, run_of};
