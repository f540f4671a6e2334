//! Measures what Drover itself costs, with a scripted model. `docs/performance.md` has the method.

mod crowd;
mod dashboard;
mod intake;
mod local;
mod server;
mod tool;
mod warm;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use crate::{cargo, succeed, target_dir};

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Benchmark {
    /// One `drover run`.
    Local,
    /// 200 agents at once on a server.
    Crowd,
    /// A server's agent in a large environment that is already built.
    Warm,
    /// 2,000 webhooks a second, and matching them against 1,000 bots.
    Intake,
    /// A call of a bot's TypeScript tool, and a reload under `drover dev`.
    Tool,
    /// The dashboard's lists with 100,000 runs, and a transcript of 5,000 events.
    Dashboard,
}

/// One thing that was measured, with a value for each run.
struct Figure {
    name: &'static str,
    unit: &'static str,
    /// The most that the median may be.
    target: Option<f64>,
    values: Vec<f64>,
}

pub(crate) fn run(chosen: &[Benchmark], binary: Option<PathBuf>) -> Result<()> {
    // The scripted model shares the cores with what is measured, so it is optimised too.
    if cfg!(debug_assertions) {
        let mut build = cargo();
        build.args(["build", "--release", "--package", "xtask"]);
        succeed(build.args(binary.is_none().then_some("--package=drover")))?;
        return succeed(
            Command::new(target_dir().join("release/xtask")).args(std::env::args_os().skip(1)),
        );
    }
    let binary = binary.unwrap_or_else(|| target_dir().join("release/drover"));
    let binary = binary.canonicalize().context("cannot find the binary")?;

    println!("{:44} {:>8} {:>8} {:>8} {:>8}", "", "median", "least", "most", "target");
    let mut missed = Vec::new();
    for benchmark in if chosen.is_empty() { Benchmark::value_variants() } else { chosen } {
        for mut figure in measure(*benchmark, &binary)? {
            let Figure { name, unit, target, .. } = figure;
            let median = figure.median();
            let (least, most) = (figure.values[0], figure.values[figure.values.len() - 1]);
            let shown = target.map(|target| format!("{target:.1}")).unwrap_or_default();
            println!("{name:44} {median:8.1} {least:8.1} {most:8.1} {shown:>8} {unit}");
            missed.extend(target.is_some_and(|target| median > target).then_some(name));
        }
    }
    ensure!(missed.is_empty(), "over the target: {}", missed.join("; "));
    Ok(())
}

fn measure(benchmark: Benchmark, binary: &Path) -> Result<Vec<Figure>> {
    // What a build has yet to write to the disk would hold up the server's own syncs.
    succeed(&mut Command::new("sync"))?;
    let scratch = tempfile::tempdir()?;
    match benchmark {
        Benchmark::Local => local::measure(binary, scratch.path()),
        Benchmark::Crowd => crowd::measure(binary, scratch.path()),
        Benchmark::Dashboard => dashboard::measure(binary, scratch.path()),
        Benchmark::Intake => intake::measure(binary, scratch.path()),
        Benchmark::Tool => tool::measure(binary, scratch.path()),
        Benchmark::Warm => warm::measure(binary, scratch.path()),
    }
}

impl Figure {
    /// Turns each run's values into one figure for each of `headings`.
    fn all<const COUNT: usize>(
        headings: [(&'static str, &'static str, Option<f64>); COUNT],
        runs: &[[f64; COUNT]],
    ) -> Vec<Self> {
        let figures = headings.into_iter().enumerate().map(|(index, (name, unit, target))| Self {
            name,
            unit,
            target,
            values: runs.iter().map(|run| run[index]).collect(),
        });
        figures.collect()
    }

    fn median(&mut self) -> f64 {
        self.values.sort_by(f64::total_cmp);
        self.values[self.values.len() / 2]
    }
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
