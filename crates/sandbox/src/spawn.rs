//! Starts a helper's process, and waits for its end.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};

use tokio::io::AsyncReadExt;
use tokio::io::unix::AsyncFd;
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::process::Child;

use crate::plan::{Isolation, Plan};
use crate::{SandboxError, lock, wire};

pub(crate) struct Helper {
    errors: pipe::Receiver,
    process: Process,
}

enum Process {
    Child(Child),
    /// Its descriptor becomes readable when it has ended.
    Forked(AsyncFd<OwnedFd>),
}

impl Helper {
    pub(crate) async fn start(plan: &Plan) -> io::Result<(UnixStream, Self)> {
        let may_go_ahead = match plan.isolation {
            Isolation::Namespaces => plan.inside.is_none() && !plan.has_namespaces,
            isolation => isolation == Isolation::Seatbelt,
        };
        let spare = lock(&SPARE).take().filter(|spare| may_go_ahead || !spare.went_ahead);
        match (spare, NURSERY.get()) {
            (Some(spare), _) => Ok(spare.started),
            (None, Some(nursery)) => Self::fork(nursery).await,
            (None, None) => Self::spawn(&[]),
        }
    }

    fn spawn(arguments: &[&str]) -> io::Result<(UnixStream, Self)> {
        let ((socket, theirs), (errors, their_errors)) = (line()?, io::pipe()?);
        let mut command = tokio::process::Command::from(helper_command(theirs)?);
        let process = Process::Child(command.args(arguments).stderr(their_errors).spawn()?);
        Ok((socket, Self { errors: pipe::Receiver::from_owned_fd(errors.into())?, process }))
    }

    async fn fork(nursery: &Mutex<Nursery>) -> io::Result<(UnixStream, Self)> {
        let ((socket, theirs), (errors, their_errors)) = (line()?, io::pipe()?);
        lock(nursery).ask([theirs.into(), their_errors.into()])?;
        let receive = || wire::receive_descriptors(&socket);
        let itself = socket.async_io(tokio::io::Interest::READABLE, receive).await?.pop();
        let itself = itself.ok_or(io::ErrorKind::UnexpectedEof)?;
        // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is held.
        let process = Process::Forked(unsafe { AsyncFd::register(itself) }?);
        Ok((socket, Self { errors: pipe::Receiver::from_owned_fd(errors.into())?, process }))
    }

    /// Returns once it has ended, with what it had left to say.
    pub(crate) async fn last_words(&mut self) -> Vec<String> {
        let mut words = Vec::new();
        let _ = (&mut self.errors).take(64 * 1024).read_to_end(&mut words).await;
        match &mut self.process {
            Process::Child(child) => drop(child.wait().await),
            Process::Forked(itself) => drop(itself.readable().await),
        }
        String::from_utf8_lossy(&words).lines().map(str::to_owned).collect()
    }
}

/// The host's end, and the helper's.
fn line() -> io::Result<(UnixStream, StdUnixStream)> {
    let (ours, theirs) = StdUnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((UnixStream::from_std(ours)?, theirs))
}

/// This binary as a helper, with `socket` as its line to the host.
pub(crate) fn helper_command(socket: StdUnixStream) -> io::Result<Command> {
    // On Linux this is the running binary even after an upgrade has replaced its file.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let libraries = std::env::var_os("LD_LIBRARY_PATH").map(|value| ("LD_LIBRARY_PATH", value));
    let mut command = Command::new(program);
    command.arg0("drover").arg(wire::HELPER_ARGUMENT).env_clear().envs(libraries);
    command.stdin(OwnedFd::from(socket)).stdout(Stdio::null()).stderr(Stdio::piped());
    Ok(command)
}

/// Has the next sandbox's helper load while its plan is still being made, and make its namespaces if
/// it `will_confine`. That sandbox reports any failure. If it is of another kind, the helper ends.
pub fn expect_one(will_confine: bool) {
    let started = Helper::spawn(will_confine.then_some(wire::AHEAD_ARGUMENT).as_slice());
    *lock(&SPARE) = started.ok().map(|started| Spare { started, went_ahead: will_confine });
}

static SPARE: Mutex<Option<Spare>> = Mutex::new(None);

struct Spare {
    started: (UnixStream, Helper),
    went_ahead: bool,
}

/// From now on helpers are forked from one process, and yield the processor to this one.
pub fn expect_many() -> Result<(), SandboxError> {
    if cfg!(target_os = "linux") {
        let nursery = Nursery::start().map_err(|error| SandboxError::Start(error.to_string()))?;
        NURSERY.get_or_init(|| nursery.into());
    }
    Ok(())
}

static NURSERY: OnceLock<Mutex<Nursery>> = OnceLock::new();

/// It ends when its line closes, and so with this process.
struct Nursery {
    line: StdUnixStream,
    process: std::process::Child,
}

impl Nursery {
    fn start() -> io::Result<Self> {
        let (line, theirs) = StdUnixStream::pair()?;
        let mut command = helper_command(theirs)?;
        let process = command.arg(wire::NURSERY_ARGUMENT).stderr(Stdio::null()).spawn()?;
        Ok(Self { line, process })
    }

    /// Has it fork a helper with this line to the host, and this pipe for its errors.
    fn ask(&mut self, ends: [OwnedFd; 2]) -> io::Result<()> {
        if self.process.try_wait()?.is_some() {
            *self = Self::start()?;
        }
        wire::send_descriptors(&self.line, &ends.each_ref().map(AsFd::as_fd))
    }
}
