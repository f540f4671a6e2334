//! A server's sandboxes. They need user namespaces and Landlock, as a server does.

mod brokered;
mod companions;
mod disks;
mod e2e_vm;
mod limits;
mod view;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use drover_config::{
    Config, Home, Inline, Repository, Resources, Settings, Tree, TreeEntry, VmSettings,
};
use drover_sandbox::{Disk, Machine, SERVER_WORKSPACE, Spec};

use crate::fixture::{self, Setting, in_settings};

const UNLIMITED: Resources = Resources { memory_bytes: None, processes: None, disk_bytes: None };

/// If it names a kernel, every sandbox is in a VM.
const KERNEL: &str = "DROVER_TEST_KERNEL";

fn spec_of(machine: Machine) -> Spec {
    let (cache, spec) = (machine.temp.with_file_name("cache"), Spec::server(machine));
    match std::env::var_os(KERNEL) {
        Some(kernel) => spec.vm(emulated(kernel.into()), &cache),
        None => spec,
    }
}

fn is_in_vm() -> bool {
    std::env::var_os(KERNEL).is_some()
}

fn emulated(kernel: PathBuf) -> VmSettings {
    VmSettings { kernel: Some(kernel), cpus: 1, may_use_kvm: false }
}

/// Runs the test as this user and as an ordinary one.
fn on_server(test: impl AsyncFn(Host) + Sync) {
    in_settings(&[Setting::Best], async |scratch| test(Host(scratch)).await);
}

/// The scratch workspace is the disk of the agent under test.
struct Host(fixture::Machine);

impl Host {
    fn machine(&self, disk: Disk, agent: &str) -> Machine {
        Machine {
            disk,
            temp: self.0.state.join("tmp").join(agent),
            toolchains: Vec::new(),
            variables: BTreeMap::new(),
            resources: UNLIMITED,
        }
    }

    fn own(&self) -> Machine {
        self.machine(Disk::folder(&self.0.workspace), "own")
    }

    fn other(&self) -> Machine {
        self.machine(Disk::folder(self.0.state.join("other")), "other")
    }

    fn spec(&self) -> Spec {
        spec_of(self.own())
    }

    /// With these files on the base branch.
    fn settings(&self, files: &[(&str, &str)]) -> Settings {
        let environment = self.0.env.iter().cloned().collect();
        let config = Config::load_with(&Home::at(&self.0.state), environment).unwrap();
        let files = files.iter().map(|(path, text)| (path.into(), (*text).to_owned()));
        let root = PathBuf::from(SERVER_WORKSPACE);
        let tree = Arc::new(BaseBranch(files.collect()));
        let repository = Repository::new(root.clone(), root.clone(), root, tree);
        let environment = config.environment(None).unwrap();
        Settings::for_server(&config, environment, repository, Inline::default()).unwrap()
    }

    /// The names in a folder of the agent's disk.
    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.workspace.join(folder)).unwrap().flatten();
        let mut names: Vec<_> = entries.map(|it| it.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

struct BaseBranch(BTreeMap<PathBuf, String>);

impl Tree for BaseBranch {
    fn entry(&self, path: &std::path::Path) -> io::Result<Option<TreeEntry>> {
        Ok(match self.0.get(path) {
            Some(text) => Some(TreeEntry::File { size: text.len() as u64, executable: true }),
            None => self.0.keys().any(|file| file.starts_with(path)).then_some(TreeEntry::Folder),
        })
    }

    fn open(&self, file: &std::path::Path) -> io::Result<Box<dyn io::Read + '_>> {
        Ok(Box::new(self.0.get(file).ok_or(io::ErrorKind::NotFound)?.as_bytes()))
    }

    fn list(&self, folder: &std::path::Path) -> io::Result<Vec<std::ffi::OsString>> {
        let below = self.0.keys().filter_map(|file| file.strip_prefix(folder).ok()?.iter().next());
        let mut names: Vec<_> = below.map(Into::into).collect();
        names.dedup();
        Ok(names)
    }
}

/// This binary, to run only the test that calls this, with `ROLE` set.
fn again(test: &str, role: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
    let mut command = std::process::Command::new("/proc/self/exe");
    command.args(["--exact", test, "--nocapture"]).env(ROLE, role);
    command
}

const ROLE: &str = "DROVER_TEST_ROLE";
