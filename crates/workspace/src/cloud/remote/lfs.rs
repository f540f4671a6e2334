//! Git LFS. Only the host talks to its servers; a sandbox is handed the objects that it needs.

use std::path::{Path, PathBuf};

use super::{Address, Call, Commit, Mirror, Repo, is_hex};
use crate::cloud::{CloudError, Result};

const VERSION: &str = "version https://git-lfs.github.com/spec/v1\n";
pub(crate) const MAX_POINTER_BYTES: usize = 1024;

/// Where a git folder keeps an object.
pub(crate) fn place(oid: &str) -> PathBuf {
    Path::new("lfs/objects").join(&oid[..2]).join(&oid[2..4]).join(oid)
}

/// The object that a blob stands for, if it is a pointer.
pub(crate) fn pointed_to(blob: &[u8]) -> Option<&str> {
    let text = str::from_utf8(blob).ok().filter(|text| text.len() <= MAX_POINTER_BYTES)?;
    let mut lines = text.strip_prefix(VERSION)?.lines();
    lines.find_map(|line| line.strip_prefix("oid sha256:")).filter(|oid| is_hex(oid, 64..=64))
}

pub(crate) fn pointer(oid: &str, size: u64) -> String {
    format!("{VERSION}oid sha256:{oid}\nsize {size}\n")
}

/// The objects that a checkout of `commit` needs.
pub(crate) async fn needed(commit: &Commit) -> Result<Vec<String>> {
    let listing = commit.repo.git(&["lfs", "ls-files", "--long", &commit.id]).run().await?;
    let listing = String::from_utf8_lossy(&listing);
    let oids = listing.lines().filter_map(|line| line.split(' ').next());
    Ok(oids.filter(|oid| is_hex(oid, 64..=64)).map(str::to_owned).collect())
}

impl Mirror {
    /// `server` is what `.lfsconfig` names in place of the remote's own.
    pub(crate) async fn fetch_lfs(&self, commit: &str, server: Option<&Address>) -> Result<()> {
        let lock = self.lock().await?;
        let call = self.lfs(&self.repo, &["lfs", "fetch", "origin", commit], server).await?;
        call.holding(&lock)?.run().await.map(drop)
    }

    pub(crate) async fn push_lfs(
        &self,
        from: &Repo,
        oids: &[String],
        server: Option<&Address>,
    ) -> Result<()> {
        for oids in oids.chunks(500) {
            let mut args = vec!["lfs", "push", "--object-id", "origin"];
            args.extend(oids.iter().map(String::as_str));
            let call = self.lfs(from, &args, server).await?;
            call.run().await.map_err(|error| self.lfs_failed(error))?;
        }
        Ok(())
    }

    pub(crate) fn lfs_failed(&self, error: CloudError) -> CloudError {
        error.reworded(|said| CloudError::Lfs { url: self.address.to_string(), said })
    }

    async fn lfs(&self, repo: &Repo, args: &[&str], server: Option<&Address>) -> Result<Call> {
        let call = match server {
            None => self.remote(repo, args).await?,
            Some(server) => {
                let call = repo.git(args).set("remote.origin.url", self.address.as_str());
                self.access.grant(call.set("lfs.url", server.as_str()), server).await?
            }
        };
        Ok(call.set("lfs.locksverify", "false"))
    }
}
