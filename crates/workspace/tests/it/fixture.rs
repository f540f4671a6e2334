//! A server's folders, remotes to start from, and agents that run a shell line.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use drover_config::{Config, Environment, Home};
use drover_protocol::{AgentId, CloudSpec, RepoSpec};
use drover_sandbox::Sandbox;
use drover_testkit::Forge;
use drover_workspace::{CloudError, Order, Save, Saved, Workspace, Workspaces};
use tempfile::TempDir;

pub(crate) const BRANCH: &str = "drover/work";

pub(crate) struct World {
    pub root: PathBuf,
    pub config: Config,
    pub workspaces: Workspaces,
    pub build_variables: BTreeMap<String, String>,
    pub head: Option<String>,
    pub base_branch: Option<&'static str>,
    /// URLs that have this in them are not granted.
    pub withheld: &'static str,
    steps: Mutex<Vec<String>>,
    _folder: TempDir,
}

/// A bare repository, and a clone from which the test pushes to it.
pub(crate) struct Remote {
    pub url: String,
    pub bare: PathBuf,
    pub clone: PathBuf,
}

impl World {
    pub(crate) fn new() -> Self {
        Self::with("")
    }

    /// `settings` goes on from `[server]`.
    pub(crate) fn with(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("remotes")).unwrap();
        let (config, workspaces) = open(&root, "home", settings);
        let (build_variables, head, base_branch, steps) = Default::default();
        Self {
            root,
            config,
            workspaces,
            build_variables,
            head,
            base_branch,
            withheld: "?",
            steps,
            _folder: folder,
        }
    }

    /// As a server that starts again, in the folder `home`.
    pub(crate) fn restart(&mut self, home: &str, settings: &str) {
        (self.config, self.workspaces) = open(&self.root, home, settings);
    }

    /// Serves the remotes over HTTP, and gives the server the token.
    pub(crate) fn forge(&mut self) -> Forge {
        let forge = Forge::start(&self.root.join("remotes"));
        self.restart("home", &forge.settings());
        forge
    }

    /// Its first commit has what `script` makes, and a README.
    pub(crate) fn remote(&self, name: &str, script: &str) -> Remote {
        let (bare, clone) = (self.root.join(format!("remotes/{name}.git")), self.root.join(name));
        sh(
            &self.root,
            &format!("git init -q --bare -b main {bare:?}; git clone -q {bare:?} {name}"),
        );
        let remote = Remote { url: format!("file://{}", bare.display()), bare, clone };
        remote.push("main", &format!("git checkout -qB main; echo {name} > README; {script}"));
        remote
    }

    pub(crate) async fn try_prepare(
        &self,
        agent: &str,
        spec: &CloudSpec,
    ) -> Result<Workspace, CloudError> {
        let order = Order {
            agent: &AgentId::new(agent),
            spec,
            environment: self.config.environment(spec.environment.as_deref()).unwrap(),
            head: self.head.as_deref(),
            base_branch: self.base_branch,
            build_variables: &self.build_variables,
            may_use: &|url| Box::pin(async move { !url.contains(self.withheld) }),
            report: &|step| self.steps.lock().unwrap().push(step),
        };
        self.workspaces.prepare(order).await
    }

    pub(crate) async fn prepare(&self, agent: &str, spec: &CloudSpec) -> Workspace {
        self.try_prepare(agent, spec).await.unwrap()
    }

    pub(crate) async fn refusal(&self, agent: &str, spec: &CloudSpec) -> String {
        self.try_prepare(agent, spec).await.err().expect("a refusal").to_string()
    }

    /// What `script` prints in the agent's workspace, which is not saved.
    pub(crate) async fn look(&self, agent: &str, spec: &CloudSpec, script: &str) -> String {
        run(&self.prepare(agent, spec).await, script).await
    }

    /// A whole run.
    pub(crate) async fn work(&self, agent: &str, spec: &CloudSpec, script: &str) -> Saved {
        self.work_with_secrets(agent, spec, script, &[]).await
    }

    pub(crate) async fn work_with_secrets(
        &self,
        agent: &str,
        spec: &CloudSpec,
        script: &str,
        secrets: &[&str],
    ) -> Saved {
        let workspace = self.prepare(agent, spec).await;
        run(&workspace, script).await;
        let secrets: Vec<_> = secrets.iter().map(ToString::to_string).collect();
        let author = Some(("Ada", "ada@example.com"));
        let (message, secrets) = ("Do the work", &secrets);
        let save = Save { message, author, secrets, push: true, ..Save::default() };
        let saved = workspace.save(save).await;
        workspace.close().await;
        saved
    }

    /// How many of the steps reported so far start with `text`.
    pub(crate) fn steps(&self, text: &str) -> usize {
        self.steps.lock().unwrap().iter().filter(|step| step.starts_with(text)).count()
    }

    pub(crate) fn installs(&self) -> usize {
        self.steps("Running `install`")
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = Command::new("chmod").arg("-Rf").arg("u+rwX").arg(&self.root).status();
    }
}

fn open(root: &Path, home: &str, settings: &str) -> (Config, Workspaces) {
    let home = Home::at(root.join(home));
    fs::create_dir_all(home.data_dir()).unwrap();
    let remotes = root.join("remotes");
    let text = format!(
        "[network]\nmode = \"allowlist\"\n[server]\nfile_repos = [{remotes:?}]\n{settings}"
    );
    fs::write(home.config_file(), text).unwrap();
    let config =
        Config::load_with(&home, Environment::from_iter([(Forge::TOKEN_VARIABLE, Forge::TOKEN)]))
            .unwrap();
    let workspaces = Workspaces::new(&home, &config);
    (config, workspaces)
}

impl Remote {
    /// Commits what `script` does on top of the remote's `branch`, or else its `main`.
    pub(crate) fn push(&self, branch: &str, script: &str) -> String {
        let start = format!(
            "git fetch -q; git checkout -q --detach origin/{branch} || git checkout -q --detach origin/main || :"
        );
        let finish = format!(
            "git add -A; git commit -qm change; git push -q origin HEAD:refs/heads/{branch}"
        );
        sh(&self.clone, &format!("{start}\n{script}\n{finish}; git rev-parse HEAD"))
    }

    /// Makes `commit` the head of a pull request from a fork, and returns a request for that.
    pub(crate) fn pull_request(&self, number: u32, script: &str) -> CloudSpec {
        let commit = self.push("fork", script);
        self.git(&format!("update-ref refs/pull/{number}/head {commit}; git branch -qD fork"));
        sh(&self.clone, "git fetch -q --prune");
        let mut spec = self.spec();
        spec.repos[0].pr_url = Some(format!("{}/pull/{number}", self.url.trim_end_matches(".git")));
        spec
    }

    #[track_caller]
    pub(crate) fn git(&self, args: &str) -> String {
        sh(&self.bare, &format!("git {args}"))
    }

    pub(crate) fn spec(&self) -> CloudSpec {
        spec(&[&self.url])
    }

    pub(crate) fn spec_at(&self, starting_ref: &str) -> CloudSpec {
        let mut spec = self.spec();
        spec.repos[0].starting_ref = Some(starting_ref.to_owned());
        spec
    }
}

pub(crate) fn spec(urls: &[&str]) -> CloudSpec {
    let repo = |url: &&str| RepoSpec { url: url.to_string(), ..RepoSpec::default() };
    CloudSpec {
        repos: urls.iter().map(repo).collect(),
        branch: BRANCH.into(),
        ..CloudSpec::default()
    }
}

/// A shell line that writes `environment.json`.
pub(crate) fn environment_json(json: serde_json::Value) -> String {
    format!("mkdir -p .cursor; cat > .cursor/environment.json <<'END'\n{json}\nEND\n")
}

pub(crate) async fn run(workspace: &Workspace, script: &str) -> String {
    let sandbox = Sandbox::start(workspace.spec([])).await.unwrap();
    let printed = run_in(&sandbox, script).await;
    sandbox.shutdown().await;
    printed
}

pub(crate) async fn run_in(sandbox: &Sandbox, script: &str) -> String {
    let command = drover_sandbox::Command::new("sh").args(["-ec", script]);
    let output = sandbox.output(command, b"", 1 << 20).await.unwrap();
    assert!(output.exit.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

#[track_caller]
pub(crate) fn sh(folder: &Path, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        command
            .env(format!("GIT_{role}_NAME"), "Test")
            .env(format!("GIT_{role}_EMAIL"), "t@example.com");
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// The commits of the branches that a save without errors pushed.
#[track_caller]
pub(crate) fn pushed(saved: &Saved) -> Vec<&str> {
    assert!(saved.errors.is_empty(), "{:?}", saved.errors);
    saved.branches.iter().map(|branch| branch.commit.as_str()).collect()
}
