//! Measures what Drover itself costs, with a scripted model. `docs/performance.md` has the method.

mod cluster;
mod contender;
mod crowd;
mod dashboard;
mod intake;
mod local;
mod memory;
mod peers;
mod search;
mod server;
mod tool;
mod warm;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::programs::SERVICES;
use crate::{cargo, succeed, target_dir};

const CLUSTER_BINARY: &str = "drover-cluster";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Benchmark {
    /// One `drover run`.
    Local,
    /// The same beside Codex and pi.
    Peers,
    /// The `grep` tool beside ripgrep.
    Search,
    /// 200 agents at once on a server.
    Crowd,
    /// 1,000 agents at once, each with a repository.
    Thousand,
    /// A server's agent in a large environment that is already built.
    Warm,
    /// 2,000 webhooks a second, and matching them against 1,000 bots.
    Intake,
    /// A call of a bot's TypeScript tool, and a reload under `drover dev`.
    Tool,
    /// The dashboard's lists with 100,000 runs, and a transcript of 5,000 events.
    Dashboard,
    /// Four workers against one, and what each part of a cluster spends.
    Cluster,
}

/// One thing that was measured, with a value for each run.
struct Figure {
    name: String,
    unit: &'static str,
    /// For the median.
    target: Option<Target>,
    values: Vec<f64>,
}

#[derive(Clone, Copy)]
enum Target {
    AtMost(f64),
    AtLeast(f64),
}

pub(crate) fn run(chosen: &[Benchmark], binary: Option<PathBuf>) -> Result<()> {
    let chosen = if chosen.is_empty() { Benchmark::value_variants() } else { chosen };
    // The scripted model shares the cores with what is measured, so it is optimised too.
    if cfg!(debug_assertions) {
        build(if binary.is_some() { &[] } else { chosen })?;
        return succeed(Command::new(released("xtask")).args(std::env::args_os().skip(1)));
    }

    for benchmark in chosen {
        match benchmark {
            Benchmark::Search => search::RIPGREP.install()?,
            Benchmark::Cluster => SERVICES.iter().try_for_each(|program| program.install())?,
            _ => {}
        }
    }
    if chosen.contains(&Benchmark::Peers) {
        peers::go_offline()?;
    }
    // A thousand agents have as many connections to the model.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;

    println!("{:52} {:>8} {:>8} {:>8} {:>8}", "", "median", "least", "most", "target");
    let mut missed = Vec::new();
    for &benchmark in chosen {
        let built = if benchmark == Benchmark::Cluster { CLUSTER_BINARY } else { "drover" };
        let binary = binary.clone().unwrap_or_else(|| released(built));
        let binary = binary.canonicalize().context("cannot find the binary")?;
        for mut figure in measure(benchmark, &binary)? {
            let median = figure.median();
            let Figure { name, unit, target, values } = figure;
            let (least, most) = (values[0], values[values.len() - 1]);
            let (shown, is_missed) = match target {
                Some(Target::AtMost(limit)) => (format!("{limit:.1}"), median > limit),
                Some(Target::AtLeast(limit)) => (format!(">= {limit:.1}"), median < limit),
                None => (String::new(), false),
            };
            println!("{name:52} {median:8.2} {least:8.2} {most:8.2} {shown:>8} {unit}");
            missed.extend(is_missed.then_some(name));
        }
    }
    ensure!(missed.is_empty(), "missed the target: {}", missed.join("; "));
    Ok(())
}

/// Builds this program, and the binaries that `benchmarks` measure. All but one measure the default
/// build, which has no `cluster` feature.
fn build(benchmarks: &[Benchmark]) -> Result<()> {
    let build = |flags: &[&str]| {
        succeed(cargo().args(["build", "--release", "--package=xtask"]).args(flags))
    };
    if benchmarks.contains(&Benchmark::Cluster) {
        build(&["--package=drover", "--features=drover/cluster"])?;
        std::fs::copy(released("drover"), released(CLUSTER_BINARY))?;
    }
    match benchmarks {
        [] => build(&[]),
        [Benchmark::Cluster] => Ok(()),
        _ => build(&["--package=drover"]),
    }
}

fn released(name: &str) -> PathBuf {
    target_dir().join("release").join(name)
}

fn measure(benchmark: Benchmark, binary: &Path) -> Result<Vec<Figure>> {
    // What a build has yet to write to the disk would hold up the server's own syncs.
    succeed(&mut Command::new("sync"))?;
    let scratch = tempfile::tempdir()?;
    match benchmark {
        Benchmark::Local => local::measure(binary, scratch.path()),
        Benchmark::Peers => peers::measure(binary, scratch.path()),
        Benchmark::Search => search::measure(binary, scratch.path()),
        Benchmark::Thousand => crowd::measure_thousand(binary, scratch.path()),
        Benchmark::Cluster => cluster::measure(binary, scratch.path()),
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
        headings: [(&'static str, &'static str, Option<Target>); COUNT],
        runs: &[[f64; COUNT]],
    ) -> Vec<Self> {
        let figures = headings.into_iter().enumerate().map(|(index, (name, unit, target))| Self {
            name: name.to_owned(),
            unit,
            target,
            values: runs.iter().map(|run| run[index]).collect(),
        });
        figures.collect()
    }

    fn of(name: String, unit: &'static str, value: f64) -> Self {
        Self { name, unit, target: None, values: vec![value] }
    }

    fn median(&mut self) -> f64 {
        median(&mut self.values)
    }
}

/// It leaves `values` in order.
fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}
