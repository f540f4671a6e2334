//! Development tasks, run as `cargo xtask`.

mod bench;
mod dist;
mod e2e;
mod programs;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the tests that need outside programs, installing those first.
    E2e {
        /// Default: every suite that needs no server of yours.
        suites: Vec<String>,
        /// Only the suites that CI runs.
        #[arg(long, conflicts_with = "suites")]
        quick: bool,
    },
    /// Measure a release build against a scripted model.
    Bench {
        /// Default: all.
        benchmarks: Vec<bench::Benchmark>,
        /// Measure this binary instead of building one.
        #[arg(long)]
        binary: Option<PathBuf>,
    },
    /// Build a release's archive for this platform, in target/dist.
    Dist {
        /// With the feature `cluster`.
        #[arg(long)]
        cluster: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::E2e { suites, quick } => e2e::run(&suites, quick),
        Task::Dist { cluster } => dist::run(cluster),
        Task::Bench { benchmarks, binary } => bench::run(&benchmarks, binary),
    }
}

fn root() -> PathBuf {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask).to_owned()
}

fn target_dir() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    // Build scripts watch these, so passing on our own would rebuild their crates.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}

fn succeed(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} failed ({status})");
    Ok(())
}
