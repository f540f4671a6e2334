//! The real `drover serve` on a free port, in a [`Fixture`]'s world.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::{Client, Finished, Fixture, Launch, Running, eventually};

pub(crate) const ADMIN_KEY: &str = "the-admin-key-of-a-server-under-test";

pub(crate) struct Server {
    /// First, so that it ends before its folders go.
    process: Option<Running>,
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
        let remotes = fixture.root.join("remotes");
        std::fs::create_dir_all(&remotes).unwrap();
        fixture.add_config(&format!("[server]\nfile_repos = [{remotes:?}]\n{settings}"));
        let env = vec![("DROVER_ADMIN_KEY".to_owned(), ADMIN_KEY.to_owned())];
        Self { process: None, url: String::new(), env, args: Vec::new(), fixture }
    }

    /// Kills it if it runs, launches it, and waits until it is ready.
    #[track_caller]
    pub(crate) fn restart(&mut self) {
        self.launch(self.command(&["serve", "--listen", "127.0.0.1:0"]));
    }

    /// As [`Server::restart`], by a command that ends in `drover serve`.
    #[track_caller]
    pub(crate) fn launch(&mut self, mut command: Command) {
        self.kill();
        let process =
            command.args(&self.args).current_dir(&self.root).envs(self.env.iter().cloned()).start();
        let address = || {
            let printed = process.stdout.text();
            Some(printed.split_once("Listening on ")?.1.split_once('\n')?.0.to_owned())
        };
        eventually(|| {
            process.stdout.has_ended() && process.stderr.has_ended() || address().is_some()
        });
        self.url = address().unwrap_or_else(|| panic!("no server:\n{}", process.stderr.text()));
        self.process = Some(process);
    }

    /// SIGKILL.
    pub(crate) fn kill(&mut self) {
        self.process = None;
    }

    /// SIGTERM, and then its end.
    #[track_caller]
    pub(crate) fn stop(&mut self) -> Finished {
        self.process().signal(Signal::TERM);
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

    /// What it has printed on stdout since its launch.
    pub(crate) fn printed(&self) -> String {
        self.process().stdout.text()
    }

    /// What it has logged since its launch.
    pub(crate) fn log(&self) -> String {
        self.process().stderr.text()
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
        if std::thread::panicking() && self.process.is_some() {
            let log = self.log();
            let lines: Vec<_> = log.lines().filter(|line| !line.contains("status=200")).collect();
            eprintln!("the server's log:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
