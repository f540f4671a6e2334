//! Scores agents on tasks, runs the evals of bots, and writes the reports.

mod atif;
pub mod bench;
pub mod cases;
mod junit;
mod stats;

pub use stats::Rate;
