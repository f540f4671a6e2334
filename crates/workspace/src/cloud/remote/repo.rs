//! A bare repository that only the server writes, and so the one kind in which the host runs git.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use drover_config::GitCredential;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::process::Child;

use super::Address;
use crate::WorkspaceError;
use crate::cloud::Result;
use crate::error::At;
use crate::git::{self, INERT};

/// Git gets no other variable of the server's, which has its keys in them.
const INHERITED: [&str; 13] = [
    "PATH",
    "TMPDIR",
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
    "GIT_EXEC_PATH",
];
/// A fetch keeps its pack whole, so an object is there only if all that it leads to is there too.
const CONFIG: &str = "[core]\nrepositoryformatversion = 0\nbare = true\n[gc]\nauto = 0\n\
    [maintenance]\nauto = false\n[fetch]\nunpackLimit = 1\n[credential]\nhelper =\n\
    [http]\nfollowRedirects = false\nlowSpeedLimit = 1\nlowSpeedTime = 120\n";
const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$USERNAME" "$TOKEN"; }; f"#;

#[derive(Clone, Debug)]
pub(crate) struct Repo(PathBuf);

impl Repo {
    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn exists(&self) -> bool {
        self.0.join("HEAD").exists()
    }

    pub(crate) fn create(&self) -> Result<()> {
        for folder in ["objects/info", "objects/pack", "refs"] {
            fs::create_dir_all(self.0.join(folder)).at(&self.0)?;
        }
        fs::write(self.0.join("config"), CONFIG).at(&self.0)?;
        // It names no branch, so that git-lfs finds no `.lfsconfig` to obey.
        fs::write(self.0.join("HEAD.new"), "ref: refs/drover/none\n").at(&self.0)?;
        Ok(fs::rename(self.0.join("HEAD.new"), self.0.join("HEAD")).at(&self.0)?)
    }

    /// Lets it read the objects of `others`.
    pub(crate) fn borrow(&self, others: &[&Self]) -> Result<()> {
        let line = |other: &&Self| {
            [other.0.join("objects").as_os_str().as_encoded_bytes(), b"\n"].concat()
        };
        let lines: Vec<_> = others.iter().flat_map(line).collect();
        Ok(fs::write(self.0.join("objects/info/alternates"), lines).at(&self.0)?)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn git(&self, args: &[&str]) -> Call {
        let mut command = Command::new("git");
        command.env_clear().current_dir(&self.0).args(INERT).args(args);
        command.envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.envs([
            ("GIT_DIR", "."),
            ("GIT_ALLOW_PROTOCOL", ""),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Call { command, name: args.first().unwrap_or(&"").to_string(), settings: 0 }
    }

    /// The id of the commit that `name` stands for.
    pub(crate) async fn commit(&self, name: &str) -> Result<Option<String>> {
        let question = format!("{name}^{{commit}}\n");
        let answer = self.git(&["cat-file", "--batch-check"]).feed(question.as_bytes()).await?;
        Ok(git::line(&answer).split_once(" commit ").map(|(id, _)| id.to_owned()))
    }

    /// Takes in a pack that anyone may have made, if it is sound and complete.
    pub(crate) async fn admit(&self, pack: impl AsyncRead + Unpin, limit: u64) -> Result<()> {
        let limit = format!("--max-input-size={limit}");
        self.git(&["index-pack", "--stdin", "--strict", &limit]).feed(pack).await.map(drop)
    }
}

pub(crate) struct Call {
    command: Command,
    name: String,
    settings: usize,
}

impl Call {
    /// Makes `address` the remote `origin`.
    pub(crate) fn origin(mut self, address: &Address) -> Self {
        self.command.env("GIT_ALLOW_PROTOCOL", address.scheme());
        self.set("remote.origin.url", address.as_str())
    }

    /// The token is offered to its own host alone.
    pub(super) fn signed_in(mut self, address: &Address, credential: &GitCredential) -> Self {
        self.command.env("USERNAME", &credential.username).env("TOKEN", credential.token.expose());
        self.set(&format!("credential.{}.helper", address.origin()), HELPER)
            .set(&format!("http.{}.proactiveAuth", address.origin()), "basic")
    }

    pub(crate) fn set(mut self, key: &str, value: &str) -> Self {
        self.command.env(format!("GIT_CONFIG_KEY_{}", self.settings), key);
        self.command.env(format!("GIT_CONFIG_VALUE_{}", self.settings), value);
        self.settings += 1;
        self.command.env("GIT_CONFIG_COUNT", self.settings.to_string());
        self
    }

    /// Keeps `lock` held while git runs, even if the server is killed.
    pub(crate) fn holding(mut self, lock: &File) -> Result<Self> {
        self.command.stdin(lock.try_clone().map_err(WorkspaceError::NoGit)?);
        Ok(self)
    }

    pub(crate) async fn run(self) -> Result<Vec<u8>> {
        self.start()?.finish().await
    }

    /// For a command that has something to say even when it fails.
    pub(crate) async fn output(self) -> Result<Output> {
        self.start()?.output().await
    }

    pub(crate) async fn feed(self, input: impl AsyncRead + Unpin) -> Result<Vec<u8>> {
        let (running, feeding) = self.start_with(input)?;
        tokio::join!(running.finish(), feeding).0
    }

    pub(crate) fn run_blocking(mut self) -> Result<Vec<u8>> {
        succeeded(self.name, self.command.output().map_err(WorkspaceError::NoGit)?)
    }

    /// The future feeds it, and must be polled while its output is read.
    pub(crate) fn start_with<R: AsyncRead + Unpin>(
        mut self,
        mut input: R,
    ) -> Result<(Running, impl Future<Output = ()> + use<R>)> {
        self.command.stdin(Stdio::piped());
        let mut running = self.start()?;
        let stdin = running.child.stdin.take();
        let feeding = async move {
            if let Some(mut stdin) = stdin {
                // Git complains of input that ends early.
                let _ = tokio::io::copy(&mut input, &mut stdin).await;
                let _ = stdin.shutdown().await;
            }
        };
        Ok((running, feeding))
    }

    fn start(self) -> Result<Running> {
        let mut command = tokio::process::Command::from(self.command);
        let child = command.process_group(0).spawn().map_err(WorkspaceError::NoGit)?;
        let group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        Ok(Running { group, child, name: self.name })
    }
}

pub(crate) struct Running {
    group: Group,
    pub child: Child,
    name: String,
}

impl Running {
    pub(crate) async fn finish(self) -> Result<Vec<u8>> {
        let name = self.name.clone();
        succeeded(name, self.output().await?)
    }

    async fn output(mut self) -> Result<Output> {
        let output = self.child.wait_with_output().await;
        self.group.0 = None;
        Ok(output.map_err(WorkspaceError::NoGit)?)
    }
}

/// Ends git and its helpers when their caller gives up.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

fn succeeded(command: String, output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(WorkspaceError::Git { command, said: last_words(&output.stderr) }.into())
}

/// A remote can say as much as it likes.
pub(crate) fn last_words(stderr: &[u8]) -> String {
    git::line(&stderr[stderr.len().saturating_sub(2000)..])
}
