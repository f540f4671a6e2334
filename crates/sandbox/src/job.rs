//! A shell command, as the host follows it.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::capture::CAPACITY;
use crate::link::ask;
use crate::mux::{Mux, Stream};
use crate::wire::{Progress, Request};
use crate::{Sandbox, SandboxError, lock};

/// How much of each batch of a flood is shown live.
const FLOOD_SAMPLE: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captured {
    /// All of the output, unless some was omitted.
    pub head: String,
    pub tail: String,
    pub omitted_bytes: u64,
    /// Where the job's output can be read from its start. Set only if some was omitted.
    pub file: Option<PathBuf>,
    /// The output outgrew the file as well.
    pub file_truncated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobReport {
    /// `None` while the shell runs.
    pub exit: Option<Exit>,
    /// What was printed since the last report.
    pub output: Captured,
    /// Protected paths that were created or changed, and have been put back as they were.
    pub undone: Vec<String>,
}

/// Dropping a job leaves it running until the sandbox ends.
pub struct Job {
    pid: i32,
    mux: Arc<Mux>,
    shared: Arc<Shared>,
    follower: AbortHandle,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    unreported: Progress,
    unshown: String,
    disconnected: bool,
}

impl Sandbox {
    /// Starts `command` in the workspace, with no input and no terminal.
    pub async fn shell(&self, command: &str) -> Result<Job, SandboxError> {
        let mux = self.mux().await?;
        let (pid, stream): (Result<i32, SandboxError>, _) =
            ask(&mux, Request::Shell(command.to_owned())).await?;
        let pid = pid?;
        let shared = Arc::new(Shared::default());
        let follower = tokio::spawn(follow(stream, shared.clone())).abort_handle();
        Ok(Job { pid, mux, shared, follower })
    }
}

impl Job {
    /// Waits until the shell exits or `timeout` passes. If the future is dropped, nothing is lost.
    pub async fn wait(
        &self,
        timeout: Duration,
        on_output: &(dyn Fn(&str) + Send + Sync),
    ) -> Result<JobReport, SandboxError> {
        if let Ok(exited) = tokio::time::timeout(timeout, self.exited(on_output)).await {
            exited?;
        }
        Ok(self.report())
    }

    /// Ends the job's process group: with SIGTERM, and after a second with SIGKILL.
    pub async fn stop(&self) -> Result<JobReport, SandboxError> {
        ask::<()>(&self.mux, Request::EndGroup { pid: self.pid, gently: true }).await?;
        self.exited(&|_| {}).await?;
        Ok(self.report())
    }

    async fn exited(&self, on_output: &(dyn Fn(&str) + Send + Sync)) -> Result<(), SandboxError> {
        loop {
            let changed = self.shared.changed.notified();
            let (text, exit, disconnected) = {
                let mut state = lock(&self.shared.state);
                (std::mem::take(&mut state.unshown), state.unreported.exit, state.disconnected)
            };
            if !text.is_empty() {
                on_output(&text);
            }
            match exit {
                Some(_) => return Ok(()),
                None if disconnected => return Err(SandboxError::Ended),
                None => changed.await,
            }
        }
    }

    fn report(&self) -> JobReport {
        let mut state = lock(&self.shared.state);
        state.unshown.clear();
        let progress = &mut state.unreported;
        let (head, omitted_bytes, tail) = std::mem::take(&mut progress.output).text();
        let file = progress.file.clone().filter(|_| omitted_bytes > 0);
        let file_truncated = file.is_some() && progress.file_truncated;
        JobReport {
            exit: progress.exit,
            output: Captured { head, tail, omitted_bytes, file, file_truncated },
            undone: std::mem::take(&mut progress.undone),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Job").field("pid", &self.pid).finish_non_exhaustive()
    }
}

async fn follow(stream: Stream, shared: Arc<Shared>) {
    while let Ok(progress) = stream.receive().await {
        lock(&shared.state).absorb(progress);
        shared.changed.notify_waiters();
    }
    lock(&shared.state).disconnected = true;
    shared.changed.notify_waiters();
}

impl State {
    fn absorb(&mut self, progress: Progress) {
        if self.unshown.len() < CAPACITY {
            match progress.output.text() {
                (all, 0, _) => self.unshown.push_str(&all),
                (_, _, tail) => {
                    let start = tail.ceil_char_boundary(tail.len().saturating_sub(FLOOD_SAMPLE));
                    self.unshown.extend(["\n[...]\n", &tail[start..]]);
                }
            }
        }
        let unreported = &mut self.unreported;
        unreported.output.append(&progress.output);
        unreported.file = progress.file;
        unreported.file_truncated = progress.file_truncated;
        unreported.exit = unreported.exit.or(progress.exit);
        unreported.undone.extend(progress.undone);
    }
}
