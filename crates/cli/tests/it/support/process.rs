//! Runs a process with a deadline, and keeps what it prints.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{assert_contains, eventually};

pub(crate) trait Launch {
    fn start(&mut self) -> Running;

    #[track_caller]
    fn finish(&mut self) -> Finished {
        self.start().wait()
    }

    /// Runs it to its end with `input` on stdin.
    fn feed(&mut self, input: impl Into<Vec<u8>>) -> Finished;
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        let mut child = self.spawn().unwrap();
        let (stdout, stderr) = (Capture::of(child.stdout.take()), Capture::of(child.stderr.take()));
        Running { child, stdout, stderr }
    }

    #[track_caller]
    fn feed(&mut self, input: impl Into<Vec<u8>>) -> Finished {
        let mut running = self.stdin(Stdio::piped()).start();
        let (mut stdin, input) = (running.child.stdin.take().unwrap(), input.into());
        std::thread::spawn(move || stdin.write_all(&input));
        running.wait()
    }
}

/// It is killed if it is dropped.
pub(crate) struct Running {
    pub child: Child,
    pub(super) stdout: Capture,
    pub(super) stderr: Capture,
}

impl Running {
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait_for_stderr(&self, text: &str) {
        eventually(|| self.stderr.has_ended() || self.stderr.text().contains(text));
        assert_contains(&self.stderr.text(), text);
    }

    pub(crate) fn stdout_so_far(&self) -> String {
        self.stdout.text()
    }

    pub(crate) fn stderr_so_far(&self) -> String {
        self.stderr.text()
    }

    /// Waits until a server or a worker has said where it listens.
    #[track_caller]
    pub(crate) fn listening_url(&self) -> String {
        let url = || {
            let printed = self.stdout.text();
            Some(printed.split_once("Listening on ")?.1.split_once('\n')?.0.to_owned())
        };
        eventually(|| self.stdout.has_ended() && self.stderr.has_ended() || url().is_some());
        url().unwrap_or_else(|| panic!("it does not listen:\n{}", self.stderr.text()))
    }

    pub(super) fn show_log_on_failure(&self, name: &str) {
        if std::thread::panicking() {
            let log = self.stderr.text();
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("status=200")).collect();
            eprintln!("the log of {name}:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }

    pub(crate) fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Also waits for its output to close, so a child that it left behind fails the test.
    #[track_caller]
    pub(crate) fn wait(mut self) -> Finished {
        let ended =
            eventually(|| self.has_exited() && self.stdout.has_ended() && self.stderr.has_ended());
        let (stdout, stderr) = (self.stdout.text(), self.stderr.text());
        assert!(ended, "the process did not end\nstdout:\n{stdout}\nstderr:\n{stderr}");
        Finished { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Finished {
    /// None if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that `text` is on stderr.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert_contains(&self.stderr, text);
        self
    }

    /// Stdout as one JSON value.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Stdout as `stream-json`.
    pub(crate) fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// All that a stream has given so far.
pub(super) struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    pub(super) fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let kept = Arc::clone(&bytes);
        let reader = stream.map(|mut stream| {
            std::thread::spawn(move || {
                let mut chunk = [0; 8192];
                while let Ok(count @ 1..) = stream.read(&mut chunk) {
                    kept.lock().unwrap().extend(&chunk[..count]);
                }
            })
        });
        Self { bytes, reader }
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }
}
