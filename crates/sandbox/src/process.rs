//! A program with its own pipes: a hook, git, a stdio MCP server.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use crate::link::ask;
use crate::mux::{Mux, Stream};
use crate::wire::{Pipe, Request};
use crate::{Exit, Sandbox, SandboxError};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) cwd: Option<OsString>,
}

impl Command {
    /// A bare name is looked up on the sandbox's `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds to the sandbox's environment. What is given here is not filtered for secrets.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Absolute, or relative to the workspace, which is the default.
    pub fn cwd(mut self, folder: impl AsRef<Path>) -> Self {
        self.cwd = Some(folder.as_ref().into());
        self
    }
}

/// Dropping a process that still runs kills its process group.
pub struct Process {
    /// Drop it, or shut it down, to end the program's input.
    pub stdin: Option<Stream>,
    /// As with any pipe, the program waits when what it printed is not read.
    pub stdout: Option<Stream>,
    pub stderr: Option<Stream>,
    pid: i32,
    mux: Arc<Mux>,
    exit: watch::Receiver<Option<Exit>>,
    follower: AbortHandle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub exit: Exit,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// It printed more than the limit, and was killed for that.
    pub truncated: bool,
}

impl Sandbox {
    pub async fn spawn(&self, command: Command) -> Result<Process, SandboxError> {
        self.start_process(command, false).await
    }

    /// Runs a program until it exits, keeping up to `limit` bytes each of stdout and stderr.
    /// Dropping the future kills it.
    pub async fn output(
        &self,
        command: Command,
        stdin: &[u8],
        limit: usize,
    ) -> Result<Output, SandboxError> {
        let mut process = self.start_process(command, true).await?;
        let (input, stdout, stderr) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take());
        let feed = async {
            if let Some(input) = input {
                // A program need not read its input.
                let _ = input.put_all(stdin).await;
            }
            std::future::pending().await
        };
        let collect = async {
            let (stdout, stderr) =
                tokio::join!(process.collect(stdout, limit), process.collect(stderr, limit));
            let truncated = stdout.1 || stderr.1;
            Ok(Output {
                exit: process.wait().await?,
                stdout: stdout.0,
                stderr: stderr.0,
                truncated,
            })
        };
        tokio::select! {
            output = collect => output,
            never = feed => never,
        }
    }

    async fn start_process(
        &self,
        command: Command,
        until_exit: bool,
    ) -> Result<Process, SandboxError> {
        let mux = self.mux().await?;
        let (pid, control): (Result<i32, SandboxError>, _) =
            ask(&mux, Request::Spawn(command)).await?;
        let pid = pid?;
        let attach = async |pipe| {
            let stream = mux.open();
            let sent = stream.send(&Request::Attach { pid, pipe, until_exit }).await;
            sent.map(|()| Some(stream)).map_err(|_| SandboxError::Ended)
        };
        let stdin = attach(Pipe::Stdin).await?;
        let stdout = attach(Pipe::Stdout).await?;
        let stderr = attach(Pipe::Stderr).await?;
        let (exited, exit) = watch::channel(None);
        let follower = tokio::spawn(async move {
            if let Ok(exit) = control.receive().await {
                exited.send_replace(Some(exit));
                // The helper keeps pipes that are not yet attached for as long as this is open.
                let _ = control.take_some(&mut [0]).await;
            }
        });
        Ok(Process { stdin, stdout, stderr, pid, mux, exit, follower: follower.abort_handle() })
    }
}

impl Process {
    pub async fn wait(&self) -> Result<Exit, SandboxError> {
        let mut exit = self.exit.clone();
        let exit = exit.wait_for(Option::is_some).await.ok().and_then(|exit| *exit);
        exit.ok_or(SandboxError::Ended)
    }

    /// Kills its process group, and waits until that is gone.
    pub async fn kill(&self) -> Result<Exit, SandboxError> {
        ask::<()>(&self.mux, Request::EndGroup { pid: self.pid, gently: false }).await?;
        self.wait().await
    }

    async fn collect(&self, mut pipe: Option<Stream>, limit: usize) -> (Vec<u8>, bool) {
        let mut bytes = Vec::new();
        if let Some(pipe) = &mut pipe {
            let _ = pipe.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes).await;
        }
        let truncated = bytes.len() > limit;
        if truncated {
            bytes.truncate(limit);
            let _ = self.kill().await;
        }
        (bytes, truncated)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.follower.abort();
    }
}

impl std::fmt::Debug for Process {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Process").field("pid", &self.pid).finish_non_exhaustive()
    }
}
