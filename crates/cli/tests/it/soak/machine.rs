//! A mount namespace that outlives each server, in which the home folder is a disk of its own.

use std::fmt;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::support::{Fixture, Launch, Running};

const ROOMY: u64 = 2 << 30;

pub(super) struct Machine {
    /// Keeps the namespace, until it is dropped or its stdin closes.
    holder: Running,
    /// The disk's name. Whatever a server starts has it among its mounts, sandboxes too.
    label: String,
    /// The home folder, as seen from outside.
    home: PathBuf,
}

#[derive(Debug)]
pub(super) struct Footprint {
    pub processes: Vec<String>,
    pub descriptors: Vec<PathBuf>,
    /// Without mapped files.
    pub memory_kib: u64,
}

impl Machine {
    pub(super) fn start(fixture: &Fixture) -> Self {
        let label = format!("disk-of-{}", fixture.root.file_name().unwrap().display());
        let script = format!(
            r#"cd "$DROVER_HOME"; mount -t tmpfs -o size={ROOMY} {label} "$PWD"
            cp config.toml "$DROVER_HOME"; echo mounted >&2; exec cat"#
        );
        let mut command = fixture.program("unshare");
        let holder = command.args(["-Urm", "sh", "-ec", &script]).stdin(Stdio::piped()).start();
        holder.wait_for_stderr("mounted");
        let home = format!("/proc/{}/root{}", holder.child.id(), fixture.drover_home.display());
        Self { holder, label, home: home.into() }
    }

    pub(super) fn program(&self, fixture: &Fixture, program: &str) -> Command {
        let (mut command, holder) = (fixture.program("nsenter"), self.holder.child.id());
        command.args(["-U", "-m", "--preserve-credentials", "-t", &holder.to_string(), program]);
        command
    }

    /// Leaves little to fill, since the disk is memory.
    pub(super) fn shrink_disk(&self, fixture: &Fixture) {
        let disk = rustix::fs::statvfs(&self.home).unwrap();
        self.resize(fixture, (disk.f_blocks - disk.f_bfree) * disk.f_frsize + (32 << 20));
    }

    /// Takes all the room that there is now.
    pub(super) fn fill_disk(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.ballast()).unwrap();
        let zeros = vec![0; 1 << 20];
        let refusal = std::iter::repeat_with(|| ballast.write_all(&zeros)).find_map(Result::err);
        assert_eq!(refusal.unwrap().kind(), ErrorKind::StorageFull);
    }

    pub(super) fn free_disk(&self, fixture: &Fixture) {
        fs::remove_file(self.ballast()).unwrap();
        self.resize(fixture, ROOMY);
    }

    /// The name and state of each but the holder.
    pub(super) fn processes(&self) -> Vec<String> {
        let all = fs::read_dir("/proc").unwrap().flatten();
        let all: Vec<u32> = all.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
        let inside = all.iter().filter(|&&id| read(id, "mountinfo").contains(&self.label));
        let inside: Vec<_> = inside.map(u32::to_string).collect();
        let others = all.into_iter().filter(|&id| id != self.holder.child.id());
        let described = others.filter_map(|id| {
            let status = read(id, "status");
            // A zombie has no mounts, and is known by its parent.
            let parent = field(&status, "PPid:")?.to_owned();
            let described = format!("{} {}", field(&status, "Name:")?, field(&status, "State:")?);
            (inside.contains(&id.to_string()) || inside.contains(&parent)).then_some(described)
        });
        described.collect()
    }

    pub(super) fn footprint(&self, server: u32) -> Footprint {
        let open = fs::read_dir(format!("/proc/{server}/fd")).unwrap().flatten();
        Footprint {
            processes: self.processes(),
            descriptors: open.filter_map(|it| fs::read_link(it.path()).ok()).collect(),
            memory_kib: field(&read(server, "status"), "RssAnon:").unwrap().parse().unwrap(),
        }
    }

    fn ballast(&self) -> PathBuf {
        self.home.join("ballast")
    }

    fn resize(&self, fixture: &Fixture, bytes: u64) {
        let mut mount = self.program(fixture, "mount");
        let options = format!("remount,size={bytes}");
        mount.args(["-t", "tmpfs", "-o", &options, &self.label]).arg(&fixture.drover_home);
        mount.finish().exits(0);
    }
}

/// Empty if the process has gone.
fn read(process: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()
}

impl fmt::Display for Footprint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (processes, descriptors) = (self.processes.len(), self.descriptors.len());
        write!(
            formatter,
            "{processes} processes, {descriptors} descriptors, {} KiB",
            self.memory_kib
        )
    }
}
