//! The user's side: packs a checkout's own work, and applies what a server's agent changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_protocol::AgentId;

use super::parcel::{self, Manifest, PACK};
use crate::cloud::redact::Redactor;
use crate::cloud::remote::{Repo, https_form};
use crate::cloud::results::{Outbox, Review, resolve, revisions};
use crate::cloud::{CloudError, Result, digest};
use crate::error::At;
use crate::files::Folder;
use crate::git::{self, Git};
use crate::merge::{Incoming, Plan};
use crate::snapshot::{self, Status};
use crate::{Applied, Checkout, Confinement, install};

const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

/// What a checkout has and its remote lacks.
#[derive(Debug)]
pub struct Transfer {
    pub bytes: Vec<u8>,
    /// How many unpushed commits travel.
    pub commits: usize,
    /// The uncommitted and untracked files that travel.
    pub files: Vec<PathBuf>,
    /// These stay. A folder stands for all that is in it.
    pub ignored: Vec<PathBuf>,
    /// Changed and untracked files that agents may not read, which stay.
    pub private: Vec<PathBuf>,
    /// Changed submodules and other repositories inside, which stay too.
    pub nested: Vec<PathBuf>,
}

/// Where a server could fetch a checkout's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub remote: String,
    /// Without any password, and over HTTPS in place of SSH.
    pub url: String,
    /// The remote's branch that the current one follows.
    pub branch: Option<String>,
}

impl Checkout {
    /// The remote of the current branch, or else `origin`, or else the first.
    pub async fn upstream(&self) -> Result<Option<Upstream>> {
        let ask = async |args: &[&str]| self.git(args).await.ok().map(|it| git::line(&it));
        let current =
            ask(&["symbolic-ref", "--quiet", "--short", "HEAD"]).await.unwrap_or_default();
        let followed = ask(&["config", &format!("branch.{current}.remote")]).await;
        let all = git::line(&self.git(["remote"]).await?);
        let mut choices = followed.as_deref().into_iter().chain(["origin"]).chain(all.lines());
        let Some(remote) = choices.find(|name| all.lines().any(|other| other == *name)) else {
            return Ok(None);
        };
        let url = git::line(&self.git(["remote", "get-url", "--", remote]).await?);
        let merged = ask(&["config", &format!("branch.{current}.merge")]).await;
        let branch = merged.as_deref().and_then(|name| name.strip_prefix("refs/heads/"));
        let branch = branch.filter(|_| followed.as_deref() == Some(remote)).unwrap_or(&current);
        let exists = self.commit(&format!("refs/remotes/{remote}/{branch}")).await?.is_some();
        let url = match self.root.join(&url).canonicalize() {
            Ok(folder) => url::Url::from_file_path(folder).map_or(url, String::from),
            Err(_) => https_form(&url),
        };
        Ok(Some(Upstream { remote: remote.into(), url, branch: exists.then(|| branch.into()) }))
    }

    /// The files that commits since the last fetch of `upstream`'s branch have changed.
    pub async fn unpushed(&self, upstream: &Upstream) -> Result<Vec<PathBuf>> {
        let (remote, branch) = (&upstream.remote, upstream.branch.as_deref().unwrap_or("HEAD"));
        if self.commit("HEAD").await?.is_none() {
            return Ok(Vec::new());
        }
        let base = self.commit(&format!("refs/remotes/{remote}/{branch}")).await?;
        let pushed = base.unwrap_or_else(|| format!("--remotes={remote}"));
        let options = ["-z", "--format=", "--name-only", "--no-renames", "--no-show-signature"];
        let names = self.git([&["log"], &options[..], &["HEAD", "--not", &pushed, "--"]].concat());
        Ok(git::fields(&names.await?).map(git::path).collect())
    }
}

impl Transfer {
    /// Leaves out the commits that `remote` has. The checkout stays as it is.
    ///
    /// `is_private` is given the absolute path of each changed or untracked file.
    pub async fn pack(
        confinement: &Confinement,
        checkout: &Checkout,
        remote: Option<&str>,
        is_private: impl Fn(&Path) -> bool,
    ) -> Result<Self> {
        let git = Git::start(confinement, checkout.root()).await?;
        let mut status = Status::read(&git).await?;
        let is_private = |path: &mut PathBuf| is_private(&checkout.root.join(path));
        let mut private: Vec<_> = status.tracked.extract_if(.., is_private).collect();
        private.extend(status.untracked.extract_if(.., is_private));
        let options = ["--ignored", "--exclude-standard", "--directory", "--no-empty-directory"];
        let ignored = git.run(&[&["ls-files", "-z", "--others"], &options[..]].concat()).await?;
        let head = resolve(&git, "HEAD").await?;
        let own_objects = format!("{:?}", checkout.common_dir.join("objects"));
        let git = (git.with("GIT_OBJECT_DIRECTORY", git.temp("")))
            .with("GIT_ALTERNATE_OBJECT_DIRECTORIES", own_objects);
        let tree =
            snapshot::write(&git, head.as_deref().unwrap_or(EMPTY_TREE), status.files()).await?;
        let files = super::commit_of_files(&git, &tree, head.as_deref()).await?;

        let pushed = remote.map(|remote| format!("--remotes={remote}"));
        let args =
            [&["rev-list", "--boundary", &files, "--not"], pushed.as_deref().as_slice()].concat();
        let listing = git::line(&git.run(&args).await?);
        let needs: Vec<_> = listing.lines().filter_map(|line| line.strip_prefix('-')).collect();
        if needs.is_empty() && checkout.common_dir.join("shallow").exists() {
            let cause = "this clone is shallow; run `git fetch --unshallow` first";
            return Err(CloudError::Invalid(cause.into()));
        }
        let packing = ["pack-objects", "--quiet", "--revs", "--stdout"];
        let pack = git.feed(&packing, revisions(&[&files], &needs).as_bytes()).await?;
        let scratch = confinement.scratch()?;
        let mut outbox = Outbox::new(scratch.path(), &[&Repo::at(checkout.common_dir.clone())])?;
        if let Ok(store) = Folder::open(&checkout.common_dir)
            && store.folder("lfs".as_ref()).is_ok()
        {
            outbox.repo.git(&["index-pack", "--stdin"]).feed(&pack[..]).await?;
            let review =
                Review { redactor: Redactor::default(), lfs_stores: Arc::new(vec![store]) };
            outbox.review(&files, &needs, &review).await?;
        }
        git.end().await;
        let manifest = Manifest::new(files, head, needs.iter().map(ToString::to_string).collect());
        Ok(Self {
            bytes: parcel::wrap(manifest, pack, outbox).await?,
            commits: listing.lines().count() - needs.len() - 1,
            files: status.files().cloned().collect(),
            ignored: git::fields(&ignored).map(git::path).collect(),
            private,
            nested: status.nested,
        })
    }
}

/// Merges all of an agent's exported changes into a checkout's files, or none. Nothing is staged.
pub async fn pull(
    confinement: &Confinement,
    checkout: &Checkout,
    agent: &AgentId,
    export: &[u8],
) -> Result<Applied> {
    let scratch = confinement.scratch()?;
    let Manifest { files: now, parent, needs, .. } =
        parcel::open(export, scratch.path(), &checkout.common_dir)?;
    let start = parent.ok_or_else(|| CloudError::Transfer("it is no agent's export".into()))?;
    for commit in needs {
        checkout.commit(&commit).await?.ok_or(CloudError::MissingBase(commit))?;
    }
    let git = Git::start(confinement, checkout.root()).await?;
    let pack = fs::read(scratch.path().join(PACK)).at(scratch.path())?;
    let admitted = git.feed(&["index-pack", "--stdin", "--strict"], &pack).await;
    admitted.map_err(|error| CloudError::from(error).reworded(CloudError::Transfer))?;
    // Worktrees share their refs, and each has pulled what it has pulled.
    let whose = digest([agent.as_str().as_bytes(), checkout.root().as_os_str().as_encoded_bytes()]);
    let anchor = format!("refs/drover-pulled/{whose}");
    let applied = checkout.commit(&anchor).await?;
    let incoming = Incoming { start: &start, applied: applied.as_deref(), now: &now };
    let Plan { steps, conflicts } = Plan::make(&git, incoming).await?;
    if !conflicts.is_empty() {
        return Err(CloudError::Conflicts(conflicts.iter().map(ToString::to_string).collect()));
    }
    install::apply(git, &now, &steps).await?;
    checkout.git(["update-ref", &anchor, &now]).await?;
    Ok(Applied::of(&steps, Vec::new()))
}
