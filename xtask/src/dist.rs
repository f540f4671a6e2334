//! Packs a release build for this machine's platform, with its licence and its manual.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, root, succeed, target_dir};

/// The pages link to each other, and to `deploy` and `examples`.
const BESIDE_THE_BINARY: [&str; 6] =
    ["README.md", "ARCHITECTURE.md", "LICENSE", "docs", "deploy", "examples"];

pub(crate) fn run(cluster: bool) -> Result<()> {
    let mut build = cargo();
    build.args(["build", "--release", "--locked", "--package=drover"]);
    succeed(build.args(cluster.then_some("--features=cluster")))?;

    let kind = if cluster { "drover-cluster" } else { "drover" };
    let name = format!("{kind}-{}-{}", env!("CARGO_PKG_VERSION"), platform()?);
    let staging = tempfile::tempdir()?;
    let folder = staging.path().join(&name);
    fs::create_dir(&folder)?;
    fs::copy(target_dir().join("release/drover"), folder.join("drover"))?;
    // Only what git tracks: a checkout's `deploy` may hold somebody's keys.
    let mut listing = Command::new("git");
    listing.current_dir(root()).args(["ls-files", "-z", "--"]).args(BESIDE_THE_BINARY);
    for file in printed(&mut listing)?.split_terminator('\0') {
        let copy = folder.join(file);
        fs::create_dir_all(copy.parent().unwrap_or(&folder))?;
        fs::copy(root().join(file), copy).with_context(|| format!("cannot copy {file}"))?;
    }

    let archive = target_dir().join("dist").join(format!("{name}.tar.gz"));
    fs::create_dir_all(target_dir().join("dist"))?;
    succeed(Command::new("tar").current_dir(&staging).arg("-czf").arg(&archive).arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}

fn platform() -> Result<String> {
    Ok(printed(Command::new("rustc").args(["--print", "host-tuple"]))?.trim().to_owned())
}

fn printed(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
