//! Why a checkout could not be made, read or changed.

use std::io;
use std::path::{Path, PathBuf};

use drover_sandbox::SandboxError;

use crate::{Conflict, Name};

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("cannot run git: {0}")]
    NoGit(io::Error),
    #[error("`git {command}` failed: {said}")]
    Git { command: String, said: String },
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is not in a git checkout ({said})", folder.display())]
    NotACheckout { folder: PathBuf, said: String },
    #[error("no file matches {0}")]
    NoMatch(String),
    #[error("the repository in {} has no commits yet", .0.display())]
    NoCommits(PathBuf),
    #[error("{0:?} is not a branch, tag or commit of this repository")]
    NoSuchCommit(String),
    #[error("{0:?} cannot be the name of a worktree")]
    BadName(String),
    #[error("there is already a worktree named {0}")]
    NameTaken(Name),
    #[error("there is already a branch named {0}")]
    BranchTaken(String),
    #[error("this is already the worktree {name}")]
    InWorktree { name: Name, origin: PathBuf },
    #[error("the folder {} would not be in the worktree", .0.display())]
    NoSuchFolder(PathBuf),
    #[error("this repository has no worktree named {0}")]
    NoSuchWorktree(Name),
    #[error("the worktree {name} is gone from {}", path.display())]
    Missing { name: Name, path: PathBuf },
    #[error("the checkout that the worktree {name} came from is gone from {}", origin.display())]
    NoOrigin { name: Name, origin: PathBuf },
    #[error("the worktree {0} is in use by an agent or another command")]
    Busy(Name),
    #[error("the worktree {name} holds work that has not been applied:{}", listed(paths.iter().map(|it| it.display())))]
    Unapplied { name: Name, paths: Vec<PathBuf> },
    #[error("nothing was applied, because of conflicts:{}", listed(conflicts.iter()))]
    Conflicts { name: Name, conflicts: Vec<Conflict> },
    #[error("{cause}; some files could not be put back, and are in {}", backup.display())]
    HalfApplied { cause: Box<Self>, backup: PathBuf },
}

impl WorkspaceError {
    pub fn help(&self) -> Option<String> {
        Some(match self {
            Self::Sandbox(error) => return error.help(),
            Self::Git { .. } | Self::Io { .. } | Self::NoMatch(_) => return None,
            Self::NoGit(_) => "Install git, and put it on the PATH.".into(),
            Self::NotACheckout { .. } => {
                "Worktrees need one. Go to your repository, or make one with `git init`.".into()
            }
            Self::NoCommits(_) => "A worktree starts from a commit. Make the first one.".into(),
            Self::NoSuchCommit(_) => "`git branch --all` lists the branches.".into(),
            Self::BadName(_) => "Use up to 64 letters, digits, `-`, `_` and single dots, starting \
                                 with a letter or digit."
                .into(),
            Self::NameTaken(name) => format!(
                "Choose another name, go on there with `drover run --continue --worktree={name}`, \
                 or `drover worktree remove {name}`."
            ),
            Self::BranchTaken(_) => "Choose another name, or delete that branch.".into(),
            Self::InWorktree { origin, .. } => {
                format!("Work here as it is, or start another from {}.", origin.display())
            }
            Self::NoSuchFolder(_) => {
                "It is empty, ignored or absent from the base. Start from a folder above it.".into()
            }
            Self::NoSuchWorktree(_) => "`drover worktree list` shows them.".into(),
            Self::Missing { name, .. } => format!(
                "What was committed is still on the branch {}. `drover worktree remove {name}` \
                 clears up the rest.",
                name.branch()
            ),
            Self::NoOrigin { .. } => "Move that checkout back to where it was.".into(),
            Self::Busy(_) => "Wait for it, or stop it. `drover agent list` shows who works.".into(),
            Self::Unapplied { name, .. } => {
                format!("Keep it with `drover worktree apply {name}`, or drop it with --force.")
            }
            Self::Conflicts { name, .. } => format!(
                "Settle these files on either side and apply again; or commit on both sides and \
                 `git merge {}`.",
                name.branch()
            ),
            Self::HalfApplied { .. } => "Move them back by hand.".into(),
        })
    }

    /// Whether what was asked for is at fault.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::NotACheckout { .. }
                | Self::NoCommits(_)
                | Self::NoSuchCommit(_)
                | Self::BadName(_)
                | Self::NameTaken(_)
                | Self::BranchTaken(_)
                | Self::InWorktree { .. }
                | Self::NoSuchFolder(_)
                | Self::NoSuchWorktree(_)
        )
    }
}

fn listed(items: impl ExactSizeIterator<Item = impl std::fmt::Display>) -> String {
    const SHOWN: usize = 40;
    let more = (items.len() > SHOWN).then(|| format!("\n  and {} more", items.len() - SHOWN));
    items.take(SHOWN).map(|item| format!("\n  {item}")).chain(more).collect()
}

/// Adds the path to a system error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> crate::Result<T>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> crate::Result<T> {
        self.map_err(|cause| WorkspaceError::Io { path: path.to_owned(), cause: cause.into() })
    }
}
