//! What only PostgreSQL has: its dialect, its start and its outages.

mod outages;
mod starting;
mod statements;
