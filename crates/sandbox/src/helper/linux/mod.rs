//! Confinement on Linux.

mod disk;
mod guest;
mod landlock;
mod mounts;
mod namespaces;
mod overlay;
mod seccomp;
mod stand_in;
mod tree;
mod workshop;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

pub(crate) use self::disk::mount_disk;
pub(super) use self::guest::boot;
pub(super) use self::mounts::{cover, pin_late};
use self::stand_in::StandIn;
use super::{Ahead, Notes, Refusal, system};
use crate::error::Doing;
use crate::paths;
use crate::plan::{self, Isolation, Plan};

/// What the warden keeps until the end.
#[derive(Default)]
pub(super) struct Held {
    locks: Vec<File>,
    stand_ins: Vec<StandIn>,
}

impl Held {
    pub(super) fn refresh(&mut self) {
        self.stand_ins.iter_mut().for_each(StandIn::refresh);
    }
}

/// The part of [`prepare`] that needs no plan, for a sandbox with namespaces and no disk of its own.
pub(super) fn go_ahead() -> io::Result<()> {
    namespaces::enter_but_for_mounts()
}

/// Runs before the fork, so it applies to the warden too.
pub(super) fn prepare(
    plan: &mut Plan,
    disk: Vec<OwnedFd>,
    ahead: Ahead,
    notes: &mut Notes,
) -> Result<Held, Refusal> {
    adopt_orphans()?;
    let (mut held, mut disk) = (Held::default(), disk.into_iter());
    if plan.inside.is_some() {
        held.locks.extend(disk.next().map(File::from));
    }
    disk::enter(disk)?;
    match plan.isolation {
        Isolation::Namespaces => {
            let entered = ahead.unwrap_or_else(go_ahead).and_then(|()| namespaces::own_mounts());
            entered.map_err(Refusal::Unavailable)?;
            if let Some(scratch) = plan.inside.as_ref().and_then(|inside| inside.scratch.as_ref()) {
                mounts::cover_image(scratch, &mut held.locks, notes)?;
            }
            let unsealed = mounts::build(&plan.view, &mut held.locks, notes)?;
            held.stand_ins = finish_inside(plan, notes)?;
            unsealed.into_iter().try_for_each(tree::Tree::seal)?;
        }
        Isolation::Landlock => {
            namespaces::drop_capabilities()?;
            landlock::alone(&plan.view, notes)?;
        }
        Isolation::Workshop => workshop::enter(&plan.view).map_err(Refusal::Unavailable)?,
        Isolation::None => {}
        Isolation::Seatbelt => return Err(Refusal::Unavailable(io::ErrorKind::Unsupported.into())),
    }
    Ok(held)
}

/// The second half of a server's view.
fn finish_inside(plan: &mut Plan, notes: &mut Notes) -> io::Result<Vec<StandIn>> {
    let Some(inside) = plan.inside.take() else { return Ok(Vec::new()) };
    for (path, content) in &inside.files {
        fs::create_dir_all(path.parent().unwrap_or(path))
            .and_then(|()| fs::write(path, content))
            .doing(|| format!("write {}", path.display()))?;
    }
    notes.warnings.extend(plan::server::finish(plan, &inside)?);
    mounts::restrict(&plan.view)?;
    // After the pins, which copy the workspace with all that is mounted in it.
    let stand_ins = stand_in::for_scripts(&inside.scripts, &plan.workspace)?;
    inside.scripts.iter().try_for_each(mounts::prepare_fixed)?;
    plan.inside = Some(plan::server::Inside::default());
    Ok(stand_ins)
}

/// Runs in the server, and applies to all that it starts.
pub(super) fn confine(
    plan: &Plan,
    _proxy_port: Option<u16>,
    notes: &mut Notes,
) -> Result<(), Refusal> {
    adopt_orphans()?;
    let sockets = match plan.isolation {
        Isolation::Namespaces => {
            // Some containers refuse this. The host's `/proc` then stays, which keeps other
            // processes' environment, memory and files out of reach, but not their command lines.
            if let Err(error) = mounts::own_proc()
                && plan.inside.is_some()
            {
                return Err(Refusal::Unavailable(error));
            }
            namespaces::drop_capabilities()?;
            landlock::over_mounts(&plan.view, notes)?;
            seccomp::Sockets::Private
        }
        Isolation::Landlock => landlock::shield_warden()?,
        Isolation::Workshop => return Ok(workshop::own_proc()?),
        Isolation::None | Isolation::Seatbelt => return Ok(()),
    };
    // Commands can then neither trace the server nor take its pipe to the host.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).map_err(io::Error::from)?;
    seccomp::install(sockets)
        .doing(|| "install a seccomp filter".into())
        .map_err(Refusal::Unavailable)
}

fn adopt_orphans() -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid())).doing(|| "become a subreaper".into())
}

/// Kills this process's children, then the orphans that fall to it, until none is left.
pub(super) fn end_descendants() {
    let me = process::getpid();
    if me.is_init() {
        // The kernel does it when this process exits.
        return;
    }
    while process::wait(WaitOptions::NOHANG).is_ok() {
        let mut killed = children_of(me);
        killed.retain(|&child| process::kill_process(child, Signal::KILL).is_ok());
        if killed.is_empty() {
            // Only a child that changed its user, as under sudo, can be left.
            return;
        }
        for &child in &killed {
            let _ = process::kill_process_group(child, Signal::KILL);
        }
        for child in killed {
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}

/// From the warden, kills all in its PID namespace but the server.
pub(super) fn end_commands() {
    match system::fork() {
        Ok(Some(child)) => drop(process::waitpid(Some(child), WaitOptions::empty())),
        Ok(None) => {
            // A process has no parent in sight only if it is in a namespace that its parent made.
            if process::getppid().is_none() {
                // SAFETY: it touches no memory.
                unsafe { libc::kill(-1, libc::SIGKILL) };
            }
            system::exit(0)
        }
        Err(_) => {}
    }
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let child = |folder: std::path::PathBuf| {
        let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        let stat = fs::read(folder.join("stat")).ok()?;
        // The fields after the name, which may itself hold spaces and brackets.
        let fields = String::from_utf8_lossy(stat.rsplit(|&byte| byte == b')').next()?);
        (fields.split_whitespace().nth(1)?.parse() == Ok(parent.as_raw_pid())).then_some(pid)
    };
    paths::children("/proc".as_ref()).filter_map(child).collect()
}

pub(super) fn create_unnamed(folder: &Path) -> io::Result<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(folder, flags, Mode::from(0o666))?.into())
}

pub(super) fn give_name(file: &File, path: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, path_of(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn path_of(file: &File) -> String {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd())
}
