//! A program that runs beside the agent, and whose last words explain why it has stopped.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_sandbox::{Command, Exit, Process, Sandbox, Stream};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::error::{Result, failed};
use crate::lock;

const KEPT_BYTES: usize = 800;
const TIME_TO_START: Duration = Duration::from_secs(30);

/// Dropping it kills the program.
pub(crate) struct Daemon {
    pub(crate) process: Process,
    stderr: Arc<Mutex<Vec<u8>>>,
    listener: JoinHandle<()>,
}

impl Daemon {
    pub(crate) async fn start(sandbox: &Sandbox, command: Command) -> Result<Self> {
        let mut process = sandbox.spawn(command).await?;
        let stderr = Arc::default();
        let listener = tokio::spawn(keep_tail(process.stderr.take(), Arc::clone(&stderr)));
        Ok(Self { process, stderr, listener })
    }

    /// Waits for the line by which the program says that it is ready.
    pub(crate) async fn first_line(&mut self, name: &str) -> Result<String> {
        let mut line = String::new();
        if let Some(stdout) = self.process.stdout.take() {
            let mut stdout = BufReader::new(stdout.take(256));
            let _ = timeout(TIME_TO_START, stdout.read_line(&mut line)).await;
        }
        match line.ends_with('\n') {
            true => Ok(line.trim().to_owned()),
            false => Err(failed(format!("{name} did not start. {}", self.end().await))),
        }
    }

    pub(crate) async fn is_running(&self) -> bool {
        timeout(Duration::ZERO, self.process.wait()).await.is_err()
    }

    /// Kills what is left of it, and says how it ended.
    pub(crate) async fn end(&mut self) -> String {
        let exit = match self.process.kill().await {
            Ok(Exit::Code(code)) => format!("It exited with {code}."),
            Ok(Exit::Signal(signal)) => format!("It ended by signal {signal}."),
            Err(error) => format!("It is gone, as {error}."),
        };
        if !self.listener.is_finished() {
            let _ = timeout(Duration::from_secs(1), &mut self.listener).await;
        }
        format!("{exit}\n{}", String::from_utf8_lossy(&lock(&self.stderr))).trim().to_owned()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn keep_tail(stream: Option<Stream>, tail: Arc<Mutex<Vec<u8>>>) {
    let Some(mut stream) = stream else { return };
    let mut chunk = [0; 1024];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        let mut tail = lock(&tail);
        tail.extend(&chunk[..count]);
        let excess = tail.len().saturating_sub(KEPT_BYTES);
        tail.drain(..excess);
    }
}

/// Runs a program to its end, and returns what it printed.
pub(crate) async fn run(
    sandbox: &Sandbox,
    name: &str,
    command: Command,
    stdin: &[u8],
) -> Result<Vec<u8>> {
    const PATIENCE: Duration = Duration::from_secs(90);
    const MAX_OUTPUT: usize = 8 << 20;
    let output = timeout(PATIENCE, sandbox.output(command, stdin, MAX_OUTPUT)).await;
    let output = output.map_err(|_| failed(format!("{name} did not end in time.")))??;
    if output.exit == Exit::Code(0) {
        return Ok(output.stdout);
    }
    let tail = &output.stderr[output.stderr.len().saturating_sub(KEPT_BYTES)..];
    Err(failed(format!("{name} failed: {}", String::from_utf8_lossy(tail).trim())))
}
