//! Stores the files of a checkout as a git tree, leaving its index and branch alone.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use crate::git::{self, Git};
use crate::{Result, changes};

/// What differs from `HEAD`, without ignored files.
#[derive(Default)]
pub(crate) struct Status {
    pub tracked: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
    /// Changed submodules and other repositories. A tree cannot hold their files.
    pub nested: Vec<PathBuf>,
    /// The commit and the branch at which `HEAD` is. Git puts a word in brackets for none.
    pub commit: String,
    pub branch: String,
}

impl Status {
    pub(crate) async fn read(git: &Git) -> Result<Self> {
        let options = ["--untracked-files=all", "--no-renames", "--ignore-submodules=none"];
        let command = ["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind"];
        let output = git.run(&[&command[..], &options[..]].concat()).await?;
        let mut status = Self::default();
        for entry in git::fields(&output) {
            if let Some(commit) = entry.strip_prefix(b"# branch.oid ") {
                status.commit = git::line(commit);
            } else if let Some(branch) = entry.strip_prefix(b"# branch.head ") {
                status.branch = git::line(branch);
            }
            let count = match entry[0] {
                b'?' => 2,
                b'1' => 9,
                b'u' => 11,
                _ => continue,
            };
            let words: Vec<_> = entry.splitn(count, |byte| *byte == b' ').collect();
            let (list, path) = match words[..] {
                [_, path] if path.ends_with(b"/") => (&mut status.nested, path),
                [_, path] => (&mut status.untracked, path),
                [_, _, [b'S', ..], .., path] => (&mut status.nested, path),
                [.., path] => (&mut status.tracked, path),
                [] => continue,
            };
            list.push(git::path(path));
        }
        Ok(status)
    }

    /// Adds what was committed since `start`. A commit can hold a policy file that the sandbox
    /// kept the agent from writing, and the index can hide that, so the disk has the last word.
    pub(crate) async fn distrust_commits(&mut self, git: &Git, start: &str) -> Result<()> {
        let sparse =
            git.run(&["config", "--bool", "--default=false", "core.sparseCheckout"]).await?;
        let is_sparse = git::line(&sparse) == "true";
        for change in changes::between(git, start, "HEAD").await? {
            let is_left_out = is_sparse && file_at(git.root(), &change.path).is_none();
            if !change.is_submodule() && !is_left_out {
                self.tracked.push(change.path);
            }
        }
        Ok(())
    }

    pub(crate) fn is_clean(&self) -> bool {
        self.files().chain(&self.nested).next().is_none()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> + Clone {
        self.tracked.iter().chain(&self.untracked)
    }
}

/// The id of a tree that is `base`, but with `paths` as they are on disk.
pub(crate) async fn write<'a>(
    git: &Git,
    base: &str,
    paths: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<String> {
    let (present, absent): (Vec<_>, Vec<_>) =
        paths.into_iter().partition(|path| file_at(git.root(), path).is_some());
    git.on_spare_index(&["read-tree", base], b"").await?;
    for (action, paths) in [("--force-remove", absent), ("--add", present)] {
        if !paths.is_empty() {
            let args = ["update-index", action, "--replace", "-z", "--stdin"];
            git.on_spare_index(&args, &git::path_list(paths)).await?;
        }
    }
    Ok(git::line(&git.on_spare_index(&["write-tree"], b"").await?))
}

/// The file or link at `path`, if only real folders lead to it.
pub(crate) fn file_at(root: &Path, path: &Path) -> Option<Metadata> {
    let metadata = |path: &Path| root.join(path).symlink_metadata().ok();
    let is_folder = |folder| metadata(folder).is_some_and(|it| it.is_dir());
    let is_reached = path.ancestors().skip(1).all(is_folder);
    metadata(path).filter(|it| is_reached && (it.is_file() || it.is_symlink()))
}
