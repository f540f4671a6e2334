//! The scores of a bench.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::ledger::{Record, Status};
use super::{Bench, Terms};
use crate::stats::{Rate, mean, median};

#[derive(Serialize)]
pub struct Results {
    /// The name of the tasks' file.
    pub name: String,
    pub written_at: Timestamp,
    pub version: &'static str,
    pub terms: Terms,
    pub trials_per_task: u32,
    /// Also on trials that were started afresh. Models with no price are left out.
    pub spent_usd: f64,
    pub models: Vec<Score>,
    pub trials: Vec<Record>,
}

#[derive(Serialize)]
pub struct Score {
    pub model: String,
    /// `None` if no trial has passed or failed.
    pub pass_rate: Option<Rate>,
    pub passed: usize,
    pub failed: usize,
    pub unchecked: usize,
    pub errors: usize,
    pub unfinished: usize,
    /// `None` if the model has no price.
    pub cost_usd: Option<f64>,
    pub tokens: u64,
    /// These two are over the trials that are complete.
    pub mean_cost_usd: Option<f64>,
    pub median_seconds: Option<f64>,
}

impl Results {
    pub(super) fn new(bench: &Bench<'_>, trials: Vec<Record>, spent_usd: f64) -> Self {
        Self {
            name: bench.tasks.file.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            written_at: Timestamp::now(),
            version: env!("CARGO_PKG_VERSION"),
            terms: bench.terms.clone(),
            trials_per_task: bench.trials,
            spent_usd,
            models: bench.models.iter().map(|model| Score::of(model, &trials)).collect(),
            trials,
        }
    }

    pub fn count(&self, status: Status) -> usize {
        self.trials.iter().filter(|record| record.status == status).count()
    }

    pub fn to_json(&self) -> Value {
        let mut all = json!(self);
        let trials = all["trials"].as_array_mut().into_iter().flatten();
        for (trial, record) in trials.filter_map(Value::as_object_mut).zip(&self.trials) {
            trial.shift_remove("state");
            trial.insert("folder".into(), record.folder().into());
        }
        all
    }
}

impl Score {
    fn of(model: &str, trials: &[Record]) -> Self {
        let own: Vec<_> = trials.iter().filter(|record| record.model == model).collect();
        let count = |status| own.iter().filter(|record| record.status == status).count();
        let mut tasks = BTreeMap::<_, (usize, usize)>::new();
        for record in own.iter().filter(|it| matches!(it.status, Status::Passed | Status::Failed)) {
            let (passed, tried) = tasks.entry(&record.task).or_default();
            *passed += usize::from(record.status == Status::Passed);
            *tried += 1;
        }
        let complete =
            own.iter().filter(|it| !matches!(it.status, Status::Error | Status::Unfinished));
        let costs: Option<Vec<_>> = complete.clone().map(|record| record.spend.cost_usd).collect();
        Self {
            model: model.to_owned(),
            pass_rate: Rate::of(tasks.into_values()),
            passed: count(Status::Passed),
            failed: count(Status::Failed),
            unchecked: count(Status::Unchecked),
            errors: count(Status::Error),
            unfinished: count(Status::Unfinished),
            cost_usd: own.iter().map(|record| record.spend.cost_usd).sum(),
            tokens: own.iter().map(|record| record.spend.usage.total()).sum(),
            mean_cost_usd: costs.as_deref().and_then(mean),
            median_seconds: median(complete.map(|it| it.duration_ms as f64 / 1e3).collect()),
        }
    }
}
