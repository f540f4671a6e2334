//! The files of deploy/, read by the programs that they are written for.

mod compose;
mod container;
mod kubernetes;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use drover_config::{Config, Home};

use crate::support::{Fixture, Launch};

fn deploy(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy").join(path)
}

fn conda(fixture: &Fixture, program: &str) -> Command {
    let prefix = std::env::var("DROVER_E2E_CONDA").expect("run `cargo xtask e2e deploy`");
    fixture.program(&format!("{prefix}/bin/{program}"))
}

/// `folder` is `compose` or `kubernetes`.
fn config_of(folder: &str) -> Config {
    let home = tempfile::tempdir().unwrap();
    fs::copy(deploy(folder).join("config.toml"), home.path().join("config.toml")).unwrap();
    Config::load(&Home::at(home.path())).unwrap()
}

#[test]
fn each_config_loads_and_names_a_cluster() {
    for config in ["compose", "kubernetes"].map(config_of) {
        assert!(config.cluster().is_some());
        assert!(config.warnings().is_empty(), "{:?}", config.warnings());
    }
}

#[test]
#[ignore = "needs hadolint"]
fn the_dockerfile_passes_its_linter() {
    Fixture::new([]).program("hadolint").arg(deploy("Dockerfile")).finish().exits(0);
}

#[test]
#[ignore = "needs actionlint and shellcheck"]
fn the_release_workflow_passes_its_linters() {
    let fixture = Fixture::new([]);
    let mut actionlint = conda(&fixture, "actionlint");
    actionlint.arg("-shellcheck").arg(conda(&fixture, "shellcheck").get_program());
    actionlint.arg(deploy("../.github/workflows/release.yml")).finish().exits(0);
}
