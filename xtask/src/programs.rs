//! Installs outside programs below the target folder, at fixed versions.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::{root, succeed, target_dir};

#[derive(Clone, Copy)]
pub(crate) enum Program {
    Python(&'static str),
    Node(&'static str),
    /// Kept off `PATH`, where it would hide the system's own from the other suites.
    Conda(&'static str),
    /// A program that must be among the system's own, where a server's sandbox can see it.
    Debian(&'static str),
    /// The package that a Debian metapackage stands for. Installing a kernel would change how the
    /// machine boots.
    Unpacked(&'static str),
    /// A folder of the checkout, whose package-lock.json says what it needs.
    Locked(&'static str),
}

pub(crate) const TEMPORAL: Program = Program::Conda("temporalio-cli=1.7.0");
pub(crate) const POSTGRES: Program = Program::Conda("postgresql=18.6");
pub(crate) const SEAWEEDFS: Program = Program::Conda("seaweedfs=4.18");
/// What a cluster needs.
pub(crate) const SERVICES: &[Program] = &[TEMPORAL, POSTGRES, SEAWEEDFS];

impl Program {
    pub(crate) fn install(self) -> Result<()> {
        let (Self::Python(package)
        | Self::Node(package)
        | Self::Conda(package)
        | Self::Debian(package)
        | Self::Unpacked(package)
        | Self::Locked(package)) = self;
        let marker = folder().join("installed").join(package.replace('/', "+"));
        // A lockfile can change under the same name.
        if marker.exists() && !matches!(self, Self::Locked(_)) {
            return Ok(());
        }
        eprintln!("Installing {package}");
        fs::create_dir_all(folder().join("installed"))?;
        match self {
            Self::Python(_) => install_python(package).context("it needs Python 3 with venv")?,
            Self::Node(_) => install_node(package).context("it needs Node 20 or newer, and npm")?,
            Self::Conda(_) => install_conda(package).context("it needs micromamba")?,
            Self::Debian(_) => install_debian(package).context("install it yourself")?,
            Self::Unpacked(_) => unpack_debian(package).context("it needs Debian")?,
            Self::Locked(_) => install_locked(package).context("it needs Node 20 or newer")?,
        }
        Ok(fs::write(marker, "")?)
    }
}

/// `PATH`, with the installed programs first.
pub(crate) fn search_path() -> Result<OsString> {
    let ours = [folder().join("python/bin"), folder().join("node/node_modules/.bin")];
    let theirs = std::env::var_os("PATH").unwrap_or_default();
    Ok(std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&theirs)))?)
}

/// Variables that tell the tests where the rest is.
pub(crate) fn locations() -> [(&'static str, PathBuf); 3] {
    [
        ("NODE_PATH", node_modules()),
        ("DROVER_E2E_UNPACKED", folder().join("unpacked")),
        ("DROVER_E2E_CONDA", conda_prefix()),
    ]
}

pub(crate) fn node_modules() -> PathBuf {
    folder().join("node/node_modules")
}

pub(crate) fn conda_prefix() -> PathBuf {
    folder().join("conda")
}

fn folder() -> PathBuf {
    target_dir().join("e2e")
}

fn install_python(package: &str) -> Result<()> {
    let venv = folder().join("python");
    if !venv.join("bin/pip").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&venv))?;
    }
    let flags = ["install", "--quiet", "--disable-pip-version-check"];
    succeed(Command::new(venv.join("bin/pip")).args(flags).arg(package))
}

fn install_node(package: &str) -> Result<()> {
    let flags = ["install", "--no-audit", "--no-fund", "--loglevel=error", "--prefix"];
    succeed(Command::new("npm").args(flags).arg(folder().join("node")).arg(package))
}

fn install_locked(folder: &str) -> Result<()> {
    let flags = ["ci", "--no-audit", "--no-fund", "--loglevel=error", "--prefer-offline"];
    succeed(Command::new("npm").args(flags).current_dir(root().join(folder)))
}

fn install_conda(package: &str) -> Result<()> {
    let prefix = conda_prefix();
    let verb = if prefix.join("conda-meta").exists() { "install" } else { "create" };
    let flags = [verb, "--yes", "--quiet", "--channel", "conda-forge", "--prefix"];
    succeed(Command::new("micromamba").args(flags).arg(prefix).arg(package))
}

fn unpack_debian(metapackage: &str) -> Result<()> {
    const SCRIPT: &str = r#"package=$(apt-cache depends "$0" | sed -n 's/^ *Depends: //p' | head -1)
        apt-get download -qq "$package"; dpkg-deb --extract "$package"_*.deb unpacked
        rm "$package"_*.deb"#;
    succeed(Command::new("apt-get").args(["update", "-qq"]))?;
    succeed(Command::new("sh").args(["-ec", SCRIPT, metapackage]).current_dir(folder()))
}

fn install_debian(package: &str) -> Result<()> {
    if std::path::Path::new("/usr/bin").join(package).exists() {
        return Ok(());
    }
    succeed(Command::new("apt-get").args(["update", "-qq"]))?;
    succeed(Command::new("apt-get").args(["install", "-qq", "--yes", package]))
}
