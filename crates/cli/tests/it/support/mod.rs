//! A private world for each test: a home, a git repository and a scripted model.

mod client;
mod cluster;
mod fleet;
mod node;
mod process;
mod project;
mod pty;
mod results;
mod server;
mod sleeper;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use drover_protocol::{Api, Event};
pub(crate) use drover_testkit::cluster::Service;
use drover_testkit::{ScriptedModel, Step};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) use self::client::{Client, Frame, Reply, Started};
pub(crate) use self::fleet::{Fleet, Installation};
pub(crate) use self::node::Node;
pub(crate) use self::process::{Finished, Launch, Running};
pub(crate) use self::pty::Terminal;
pub(crate) use self::server::{ADMIN_KEY, Remote, Server};
pub(crate) use self::sleeper::Sleeper;

/// Only a test that is already failing waits this long.
const DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct Fixture {
    pub model: ScriptedModel,
    /// A git repository with one commit, of `README.md`. Commands start here.
    pub repo: PathBuf,
    /// `HOME`.
    pub home: PathBuf,
    /// `DROVER_HOME`, whose config.toml makes `model` the default, as `lab/coder`.
    pub drover_home: PathBuf,
    /// Holds the three folders above, and `TMPDIR`.
    pub root: PathBuf,
    /// A cluster's, for every program.
    variables: Vec<(&'static str, String)>,
    _scratch: TempDir,
}

impl Fixture {
    /// The model plays `steps` over Chat Completions, and after them says "done".
    pub(crate) fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self::with_model(ScriptedModel::start(steps), Api::Chat)
    }

    pub(crate) fn with_model(model: ScriptedModel, api: Api) -> Self {
        let scratch = tempfile::Builder::new().prefix("drover-test-").tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let [repo, home, drover_home, _] = ["repo", "home", "drover", "tmp"].map(|name| {
            fs::create_dir(root.join(name)).unwrap();
            root.join(name)
        });
        let variables = Vec::new();
        let fixture = Self { model, repo, home, drover_home, root, variables, _scratch: scratch };
        fixture.set_config(&fixture.model.config_toml(api));
        let identity = "[user]\nname = Test\nemail = test@example.com\n";
        fs::write(fixture.home.join(".gitconfig"), identity).unwrap();
        fixture.write("README.md", "# Sample\n");
        fixture.git(&["init", "--quiet", "--initial-branch=main"]);
        fixture.git(&["add", "."]);
        fixture.git(&["commit", "--quiet", "--message=Start"]);
        fixture
    }

    pub(crate) fn set_config(&self, toml: &str) {
        fs::write(self.drover_home.join("config.toml"), toml).unwrap();
    }

    /// Adds to config.toml, which so far ends inside `[providers.lab]`.
    pub(crate) fn add_config(&self, toml: &str) {
        let before = fs::read_to_string(self.drover_home.join("config.toml")).unwrap();
        self.set_config(&format!("{before}{toml}\n"));
    }

    /// A relative `path` is in the repository.
    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for_file(&self, path: impl AsRef<Path>) {
        let path = self.repo.join(path);
        wait_until(&format!("{} exists", path.display()), || path.exists());
    }

    /// Runs git in the repository, and returns its stdout.
    #[track_caller]
    pub(crate) fn git(&self, args: &[&str]) -> String {
        self.program("git").args(args).finish().exits(0).stdout
    }

    /// `program` in the repository, with an empty stdin and none of the tester's variables.
    pub(crate) fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.repo).env_clear();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("HOME", &self.home).env("DROVER_HOME", &self.drover_home);
        command.env("TMPDIR", self.root.join("tmp")).envs(self.variables.iter().cloned());
        command
    }

    /// `drover ARGS`, to adjust and then [`Launch`].
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_drover"));
        command.args(args);
        command
    }

    /// `drover run ARGS`, to its end.
    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> Finished {
        self.spawn(args).wait()
    }

    /// `drover run ARGS`, left running.
    pub(crate) fn spawn(&self, args: &[&str]) -> Running {
        self.command(&["run"]).args(args).start()
    }

    /// What `drover agent list --json` prints: the latest first.
    #[track_caller]
    pub(crate) fn agents(&self) -> Vec<Value> {
        let listed = self.command(&["agent", "list", "--json", "--limit=1000"]).finish();
        serde_json::from_value(listed.exits(0).json()).unwrap()
    }

    #[track_caller]
    pub(crate) fn agent_id(&self) -> String {
        self.agents()[0]["id"].as_str().unwrap().to_owned()
    }

    /// The log of the latest agent.
    #[track_caller]
    pub(crate) fn events(&self) -> Vec<Event> {
        let shown = self.command(&["agent", "show", "--json", &self.agent_id()]).finish();
        serde_json::from_value(shown.exits(0).json()["events"].take()).unwrap()
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "waited in vain until {what}");
}

fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > DEADLINE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}
