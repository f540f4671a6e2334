//! Scores agents on tasks, runs the evals of bots, and writes the reports.

pub mod atif;
pub mod bench;
pub mod cases;
pub mod junit;
pub mod stats;
