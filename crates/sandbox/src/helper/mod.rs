//! The process that holds a sandbox: this same binary, started again. It uses threads, no tokio.
//!
//! It forks once. The parent, the *warden*, stays out of the commands' reach, keeps protected
//! paths intact and cleans up. The child, the *server*, is confined like the commands that it
//! starts; in a PID namespace it is process 1, so its end is the end of them all.

mod blocking;
mod children;
mod files;
mod guard;
mod job;
mod meter;
mod process;
mod relay;
mod server;
mod snapshot;
mod system;
mod warden;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod nursery;
#[cfg(target_os = "linux")]
use linux as platform;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "macos")]
use macos as platform;
#[cfg(any(test, target_os = "macos"))]
mod seatbelt;
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
compile_error!("Drover runs on Linux and macOS, and on Windows inside WSL2.");

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use self::children::Children;
use self::guard::Guard;
pub(crate) use self::platform::mount_disk;
use self::warden::Warden;
use crate::plan::Plan;
use crate::wire::{self, Started};

/// Serves as a sandbox's helper and exits, if this process was started as one.
///
/// Call it first in `main`, before any thread starts.
pub fn run_if_helper() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != wire::HELPER_ARGUMENT) {
        return;
    }
    let outcome = run();
    if let Err(error) = &outcome {
        // Nobody reads this from a helper that was never used.
        let _ = writeln!(io::stderr(), "The sandbox's helper failed: {error}");
    }
    system::exit(outcome.is_err().into())
}

/// Why a sandbox did not start.
enum Refusal {
    /// Another kind of isolation may still work.
    Unavailable(io::Error),
    Failed(io::Error),
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// What the host is told once the sandbox stands.
#[derive(Default)]
struct Notes {
    gaps: Vec<String>,
    warnings: Vec<String>,
}

fn run() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if std::env::args_os().nth(2).is_some_and(|argument| argument == crate::vm::GUEST_ARGUMENT) {
        let (plan, host) = linux::boot(&std::env::args_os().skip(3).collect::<Vec<_>>())?;
        return serve(plan, &host, None);
    }
    let host = system::detach()?;
    let folders: Vec<_> = std::env::args_os().skip(2).map(PathBuf::from).collect();
    #[cfg(target_os = "linux")]
    let host = match &folders[..] {
        [only] if only.as_os_str() == wire::NURSERY_ARGUMENT => nursery::run(host)?,
        _ => host,
    };
    if let [lower, layers] = &folders[..] {
        let held = mount_disk(lower, layers, false)?;
        return wire::send_descriptors(&host, &held.iter().map(AsFd::as_fd).collect::<Vec<_>>());
    }
    let ahead = (folders == [PathBuf::from(wire::AHEAD_ARGUMENT)]).then(platform::go_ahead);
    serve(wire::read(&host)?, &host, ahead)
}

/// How [`platform::go_ahead`] fared, if it ran.
type Ahead = Option<io::Result<()>>;

fn serve(plan: Plan, host: &UnixStream, ahead: Ahead) -> io::Result<()> {
    let refusal = match split(plan, host, ahead) {
        Ok(()) => return Ok(()),
        Err(Refusal::Unavailable(error)) => Started::Unavailable(error.to_string()),
        Err(Refusal::Failed(error)) => Started::Failed(error.to_string()),
    };
    wire::write(host, &refusal)
}

fn split(mut plan: Plan, host: &UnixStream, ahead: Ahead) -> Result<(), Refusal> {
    let mut notes = Notes::default();
    let disk = plan.has_namespaces.then(|| wire::receive_descriptors(host)).transpose()?;
    let (meter, leash) = meter::open(&plan.limits)?;
    let held = platform::prepare(&mut plan, disk.unwrap_or_default(), ahead, &mut notes)?;
    let guard = Guard::new(&plan)?;
    let (warden_end, server_end) = UnixStream::pair()?;
    if let Some(server) = system::fork()? {
        drop(server_end);
        warden::run(Warden { guard, meter, held }, server, &warden_end, host);
        return Ok(());
    }
    drop((warden_end, guard, meter, held));
    // The warden ends this process once its line closes, which must not come before a refusal is sent.
    let server_end = ManuallyDrop::new(server_end);
    let proxy = plan.has_proxy.then(relay::listen).transpose()?;
    let port = proxy.as_ref().map(TcpListener::local_addr).transpose()?.map(|at| at.port());
    if let Some(port) = port {
        plan.env.use_proxy(port, &plan.brokered);
    }
    platform::confine(&plan, port, &mut notes)?;
    let ready = Started::Ready { gaps: notes.gaps, warnings: notes.warnings };
    let children = Children::new(warden::Client::new(ManuallyDrop::into_inner(server_end)), leash);
    Ok(server::run(plan, host, children, proxy, &ready)?)
}
