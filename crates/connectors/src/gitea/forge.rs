//! Gitea as a host of repositories.

use async_trait::async_trait;
use drover_config::GitCredential;
use drover_protocol::{PullRequest, Standing, Topic, TopicKind};

use super::Gitea;
use super::threads::Thread;
use super::wire::{Post, login};
use crate::common::address::{self, number};
use crate::common::diff;
use crate::common::rest::Rest;
use crate::{ChangedFile, CheckLog, Forge, Identity, Remark, ReviewThread, ServiceError};

#[async_trait]
impl Forge for Gitea {
    fn clone_url(&self, repo: &str) -> String {
        self.site.clone_url(repo)
    }

    fn repo_at(&self, url: &str) -> Option<String> {
        address::repo_at(&self.site.settings.git_url, url, "pulls")
    }

    async fn git_credential(&self, repo: &str) -> Result<Option<GitCredential>, ServiceError> {
        Ok(self.site.git_credential(repo))
    }

    async fn standing(&self, repo: &str, account: &str) -> Result<Standing, ServiceError> {
        self.own_repo(repo)?.standing(account).await
    }

    async fn pull_request(&self, topic: &Topic) -> Result<PullRequest, ServiceError> {
        let item = self.own_repo(&topic.place)?.pull(number(&topic.id)?).await?;
        let headless = || ServiceError::rejected(format!("Gitea gave {topic} no head"));
        item.pull_request(&topic.place).ok_or_else(headless)
    }

    async fn pull_request_from(
        &self,
        repo: &str,
        branch: &str,
        identity: &Identity,
    ) -> Result<Option<PullRequest>, ServiceError> {
        let item = self.repo(repo, identity)?.open_from(branch).await?;
        Ok(item.and_then(|item| item.pull_request(repo)))
    }

    async fn changed_files(&self, topic: &Topic) -> Result<Vec<ChangedFile>, ServiceError> {
        let client = self.own_repo(&topic.place)?.client;
        let request = client.request(&format!("/pulls/{}.diff", number(&topic.id)?));
        Ok(diff::files(&String::from_utf8_lossy(&client.succeed(&request).await?.body)))
    }

    async fn remarks(&self, topic: &Topic) -> Result<Vec<Remark>, ServiceError> {
        let (repo, account) = (self.own_repo(&topic.place)?, self.login().await?);
        let mut posts = repo.comments(number(&topic.id)?).await?;
        if topic.kind == TopicKind::PullRequest {
            let says_something = |it: &Post| {
                it.verdict().is_some_and(|state| state != "commented" || !it.body.is_empty())
            };
            posts
                .extend(repo.reviews(number(&topic.id)?).await?.into_iter().filter(says_something));
        }
        let mut remarks: Vec<_> = posts.iter().map(|post| remark(post, account)).collect();
        remarks.sort_by_key(|remark| remark.at);
        Ok(remarks)
    }

    async fn review_threads(&self, topic: &Topic) -> Result<Vec<ReviewThread>, ServiceError> {
        let (repo, account) = (self.own_repo(&topic.place)?, self.login().await?);
        let shown = |thread: &Thread| ReviewThread {
            id: thread.first.id.to_string(),
            path: thread.first.path.clone(),
            line: thread.line(),
            is_resolved: thread.is_resolved(account),
            fingerprint: thread.first.body().fingerprint.filter(|_| thread.first.is_by(account)),
            remarks: thread.comments().map(|comment| remark(comment, account)).collect(),
        };
        Ok(repo.threads(number(&topic.id)?).await?.iter().map(shown).collect())
    }

    async fn check_logs(&self, repo: &str, commit: &str) -> Result<Vec<CheckLog>, ServiceError> {
        self.own_repo(repo)?.logs(commit).await
    }
}

fn remark(post: &Post, account: &str) -> Remark {
    let state = post.verdict().map(|state| if post.dismissed { "dismissed" } else { state });
    Remark {
        id: post.id.to_string(),
        author: login(&post.user).to_owned(),
        body: post.body().text.to_owned(),
        review_state: state.map(str::to_owned),
        tag: post.body().tag.filter(|_| post.is_by(account)).map(str::to_owned),
        at: post.created_at,
    }
}
