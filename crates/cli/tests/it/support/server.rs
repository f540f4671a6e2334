//! The real `drover serve` on a free port, in a [`Fixture`]'s world. With `DROVER_E2E_ENGINE=cluster`
//! it is a front, and has a worker beside it.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use drover_testkit::cluster::{self, Tenancy};
use rustix::process::Signal;
use serde_json::json;

use super::cluster::Cluster;
use super::{Client, Finished, Fixture, Launch, Node, Running, wait_until};

pub(crate) const ADMIN_KEY: &str = "the-admin-key-of-a-server-under-test";

/// The name of its home.
const WORKER: &str = "worker";

pub(crate) struct Server {
    /// These two come first, so that they end before their database and folders go.
    process: Option<Running>,
    worker: Option<Node>,
    pub(super) cluster: Option<Cluster>,
    /// `http://127.0.0.1:PORT`. A restart changes it, so ask for a new [`Client`] then.
    pub url: String,
    /// Variables for each launch.
    pub env: Vec<(String, String)>,
    /// Further arguments for each launch.
    pub args: Vec<String>,
    pub fixture: Fixture,
}

/// A bare repository that the server may use.
pub(crate) struct Remote {
    pub url: String,
    pub path: PathBuf,
}

impl Deref for Server {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl Server {
    #[track_caller]
    pub(crate) fn start(fixture: Fixture) -> Self {
        Self::with(fixture, "")
    }

    /// `settings` goes on from `[server]` in config.toml, and may open other tables.
    #[track_caller]
    pub(crate) fn with(fixture: Fixture, settings: &str) -> Self {
        let mut server = Self::stopped(fixture, settings);
        server.restart();
        server
    }

    /// As [`Server::with`], to adjust before [`Server::restart`] launches it.
    pub(crate) fn stopped(fixture: Fixture, settings: &str) -> Self {
        let mut server = Self::alone(fixture, settings);
        if cluster::is_chosen() {
            server.cluster = Some(Cluster::new(Tenancy::new(), &mut server.fixture));
        }
        server
    }

    /// As [`Server::stopped`], on the embedded engine whichever is chosen.
    pub(crate) fn alone(fixture: Fixture, settings: &str) -> Self {
        let remotes = fixture.root.join("remotes");
        std::fs::create_dir_all(&remotes).unwrap();
        fixture.add_config(&format!("[server]\nfile_repos = [{remotes:?}]\n{settings}"));
        let env = vec![("DROVER_ADMIN_KEY".to_owned(), ADMIN_KEY.to_owned())];
        let (url, args) = (String::new(), Vec::new());
        Self { process: None, worker: None, cluster: None, url, env, args, fixture }
    }

    /// Kills it if it runs, launches it, and waits until it is ready.
    #[track_caller]
    pub(crate) fn restart(&mut self) {
        self.restart_at("127.0.0.1:0");
    }

    /// As [`Server::restart`], at the same URL.
    #[track_caller]
    pub(crate) fn restart_in_place(&mut self) {
        self.restart_at(&self.url.replace("http://", ""));
    }

    #[track_caller]
    fn restart_at(&mut self, address: &str) {
        self.kill();
        let mut worker = self.cluster.as_ref().map(|cluster| {
            cluster.configure(self);
            Node::new(self, WORKER, &["worker"])
        });
        worker.iter_mut().for_each(Node::spawn);
        self.launch(self.command(&["serve", "--listen", address]));
        worker.iter_mut().for_each(Node::wait_until_ready);
        self.worker = worker;
    }

    /// As [`Server::restart`], by a command that serves with no worker, such as `drover dev`.
    #[track_caller]
    pub(crate) fn launch(&mut self, mut command: Command) {
        self.kill();
        let process =
            command.args(&self.args).current_dir(&self.root).envs(self.env.iter().cloned()).start();
        self.url = process.listening_url();
        self.process = Some(process);
    }

    /// SIGKILL.
    pub(crate) fn kill(&mut self) {
        (self.worker, self.process) = (None, None);
    }

    /// SIGTERM, and then its end.
    #[track_caller]
    pub(crate) fn stop(&mut self) -> Finished {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.processes().for_each(|process| process.signal(signal));
    }

    /// SIGTERM, and then until it begins no more runs.
    #[track_caller]
    pub(crate) fn drain(&self) {
        self.signal(Signal::TERM);
        self.processes().for_each(|process| process.wait_for_stderr("draining"));
    }

    /// The worker's log follows the front's, and its status counts if the front's is 0.
    #[track_caller]
    pub(crate) fn wait(&mut self) -> Finished {
        let mut finished = self.process.take().unwrap().wait();
        if let Some(mut worker) = self.worker.take() {
            let worker = worker.wait();
            finished.stderr += &worker.stderr;
            if finished.code == Some(0) {
                finished.code = worker.code;
            }
        }
        finished
    }

    /// The one that answers at `url`.
    #[track_caller]
    pub(crate) fn process(&self) -> &Running {
        self.process.as_ref().unwrap()
    }

    /// The process that runs agents.
    #[track_caller]
    pub(crate) fn worker(&self) -> &Running {
        self.worker.as_ref().map_or_else(|| self.process(), Node::process)
    }

    /// Where the workspaces are.
    pub(crate) fn worker_home(&self) -> PathBuf {
        match self.cluster {
            Some(_) => self.root.join(WORKER),
            None => self.drover_home.clone(),
        }
    }

    /// On the cluster, its database and objects.
    pub(crate) fn tenancy(&self) -> Option<&Tenancy> {
        self.cluster.as_ref().map(|cluster| &cluster.tenancy)
    }

    /// Whether `text` is stored in its database as it is.
    pub(crate) fn database_holds(&self, text: &str) -> bool {
        if let Some(tenancy) = self.tenancy() {
            return tenancy.holds(text);
        }
        let file = self.drover_home.join("drover.db");
        let recent = std::fs::read(file.with_extension("db-wal")).unwrap_or_default();
        String::from_utf8_lossy(&[std::fs::read(file).unwrap(), recent].concat()).contains(text)
    }

    fn processes(&self) -> impl Iterator<Item = &Running> {
        std::iter::once(self.process()).chain(self.worker.iter().map(Node::process))
    }

    /// What it has printed on stdout since its launch.
    pub(crate) fn printed(&self) -> String {
        self.process().stdout.text()
    }

    /// A line can reach the test later than an answer that was sent after it.
    #[track_caller]
    pub(crate) fn wait_for_log(&self, text: &str) {
        wait_until(&format!("it logs {text:?}"), || self.log().contains(text));
    }

    /// What it has logged since its launch.
    pub(crate) fn log(&self) -> String {
        self.processes().map(Running::stderr_so_far).collect()
    }

    pub(crate) fn admin(&self) -> Client {
        self.client(ADMIN_KEY)
    }

    pub(crate) fn client(&self, key: &str) -> Client {
        self.anonymous().with("authorization", &format!("Bearer {key}"))
    }

    /// A new member with these grants: their client, and their key's id.
    #[track_caller]
    pub(crate) fn new_member(&self, name: &str, grants: &[&str]) -> (Client, String) {
        let user = json!({"name": name, "email": format!("{name}@example.com")});
        self.admin().post("/v1/users", user).is(201);
        for pattern in grants {
            self.admin()
                .post(&format!("/v1/users/{name}/grants"), json!({"pattern": pattern}))
                .is(200);
        }
        self.new_key(name)
    }

    #[track_caller]
    pub(crate) fn new_key(&self, user: &str) -> (Client, String) {
        let key = self.admin().post("/v1/keys", json!({"user": user, "name": "test"})).is(201);
        (self.client(key["key"].as_str().unwrap()), key["id"].as_str().unwrap().to_owned())
    }

    #[track_caller]
    pub(crate) fn member(&self, name: &str) -> Client {
        self.new_member(name, &[]).0
    }

    pub(crate) fn anonymous(&self) -> Client {
        Client::new(&self.url)
    }

    /// `drover ARGS` as the admin's client of this server.
    pub(crate) fn cli(&self, args: &[&str]) -> Command {
        let mut command = self.command(args);
        command.env("DROVER_URL", &self.url).env("DROVER_API_KEY", ADMIN_KEY);
        command
    }
}

impl Fixture {
    /// Commits whatever is in the repository, and makes a bare copy of it.
    #[track_caller]
    pub(crate) fn remote(&self, name: &str) -> Remote {
        let path = self.root.join("remotes").join(format!("{name}.git"));
        if !self.git(&["status", "--porcelain"]).is_empty() {
            self.git(&["add", "."]);
            self.git(&["commit", "--quiet", "--message=Prepare"]);
        }
        self.git(&["clone", "--quiet", "--bare", ".", path.to_str().unwrap()]);
        Remote { url: format!("file://{}", path.display()), path }
    }

    #[track_caller]
    pub(crate) fn git_in(&self, remote: &Remote, args: &[&str]) -> String {
        self.git(&[&["--git-dir", remote.path.to_str().unwrap()], args].concat())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some(process) = &self.process {
            process.show_log_on_failure("the server");
        }
    }
}
