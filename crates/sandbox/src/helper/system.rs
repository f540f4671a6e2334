//! The few process-wide calls that have no safe wrapper.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::Pid;

/// Lets go of the host's terminal and files, and returns the pipe to the host.
pub(super) fn detach() -> io::Result<UnixStream> {
    // Without this, Ctrl-C would end the helper before it could end the commands.
    rustix::process::setsid()?;
    take_line()
}

/// Returns the pipe to the host, and lets go of all other files.
pub(super) fn take_line() -> io::Result<UnixStream> {
    close_inherited_files();
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // SAFETY: nor does restoring the default. Were SIGCHLD ignored, exit statuses would be lost.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    #[cfg(target_env = "gnu")]
    // SAFETY: only tunes the allocator: one arena, and large buffers go back to the system.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
    let host = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    std::env::set_current_dir("/")?;
    Ok(host.into())
}

/// A descriptor that the host inherited from its own parent would be a way out of the sandbox.
fn close_inherited_files() {
    #[cfg(target_os = "linux")]
    // SAFETY: the process has just started, so nothing in it owns these descriptors.
    if unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, 0u32) } == 0 {
        return;
    }
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    let open: Vec<i32> = crate::paths::children(folder.as_ref())
        .filter_map(|path| path.file_name()?.to_str()?.parse().ok())
        .collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > 2) {
        // SAFETY: the process has just started, so nothing in it owns these descriptors.
        unsafe { libc::close(descriptor) };
    }
}

/// Leaves it to the kernel to reap this process's children.
#[cfg(target_os = "linux")]
pub(super) fn abandon_children() {
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

/// Returns the child's id in the parent, and `None` in the child.
pub(super) fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the helper forks only while it has one thread, so the child finds no lock held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Exits without running exit handlers, which would race with the threads still at work.
pub(super) fn exit(status: i32) -> ! {
    // SAFETY: it never returns and touches no memory.
    unsafe { libc::_exit(status) }
}
