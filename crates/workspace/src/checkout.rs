//! A checkout as the host sees it. The commands here use refs alone, and read no file of it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::error::At;
use crate::git::{self, INERT};
use crate::{Result, WorkspaceError};

/// Set when a git hook starts Drover. They would lead git to that hook's repository.
pub(crate) const REDIRECTIONS: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

#[derive(Clone, Debug)]
pub struct Checkout {
    pub(crate) root: PathBuf,
    /// The same for all worktrees of a repository.
    pub(crate) common_dir: PathBuf,
}

impl Checkout {
    /// The checkout that holds `folder`.
    pub async fn find(folder: &Path) -> Result<Self> {
        let ask = async |what| match refs_only(folder, ["rev-parse", what]).await {
            Ok(output) => {
                let path = folder.join(git::path(output.strip_suffix(b"\n").unwrap_or(&output)));
                path.canonicalize().at(&path)
            }
            Err(WorkspaceError::Git { said, .. }) => {
                Err(WorkspaceError::NotACheckout { folder: folder.to_owned(), said })
            }
            Err(error) => Err(error),
        };
        Ok(Self { root: ask("--show-toplevel").await?, common_dir: ask("--git-common-dir").await? })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The commit that is checked out where `folder` lies, if that is in a checkout.
    pub async fn head_of(folder: &Path) -> Option<String> {
        Self::find(folder).await.ok()?.commit("HEAD").await.ok()?
    }

    /// The id of the commit that `revision` names.
    pub(crate) async fn commit(&self, revision: &str) -> Result<Option<String>> {
        let revision = &format!("{revision}^{{commit}}");
        match self.git(["rev-parse", "--verify", "--quiet", "--end-of-options", revision]).await {
            // `^main` is verified too, and names no object.
            Ok(id) => Ok(Some(git::line(&id)).filter(|id| !id.starts_with('^'))),
            Err(WorkspaceError::Git { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn git(
        &self,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<Vec<u8>> {
        refs_only(&self.root, args).await
    }
}

async fn refs_only(
    folder: &Path,
    args: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> Result<Vec<u8>> {
    let args: Vec<_> = args.into_iter().map(|arg| arg.as_ref().to_owned()).collect();
    let mut command = Command::new("git");
    command.arg("-C").arg(folder).args(INERT).args(&args).stdin(Stdio::null());
    // A partial clone would otherwise fetch what it lacks, through whatever its config names.
    command.env("GIT_ALLOW_PROTOCOL", "");
    for name in REDIRECTIONS {
        command.env_remove(name);
    }
    let output = command.output().await.map_err(WorkspaceError::NoGit)?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let command = args.first().map(|it| it.to_string_lossy().into_owned()).unwrap_or_default();
    Err(WorkspaceError::Git { command, said: git::line(&output.stderr) })
}
