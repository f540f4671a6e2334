//! A process that forks a helper whenever its host asks.
//!
//! Loading the binary is half the cost of a sandbox, and most of its memory: a server pays once.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::process::{self, PidfdFlags};

use super::system;
use crate::wire;

/// However busy the agents' commands are, the server must still answer.
const NICENESS: i32 = 10;

/// Returns only in a new helper, with that one's line to the host.
pub(super) fn run(host: UnixStream) -> io::Result<UnixStream> {
    system::abandon_children();
    let _ = process::nice(NICENESS);
    // Some kernels share time among sessions first. All helpers stay in this one.
    let _ = std::fs::write("/proc/self/autogroup", NICENESS.to_string());
    loop {
        let Ok([line, errors]) = wire::receive_descriptors(&host).map(<[OwnedFd; 2]>::try_from)?
        else {
            continue;
        };
        // If there is no process to be had the line closes, which fails that one start.
        if let Ok(None) = system::fork() {
            drop(host);
            rustix::stdio::dup2_stdin(&line)?;
            rustix::stdio::dup2_stderr(&errors)?;
            // It is not the host's child, so the host waits for its end by this.
            let itself = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
            wire::send_descriptors(&line, &[itself.as_fd()])?;
            drop((line, errors, itself));
            process::setpgid(None, None)?;
            return system::take_line();
        }
    }
}
