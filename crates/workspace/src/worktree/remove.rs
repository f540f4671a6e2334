//! Removes worktrees, without losing work unless told to.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};

use super::{Worktree, Worktrees, beside};
use crate::error::At;
use crate::{Checkout, Result, WorkspaceError, files, git};

/// What became of the branch.
pub enum Removed {
    /// It held nothing that is not also elsewhere.
    WithBranch,
    /// Its commits were dropped by force. This was the last.
    WithCommits(String),
    /// It has commits of its own, or is checked out elsewhere.
    KeepingBranch,
}

impl Worktrees {
    /// `checkout` is any of the same repository.
    pub async fn remove(
        &self,
        checkout: &Checkout,
        worktree: &Worktree,
        force: bool,
    ) -> Result<Removed> {
        let _alone = worktree.lock(File::try_lock).await?;
        let mut applied = worktree.applied.clone();
        if !force && worktree.path.exists() {
            applied = Some(self.require_applied(worktree).await?);
        }
        let checkout = &match checkout.root == worktree.path {
            true => Checkout { root: checkout.common_dir.clone(), ..checkout.clone() },
            false => checkout.clone(),
        };
        let tip = checkout.commit(&format!("refs/heads/{}", worktree.name.branch())).await?;
        let own_commits = match tip {
            Some(tip) if tip != worktree.base => {
                let is_applied = match &applied {
                    Some(tree) => holds_commits(checkout, tree, &worktree.base, &tip).await?,
                    None => false,
                };
                let is_merged = checkout.git(["merge-base", "--is-ancestor", &tip, "HEAD"]).await;
                (!is_applied && is_merged.is_err()).then_some(tip)
            }
            _ => None,
        };
        let keep_branch = own_commits.is_some() && !force;
        Ok(match (delete(checkout, worktree, keep_branch).await?, own_commits) {
            (false, _) => Removed::KeepingBranch,
            (true, Some(tip)) => Removed::WithCommits(tip),
            (true, None) => Removed::WithBranch,
        })
    }

    /// For a worktree in which no agent has worked yet.
    pub async fn discard(&self, checkout: &Checkout, worktree: &Worktree) -> Result<()> {
        delete(checkout, worktree, false).await.map(drop)
    }

    /// Asks the origin's files, as what was applied may have been thrown away since. Returns the
    /// worktree's tree.
    async fn require_applied(&self, worktree: &Worktree) -> Result<String> {
        let (git, plan, present) = self.plan(worktree).await?;
        git.end().await;
        let steps = plan.steps.into_iter().map(|step| step.path);
        let conflicts = plan.conflicts.into_iter().map(|conflict| conflict.path);
        let mut paths: Vec<_> = steps.chain(conflicts).chain(present.nested).collect();
        paths.sort();
        paths.dedup();
        if paths.is_empty() {
            return Ok(present.tree);
        }
        Err(WorkspaceError::Unapplied { name: worktree.name.clone(), paths })
    }
}

/// Whether `tree` has each file that was changed from `base` to `tip` as it is in `tip`.
async fn holds_commits(checkout: &Checkout, tree: &str, base: &str, tip: &str) -> Result<bool> {
    let changed =
        async |old| checkout.git(["diff-tree", "-r", "-z", "--name-only", old, tip]).await;
    let (committed, unlike) = (changed(base).await?, changed(tree).await?);
    let unlike: HashSet<_> = git::fields(&unlike).collect();
    Ok(!git::fields(&committed).any(|path| unlike.contains(path)))
}

/// Whether the branch is gone too. The record goes last, so that a failure can be tried again.
async fn delete(checkout: &Checkout, worktree: &Worktree, keep_branch: bool) -> Result<bool> {
    let Worktree { path, name, .. } = worktree;
    for folder in [path, &worktree.caches()] {
        files::remove(folder).at(folder)?;
    }
    // With the folder gone, git looks at none of its files. It fails if it has already pruned it.
    let forget = ["worktree", "remove", "--force", "--force", "--"].map(OsStr::new);
    let _ = checkout.git(forget.into_iter().chain([path.as_os_str()])).await;
    for which in ["start", "applied", "earlier"] {
        checkout.git(["update-ref", "--no-deref", "-d", &worktree.anchor(which)]).await?;
    }
    if !keep_branch {
        let _ = checkout.git(["branch", "--delete", "--force", &name.branch()]).await;
    }
    let record = beside(path, "json");
    fs::remove_file(&record).at(&record)?;
    let _ = fs::remove_file(beside(path, "lock"));
    Ok(checkout.commit(&format!("refs/heads/{}", name.branch())).await?.is_none())
}
