//! Finds the commits of an agent's first run again, so that it cannot push itself other rules.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::agent::{AgentFolder, Checkout};
use super::machine::Machine;
use super::remote::{Commit, Repo};
use super::results::{git_in, take_commits};
use super::{CloudError, Result, Workspaces};

impl Workspaces {
    pub(super) async fn policies(
        &self,
        folder: &AgentFolder,
        machine: &Machine,
        checkouts: &[Checkout],
    ) -> Result<Vec<Arc<Commit>>> {
        let found = try_join_all(checkouts.iter().map(|it| self.policy_of(folder, it))).await?;
        let mut policies = Vec::new();
        for (checkout, found) in checkouts.iter().zip(found) {
            policies.push(match found {
                Some(policy) => policy,
                None => Box::pin(self.lost_policy(folder, machine, checkout)).await?,
            });
        }
        Ok(policies)
    }

    /// None if the remote's history has been rewritten, and the mirror is newer than that.
    async fn policy_of(
        &self,
        folder: &AgentFolder,
        checkout: &Checkout,
    ) -> Result<Option<Arc<Commit>>> {
        let found = match self.mirror_of(checkout)? {
            Some(mirror) => self.commit_of(&mirror, &checkout.policy, None).await,
            None => self.0.commits.get(&folder.transfer(), &checkout.policy).await,
        };
        match found {
            Err(CloudError::NoSuchRef { .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn lost_policy(
        &self,
        folder: &AgentFolder,
        machine: &Machine,
        checkout: &Checkout,
    ) -> Result<Arc<Commit>> {
        // An agent's rules must not depend on which worker has it.
        if self.cluster().is_some()
            && let Ok(repo) = recover(folder, machine, checkout).await
        {
            return self.0.commits.get(&repo, &checkout.policy).await;
        }
        let url = checkout.url.clone().unwrap_or_default();
        let mirror = self.mirror(self.address(&url)?)?;
        let refs = mirror.refs().await?;
        let trunk = refs.default_branch.as_ref().and_then(|name| refs.branch(name));
        let gone = || CloudError::NoSuchRef { url, name: checkout.policy.clone() };
        self.commit_of(&mirror, trunk.ok_or_else(gone)?, None).await
    }
}

/// From the workspace's own history. The host checks each object against its id, so an agent can
/// withhold the commit, and cannot change it.
async fn recover(folder: &AgentFolder, machine: &Machine, checkout: &Checkout) -> Result<Repo> {
    let repo = Repo::at(folder.path().join(format!("policy-{}.git", checkout.policy)));
    repo.create()?;
    if repo.commit(&checkout.policy).await?.is_none() {
        let git = git_in(machine, checkout).await?;
        let taken = take_commits(&repo, &git, &[&checkout.policy], &[]).await;
        git.end().await;
        taken?;
    }
    let found = repo.commit(&checkout.policy).await?;
    found.map(|_| repo).ok_or_else(|| CloudError::MissingBase(checkout.policy.clone()))
}
