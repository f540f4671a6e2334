//! Gets an agent's work out: commits in its sandbox, checks on the host, and pushes from there.

mod commit;
mod outbox;

use std::path::Path;
use std::sync::Arc;

use drover_protocol::Branch;
use futures_util::future::BoxFuture;

pub(super) use self::commit::{resolve, stage};
pub(super) use self::outbox::{MAX_PACK_BYTES, Outbox, Review, revisions, store_lfs, take_commits};
use super::agent::{AgentFolder, Checkout, Pushed};
use super::environment::send_objects;
use super::error::tells_of_outage;
use super::machine::Machine;
use super::redact::Redactor;
use super::remote::{Mirror, clear_leftovers, last_words};
use super::workspace::identity;
use super::{CloudError, Result, Workspace, artifacts, blocking, lock};
use crate::error::At;
use crate::files::Folder;
use crate::git::Git;
use crate::snapshot::Status;

/// Is told of a commit that is about to be pushed. An error keeps it from being pushed.
pub type BeforePush =
    dyn Fn(String) -> BoxFuture<'static, std::result::Result<(), String>> + Send + Sync;

#[derive(Clone, Copy, Default)]
pub struct Save<'a> {
    /// For the commit of what the agent left.
    pub message: &'a str,
    /// A name and an email address. The server is the committer, and by default the author.
    pub author: Option<(&'a str, &'a str)>,
    /// Values that must not leave.
    pub secrets: &'a [String],
    /// Without it the artifacts are kept, and the checkouts stay as they are.
    pub push: bool,
    /// The one repository to push, by its URL. Absent: all.
    pub only: Option<&'a str>,
    pub before_push: Option<&'a BeforePush>,
}

#[derive(Debug, Default)]
pub struct Saved {
    /// All that hold the agent's work, whether this save pushed them or an earlier one.
    pub branches: Vec<Branch>,
    pub warnings: Vec<String>,
    /// One repository's does not stop the others from being saved.
    pub errors: Vec<CloudError>,
}

impl Workspace {
    /// Keeps the artifacts, commits what is left and pushes. It clears git's locks, so no other git
    /// should be at work in the workspace.
    pub async fn save(&self, save: Save<'_>) -> Saved {
        let mut saved = Saved::default();
        let kept = self.keep_artifacts(save.secrets).await;
        saved.errors.extend(kept.map(|warning| saved.warnings.extend(warning)).err());
        let checkouts = lock(&self.record).checkouts.clone();
        for (index, mut checkout) in checkouts.into_iter().enumerate() {
            let is_meant = |url: &String| save.push && save.only.is_none_or(|only| only == url);
            let Some(url) = checkout.url.clone().filter(is_meant) else { continue };
            let outcome = self.save_checkout(&mut checkout, &save, &mut saved.warnings).await;
            saved.errors.extend(outcome.err().map(|error| match error {
                CloudError::Moved { .. } | CloudError::Push { .. } | CloudError::Store(_) => error,
                _ => {
                    let (url, branch) = (url.clone(), checkout.branch.clone());
                    let (said, is_outage) = (error.to_string(), error.is_outage());
                    CloudError::Push { url, branch, said, is_outage }
                }
            }));
            if let Some(Pushed { branch: name, remote: commit, .. }) = checkout.pushed.clone() {
                saved.branches.push(Branch { repo_url: url, name, commit, pr_url: None });
                let mut record = lock(&self.record);
                record.checkouts[index] = checkout;
                saved.errors.extend(self.folder.write(&record).err());
            }
        }
        saved
    }

    /// Whether the remote at `url` has a branch of this name. False if it cannot be asked.
    pub async fn has_branch(&self, url: &str, name: &str) -> bool {
        let mirror = self.workspaces.address(url).and_then(|it| self.workspaces.mirror(it));
        let Ok(mirror) = mirror else { return false };
        mirror.refs().await.is_ok_and(|refs| refs.branch(name).is_some())
    }

    async fn keep_artifacts(&self, secrets: &[String]) -> Result<Option<String>> {
        let from = self.machine.folder(artifacts::ARTIFACTS.as_ref()).ok();
        if from.is_none() && !self.folder.artifacts().exists() {
            return Ok(None);
        }
        let (folder, redactor) = (self.folder.clone(), Redactor::new(secrets)?);
        let _alone = self.alone_with_files().await;
        blocking(move || Ok(artifacts::keep(from, &folder, &redactor).at(&folder.artifacts())?))
            .await
    }

    /// To ask git takes a sandbox, and a look at every file.
    async fn is_as_checked_out(&self, checkout: &Checkout) -> bool {
        self.first_print.is_some()
            && checkout.pushed.is_none()
            && checkout.base.as_ref() == Some(&checkout.files)
            && self.machine.print().await.is_ok_and(|print| print == self.first_print)
    }

    async fn save_checkout(
        &self,
        checkout: &mut Checkout,
        save: &Save<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        if self.is_as_checked_out(checkout).await {
            return Ok(());
        }
        let server = self.workspaces.0.config.server();
        let (name, email) = save.author.unwrap_or((&server.commit_name, &server.commit_email));
        let [author @ .., _, _] = identity(name, email);
        let [_, _, committer @ ..] = identity(&server.commit_name, &server.commit_email);
        let mut git = git_in(&self.machine, checkout).await?;
        for (name, value) in author.into_iter().chain(committer) {
            git = git.with(&name, value);
        }
        let outcome = async {
            let status = Status::read(&git).await?;
            let merge_head = Path::new(&checkout.folder).join(".git/MERGE_HEAD");
            // Many runs only read, and finding that out the long way takes six more commands.
            if commit::is_untouched(checkout, &status)
                && self.machine.folder("".as_ref())?.file(&merge_head).is_err()
            {
                warnings.extend(commit::left_behind(&git, &status.commit, checkout).await?);
                return Ok(());
            }
            for submodule in commit::stage_from(&git, checkout, status).await? {
                let submodule = submodule.display();
                warnings.push(format!(
                    "The submodule {submodule} has changed. Its own files and commits are not \
                     pushed, and stay in the workspace."
                ));
            }
            let Some(tip) = commit::commit_all(&git, checkout, save.message).await? else {
                return Ok(());
            };
            warnings.extend(commit::left_behind(&git, &tip, checkout).await?);
            let is_saved = match (&checkout.pushed, &checkout.base) {
                (Some(pushed), _) => pushed.local == tip && pushed.branch == checkout.branch,
                (None, Some(base)) => commit::is_ancestor(&git, &tip, base).await?,
                (None, None) => false,
            };
            match self.workspaces.mirror_of(checkout)?.filter(|_| !is_saved) {
                Some(mirror) => self.push(&git, &mirror, checkout, tip, save).await,
                None => Ok(()),
            }
        };
        let outcome = outcome.await;
        git.end().await;
        outcome
    }

    async fn push(
        &self,
        git: &Git,
        mirror: &Mirror,
        checkout: &mut Checkout,
        local: String,
        save: &Save<'_>,
    ) -> Result<()> {
        let mut known = Vec::new();
        if let Some(base) = &checkout.base
            && mirror.obtain(base, None).await?
        {
            known.push(base.as_str());
        }
        let temp = self.folder.temp();
        let mut outbox = Outbox::fill(&temp, &[&mirror.repo], git, &[&local], &known).await?;
        known.push("--alternate-refs");
        // The secrets may have changed since, and what was pushed must not.
        if let Some(pushed) = &checkout.pushed
            && mirror.obtain(&pushed.remote, None).await?
        {
            known.push(&pushed.remote);
            outbox.redacted = pushed.redacted.clone();
        }
        let review = review(&self.machine, &self.folder, checkout, save.secrets)?;
        let remote = outbox.review(&local, &known, &review).await?;
        Box::pin(self.store_before_push()).await?;
        let lfs_server = checkout.lfs_server.as_ref().map(|url| self.workspaces.address(url));
        mirror.push_lfs(&outbox.repo, &outbox.lfs, lfs_server.transpose()?.as_ref()).await?;

        if let Some(announce) = save.before_push {
            announce(remote.clone()).await.map_err(CloudError::Invalid)?;
        }
        let wanted = checkout.branch.clone();
        let last_resort = format!("{wanted}-{remote:.8}");
        for branch in [Some(&wanted), checkout.spare_branch.as_ref(), Some(&last_resort)] {
            let Some(branch) = branch.cloned() else { continue };
            // Each time: what rejects a worker that was frozen may be its successor's commits.
            self.check_lease().await?;
            if push(mirror, &outbox, &remote, &branch).await? {
                let instead = branch.clone();
                checkout.pushed = Some(Pushed { branch, local, remote, redacted: outbox.redacted });
                if instead == wanted {
                    return Ok(());
                }
                // The work is safe whether or not this succeeds.
                let _ = show_branch(git, mirror, checkout).await;
                return Err(CloudError::Moved {
                    url: mirror.address.to_string(),
                    branch: wanted.clone(),
                    instead,
                });
            }
        }
        Err(CloudError::Invalid("the remote has other commits on that branch".into()))
    }
}

/// False if the remote's branch has commits that `commit` lacks.
async fn push(mirror: &Mirror, outbox: &Outbox, commit: &str, branch: &str) -> Result<bool> {
    let refspec = format!("{commit}:refs/heads/{branch}");
    let args = ["push", "--porcelain", "origin", &refspec];
    let output = mirror.remote(&outbox.repo, &args).await?.output().await?;
    let report = String::from_utf8_lossy(&output.stdout);
    let refusal =
        report.lines().find(|line| line.starts_with('!')).and_then(|it| it.split('\t').nth(2));
    match refusal {
        _ if output.status.success() => Ok(true),
        Some(refusal) if refusal.starts_with("[rejected]") => Ok(false),
        _ => {
            let said = format!("{} {}", refusal.unwrap_or_default(), last_words(&output.stderr));
            let (url, branch) = (mirror.address.to_string(), branch.to_owned());
            let is_outage = tells_of_outage(&said);
            Err(CloudError::Push { url, branch, said: said.trim().to_owned(), is_outage })
        }
    }
}

/// Updates the workspace's `origin/` branch, so that a follow-up can merge it.
async fn show_branch(git: &Git, mirror: &Mirror, checkout: &Checkout) -> Result<()> {
    let refs = mirror.refs().await?;
    let Some(theirs) = refs.branch(&checkout.branch) else { return Ok(()) };
    mirror.obtain(theirs, None).await?;
    send_objects(git, &mirror.repo, &[theirs], &Vec::from_iter(&checkout.base)).await?;
    git.run(&["update-ref", &format!("refs/remotes/origin/{}", checkout.branch), theirs]).await?;
    Ok(())
}

/// Git in a checkout in which nothing else runs, so that any lock is one that a kill left.
pub(super) async fn git_in(machine: &Machine, checkout: &Checkout) -> Result<Git> {
    let path = Path::new(&checkout.folder).join(".git");
    let git_folder = machine.folder(&path)?;
    blocking(move || Ok(clear_leftovers(git_folder).at(&path)?)).await?;
    Ok(machine.git().await?.at(checkout.folder.as_ref()))
}

pub(super) fn review(
    machine: &Machine,
    agent: &AgentFolder,
    checkout: &Checkout,
    secrets: &[String],
) -> Result<Review> {
    let mut stores = vec![machine.folder(&Path::new(&checkout.folder).join(".git"))?];
    stores.extend(Folder::open(agent.transfer().path()));
    Ok(Review { redactor: Redactor::new(secrets)?, lfs_stores: Arc::new(stores) })
}
