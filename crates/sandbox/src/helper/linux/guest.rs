//! The first process of a VM: it makes the guest a place where a helper can run, and carries the
//! helper's line to the host.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::{chown, chroot};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::mount::{self, MountFlags};
use rustix::process::{self, DumpableBehavior, Gid, Resource, Rlimit, Uid};
use rustix::system::{self as kernel, RebootCommand};
use rustix::thread;

use crate::error::Doing;
use crate::helper::system;
use crate::plan::Plan;
use crate::plan::server::guest::{CGROUP, EXPORTED, SCRATCH, Share};
use crate::vm::{MODULES, SAID};
use crate::{paths, wire};

const NEW_ROOT: &str = "/new";
const IS_COMPRESSED: i32 = 4;
const OPEN_FILES: u64 = 1 << 16;

/// Returns only in a new helper, with its plan and its line to the host. `ids` are the server's.
pub(in crate::helper) fn boot(ids: &[OsString]) -> io::Result<(Plan, UnixStream)> {
    let id = |index: usize| ids.get(index)?.to_str()?.parse::<u32>().ok();
    let (uid, gid) = id(0)
        .zip(id(1))
        .filter(|_| process::getpid().is_init())
        .ok_or_else(|| io::Error::other("it is not the first process of a VM"))?;
    load_modules()?;
    change_root()?;
    kernel::sethostname(b"localhost")?;
    let most = Some(OPEN_FILES);
    process::setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;

    let mut port = open_port()?;
    // Until a write has gone through, a read could take the host for gone.
    port.write_all(&[0])?;
    let plan: Plan = wire::read(&port)?;
    let cgroups = Path::new(CGROUP).parent().unwrap_or(CGROUP.as_ref());
    fs::write(cgroups.join("cgroup.subtree_control"), "+memory +pids")?;
    fs::create_dir(CGROUP)?;
    plan.limits.impose()?;
    for path in [cgroups, CGROUP.as_ref()].map(|group| group.join("cgroup.procs")) {
        chown(path, Some(uid), Some(gid))?;
    }
    chown(SCRATCH, Some(uid), Some(gid))?;

    let ((ours, theirs), (words, their_words)) = (UnixStream::pair()?, io::pipe()?);
    if system::fork()?.is_some() {
        drop((theirs, their_words));
        carry(port, ours, words)?;
        rustix::fs::sync();
        kernel::reboot(RebootCommand::Restart)?;
        system::exit(0)
    }
    rustix::stdio::dup2_stdin(&theirs)?;
    rustix::stdio::dup2_stdout(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stderr(&their_words)?;
    drop((port, ours, theirs, words, their_words));
    let (uid, gid) = (Uid::from_raw(uid), Gid::from_raw(gid));
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    // A change of user takes a process's own files in /proc from it.
    process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
    Ok((plan, system::detach()?))
}

fn load_modules() -> io::Result<()> {
    let mut modules: Vec<_> = paths::children(MODULES.as_ref()).collect();
    modules.sort();
    // Which of virtio's two parts needs the other has changed between versions.
    modules.retain(|module| load(module).is_err());
    modules.iter().try_for_each(|module| load(module))
}

fn load(module: &Path) -> io::Result<()> {
    let flags = if module.extension().is_some_and(|it| it == "ko") { 0 } else { IS_COMPRESSED };
    kernel::finit_module(File::open(module)?, c"", flags)
        .doing(|| format!("load {}", module.display()))
}

/// A sandbox cannot let go of the initramfs, as it must of its old root.
fn change_root() -> io::Result<()> {
    attach("tmpfs", "tmpfs", NEW_ROOT, "mode=755")?;
    std::env::set_current_dir(NEW_ROOT)?;
    mount::mount_move(".", "/")?;
    chroot(".")?;
    attach("proc", "proc", "/proc", "")?;
    attach("devtmpfs", "devtmpfs", "/dev", "")?;
    attach("cgroup2", "cgroup2", Path::new(CGROUP).with_file_name(""), "")?;
    attach("tmpfs", "tmpfs", SCRATCH, "mode=700")?;
    Share::ALL.into_iter().try_for_each(|share| {
        let cache = if share == Share::Fixed { "loose" } else { "mmap" };
        let options = format!("trans=virtio,version=9p2000.L,msize=512000,cache={cache}");
        attach(share.tag(), "9p", Path::new(EXPORTED).join(share.tag()), &options)
    })
}

fn attach(source: &str, kind: &str, at: impl AsRef<Path>, options: &str) -> io::Result<()> {
    let (at, options) = (at.as_ref(), CString::new(options)?);
    fs::create_dir_all(at)?;
    mount::mount(source, at, kind, MountFlags::NOSUID, options.as_c_str())
        .doing(|| format!("mount {}", at.display()))
}

/// The host gives up on a guest that never finds it.
fn open_port() -> io::Result<File> {
    let is_port = |path: &PathBuf| path.to_string_lossy().starts_with("/dev/vport");
    loop {
        match paths::children("/dev".as_ref()).find(is_port) {
            Some(port) => return File::options().read(true).write(true).open(port),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Returns when the helper has ended, and what it said is on the console.
fn carry(port: File, line: UnixStream, mut words: impl Read) -> io::Result<()> {
    let (from_host, to_helper) = (port.try_clone()?, line.try_clone()?);
    std::thread::Builder::new().spawn(move || {
        pass(from_host, &to_helper);
        to_helper.shutdown(Shutdown::Both)
    })?;
    // A write to a host that has hung up waits for ever, so nothing waits for this thread.
    std::thread::Builder::new().spawn(move || pass(line, port))?;
    let mut said = Vec::new();
    words.read_to_end(&mut said)?;
    for line in String::from_utf8_lossy(&said).lines().chain([""]) {
        eprintln!("\n{SAID}{line}");
    }
    Ok(rustix::termios::tcdrain(io::stderr())?)
}

/// In pieces as large as the port takes, since each costs a switch to the host.
fn pass(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 32 << 10];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && to.write_all(&buffer[..count]).is_ok()
    {}
}
