//! Installs a project's npm packages, in a sandbox that has no secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use drover_sandbox::{Answer, Command, Disk, Egress, Exit, Machine, Sandbox, Spec};
use serde_json::{Map, Value, json};
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;

use super::{HostError, Hosts, Node, lock};
use crate::project::is_script;
use crate::{Bot, Files, Problem};

const PACKAGE: &str = "package.json";
const LOCK_FILES: [&str; 2] = ["package-lock.json", "npm-shrinkwrap.json"];
const LISTS: [&str; 3] = ["dependencies", "optionalDependencies", "peerDependencies"];
const LOCAL_SOURCES: [&str; 5] = ["file:", "link:", "workspace:", ".", "/"];
/// `install` keeps to a lock file as `ci` does, and lets Drover's own package be left out of it.
const SCRIPT: &str = r#"npm install --no-audit --no-fund --no-update-notifier --loglevel=error \
    > "$0" 2>&1 < /dev/null; code=$?; head -c 4000 "$0"; exit $code"#;
const SHOWN_REFUSALS: usize = 5;

static TURNS: Semaphore = Semaphore::const_new(2);

impl Files {
    /// Its evals do not count.
    pub fn has_code(&self) -> bool {
        self.below(self.own_folder()).iter().any(|(path, _)| is_script(path))
    }

    /// Whether the bot's code has packages to install. Those for development do not count.
    pub fn needs_packages(&self) -> bool {
        !matches!(wanted(self), Ok(None))
    }
}

impl Hosts {
    /// The project's `node_modules`, if it needs one. Only the first call for it runs npm.
    pub async fn install(&self, files: &Files) -> Result<Option<PathBuf>, Problem> {
        let Some(package) = wanted(files)? else { return Ok(None) };
        let place = self.dependencies(files).join("node_modules");
        if place.is_dir() {
            return Ok(Some(place));
        }
        let _turn = TURNS.acquire().await;
        if !place.is_dir() {
            let limit = self.config().server().setup_timeout;
            match tokio::time::timeout(limit, self.install_at(&place, &package, files)).await {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(said))) => return Err(refusal(format!("npm install failed:\n{said}"))),
                Ok(Err(error)) => return Err(refusal(&error).with_help(error.help())),
                Err(_) => return Err(refusal(format!("npm install took over {limit:?}"))),
            }
        }
        Ok(Some(place))
    }

    /// If npm fails, what it said.
    async fn install_at(
        &self,
        place: &Path,
        package: &Value,
        files: &Files,
    ) -> Result<Option<String>, HostError> {
        let own = place.parent().unwrap_or(place);
        let all = own.parent().unwrap_or(own);
        fs::create_dir_all(all)?;
        let scratch = tempfile::Builder::new().prefix("installing-").tempdir_in(all)?;
        let project = scratch.path().join("disk/workspace");
        let package = package.to_string();
        let locks = LOCK_FILES.into_iter().filter_map(|name| Some((name, files.get(name)?)));
        crate::write_files(&project, locks.chain([(PACKAGE, package.as_bytes())]))?;

        let failure = self.run_npm(scratch.path()).await?;
        if failure.is_none() {
            // A package's script may have left a link, which the host would follow.
            let installed = project.join("node_modules");
            let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|it| it.is_dir());
            if !is_folder(&project) || !is_folder(&installed) {
                return Ok(Some("it has left no node_modules".to_owned()));
            }
            fs::create_dir_all(own)?;
            fs::rename(installed, place).or_else(|it| place.is_dir().then_some(()).ok_or(it))?;
        }
        Ok(failure)
    }

    async fn run_npm(&self, scratch: &Path) -> Result<Option<String>, HostError> {
        let unusable = |error: drover_config::ConfigError| HostError::Start(error.to_string());
        let node = tokio::task::spawn_blocking(Node::find).await.map_err(io::Error::other)??;
        let registries = tokio::task::spawn_blocking(registries).await.map_err(io::Error::other)?;
        fs::write(scratch.join("disk/workspace/.npmrc"), registries)?;
        let environment = self.config().environment(None).map_err(unusable)?;
        let spec = Spec::server(Machine {
            disk: Disk::folder(scratch.join("disk")),
            temp: scratch.join("temp"),
            toolchains: node.folder.into_iter().chain(environment.toolchains.clone()).collect(),
            variables: BTreeMap::new(),
            resources: environment.resources,
        });
        let refusals = Arc::new(Mutex::new(BTreeSet::new()));
        let seen = Arc::clone(&refusals);
        let policy = super::hosts::network(self.config(), &Bot::default()).map_err(unusable)?;
        let egress = Egress::new(policy, &spec, move |refusal| {
            let mut seen = lock(&seen);
            if seen.len() < SHOWN_REFUSALS {
                seen.insert(format!("\n{refusal}"));
            }
            Box::pin(async { Answer::No })
        });
        let sandbox = Sandbox::start(spec.egress(egress)).await?;
        let log = sandbox.temp_dir().join("npm.log");
        let mut process = sandbox.spawn(Command::new("sh").args(["-c", SCRIPT]).arg(log)).await?;
        let mut said = Vec::new();
        if let Some(stdout) = process.stdout.take() {
            let _ = stdout.take(1 << 16).read_to_end(&mut said).await;
        }
        let exit = process.wait().await?;
        let limits = sandbox.shutdown().await.into_iter().map(|limit| format!("\n{limit}"));
        let causes: String = lock(&refusals).iter().cloned().chain(limits).collect();
        Ok((exit != Exit::Code(0))
            .then(|| String::from_utf8_lossy(&said).trim().to_owned() + &causes))
    }
}

/// Those that this machine's npm uses, as lines of an .npmrc, which a sandbox would not see.
/// Logins are left out: the proxy adds those of config.toml.
fn registries() -> String {
    let mut npm = std::process::Command::new("npm");
    npm.args(["config", "list", "--json", "--no-update-notifier"]).current_dir("/");
    let said = npm.env_remove("NODE_OPTIONS").output().map(|it| it.stdout).unwrap_or_default();
    let settings: Map<String, Value> = serde_json::from_slice(&said).unwrap_or_default();
    let named = settings.iter().filter(|(key, _)| *key == "registry" || key.ends_with(":registry"));
    let lines = named.filter_map(|(key, address)| {
        let mut url = url::Url::parse(address.as_str()?).ok()?;
        url.set_username("").and(url.set_password(None)).ok()?;
        Some(format!("{key}={url}\n"))
    });
    lines.collect()
}

/// The package.json that npm is given: no scripts, and only what the bot needs to run.
fn wanted(files: &Files) -> Result<Option<Value>, Problem> {
    let Some(bytes) = files.get(PACKAGE).filter(|_| files.has_code()) else { return Ok(None) };
    let written: Value =
        serde_json::from_str(&drover_config::decode_text(bytes).unwrap_or_default())
            .map_err(|error| refusal(format!("cannot be read: {error}")))?;
    let mut package = Map::new();
    for list in LISTS {
        let mut entries = written[list].as_object().cloned().unwrap_or_default();
        entries.retain(|name, _| !crate::compile::package::NAMES.contains(&name.as_str()));
        for (name, source) in &entries {
            let source = source.as_str().unwrap_or_default();
            if LOCAL_SOURCES.iter().any(|prefix| source.starts_with(prefix)) {
                let help = "Publish it, or move it into the project and import it by its path.";
                let message = format!("a server cannot install `{name}` from {source}");
                return Err(refusal(message).with_help(help.to_owned()));
            }
        }
        if !entries.is_empty() {
            package.insert(list.to_owned(), entries.into());
        }
    }
    if package.is_empty() {
        return Ok(None);
    }
    package.insert("private".to_owned(), json!(true));
    package.extend(written.get("overrides").map(|it| ("overrides".to_owned(), it.clone())));
    Ok(Some(package.into()))
}

fn refusal(message: impl std::fmt::Display) -> Problem {
    Problem::new("", message).at(PACKAGE, 0)
}
