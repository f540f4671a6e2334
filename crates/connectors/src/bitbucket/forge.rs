//! Bitbucket as a host of repositories.

use async_trait::async_trait;
use drover_config::GitCredential;
use drover_protocol::{PullRequest, Standing, Topic};

use super::wire::{Participant, actor};
use super::{Bitbucket, checks};
use crate::common::piecemeal::Conversation;
use crate::common::rest::Rest;
use crate::common::{address, diff};
use crate::{ChangedFile, CheckLog, Forge, Identity, Remark, ReviewThread, ServiceError};

const SERVER: &Identity = &Identity::Server;

#[async_trait]
impl Forge for Bitbucket {
    fn clone_url(&self, repo: &str) -> String {
        self.site.clone_url(repo)
    }

    fn repo_at(&self, url: &str) -> Option<String> {
        address::repo_at(&self.site.settings.git_url, url, "pull-requests")
    }

    async fn git_credential(&self, repo: &str) -> Result<Option<GitCredential>, ServiceError> {
        self.repository(repo, SERVER).map(|_| self.site.git_credential(repo))
    }

    async fn standing(&self, repo: &str, account: &str) -> Result<Standing, ServiceError> {
        let repository = self.repository(repo, SERVER)?;
        match repository.uuids(&[account]).await?.pop().flatten() {
            Some(uuid) => repository.standing(&uuid).await,
            None => Ok(Standing::Outsider),
        }
    }

    async fn pull_request(&self, topic: &Topic) -> Result<PullRequest, ServiceError> {
        let pull = self.pull(topic, SERVER)?;
        pull.repository.pull_request(&pull.item().await?).await
    }

    async fn pull_request_from(
        &self,
        repo: &str,
        branch: &str,
        identity: &Identity,
    ) -> Result<Option<PullRequest>, ServiceError> {
        let repository = self.repository(repo, identity)?;
        let Some(item) = repository.open_from(branch).await? else { return Ok(None) };
        repository.pull_request(&item).await.map(Some)
    }

    async fn changed_files(&self, topic: &Topic) -> Result<Vec<ChangedFile>, ServiceError> {
        let pull = self.pull(topic, SERVER)?;
        let (path, client) =
            (pull.repository.located(pull.number, "diff").await?, &pull.repository.client);
        let reply = client.succeed(&client.request(&path)).await?;
        Ok(diff::files(&String::from_utf8_lossy(&reply.body)))
    }

    async fn remarks(&self, topic: &Topic) -> Result<Vec<Remark>, ServiceError> {
        let verdict = |Participant { user, state, participated_on }| {
            let author = actor(user.as_ref());
            Some(Remark {
                id: author.id,
                author: author.name,
                body: String::new(),
                review_state: Some(state?),
                tag: None,
                at: participated_on?,
            })
        };
        let pull = self.pull(topic, SERVER)?;
        let mut remarks = self.account().await?.remarks(&pull.posts().await?);
        let participants = pull.item().await?.participants;
        remarks.extend(participants.into_iter().filter_map(verdict));
        remarks.sort_by_key(|remark| remark.at);
        Ok(remarks)
    }

    async fn review_threads(&self, topic: &Topic) -> Result<Vec<ReviewThread>, ServiceError> {
        let posts = self.pull(topic, SERVER)?.posts().await?;
        Ok(self.account().await?.threads(&posts))
    }

    async fn check_logs(&self, repo: &str, commit: &str) -> Result<Vec<CheckLog>, ServiceError> {
        checks::logs(&self.repository(repo, SERVER)?.client, commit).await
    }
}
