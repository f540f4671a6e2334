//! The demo's sample project, in a scratch folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, io};

use drover_config::{Config, Home};
use drover_sandbox::{Exit, Local, Sandbox, SandboxError, Spec};

use crate::error::CliError;

const TEST: &str = include_str!("../../../demo/test.sh");
pub(super) const FILES: [(&str, &str); 3] = [
    ("README.md", include_str!("../../../demo/README.md")),
    ("split.sh", include_str!("../../../demo/split.sh")),
    ("test.sh", TEST),
];
const CHECK_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) struct Project {
    pub folder: PathBuf,
    first_commit: String,
}

/// What the agent left, found without asking it.
pub(super) struct Inspection {
    pub diff: Checked,
    pub test: Checked,
}

pub(super) struct Checked {
    pub succeeded: bool,
    pub output: String,
}

impl Project {
    /// The folder stays, so that the result can be looked at.
    pub(super) fn create() -> Result<Self, CliError> {
        let folder = copy_files().map_err(|error| {
            let message = format!("cannot create the demo's folder: {error}");
            CliError::failed(message, "Set TMPDIR to a folder that you can write to.")
        })?;
        let first_commit = commit_files(&folder).map_err(|error| {
            let _ = fs::remove_dir_all(&folder);
            CliError::failed(format!("cannot run git: {error}"), "The demo needs git on the PATH.")
        })?;
        Ok(Self { folder, first_commit })
    }

    /// The scripts and the repository are now a model's work, so both run in a sandbox.
    pub(super) async fn inspect(
        &self,
        home: &Home,
        config: &Config,
    ) -> Result<Inspection, CliError> {
        let scratch =
            tempfile::tempdir().map_err(|error| CliError::io("create a folder", &error))?;
        let sandbox = Sandbox::start(Spec::local(Local {
            workspace: self.folder.clone(),
            temp: scratch.path().join("tmp"),
            caches: scratch.path().join("caches"),
            hidden: home.dirs(),
            secret_vars: config.secret_vars(),
            confined: true,
        }))
        .await?;
        let diff = format!(
            "git add --intent-to-add . && git diff --no-color --no-ext-diff {}",
            self.first_commit
        );
        let diff = check(&sandbox, &diff).await;
        // The bundled test, since the agent could have changed its copy.
        let test = check(&sandbox, TEST).await;
        sandbox.shutdown().await;
        Ok(Inspection { diff: diff?, test: test? })
    }
}

async fn check(sandbox: &Sandbox, script: &str) -> Result<Checked, SandboxError> {
    let report = sandbox.shell(script).await?.wait(CHECK_TIMEOUT, &|_| {}).await?;
    let gap = if report.output.omitted_bytes > 0 { "\n...\n" } else { "" };
    let output = format!("{}{gap}{}", report.output.head, report.output.tail);
    Ok(Checked { succeeded: matches!(report.exit, Some(Exit::Code(0))), output })
}

fn copy_files() -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix("drover-demo-").tempdir()?;
    for (name, content) in FILES {
        fs::write(folder.path().join(name), content)?;
    }
    folder.keep().canonicalize()
}

/// Returns the commit's id.
fn commit_files(folder: &Path) -> io::Result<String> {
    let git = |args: &[&str]| {
        // The user's signing, hooks and GIT_DIR have no business here.
        let output = Command::new("git")
            .args(["-c", "user.name=Drover", "-c", "user.email=demo@drover.invalid"])
            .args(args)
            .current_dir(folder)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .stdin(Stdio::null())
            .output()?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(io::Error::other(text(&output.stderr))),
        }
    };
    git(&["init", "--quiet"])?;
    git(&["add", "."])?;
    git(&["commit", "--quiet", "--message=Split a bill between people"])?;
    git(&["rev-parse", "HEAD"])
}
