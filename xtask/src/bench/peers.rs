//! Drover beside Codex and pi: the same model, the same steps, and no network but loopback.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use super::Target::AtLeast;
use super::contender::{Aim, Contender, PEERS};
use super::{Figure, median, millis};
use crate::programs::Program;

const RUNS: usize = 7;
const STEPS: usize = 50;
/// Set once this program has started itself again in a network namespace.
const INSIDE: &str = "XTASK_OFFLINE";

/// Starts this program again where only loopback exists, unless it is there already. Whatever has
/// to be installed must be installed before.
pub(super) fn go_offline() -> Result<()> {
    if std::env::var_os(INSIDE).is_some() {
        let devices = fs::read_to_string("/proc/self/net/route")?;
        ensure!(devices.lines().count() <= 1, "there is a route out of this network namespace");
        return Ok(());
    }
    PEERS.iter().chain([&Program::Debian("iproute2")]).try_for_each(|it| it.install())?;
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.args(["--net", "sh", "-c", r#"PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@""#]);
    command.arg("sh").arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    bail!("cannot run unshare: {}", command.env(INSIDE, "1").exec())
}

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let mut contenders = Vec::new();
    for contender in [Contender::Drover(binary), Contender::Codex, Contender::Pi] {
        let place = contender.prepare(scratch)?;
        // The first run makes its files and warms the page cache.
        contender.run_true(&place, 1, Aim::Time)?;
        contenders.push((contender, place, Vec::new()));
    }
    // In turns, so that a slow spell of the machine's falls on all three.
    for _ in 0..RUNS {
        for (contender, place, runs) in &mut contenders {
            let trial = contender.run_true(place, STEPS, Aim::Time)?;
            let memory = contender.run_true(place, STEPS, Aim::Memory)?.memory;
            let (start, step) = (millis(trial.start), millis(trial.mean_step()));
            runs.push([start, step, memory.proportional, memory.peaks]);
        }
    }

    let headings = [
        ("Start to first request", "ms"),
        ("A shell step", "ms"),
        ("Peak memory", "MiB"),
        ("Peak resident sizes, added up", "MiB"),
    ];
    // How many times Drover's figure each peer's should be.
    let targets = [[Some(10.0), None], [Some(20.0), Some(3.0)], [Some(5.0), None], [None, None]];
    let mut figures = Vec::new();
    for (index, ((heading, unit), targets)) in headings.into_iter().zip(targets).enumerate() {
        let mut medians = Vec::new();
        for (contender, _, runs) in &contenders {
            let mut values: Vec<_> = runs.iter().map(|run| run[index]).collect();
            medians.push((contender.name(), median(&mut values)));
            let name = format!("{heading}: {}", contender.name());
            figures.push(Figure { name, unit, target: None, values });
        }
        for (&(peer, theirs), target) in medians[1..].iter().zip(targets) {
            let ratio =
                Figure::of(format!("{heading}: {peer} to Drover"), "times", theirs / medians[0].1);
            figures.push(Figure { target: target.map(AtLeast), ..ratio });
        }
    }
    Ok(figures)
}
