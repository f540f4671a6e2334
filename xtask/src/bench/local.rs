//! One `drover run`: the model answers at once, and the command is `true`.

use std::path::Path;

use anyhow::Result;

use super::Target::AtMost;
use super::contender::{Aim, Contender};
use super::{Figure, median, millis};

const RUNS: usize = 21;
const STEPS: usize = 50;
const LONG_RUNS: usize = 7;
/// One step alone is mostly noise, so each figure is the median of those this near it.
const NEAR: usize = 5;

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let drover = Contender::Drover(binary);
    let place = drover.prepare(scratch)?;
    // The first run creates the database and warms the page cache.
    drover.run_true(&place, STEPS, Aim::Time)?;

    let short = (0..RUNS).map(|_| {
        let trial = drover.run_true(&place, STEPS, Aim::Time)?;
        let (memory, first_request) = (&trial.memory, trial.first_request_bytes as f64 / 1e3);
        let (start, step) = (millis(trial.start), millis(trial.mean_step()));
        Ok([start, step, memory.proportional, memory.peaks, first_request])
    });
    let headings = [
        ("Start to first request", "ms", Some(AtMost(31.0))),
        ("A sandboxed shell step", "ms", Some(AtMost(9.7))),
        ("Memory, shared pages counted once", "MiB", Some(AtMost(34.0))),
        ("Peak resident sizes, added up", "MiB", None),
        ("First request", "kB", Some(AtMost(12.0))),
    ];
    let mut figures = Figure::all(headings, &short.collect::<Result<Vec<_>>>()?);

    let long = (0..LONG_RUNS).map(|_| {
        let steps = drover.run_true(&place, 500 + NEAR, Aim::Time)?.steps;
        let [early, late] = [10, 500].map(|number| {
            let near = &steps[number - 1 - NEAR..number + NEAR];
            median(&mut near.iter().copied().map(millis).collect::<Vec<_>>())
        });
        Ok([early, late, late / early])
    });
    let headings = [
        ("Step 10", "ms", None),
        ("Step 500", "ms", None),
        ("Step 500 to step 10", "times", Some(AtMost(2.0))),
    ];
    figures.extend(Figure::all(headings, &long.collect::<Result<Vec<_>>>()?));
    Ok(figures)
}
