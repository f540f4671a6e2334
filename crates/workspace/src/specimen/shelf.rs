//! A bare repository of Drover's own, in which specimens are made.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::changes::Entry;
use crate::checkout::REDIRECTIONS;
use crate::error::At;
use crate::git::{self, INERT};
use crate::{Result, WorkspaceError};

/// With these, the same files give the same commit on any machine and any day.
pub(super) const IMPERSONAL: [(&str, &str); 8] = [
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_AUTHOR_NAME", "Drover"),
    ("GIT_AUTHOR_EMAIL", "drover@localhost"),
    ("GIT_AUTHOR_DATE", "946684800 +0000"),
    ("GIT_COMMITTER_NAME", "Drover"),
    ("GIT_COMMITTER_EMAIL", "drover@localhost"),
    ("GIT_COMMITTER_DATE", "946684800 +0000"),
];

/// One process at a time may use it.
pub struct Shelf(pub(super) PathBuf);

/// How to divide a commit between an agent and its grader.
#[derive(Default)]
pub struct Cut<'a> {
    /// Pathspecs of files that neither gets.
    pub removed: Vec<String>,
    /// Pathspecs of files that only the grader gets. Each must match something.
    pub withheld: Vec<String>,
    /// Paths and contents of files that only the agent gets.
    pub lent: Vec<(&'a str, String)>,
    /// Applied for the grader.
    pub patch: Option<&'a str>,
    /// A folder whose files are laid over the grader's.
    pub overlay: Option<&'a Path>,
}

/// Two commits with no parents.
#[derive(Clone, Debug)]
pub struct Specimen {
    /// What the agent starts from.
    pub shown: String,
    /// What the grader has.
    pub full: String,
}

impl Shelf {
    pub async fn open(path: PathBuf) -> Result<Self> {
        // What a killed process left would stop git.
        for lock in ["index.lock", "shallow.lock", "config.lock", "HEAD.lock"] {
            let _ = fs::remove_file(path.join(lock));
        }
        fs::create_dir_all(&path).at(&path)?;
        let shelf = Self(path);
        shelf.run(&["init", "--quiet", "--bare", "--template="], b"").await?;
        Ok(shelf)
    }

    /// Brings in what `revision` names in `source`, a folder or a URL, and returns its id.
    pub async fn fetch(&self, source: &OsStr, revision: &str) -> Result<String> {
        let missing = || WorkspaceError::NoSuchCommit(revision.to_owned());
        let folder = Some(Path::new(source)).filter(|path| path.is_dir());
        let wanted = match folder {
            Some(folder) => resolve(inside(folder), revision).await?.ok_or_else(missing)?,
            None => revision.to_owned(),
        };
        let is_hex = wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hex && wanted.len() == 40 && resolve(self.command(), &wanted).await?.is_some() {
            return Ok(wanted);
        }
        let is_refspec = wanted.starts_with('+') || wanted.contains([':', '*']);
        if is_refspec {
            return Err(missing());
        }
        let name = match self.fetch_from(source, "--depth=1", &[&wanted]).await {
            Ok(()) => "FETCH_HEAD",
            // No server gives out a commit by the start of its id, and some not by all of it.
            Err(_) if is_hex => {
                let refs = ["+refs/heads/*:refs/seen/heads/*", "+refs/tags/*:refs/seen/tags/*"];
                self.fetch_from(source, &format!("--depth={}", i32::MAX), &refs).await?;
                &wanted
            }
            Err(error) => return Err(error),
        };
        resolve(self.command(), name).await?.ok_or_else(missing)
    }

    /// As the user's own git would, with their logins.
    async fn fetch_from(&self, source: &OsStr, depth: &str, refs: &[&str]) -> Result<()> {
        let mut command = host_git();
        command.env("GIT_DIR", &self.0).env("GIT_TERMINAL_PROMPT", "0");
        command.args(["fetch", "--quiet", "--no-tags", "--no-auto-gc", depth, "--"]);
        command.arg(source).args(refs);
        finish(command, "fetch", b"").await.map(drop)
    }

    pub async fn cut(&self, commit: &str, cut: &Cut<'_>) -> Result<Specimen> {
        self.run(&["read-tree", commit], b"").await?;
        for pathspec in &cut.withheld {
            if self.run(&["ls-files", "--", pathspec], b"").await?.is_empty() {
                return Err(WorkspaceError::NoMatch(pathspec.clone()));
            }
        }
        self.remove(&cut.removed).await?;
        let common = git::line(&self.run(&["write-tree"], b"").await?);
        self.remove(&cut.withheld).await?;
        for (path, content) in &cut.lent {
            let id = self.run(&["hash-object", "-w", "--stdin"], content.as_bytes()).await?;
            let entry = Entry { mode: "100644".into(), id: git::line(&id) };
            self.run(&SET_ENTRIES, &index_line(path.as_ref(), Some(&entry))).await?;
        }
        let shown = self.commit().await?;

        self.run(&["read-tree", &common], b"").await?;
        if let Some(patch) = cut.patch {
            self.run(&["apply", "--cached", "--whitespace=nowarn"], patch.as_bytes()).await?;
        }
        if let Some(folder) = cut.overlay {
            let mut command = self.command();
            command.current_dir(folder).env("GIT_WORK_TREE", folder);
            command.args(["add", "--force", "--ignore-removal", "."]);
            finish(command, "add", b"").await?;
        }
        Ok(Specimen { shown, full: self.commit().await? })
    }

    /// The folders in which the files or the history of the repository around `folder` can be read:
    /// its git folder, and then its checkouts. None if it is in no repository.
    pub async fn copies_of(folder: &Path) -> Vec<PathBuf> {
        let ask = async |args: &[&str]| {
            let mut command = inside(folder);
            command.args(args);
            finish(command, args[0], b"").await.unwrap_or_default()
        };
        let common = ask(&["rev-parse", "--path-format=absolute", "--git-common-dir"]).await;
        let listed = ask(&["worktree", "list", "--porcelain"]).await;
        let lines = listed.split(|byte| *byte == b'\n');
        let checkouts = lines.filter_map(|line| line.strip_prefix(b"worktree "));
        let all = common.strip_suffix(b"\n").into_iter().chain(checkouts);
        all.filter_map(|path| git::path(path).canonicalize().ok()).collect()
    }

    async fn remove(&self, pathspecs: &[String]) -> Result<()> {
        if pathspecs.is_empty() {
            return Ok(());
        }
        let mut args = vec!["ls-files", "-z", "--"];
        args.extend(pathspecs.iter().map(String::as_str));
        let listed = self.run(&args, b"").await?;
        let lines = git::fields(&listed).flat_map(|path| index_line(&git::path(path), None));
        self.run(&SET_ENTRIES, &lines.collect::<Vec<_>>()).await.map(drop)
    }

    async fn commit(&self) -> Result<String> {
        let tree = git::line(&self.run(&["write-tree"], b"").await?);
        Ok(git::line(&self.run(&["commit-tree", "-m", "Start", &tree], b"").await?))
    }

    fn command(&self) -> Command {
        let mut command = host_git();
        command.current_dir(&self.0).env("GIT_DIR", &self.0).envs(IMPERSONAL);
        command
    }

    pub(super) async fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.command();
        command.args(args);
        finish(command, args[0], input).await
    }
}

pub(super) const SET_ENTRIES: [&str; 3] = ["update-index", "-z", "--index-info"];

/// Input for [`SET_ENTRIES`]. With no `entry`, the path is removed.
pub(super) fn index_line(path: &Path, entry: Option<&Entry>) -> Vec<u8> {
    let head = match entry {
        Some(Entry { mode, id }) => format!("{mode} {id}\t"),
        None => format!("0 {:040}\t", 0),
    };
    let mut line = OsString::from(head);
    line.extend([path.as_os_str(), "\0".as_ref()]);
    line.into_encoded_bytes()
}

fn host_git() -> Command {
    let mut command = Command::new("git");
    command.args(INERT).kill_on_drop(true);
    for name in REDIRECTIONS {
        command.env_remove(name);
    }
    command
}

/// For reading the refs of a user's repository.
fn inside(folder: &Path) -> Command {
    let mut command = host_git();
    command.arg("-C").arg(folder).env("GIT_ALLOW_PROTOCOL", "");
    command
}

async fn resolve(mut command: Command, revision: &str) -> Result<Option<String>> {
    command.args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
    command.arg(format!("{revision}^{{commit}}"));
    match finish(command, "rev-parse", b"").await {
        Ok(id) => Ok(Some(git::line(&id)).filter(|id| !id.starts_with('^'))),
        Err(WorkspaceError::Git { said, .. }) if said.is_empty() => Ok(None),
        Err(error) => Err(error),
    }
}

async fn finish(mut command: Command, name: &str, input: &[u8]) -> Result<Vec<u8>> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(WorkspaceError::NoGit)?;
    let stdin = child.stdin.take();
    let feed = async move {
        if let Some(mut stdin) = stdin {
            // Git says so if its input ends early.
            let _ = stdin.write_all(input).await;
        }
    };
    let ((), output) = tokio::join!(feed, child.wait_with_output());
    let output = output.map_err(WorkspaceError::NoGit)?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(WorkspaceError::Git { command: name.into(), said: git::line(&output.stderr) }),
    }
}
