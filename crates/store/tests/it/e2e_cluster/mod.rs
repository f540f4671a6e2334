//! What only PostgreSQL has: its dialect, its start and its outages.

mod outages;
mod searching;
mod starting;
mod statements;
