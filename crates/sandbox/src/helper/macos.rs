//! Confinement on macOS.

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::process::{self, Pid, Signal};

use super::{Ahead, Notes, Refusal, seatbelt};
use crate::plan::{Isolation, Mount, Plan};

const GAPS: &str = "On macOS the sandbox has no loopback of its own, so commands cannot run \
    servers, and can write to $TMPDIR but not to /tmp. A process that starts a session of its own \
    outlives the run, though it stays confined.";

unsafe extern "C" {
    fn sandbox_init(profile: *const c_char, flags: u64, error: *mut *mut c_char) -> c_int;
}

pub(super) struct Held;

impl Held {
    pub(super) fn refresh(&mut self) {}
}

pub(super) fn prepare(
    plan: &mut Plan,
    _: Vec<OwnedFd>,
    _: Ahead,
    _: &mut Notes,
) -> Result<Held, Refusal> {
    match plan.inside {
        Some(_) => Err(Refusal::Unavailable(io::Error::other("macOS has no namespaces"))),
        None => Ok(Held),
    }
}

/// All of Seatbelt needs the plan.
pub(super) fn go_ahead() -> io::Result<()> {
    Ok(())
}

pub(crate) fn mount_disk(_: &Path, _: &Path, _: bool) -> io::Result<Vec<OwnedFd>> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Only a server's sandboxes have limits.
pub(super) fn end_commands() {}

pub(super) fn confine(
    plan: &Plan,
    proxy_port: Option<u16>,
    notes: &mut Notes,
) -> Result<(), Refusal> {
    if plan.isolation == Isolation::None {
        return Ok(());
    }
    let profile =
        CString::new(seatbelt::profile(&plan.view, proxy_port)).map_err(io::Error::other)?;
    let mut error = std::ptr::null_mut();
    // SAFETY: the profile is terminated, and `error` is a place for one pointer.
    if unsafe { sandbox_init(profile.as_ptr(), 0, &raw mut error) } == 0 {
        notes.gaps.push(GAPS.into());
        return Ok(());
    }
    // SAFETY: on failure it points to a terminated message. The process ends soon, so it may leak.
    let cause = (!error.is_null()).then(|| unsafe { CStr::from_ptr(error) }.to_string_lossy());
    let cause = format!("Seatbelt refused the profile ({})", cause.unwrap_or_default());
    Err(Refusal::Unavailable(io::Error::other(cause)))
}

/// Kills the other processes of the helper's session: macOS hands orphans to nobody else.
pub(super) fn end_descendants() {
    const ROUNDS: usize = 10;
    let (me, Ok(session)) = (process::getpid(), process::getsid(None)) else { return };
    let is_ours =
        |&pid: &Pid| pid != me && pid != session && process::getsid(Some(pid)) == Ok(session);
    for _ in 0..ROUNDS {
        let ours = all_processes().into_iter().filter(is_ours);
        if ours.filter(|&pid| process::kill_process(pid, Signal::KILL).is_ok()).count() == 0 {
            return;
        }
    }
}

fn all_processes() -> Vec<Pid> {
    let mut pids: Vec<libc::pid_t> = vec![0; 32 * 1024];
    let bytes = size_of_val(pids.as_slice()) as c_int;
    // SAFETY: the buffer has the size given.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
    pids.into_iter().take(count.max(0) as usize).filter_map(Pid::from_raw).collect()
}

/// Seatbelt goes by name, so its rules hold for files that appear later and need no renewing.
pub(super) fn cover(_: &Mount) -> io::Result<()> {
    Ok(())
}

pub(super) fn pin_late(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(super) fn create_unnamed(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn give_name(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
