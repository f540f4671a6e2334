//! Commits what an agent left, in its sandbox, so that one commit leads to all of its work.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::cloud::Result;
use crate::cloud::agent::Checkout;
use crate::git::{self, Git};
use crate::snapshot::Status;
use crate::{WorkspaceError, changes};

/// Stages every file. Returns the submodules that have changes of their own.
pub(crate) async fn stage(git: &Git, checkout: &Checkout) -> Result<Vec<PathBuf>> {
    stage_from(git, checkout, Status::read(git).await?).await
}

/// Whether the checkout is just as it began, or as it was last pushed.
pub(super) fn is_untouched(checkout: &Checkout, status: &Status) -> bool {
    let saved = match &checkout.pushed {
        Some(pushed) => (pushed.branch == checkout.branch).then_some(&pushed.local),
        None => checkout.base.as_ref().filter(|base| **base == checkout.files),
    };
    status.is_clean() && status.branch == checkout.branch && saved == Some(&status.commit)
}

pub(super) async fn stage_from(
    git: &Git,
    checkout: &Checkout,
    Status { tracked, untracked, nested, .. }: Status,
) -> Result<Vec<PathBuf>> {
    let is_untracked = |path: &PathBuf| path.as_os_str().as_bytes().ends_with(b"/");
    let (mut repositories, mut submodules): (Vec<_>, Vec<_>) =
        nested.into_iter().partition(is_untracked);
    repositories.extend(stray_links(git, checkout).await?);
    submodules.retain(|path| !repositories.contains(path));
    if !(tracked.is_empty() && untracked.is_empty() && submodules.is_empty()) {
        let left_out =
            |path: &PathBuf| [b":(exclude,literal)", path.as_os_str().as_bytes(), b"\0"].concat();
        let paths: Vec<_> =
            b".\0".iter().copied().chain(repositories.iter().flat_map(left_out)).collect();
        git.feed(&["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"], &paths)
            .await?;
    }
    // Git would commit a mere link to a repository that the agent made, and so lose its files.
    while let Some(repository) = repositories.pop() {
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let mut files = Vec::new();
        for name in git::fields(&git.at(&repository).run(&list).await?) {
            let list = if name.ends_with(b"/") { &mut repositories } else { &mut files };
            list.push(repository.join(git::path(name)));
        }
        let link = git::path_list([&repository.components().collect()]);
        git.feed(&["update-index", "--force-remove", "-z", "--stdin"], &link).await?;
        let add = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
        git.feed(&add, &git::path_list(&files)).await?;
    }
    Ok(submodules)
}

/// Repositories that the agent added to the index, and that `.gitmodules` does not name.
async fn stray_links(git: &Git, checkout: &Checkout) -> Result<Vec<PathBuf>> {
    let mut links = changes::staged_since(git, &checkout.files).await?;
    links.retain(|change| change.old.is_none() && change.is_submodule());
    if links.is_empty() {
        return Ok(Vec::new());
    }
    let declared = ["config", "--file=.gitmodules", "-z", "--get-regexp", r"\.path$"];
    let declared = answer(git.run(&declared).await)?.unwrap_or_default();
    let is_declared = |path: &PathBuf| declared.contains(&format!("\n{}\0", path.display()));
    Ok(links.into_iter().map(|change| change.path).filter(|path| !is_declared(path)).collect())
}

/// Returns the commit to push, which descends from all that was pushed before.
pub(super) async fn commit_all(
    git: &Git,
    checkout: &Checkout,
    message: &str,
) -> Result<Option<String>> {
    let is_merging = resolve(git, "MERGE_HEAD").await?.is_some();
    if is_merging || !holds(git, &["diff", "--cached", "--quiet"]).await? {
        let options = ["--quiet", "--no-gpg-sign", "--allow-empty-message", "--cleanup=whitespace"];
        git.feed(&[&["commit", "--file=-"], &options[..]].concat(), message.as_bytes()).await?;
    }
    let branch = format!("refs/heads/{}", checkout.branch);
    let (head, own) = (resolve(git, "HEAD").await?, resolve(git, &branch).await?);
    let mut tip = match (&head, &own) {
        (Some(head), Some(own)) if head != own => join(git, checkout, head, own).await?,
        (Some(only), _) | (None, Some(only)) => only.clone(),
        (None, None) => return Ok(None),
    };
    let earlier = checkout.pushed.as_ref().map(|pushed| &pushed.local);
    let shared = checkout.base.as_ref().filter(|_| checkout.spare_branch.is_some());
    if let Some(earlier) = earlier.or(shared)
        && !is_ancestor(git, earlier, &tip).await?
    {
        // The agent amended or dropped commits that others may have.
        let tree = format!("{tip}^{{tree}}");
        tip = merge(git, &tree, [earlier, &tip], "Replace what was pushed before").await?;
    }
    if own.as_ref() != Some(&tip) {
        git.run(&["update-ref", &branch, &tip]).await?;
    }
    Ok(Some(tip))
}

/// For an agent that has left its branch, which is at `own`.
async fn join(git: &Git, checkout: &Checkout, head: &str, own: &str) -> Result<String> {
    let beyond = async |commit, other| -> Result<bool> {
        let args = ["rev-list", "-1", commit, "--not", "--remotes", other];
        let base = checkout.base.as_deref();
        Ok(!git.run(&[&args[..], base.as_slice()].concat()).await?.is_empty())
    };
    if !beyond(head, own).await? {
        return Ok(own.to_owned());
    }
    if !beyond(own, head).await? {
        return Ok(head.to_owned());
    }
    // Where the two conflict, the files stay as the agent left them, and history has the rest.
    let merged = git.run(&["merge-tree", "--write-tree", "--no-messages", own, head]).await;
    let tree = answer(merged)?.unwrap_or(format!("{head}^{{tree}}"));
    merge(git, &tree, [own, head], "Merge the work that was done on another branch").await
}

/// A warning for each branch whose commits `tip` lacks.
pub(super) async fn left_behind(git: &Git, tip: &str, checkout: &Checkout) -> Result<Vec<String>> {
    let base = checkout.base.as_deref();
    let args = ["log", "--format=%S", "--branches", "--not", "--remotes", tip];
    let listing = git::line(&git.run(&[&args[..], base.as_slice(), &["--"]].concat()).await?);
    let mut names: Vec<_> = listing.lines().collect();
    names.sort_unstable();
    names.dedup();
    let warning = |name| format!("The agent's branch {name} stays in the workspace.");
    Ok(names.into_iter().map(warning).collect())
}

async fn merge(git: &Git, tree: &str, [one, other]: [&str; 2], message: &str) -> Result<String> {
    let args = ["commit-tree", "--no-gpg-sign", "-p", one, "-p", other, "-m", message, tree];
    Ok(git::line(&git.run(&args).await?))
}

pub(super) async fn is_ancestor(git: &Git, earlier: &str, later: &str) -> Result<bool> {
    holds(git, &["merge-base", "--is-ancestor", earlier, later]).await
}

pub(crate) async fn resolve(git: &Git, name: &str) -> Result<Option<String>> {
    answer(git.run(&["rev-parse", "--verify", "--quiet", name]).await)
}

async fn holds(git: &Git, args: &[&str]) -> Result<bool> {
    Ok(answer(git.run(args).await)?.is_some())
}

/// For commands that say no by failing.
fn answer(output: crate::Result<Vec<u8>>) -> Result<Option<String>> {
    match output {
        Ok(output) => Ok(Some(git::line(&output))),
        Err(WorkspaceError::Git { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
