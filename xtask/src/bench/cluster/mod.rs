//! How a cluster's work grows with its workers, and what each of its parts spends on it.

mod costs;
mod fleet;
mod meter;
mod snapshots;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use drover_protocol::Api;
use drover_testkit::cluster::Services;
use drover_testkit::{ScriptedModel, Step};

use self::fleet::Fleet;
use super::{Figure, Target};
use crate::programs::conda_prefix;

const RUNS: usize = 3;
const SLOTS: usize = 4;
/// Runs for each slot, one after another.
const ROUNDS: usize = 4;
const STEPS: usize = 5;
const REPLY_TIME: Duration = Duration::from_secs(1);

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let services = Services::start_from(&conda_prefix());
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let one = runs_a_minute(binary, scratch, &services, 1)?;
        let four = runs_a_minute(binary, scratch, &services, 4)?;
        runs.push([one, four, four / one]);
    }
    let headings = [
        ("Runs a minute, with one worker of 4 slots", "", None),
        ("Runs a minute, with four", "", None),
        ("Four workers to one", "times", Some(Target::AtLeast(3.5))),
    ];
    let mut figures = Figure::all(headings, &runs);
    drop(services);

    // New ones, whose memory and background work owe nothing to the fleets above.
    let services = Services::start_from(&conda_prefix());
    figures.extend(costs::measure(binary, scratch, &services)?);
    figures.extend(snapshots::measure(binary, scratch, &services)?);
    Ok(figures)
}

fn runs_a_minute(
    binary: &Path,
    scratch: &Path,
    services: &Services,
    workers: usize,
) -> Result<f64> {
    let model = ScriptedModel::lean(Api::Responses, |request| {
        let step = match request.matches("function_call_output").count() {
            step @ ..STEPS => Step::shell(format!("echo {step} >> steps")),
            STEPS if request.matches("[No output.]").count() == STEPS => Step::text("done"),
            _ => Step::text("a step failed"),
        };
        step.with_delay(REPLY_TIME)
    });
    let fleet = Fleet::start(binary, scratch, services, &model, SLOTS, workers)?;
    // A process's first run also opens its connections.
    fleet.finish(&fleet.create(workers * SLOTS, "go")?)?;

    let began = Instant::now();
    let runs = fleet.create(workers * SLOTS * ROUNDS, "go")?;
    fleet.finish(&runs)?;
    let took = began.elapsed();
    let used = fleet.tenancy.sql("select count(distinct worker) from agents");
    ensure!(used == workers.to_string(), "only {used} of {workers} workers made runs");
    Ok(runs.len() as f64 * 60.0 / took.as_secs_f64())
}
