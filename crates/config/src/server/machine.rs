//! The `[environments.NAME]` tables.

use std::num::NonZeroU64;
use std::path::PathBuf;

use drover_protocol::RepoSpec;
use serde::{Deserialize, Serialize};

use super::{ImageSettings, Reading, VmSettings, check_pool_name};
use crate::error::Fault;
use crate::network::NetworkTable;
use crate::section::{Section, wrong_value};
use crate::units::{SIZE, is_unlimited, or_unlimited, size};
use crate::{ConfigError, NetworkMode};

const MAX_NAME_BYTES: usize = 64;
/// Less is a slip of the unit: a shell alone needs about this much.
const MIN_BYTES: u64 = 1 << 20;
const REPOS: &str = r#"a list such as ["https://host/a.git", { url = "...", ref = "main" }]"#;
const PROCESSES: &str = r#"a whole number above 0, or "unlimited""#;

/// A named environment: what its agents start with, and what they may use.
#[derive(Clone, Debug)]
pub struct MachineSettings {
    pub name: String,
    pub repos: Vec<RepoSpec>,
    /// Folders of the host that agents can read. Their `bin` joins `PATH`.
    pub toolchains: Vec<PathBuf>,
    /// These two are for a repository that has no `environment.json`.
    pub install: Option<String>,
    pub start: Option<String>,
    pub disk: DiskChoice,
    pub resources: Resources,
    /// Set if each sandbox is in a VM.
    pub vm: Option<VmSettings>,
    pub images: ImageSettings,
    /// The workers of a cluster that run its agents. One machine runs them all.
    pub pool: Option<String>,
    pub(crate) network: NetworkTable,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiskChoice {
    /// Everything that works on a disk works, even if files must be copied first.
    #[default]
    Ordinary,
    /// An overlay, even where that cannot rename a folder.
    Fast,
}

/// For each agent. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    pub memory_bytes: Option<u64>,
    pub processes: Option<u64>,
    pub disk_bytes: Option<u64>,
}

impl Default for Resources {
    fn default() -> Self {
        Self { memory_bytes: Some(8 << 30), processes: Some(4096), disk_bytes: None }
    }
}

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum WrittenRepo {
    Url(String),
    Table {
        url: String,
        #[serde(rename = "ref")]
        starting_ref: Option<String>,
    },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum WrittenCount {
    Number(NonZeroU64),
    Word(String),
}

impl MachineSettings {
    pub fn network_mode(&self) -> NetworkMode {
        self.network.mode.as_ref().map(|mode| mode.pattern).unwrap_or_default()
    }

    /// As written.
    pub fn allowed_hosts(&self) -> Vec<&str> {
        self.network.allow.iter().map(|entry| entry.origin.text.as_str()).collect()
    }

    pub fn denied_hosts(&self) -> Vec<&str> {
        self.network.deny.iter().map(|entry| entry.origin.text.as_str()).collect()
    }

    pub(super) fn plain(name: String, network: &NetworkTable) -> Self {
        Self {
            name,
            repos: Vec::new(),
            toolchains: Vec::new(),
            install: None,
            start: None,
            disk: DiskChoice::default(),
            resources: Resources::default(),
            vm: None,
            images: ImageSettings::default(),
            pool: None,
            network: network.clone(),
        }
    }

    pub(super) fn read(
        name: String,
        mut table: Section<'_>,
        network: &NetworkTable,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if !(starts_well && name.chars().all(is_plain) && name.len() <= MAX_NAME_BYTES) {
            let fix = "Use up to 64 letters, digits, hyphens, dots and underscores.";
            return Err(table.error(Fault::new("has a name that cannot be used", fix)));
        }
        let mut command = |key| {
            let line: Option<String> = table.take(key, "a command for the shell")?;
            Ok::<_, ConfigError>(line.filter(|line| !line.trim().is_empty()))
        };
        let mut read = Self {
            install: command("install")?,
            start: command("start")?,
            repos: table.take_checked("repos", REPOS, repos)?.unwrap_or_default(),
            toolchains: reading.folders(&mut table, "toolchains")?,
            disk: table.take("disk", r#""ordinary" or "fast""#)?.unwrap_or_default(),
            resources: Resources::read(&mut table)?,
            pool: table.take_checked("pool", "the name of a pool of workers", pool)?,
            ..Self::plain(name, network)
        };
        read.vm = VmSettings::read(&mut table, reading)?;
        read.images = ImageSettings::read(&mut table, read.vm.is_some(), reading)?;
        // A restriction under the wrong name must not leave the network open.
        if table.take_table("egress")?.is_some() {
            let fix = format!("Write [environments.{}.network].", read.name);
            return Err(table.error(Fault::new("has no table `egress`", fix)));
        }
        if let Some(mut hosts) = table.take_table("network")? {
            read.network.read_hosts(&mut hosts)?;
            hosts.finish(reading.warnings);
        }
        table.finish(reading.warnings);
        Ok(read)
    }
}

impl Resources {
    fn read(table: &mut Section<'_>) -> Result<Self, ConfigError> {
        let usual = Self::default();
        let processes = table.take_checked("process_limit", PROCESSES, |count| match count {
            WrittenCount::Number(count) => Ok(Some(count.get())),
            WrittenCount::Word(word) if is_unlimited(&word) => Ok(None),
            WrittenCount::Word(_) => Err(wrong_value(PROCESSES)),
        })?;
        let mut bytes = |key| table.take_checked(key, SIZE, or_unlimited(room));
        Ok(Self {
            memory_bytes: bytes("memory_limit")?.unwrap_or(usual.memory_bytes),
            processes: processes.unwrap_or(usual.processes),
            disk_bytes: bytes("disk_limit")?.unwrap_or(usual.disk_bytes),
        })
    }
}

fn pool(name: String) -> Result<String, Fault> {
    check_pool_name(&name).map_err(|fix| Fault::new("is not a name that a pool can have", fix))?;
    Ok(name)
}

fn room(text: String) -> Result<u64, Fault> {
    let too_small = || Fault::new("is less than 1 MiB", format!("Set it to {SIZE}."));
    Some(size(text)?).filter(|bytes| *bytes >= MIN_BYTES).ok_or_else(too_small)
}

fn repos(written: Vec<WrittenRepo>) -> Result<Vec<RepoSpec>, Fault> {
    let repo = |written| {
        let (url, starting_ref) = match written {
            WrittenRepo::Url(url) => (url, None),
            WrittenRepo::Table { url, starting_ref } => (url, starting_ref),
        };
        let url = url.trim().to_owned();
        if url.is_empty() {
            return Err(wrong_value(REPOS));
        }
        // Every user of the server is shown these addresses.
        let has_login = |url: url::Url| {
            url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty())
        };
        if url::Url::parse(&url).is_ok_and(has_login) {
            let fix = r#"Remove it, and set `token_env` under [git."https://HOST"]."#;
            return Err(Fault::new("holds a user name or password", fix));
        }
        Ok(RepoSpec { url, starting_ref, pr_url: None })
    };
    written.into_iter().map(repo).collect()
}
