//! Scores agents on tasks, and writes the reports.

pub mod atif;
pub mod bench;
pub mod junit;
pub mod stats;
