//! Copies of the repositories in which episodes happened. Nothing is ever checked out of them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_config::Config;
use drover_connectors::Connectors;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Episode;
use crate::cases::fixture::{File, Files};
use crate::cases::scratch_folder;

/// A server names the address, and must not name a program with it.
const PROTOCOLS: &str = "https:http:ssh:file";

pub(super) struct Mirrors {
    connectors: Connectors,
    by_url: HashMap<String, TempDir>,
}

/// Where a repository stood when something happened.
#[derive(Clone, Debug)]
pub(crate) struct Commits {
    mirror: PathBuf,
    pub branch: String,
    /// For a pull request, the commit from which it branched off.
    pub base: String,
    pub head: String,
}

impl Mirrors {
    pub(super) fn new(config: &Config) -> Self {
        Self { connectors: Connectors::new(config), by_url: HashMap::new() }
    }

    /// `None` for a bot with no repository.
    pub(super) async fn commits(&mut self, episode: &Episode) -> Result<Option<Commits>, String> {
        let Some(url) = &episode.repo_url else { return Ok(None) };
        let mirror = &self.fetched(url).await?;
        let pull_request = episode.activity.pull_request.as_ref();
        let branch = match pull_request.map(|it| &it.base_branch).or(episode.branch.as_ref()) {
            Some(branch) => branch.clone(),
            None => text(git(mirror).args(["symbolic-ref", "--short", "HEAD"])).await?,
        };
        let before = format!("--before={}", episode.received_at.strftime("%FT%TZ"));
        let as_it_was = async |tip: &str| {
            let list = ["rev-list", "-1", "--first-parent", &before, "--end-of-options", tip, "--"];
            let commit = text(git(mirror).args(list)).await.ok().filter(|it| !it.is_empty());
            commit.ok_or(format!("{url} no longer shows where {tip} stood then"))
        };
        let base = match episode.payload["pull_request"]["base"]["sha"].as_str() {
            Some(commit) => self.held(mirror, url, commit).await?,
            None => as_it_was(&format!("refs/heads/{branch}")).await?,
        };
        let Some(pull_request) = pull_request else {
            return Ok(Some(Commits { mirror: mirror.clone(), branch, head: base.clone(), base }));
        };
        let head = match &episode.commit {
            Some(commit) => self.held(mirror, url, commit).await?,
            None => as_it_was(&self.held(mirror, url, &pull_request.head_commit).await?).await?,
        };
        let base = text(git(mirror).args(["merge-base", &base, &head])).await?;
        if base == head {
            return Err("its pull request had been merged, so its diff is not known".to_owned());
        }
        Ok(Some(Commits { mirror: mirror.clone(), branch, base, head }))
    }

    async fn fetched(&mut self, url: &str) -> Result<PathBuf, String> {
        if let Some(folder) = self.by_url.get(url) {
            return Ok(folder.path().to_owned());
        }
        let folder = scratch_folder().map_err(|cause| format!("cannot make a folder: {cause}"))?;
        let mut clone = self.git_for(folder.path(), url).await;
        let cloned =
            text(clone.args(["clone", "--bare", "--quiet", "--template=", "--", url, "."]));
        cloned.await.map_err(|cause| format!("cannot clone {url}: {cause}"))?;
        let path = folder.path().to_owned();
        self.by_url.insert(url.to_owned(), folder);
        Ok(path)
    }

    /// Fetches a commit that no branch holds any more.
    async fn held(&self, mirror: &Path, url: &str, commit: &str) -> Result<String, String> {
        if commit.len() < 40 || !commit.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Err(format!("{commit:?} is not the id of a commit"));
        }
        if text(git(mirror).args(["cat-file", "-e", commit])).await.is_err() {
            let mut fetch = self.git_for(mirror, url).await;
            let fetched = text(fetch.args(["fetch", "--quiet", "--no-auto-gc", "--", url, commit]));
            fetched.await.map_err(|cause| format!("cannot fetch {commit}: {cause}"))?;
        }
        Ok(commit.to_owned())
    }

    /// With the credential in `config.toml` if that is for this address, and else with git's own.
    async fn git_for(&self, folder: &Path, url: &str) -> Command {
        let mut command = git(folder);
        if let Some((_, forge, repo)) = self.connectors.forge_of(url)
            && let Ok(Some(it)) = forge.git_credential(&repo).await
        {
            let pair = BASE64_STANDARD.encode(format!("{}:{}", it.username, it.token.expose()));
            command.env("GIT_CONFIG_COUNT", "1");
            command.env("GIT_CONFIG_KEY_0", format!("http.{url}.extraHeader"));
            command.env("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {pair}"));
        }
        command
    }
}

impl Commits {
    /// The files of the base, and those of the head. Submodules are left out.
    pub(crate) async fn files(&self) -> Result<[Files; 2], String> {
        Ok([self.files_at(&self.base).await?, self.files_at(&self.head).await?])
    }

    async fn files_at(&self, commit: &str) -> Result<Files, String> {
        let listing = text(git(&self.mirror).args(["ls-tree", "-r", "-z", commit])).await?;
        let entries = listing.split('\0').filter_map(|entry| {
            let (facts, path) = entry.split_once('\t')?;
            let (mode, id) = facts.split_once(" blob ")?;
            Some((path, ["120000", "100755"].into_iter().find(|it| *it == mode), id))
        });
        let entries: Vec<_> = entries.collect();
        let wanted: String = entries.iter().map(|(.., id)| format!("{id}\n")).collect();
        let batch = ["cat-file", "--batch=%(objectsize)"];
        let output = output(git(&self.mirror).args(batch), wanted.as_bytes()).await?;

        let mut rest = output.as_slice();
        let mut next = || {
            let (size, after) = rest.split_at(rest.iter().position(|byte| *byte == b'\n')?);
            let size = str::from_utf8(size).ok()?.parse::<usize>().ok()?;
            let content = after.get(1..=size)?.to_vec();
            rest = after.get(size + 2..)?;
            Some(content)
        };
        let file = |(path, mode, _): (&str, Option<&'static str>, _)| {
            Some((path.to_owned(), File { mode: mode.unwrap_or("100644"), content: next()? }))
        };
        let files: Option<Files> = entries.into_iter().map(file).collect();
        files.ok_or(format!("cannot read the files of {commit}"))
    }

    /// Makes the bare repository in `folder` one that has these commits, and none that came later.
    pub(crate) async fn lend(
        &self,
        folder: &Path,
        heads: &[String],
    ) -> Result<[String; 2], String> {
        let (info, objects) = (folder.join("objects/info"), self.mirror.join("objects"));
        let pointer = objects.as_os_str().as_encoded_bytes();
        let lent =
            fs::create_dir_all(&info).and_then(|()| fs::write(info.join("alternates"), pointer));
        lent.map_err(|cause| format!("cannot make the repository: {cause}"))?;
        let base = format!("refs/heads/{}", self.branch);
        for (name, commit) in heads.iter().map(|it| (it, &self.head)).chain([(&base, &self.base)]) {
            text(git(folder).args(["--git-dir=.", "update-ref", name, commit])).await?;
        }
        Ok([self.base.clone(), self.head.clone()])
    }
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder).kill_on_drop(true);
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "safe.bareRepository=all"]);
    // Within one of git's hooks, these would lead to the user's own repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"] {
        git.env_remove(name);
    }
    git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_ALLOW_PROTOCOL", PROTOCOLS);
    git
}

async fn text(git: &mut Command) -> Result<String, String> {
    Ok(String::from_utf8_lossy(&output(git, b"").await?).trim().to_owned())
}

async fn output(git: &mut Command, input: &[u8]) -> Result<Vec<u8>, String> {
    let failed = |cause| format!("cannot run git: {cause}");
    let git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = git.spawn().map_err(failed)?;
    let stdin = child.stdin.take();
    let feeding = async {
        if let Some(mut stdin) = stdin {
            // If git stops reading, it says why below.
            let _ = stdin.write_all(input).await;
        }
    };
    let output = tokio::join!(feeding, child.wait_with_output()).1.map_err(failed)?;
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
    }
}
