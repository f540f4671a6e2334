//! A front or a worker of a cluster, with a home of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use super::{ADMIN_KEY, Client, Finished, Launch, Running, Server};

pub(crate) struct Node {
    process: Option<Running>,
    /// `http://127.0.0.1:PORT`. A restart changes it.
    pub url: String,
    pub home: PathBuf,
    command: Command,
    /// The cluster's one config.toml.
    config: PathBuf,
}

impl Node {
    /// It is to run `drover ARGS` with the config and variables of `server`.
    pub(super) fn new(server: &Server, name: &str, args: &[&str]) -> Self {
        let (home, config) = (server.root.join(name), server.drover_home.join("config.toml"));
        let mut command = server.command(args);
        command.args(["--listen", "127.0.0.1:0"]).current_dir(&server.root);
        command.envs(server.env.iter().cloned()).env("DROVER_HOME", &home);
        Self { process: None, url: String::new(), home, command, config }
    }

    /// Kills it if it runs, launches it in the same home, and waits until it is ready.
    #[track_caller]
    pub(crate) fn restart(&mut self) {
        self.spawn();
        self.wait_until_ready();
    }

    pub(super) fn spawn(&mut self) {
        self.kill();
        fs::create_dir_all(&self.home).unwrap();
        fs::copy(&self.config, self.home.join("config.toml")).unwrap();
        self.process = Some(self.command.start());
    }

    #[track_caller]
    pub(super) fn wait_until_ready(&mut self) {
        self.url = self.process().listening_url();
    }

    /// SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    pub(crate) fn freeze(&self) {
        self.process().signal(Signal::STOP);
    }

    pub(crate) fn thaw(&self) {
        self.process().signal(Signal::CONT);
    }

    /// SIGTERM.
    pub(crate) fn drain(&self) {
        self.process().signal(Signal::TERM);
    }

    /// SIGTERM, and then its end.
    #[track_caller]
    pub(crate) fn stop(&mut self) -> Finished {
        self.drain();
        self.wait()
    }

    #[track_caller]
    pub(crate) fn wait(&mut self) -> Finished {
        self.process.take().unwrap().wait()
    }

    #[track_caller]
    pub(crate) fn process(&self) -> &Running {
        self.process.as_ref().unwrap()
    }

    /// What the database calls it. A restart keeps it.
    #[track_caller]
    pub(crate) fn worker_id(&self) -> String {
        fs::read_to_string(self.home.join("worker.id")).unwrap().trim().to_owned()
    }

    /// What it has logged since its launch, if it runs.
    pub(crate) fn log(&self) -> String {
        self.process.as_ref().map(Running::stderr_so_far).unwrap_or_default()
    }

    pub(crate) fn admin(&self) -> Client {
        self.client(ADMIN_KEY)
    }

    pub(crate) fn client(&self, key: &str) -> Client {
        self.anonymous().with("authorization", &format!("Bearer {key}"))
    }

    pub(crate) fn anonymous(&self) -> Client {
        Client::new(&self.url)
    }

    /// `name` is without `drover_`, and with any labels.
    #[track_caller]
    pub(crate) fn metric(&self, name: &str) -> f64 {
        let (page, start) = (self.admin().get("/metrics").text, format!("drover_{name} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("there is no {name} in:\n{page}")).parse().unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if let Some(process) = &self.process {
            process.show_log_on_failure(&self.home.file_name().unwrap().to_string_lossy());
        }
    }
}
