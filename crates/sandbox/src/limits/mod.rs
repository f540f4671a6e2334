//! Limits on what all the commands of a run may use. The host sets them up; helpers apply them.

mod cgroups;

use std::io;
use std::path::{Path, PathBuf};

use drover_config::Resources;
use serde::{Deserialize, Serialize};

pub(crate) use self::cgroups::{Controller, Group, Version};
use crate::Machine;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) counted: Vec<Counted>,
    /// The most bytes that these folders may hold together.
    pub(crate) disk: Option<(u64, Vec<PathBuf>)>,
}

/// A limit that the kernel keeps: by a cgroup, or else by an rlimit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub(crate) controller: Controller,
    pub(crate) most: u64,
    pub(crate) cgroup: Option<(PathBuf, Version)>,
}

/// A run's limits, and its hold on their cgroups.
pub(crate) struct Allowance {
    pub(crate) limits: Limits,
    groups: Vec<Group>,
}

impl Limits {
    /// For a VM, which has one cgroup of version 2 for its commands.
    pub(crate) fn in_guest(resources: &Resources, cgroup: &Path, measured: Vec<PathBuf>) -> Self {
        let cgroup = Some((cgroup.to_owned(), Version::Two));
        let limit = |(controller, most)| Counted { controller, most, cgroup: cgroup.clone() };
        let disk = resources.disk_bytes.map(|most| (most, measured));
        Self { counted: counted(resources).map(limit).collect(), disk }
    }

    /// Writes each to its cgroup, which must exist.
    pub(crate) fn impose(&self) -> io::Result<()> {
        self.counted.iter().try_for_each(|limit| match &limit.cgroup {
            Some((path, version)) => limit.controller.set(path, *version, limit.most),
            None => Ok(()),
        })
    }
}

impl Allowance {
    pub(crate) fn new(machine: &Machine) -> io::Result<Self> {
        let mut allowance = Self { limits: Limits::default(), groups: Vec::new() };
        let name = cgroups::new_name();
        for (controller, most) in counted(&machine.resources) {
            let mut cgroup = None;
            if let Ok((parent, version)) = controller.parent() {
                let path = parent.join(&name);
                allowance.groups.push(Group::create(&path)?);
                cgroup = Some((path, *version));
            }
            allowance.limits.counted.push(Counted { controller, most, cgroup });
        }
        allowance.limits.impose()?;
        if let Some(most) = machine.resources.disk_bytes {
            let folders = vec![machine.disk.own_files()?, std::path::absolute(&machine.temp)?];
            allowance.limits.disk = Some((most, folders));
        }
        Ok(allowance)
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.groups.drain(..).for_each(Group::leave);
    }
}

fn counted(resources: &Resources) -> impl Iterator<Item = (Controller, u64)> {
    [(Controller::Memory, resources.memory_bytes), (Controller::Pids, resources.processes)]
        .into_iter()
        .filter_map(|(controller, most)| Some((controller, most?)))
}

pub(crate) fn warnings(resources: &[Resources]) -> Vec<String> {
    let is_wanted = |wanted: &Controller| {
        resources.iter().flat_map(counted).any(|(controller, _)| controller == *wanted)
    };
    let warn = |controller: Controller| {
        let cause = controller.parent().as_ref().err()?;
        let effect = match controller {
            Controller::Memory => "`memory_limit` binds each process, not a run as a whole",
            Controller::Pids if rustix::process::geteuid().is_root() => {
                "`process_limit` is not enforced"
            }
            Controller::Pids => "`process_limit` binds each of a run's sandboxes on its own",
        };
        Some(format!(
            "{effect}, because the server cannot make cgroups ({cause}). Under systemd, set \
             `Delegate=yes` in its unit."
        ))
    };
    [Controller::Memory, Controller::Pids].into_iter().filter(is_wanted).filter_map(warn).collect()
}

/// In the largest unit that divides it, as `config.toml` would have it.
pub(crate) fn size(bytes: u64) -> String {
    let units = [(1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB")];
    let (unit, name) =
        units.into_iter().find(|(unit, _)| bytes.is_multiple_of(*unit)).unwrap_or((1, "bytes"));
    format!("{} {name}", bytes / unit)
}
