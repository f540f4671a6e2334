//! The suites that run on real Temporal, PostgreSQL and SeaweedFS, with the `cluster` feature.

use std::process::Command;

use anyhow::{Result, ensure};
use drover_testkit::cluster::{ENGINE_VARIABLE, Services};

use super::one_machine::ONE_MACHINE;
use super::{listed, tests};
use crate::programs::conda_prefix;
use crate::succeed;

/// The binary's test modules whose subject is a server.
const ON_BOTH_ENGINES: [&str; 12] = [
    "automations::",
    "bench::cloud::",
    "bridge::cloud::",
    "cloud::",
    "dashboard::",
    "deploying::",
    "engine::",
    "folders::",
    "managing::",
    "people::",
    "sdk::",
    "serve::",
];

pub(super) fn start() -> Services {
    Services::start_from(&conda_prefix())
}

/// Every `e2e_cluster` module, and then all of the store's tests on PostgreSQL.
pub(super) fn run_own(services: &Services) -> Result<()> {
    let mut own = on(services, &["--package=drover"])?;
    own.env_remove(ENGINE_VARIABLE).args(["--ignored", "e2e_cluster::"]);
    let mut store = on(services, &["--package=drover-store"])?;
    store.env(ENGINE_VARIABLE, "cluster").arg("--include-ignored");
    [succeed(&mut own), succeed(&mut store)].into_iter().collect()
}

/// The ordinary tests of a server, and those of bots' code, against a front and a worker.
pub(super) fn run_api(services: &Services) -> Result<()> {
    let command = || on(services, &["--package=drover"]);
    let (mut names, ignored) = (listed(&mut command()?)?, listed(command()?.arg("--ignored"))?);
    names.retain(|name| ON_BOTH_ENGINES.iter().any(|module| name.starts_with(module)));
    names.retain(|name| !ignored.contains(name) || name.contains("e2e_bots::"));
    for module in ON_BOTH_ENGINES {
        ensure!(names.iter().any(|name| name.starts_with(module)), "no test is named {module}");
    }
    for (skipped, reason) in ONE_MACHINE {
        ensure!(names.iter().any(|name| name == skipped), "no test is named {skipped}");
        names.retain(|name| name != skipped);
        eprintln!("Leaving out {skipped}: {reason}");
    }
    let flags = ["--include-ignored", "--exact"];
    succeed(command()?.env(ENGINE_VARIABLE, "cluster").args(flags).args(names))
}

fn on(services: &Services, packages: &[&str]) -> Result<Command> {
    let mut cargo = tests(&[packages, &["--features=cluster"]].concat())?;
    cargo.envs(services.endpoints().variables());
    Ok(cargo)
}
