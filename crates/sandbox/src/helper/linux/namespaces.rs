//! Namespaces and capabilities.

use std::fs;
use std::io::{self, Read};
use std::os::fd::AsRawFd;

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{self, Pid, WaitOptions};
use rustix::thread::{self, CapabilitySet, CapabilitySets, UnshareFlags};

use super::tree;
use crate::error::Doing;
use crate::helper::system;

/// Root keeps what it needs to work on files of any owner; the mounts decide where.
const KEPT_BY_ROOT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID);

const PRIVATE: UnshareFlags =
    UnshareFlags::NEWPID.union(UnshareFlags::NEWNET).union(UnshareFlags::NEWIPC);

/// The process's next child will be the first of a new PID namespace.
pub(super) fn enter_but_for_mounts() -> io::Result<()> {
    become_owner(PRIVATE)?;
    // Ubuntu lets anyone create the namespaces, and then refuses to let them be used.
    raise_loopback().doing(|| "set up loopback".into())
}

/// It copies the machine's mounts as they are now, so it waits for the plan, whose paths may have
/// had the machine mount more.
pub(super) fn own_mounts() -> io::Result<()> {
    unshare(UnshareFlags::NEWNS)?;
    tree::make_private().doing(|| "change mounts".into())
}

/// Both, for a process that is root already and is to stay so.
pub(super) fn enter_as_is() -> io::Result<()> {
    unshare(PRIVATE)?;
    raise_loopback().doing(|| "set up loopback".into())?;
    own_mounts()
}

pub(super) fn unshare(flags: UnshareFlags) -> io::Result<()> {
    // SAFETY: the call is unsafe only with `FILES`, which would split the descriptor table.
    unsafe { thread::unshare_unsafe(flags - UnshareFlags::FILES) }
        .doing(|| "create namespaces".into())
}

/// Enters a new user namespace, and `others` that it owns.
pub(super) fn become_owner(others: UnshareFlags) -> io::Result<()> {
    let (uid, gid) = (process::geteuid(), process::getegid());
    let mapper = if uid.is_root() { Some(start_mapper()?) } else { None };
    let unshared = unshare(UnshareFlags::NEWUSER | others);
    if let Some((mapper, go)) = mapper {
        drop(go);
        process::waitpid(Some(mapper), WaitOptions::empty())?;
    }
    unshared?;

    // Ids stay as they are outside: git's index records them.
    for (file, id) in [("uid_map", uid.as_raw()), ("gid_map", gid.as_raw())] {
        let path = format!("/proc/self/{file}");
        if fs::read(&path)?.is_empty() {
            let _ = fs::write("/proc/self/setgroups", "deny");
            fs::write(&path, format!("{id} {id} 1")).doing(|| "map the user's id".into())?;
        }
    }
    Ok(())
}

/// Only a process left outside can map every id, which lets root see files' true owners.
/// It acts when the returned pipe closes.
fn start_mapper() -> io::Result<(Pid, io::PipeWriter)> {
    let (mut wait, go) = io::pipe()?;
    let parent = process::getpid().as_raw_pid();
    if let Some(mapper) = system::fork()? {
        return Ok((mapper, go));
    }
    drop(go);
    let _ = wait.read(&mut [0]);
    for file in ["uid_map", "gid_map"] {
        let ours = fs::read_to_string(format!("/proc/self/{file}")).unwrap_or_default();
        let identity = ours.lines().filter_map(|range| {
            let mut fields = range.split_whitespace();
            let (first, count) = (fields.next()?, fields.nth(1)?);
            Some(format!("{first} {first} {count}\n"))
        });
        // If this fails, the parent maps its own id alone.
        let _ = fs::write(format!("/proc/{parent}/{file}"), identity.collect::<String>());
    }
    system::exit(0)
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as libc::c_short },
    };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    // SAFETY: the request is a whole `ifreq` with a terminated name, and outlives the call.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw mut request) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // Nothing else listens here, and test servers like port 80.
    let _ = fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    Ok(())
}

pub(super) fn drop_capabilities() -> io::Result<()> {
    let wanted = if process::geteuid().is_root() { KEPT_BY_ROOT } else { CapabilitySet::empty() };
    let kept = wanted & thread::capabilities(None)?.permitted;
    // With this set, no `exec` can give a process more than it had, not even as root.
    thread::set_no_new_privs(true)?;
    let sets =
        CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    thread::set_capabilities(None, sets).doing(|| "drop capabilities".into())
}
