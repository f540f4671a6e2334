//! GitLab as a host of repositories.

use async_trait::async_trait;
use drover_config::GitCredential;
use drover_protocol::{PullRequest, Standing, Topic};

use super::conversation::id_of;
use super::wire::{File, Item};
use super::{GitLab, checks, complete};
use crate::common::address::{encode, is_nested_repo, number, path_below};
use crate::common::piecemeal::Conversation;
use crate::common::rest::Rest;
use crate::common::token::Client;
use crate::{ChangedFile, CheckLog, Forge, Identity, Remark, ReviewThread, ServiceError};

#[async_trait]
impl Forge for GitLab {
    /// Without the suffix, GitLab answers with a redirect.
    fn clone_url(&self, repo: &str) -> String {
        format!("{}.git", self.site.clone_url(repo))
    }

    fn repo_at(&self, url: &str) -> Option<String> {
        let path = path_below(&self.site.settings.git_url, url)?;
        let repo = match path.split_once("/-/") {
            Some((repo, page)) => page.starts_with("merge_requests/").then_some(repo)?,
            None => &path,
        };
        let repo = repo.strip_suffix(".git").unwrap_or(repo);
        is_nested_repo(repo).then(|| repo.to_owned())
    }

    async fn git_credential(&self, repo: &str) -> Result<Option<GitCredential>, ServiceError> {
        self.project(repo).map(|_| self.site.git_credential(repo))
    }

    async fn standing(&self, repo: &str, account: &str) -> Result<Standing, ServiceError> {
        let Some(id) = id_of(&self.site.client(""), account).await? else {
            return Ok(Standing::Outsider);
        };
        complete::standing(self, &self.project(repo)?, &id.to_string()).await
    }

    async fn pull_request(&self, topic: &Topic) -> Result<PullRequest, ServiceError> {
        let item = self.merge_request(topic, &Identity::Server)?.item().await?;
        let headless = || ServiceError::rejected(format!("GitLab gave {topic} no head"));
        item.pull_request().ok_or_else(headless)
    }

    async fn pull_request_from(
        &self,
        repo: &str,
        branch: &str,
        identity: &Identity,
    ) -> Result<Option<PullRequest>, ServiceError> {
        let item = open_from(&self.project(repo)?.acting_as(identity), branch).await?;
        Ok(item.and_then(|item| item.pull_request()))
    }

    async fn changed_files(&self, topic: &Topic) -> Result<Vec<ChangedFile>, ServiceError> {
        let changed = |File { old_path, new_path, diff }| ChangedFile {
            previous_path: Some(old_path).filter(|old| *old != new_path),
            path: new_path,
            patch: diff
                .filter(|it| it.starts_with("@@"))
                .map(|it| it.trim_end_matches('\n').into()),
        };
        let files = files(&self.project(&topic.place)?, number(&topic.id)?).await?;
        Ok(files.into_iter().map(changed).collect())
    }

    async fn remarks(&self, topic: &Topic) -> Result<Vec<Remark>, ServiceError> {
        let (posts, verdicts) = self.merge_request(topic, &Identity::Server)?.said().await?;
        let mut remarks = self.account().await?.remarks(&posts);
        remarks.extend(verdicts);
        remarks.sort_by_key(|remark| remark.at);
        Ok(remarks)
    }

    async fn review_threads(&self, topic: &Topic) -> Result<Vec<ReviewThread>, ServiceError> {
        let posts = self.merge_request(topic, &Identity::Server)?.posts().await?;
        Ok(self.account().await?.threads(&posts))
    }

    async fn check_logs(&self, repo: &str, commit: &str) -> Result<Vec<CheckLog>, ServiceError> {
        checks::logs(&self.project(repo)?, &self.site.clone_url(repo), commit).await
    }
}

pub(super) async fn open_from(
    project: &Client<'_>,
    branch: &str,
) -> Result<Option<Item>, ServiceError> {
    Ok(from(project, branch, "opened").await?.into_iter().next())
}

/// Without those from a fork's branch of the same name.
pub(super) async fn from(
    project: &Client<'_>,
    branch: &str,
    state: &str,
) -> Result<Vec<Item>, ServiceError> {
    let path = format!("/merge_requests?state={state}&source_branch={}", encode(branch));
    let mut items: Vec<Item> = project.list(&path).await?;
    items.retain(|item| item.source_branch == branch && !item.is_from_fork());
    Ok(items)
}

pub(super) async fn files(project: &Client<'_>, number: u64) -> Result<Vec<File>, ServiceError> {
    // Some editions fail on longer pages of this list.
    project.list(&format!("/merge_requests/{number}/diffs?per_page=25")).await
}
