//! The `grep` tool beside ripgrep, in 50,000 files.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use drover_testkit::Step;
use serde_json::json;

use super::Target::AtMost;
use super::contender::{Aim, Contender};
use super::{Figure, median, millis};
use crate::programs::{Program, conda_prefix};
use crate::succeed;

pub(super) const RIPGREP: Program = Program::Conda("ripgrep=15");
const FILES: usize = 50_000;
const LINES: usize = 80;
const MATCHES: usize = 20;
const RUNS: usize = 11;
/// Each matches the same few lines, so that neither program can stop early.
const PATTERNS: [(&str, &str); 2] =
    [("a word", "retire_widget"), ("a pattern", r"fn \w+_widget\(\w+: [A-Z]\w+\)")];

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let drover = Contender::Drover(binary);
    let place = drover.prepare(scratch)?;
    write_sources(&place.join("work"))?;
    succeed(&mut Command::new("sync"))?;

    let mut figures = Vec::new();
    for (kind, pattern) in PATTERNS {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            let trial = drover.run(
                &place,
                vec![Step::call("grep", json!({"pattern": pattern}))],
                Aim::Time,
            )?;
            let found = trial.last_request.matches("pub fn retire_widget").count();
            ensure!(found == MATCHES, "the tool found {found} lines");
            ours.push(millis(trial.mean_step()));
            theirs.push(ripgrep(&place.join("work"), pattern)?);
        }
        let ratio = median(&mut ours) / median(&mut theirs);
        for (who, values) in [("Drover", ours), ("ripgrep", theirs)] {
            let name = format!("Search for {kind}: {who}");
            figures.push(Figure { name, unit: "ms", target: None, values });
        }
        let ratio = Figure::of(format!("Search for {kind}: Drover to ripgrep"), "times", ratio);
        figures.push(Figure { target: Some(AtMost(1.2)), ..ratio });
    }
    Ok(figures)
}

fn ripgrep(folder: &Path, pattern: &str) -> Result<f64> {
    let mut command = Command::new(conda_prefix().join("bin/rg"));
    command.args(["--no-config", "--line-number", pattern, "."]).current_dir(folder);
    let began = Instant::now();
    let output = command.output()?;
    let took = millis(began.elapsed());
    let found = String::from_utf8_lossy(&output.stdout).lines().count();
    ensure!(found == MATCHES, "ripgrep found {found} lines");
    Ok(took)
}

/// About 5 kB a file, 25 files a folder.
fn write_sources(root: &Path) -> Result<()> {
    fs::write(root.join(".gitignore"), "target/\nnode_modules/\n*.log\n")?;
    for number in 0..FILES {
        let folder = root.join(format!("crate_{}/src/module_{}", number / 500, number / 25 % 20));
        let mut text = String::new();
        for line in 0..LINES {
            writeln!(
                text,
                "pub fn handle_{number}_{line}(input: Request) -> Reply {{ route({line}) }}"
            )?;
        }
        if number % (FILES / MATCHES) == 7 {
            text.push_str("pub fn retire_widget(widget: Widget) {}\n");
        }
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("file_{}.rs", number % 25)), text)?;
    }
    Ok(())
}
