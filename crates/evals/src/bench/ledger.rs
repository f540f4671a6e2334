//! What has been started, spent and scored. It only grows, and each line is synced before it is
//! acted on, so that a bench can be killed at any moment.

use std::cell::RefCell;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use drover_protocol::{AgentId, Spend};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::at;
use super::names::{file_name, model_file_name};
use super::{BenchError, Terms};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    /// The work is done, and the task has no check.
    Unchecked,
    /// The infrastructure failed, which says nothing about the model.
    Error,
    /// It was interrupted, or the bench's money ran out.
    Unfinished,
}

/// One agent's try at a trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub task: String,
    pub model: String,
    /// From 1.
    pub trial: u32,
    pub status: Status,
    /// Why it did not pass.
    pub reason: Option<String>,
    /// Why the agent stopped short. What it had written by then is checked all the same.
    pub stopped: Option<String>,
    pub agent: AgentId,
    pub commit: String,
    #[serde(flatten)]
    pub spend: Spend,
    pub duration_ms: u64,
    /// Files of the check that the agent changed, to no effect.
    pub set_aside: Vec<String>,
    /// The end of what the check, or a set-up that failed, printed.
    pub output: String,
    pub(super) state: State,
}

/// What resuming needs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub work_digest: String,
    /// Set with the verdict.
    pub check_digest: Option<String>,
    /// Whether the agent may have spent more than is written here.
    pub is_running: bool,
    /// Whether its latest run had all the dollars that a trial may use.
    pub had_full_share: bool,
    pub has_patch: bool,
}

pub(super) struct Ledger {
    path: PathBuf,
    file: File,
    /// The latest of each agent, in the order in which they began.
    records: RefCell<Vec<Record>>,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Unchecked => "unchecked",
            Self::Error => "error",
            Self::Unfinished => "unfinished",
        }
    }
}

impl Record {
    /// Of its files, from the output folder.
    pub(super) fn folder(&self) -> String {
        format!("trials/{}/{}/{}", file_name(&self.task), model_file_name(&self.model), self.trial)
    }

    pub(super) fn cost(&self) -> f64 {
        self.spend.cost_usd.unwrap_or_default()
    }

    /// Why it ended as it did, in a line.
    pub fn explanation(&self) -> String {
        let parts = [&self.stopped, &self.reason].into_iter().flatten();
        parts.map(String::as_str).collect::<Vec<_>>().join("; ")
    }
}

impl Ledger {
    /// No other process can open it meanwhile. Results made on other terms are refused.
    pub(super) fn open(folder: &Path, terms: &Terms) -> Result<Self, BenchError> {
        let path = folder.join("ledger.jsonl");
        let file = File::options().create(true).append(true).open(&path).map_err(at(&path))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => BenchError::Busy(folder.to_owned()),
            TryLockError::Error(cause) => at(&path)(cause),
        })?;
        let bytes = fs::read(&path).map_err(at(&path))?;
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<_> = bytes[..whole].split_inclusive(|byte| *byte == b'\n').collect();
        let ledger = Self { path, file, records: RefCell::default() };
        let damaged = |line: usize, error| {
            at(&ledger.path)(io::Error::other(format!("line {line} is damaged: {error}")))
        };
        if let [first, _, ..] = lines[..] {
            let earlier = serde_json::from_slice(first).map_err(|error| damaged(1, error))?;
            if let Some(differences) = differences(&earlier, &json!(terms)) {
                return Err(BenchError::OtherTerms { folder: folder.to_owned(), differences });
            }
            for (line, text) in (1..).zip(&lines).skip(1) {
                ledger.keep(serde_json::from_slice(text).map_err(|error| damaged(line, error))?);
            }
            // A crash can leave half a line.
            ledger.file.set_len(whole as u64).map_err(at(&ledger.path))?;
        } else {
            ledger.file.set_len(0).map_err(at(&ledger.path))?;
            ledger.append(&json!(terms))?;
        }
        Ok(ledger)
    }

    pub(super) fn write(&self, record: &Record) -> Result<(), BenchError> {
        self.append(&json!(record))?;
        self.keep(record.clone());
        Ok(())
    }

    pub(super) fn all(&self) -> Vec<Record> {
        self.records.borrow().clone()
    }

    pub(super) fn latest(&self, task: &str, model: &str, trial: u32) -> Option<Record> {
        let is_it = |it: &&Record| it.trial == trial && it.task == task && it.model == model;
        self.records.borrow().iter().rfind(is_it).cloned()
    }

    /// Also on trials that were started afresh, or are no longer asked for.
    pub(super) fn spent(&self) -> f64 {
        self.records.borrow().iter().fold(0.0, |sum, record| sum + record.cost())
    }

    fn keep(&self, record: Record) {
        let mut records = self.records.borrow_mut();
        match records.iter_mut().rfind(|known| known.agent == record.agent) {
            Some(known) => *known = record,
            None => records.push(record),
        }
    }

    fn append(&self, line: &Value) -> Result<(), BenchError> {
        let written = (&self.file).write_all(format!("{line}\n").as_bytes());
        written.and_then(|()| self.file.sync_data()).map_err(at(&self.path))
    }
}

/// The earlier values of those that have changed.
fn differences(earlier: &Value, now: &Value) -> Option<String> {
    let changed = now.as_object()?.iter().filter(|(name, value)| earlier[name] != **value);
    let describe = |(name, _): (&String, _)| match (name.replace('_', "-"), &earlier[name]) {
        (flag, Value::Null | Value::Bool(false)) => format!("no --{flag}"),
        (flag, Value::Bool(true)) => format!("--{flag}"),
        (flag, value) => match flag.strip_suffix("-ms") {
            Some(flag) => format!("--{flag} {}s", value.as_f64().unwrap_or_default() / 1e3),
            None => format!("--{flag} {value}"),
        },
    };
    Some(changed.map(describe).collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}
