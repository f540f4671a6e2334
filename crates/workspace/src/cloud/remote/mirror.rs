//! The server's copy of a remote repository, which all agents share and none can write.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Access, Address, Call, Refs, Repo, refs};
use crate::cloud::{CloudError, Result, blocking, lock};
use crate::error::At;
use crate::files::{self, Folder};

const LOCK_PAUSE: Duration = Duration::from_millis(20);
const MAX_KNOWN: usize = 4096;
const MAX_PACKS: usize = 50;

pub(crate) struct Mirror {
    pub address: Address,
    pub repo: Repo,
    pub(super) access: Access,
    listed: tokio::sync::Mutex<Option<Listing>>,
    /// The latest fetch of all branches, and when it began.
    fetched: tokio::sync::Mutex<Option<(Instant, Result<()>)>>,
    known: Mutex<HashSet<String>>,
}

struct Listing {
    began: Instant,
    /// Of the remote's ref files, if it is on this machine.
    stamp: Option<String>,
    refs: Result<Arc<Refs>>,
}

impl Mirror {
    pub(crate) fn new(address: Address, repo: Repo, access: Access) -> Self {
        let (listed, fetched, known) = Default::default();
        Self { address, repo, access, listed, fetched, known }
    }

    /// Makes it, if it is new or someone has emptied the cache, and marks it as used.
    pub(crate) fn wake(&self) -> Result<()> {
        let mut known = lock(&self.known);
        if !self.repo.exists() {
            known.clear();
            self.repo.create()?;
        }
        Ok(files::touch(self.repo.path()).at(self.repo.path())?)
    }

    /// A git command that talks to the remote.
    pub(crate) async fn remote(&self, repo: &Repo, args: &[&str]) -> Result<Call> {
        self.access.grant(repo.git(args).origin(&self.address), &self.address).await
    }

    /// No older than this call. Callers that wait together share one answer.
    pub(crate) async fn refs(&self) -> Result<Arc<Refs>> {
        let asked = Instant::now();
        let mut listed = self.listed.lock().await;
        if let Some(listing) = listed.as_ref().filter(|listing| listing.began > asked) {
            return listing.refs.clone();
        }
        let (began, stamp) = (Instant::now(), self.stamp().await);
        if let Some(listing) = listed.as_mut().filter(|it| stamp.is_some() && it.stamp == stamp) {
            listing.began = began;
            return listing.refs.clone();
        }
        let listing = self.remote(&self.repo, &["ls-remote", "--symref", "origin"]).await?;
        let printed = listing.run().await;
        let refs = printed.map(|it| Arc::new(Refs::parse(&String::from_utf8_lossy(&it))));
        let refs = refs.map_err(|error| self.unfetched(error));
        let stamp =
            self.stamp().await.filter(|after| refs.is_ok() && stamp.as_ref() == Some(after));
        listed.insert(Listing { began, stamp, refs }).refs.clone()
    }

    async fn stamp(&self) -> Option<String> {
        let path = self.address.folder()?;
        blocking(move || Ok(refs::stamp(&path).at(&path)?)).await.ok()
    }

    /// Whether `commit` is here, with its history.
    pub(crate) async fn has(&self, commit: &str) -> Result<bool> {
        if lock(&self.known).contains(commit) {
            return Ok(true);
        }
        if self.repo.commit(commit).await?.is_none() {
            return Ok(false);
        }
        let mut known = lock(&self.known);
        if known.len() >= MAX_KNOWN {
            known.clear();
        }
        known.insert(commit.to_owned());
        Ok(true)
    }

    /// Gets `commit`, by way of the ref `through` if no branch has it. False if the remote lacks it.
    pub(crate) async fn obtain(&self, commit: &str, through: Option<&str>) -> Result<bool> {
        if lock(&self.known).contains(commit) {
            return Ok(true);
        }
        let asked = Instant::now();
        let mut fetched = self.fetched.lock().await;
        if self.has(commit).await? {
            return Ok(true);
        }
        self.fetch_all_since(asked, &mut fetched).await?;
        if !self.has(commit).await? {
            let wanted = format!("+{}:refs/drover/{commit}", through.unwrap_or(commit));
            match self.fetch(&[&wanted]).await {
                Err(error) if error.is_outage() => return Err(error),
                // The remote has just answered, so this is its way to say that it has no such thing.
                Ok(()) | Err(CloudError::Fetch { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        self.has(commit).await
    }

    pub(crate) async fn fetch_all(&self) -> Result<()> {
        let asked = Instant::now();
        self.fetch_all_since(asked, &mut *self.fetched.lock().await).await
    }

    async fn fetch_all_since(
        &self,
        asked: Instant,
        latest: &mut Option<(Instant, Result<()>)>,
    ) -> Result<()> {
        if let Some((_, result)) = latest.as_ref().filter(|(began, _)| *began > asked) {
            return result.clone();
        }
        let began = Instant::now();
        let result = self.fetch(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).await;
        latest.insert((began, result)).1.clone()
    }

    async fn fetch(&self, refspecs: &[&str]) -> Result<()> {
        let lock = self.lock().await?;
        let path = self.repo.path().to_owned();
        blocking(move || Ok(Folder::open(&path).and_then(clear_leftovers).at(&path)?)).await?;
        let options = ["fetch", "--quiet", "--prune", "--no-tags", "--no-write-fetch-head"];
        let args = [&options[..], &["origin"], refspecs].concat();
        let fetched = self.remote(&self.repo, &args).await?.holding(&lock)?.run().await;
        fetched.map(drop).map_err(|error| self.unfetched(error))
    }

    /// Keeps every other writer out.
    pub(crate) async fn lock(&self) -> Result<File> {
        lock_repo(&self.repo).await
    }

    fn unfetched(&self, error: CloudError) -> CloudError {
        error.reworded(|said| CloudError::Fetch { url: self.address.to_string(), said })
    }
}

/// Joins a mirror's packs once there are many. It keeps every object, as agents may start from any.
pub(crate) async fn tidy(repo: &Repo) -> Result<()> {
    let files = fs::read_dir(repo.path().join("objects/pack")).into_iter().flatten().flatten();
    if files.filter(|file| file.path().extension() == Some("pack".as_ref())).count() > MAX_PACKS {
        let lock = lock_repo(repo).await?;
        let args = ["repack", "-q", "-a", "-d", "-n", "--keep-unreachable"];
        repo.git(&args).set("repack.writeBitmaps", "false").holding(&lock)?.run().await?;
    }
    Ok(())
}

async fn lock_repo(repo: &Repo) -> Result<File> {
    let path = repo.path().join("HEAD");
    let file = File::open(&path).at(&path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_PAUSE).await,
            Err(TryLockError::Error(cause)) => return Ok(Err(cause).at(&path)?),
        }
    }
}

/// What a git that was killed leaves behind, in a git folder in which none runs now.
pub(crate) fn clear_leftovers(git_folder: Folder) -> std::io::Result<()> {
    git_folder.walk(&mut |node| {
        let name = node.name.as_encoded_bytes();
        let is_unfinished = node.path.starts_with("objects") && name.starts_with(b"tmp_");
        if node.is_file() && (name.ends_with(b".lock") || is_unfinished) {
            node.remove()?;
        }
        let holds_objects = node.path.parent() == Some(Path::new("objects")) && name != b"pack";
        Ok(!holds_objects && node.path != Path::new("lfs"))
    })
}
