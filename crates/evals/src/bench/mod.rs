//! `drover bench`: sets models to a file of tasks, and scores them by each task's check.

mod arena;
mod error;
mod ledger;
mod names;
mod outputs;
mod prepare;
mod protection;
mod purse;
mod report;
mod results;
mod secrecy;
mod session;
mod tasks;
mod trial;
mod work;

use std::path::Path;
use std::time::Duration;

use drover_runner::Runner;
use serde::Serialize;

pub use self::arena::{Arena, Local, Turn};
pub use self::error::BenchError;
pub use self::ledger::{Record, Status};
pub use self::outputs::REPORT;
pub use self::results::{Results, Score};
pub use self::tasks::{Defaults, Tasks};

pub struct Bench<'a> {
    /// Checks run here, wherever the agents do.
    pub runner: &'a Runner,
    pub arena: &'a dyn Arena,
    pub tasks: &'a Tasks,
    /// Their full names, each once.
    pub models: &'a [String],
    pub trials: u32,
    pub jobs: usize,
    pub terms: Terms,
    pub check_timeout: Duration,
    /// For all that was ever run into `out`.
    pub max_cost: Option<f64>,
    /// Where SWE-bench's `owner/name` is fetched from.
    pub github_url: &'a str,
    pub out: &'a Path,
    pub watch: &'a dyn Fn(Progress<'_>),
}

/// What must be the same for all trials that are compared. Each is named after its option.
#[derive(Clone, Debug, Serialize)]
pub struct Terms {
    pub timeout_ms: u64,
    pub max_trial_cost: Option<f64>,
    pub tuned: bool,
    pub cloud: bool,
    pub environment: Option<String>,
}

pub enum Progress<'a> {
    /// Of the tasks.
    Preparing {
        done: usize,
        total: usize,
    },
    /// Of the trials.
    Planned {
        done: usize,
        total: usize,
        spent: f64,
    },
    Doing {
        record: &'a Record,
        doing: &'static str,
    },
    Ended {
        record: &'a Record,
        spent: f64,
    },
    /// The same one may come many times.
    Warning(String),
}
