//! GitHub as a host of repositories.

use async_trait::async_trait;
use drover_config::GitCredential;
use drover_protocol::{PullRequest, Standing, Topic, TopicKind};

use super::effects::conversation;
use super::wire::{File, Item, Post, login};
use super::{Account, GitHub, checks, pulls};
use crate::common::address::{self, number};
use crate::common::api::optional;
use crate::common::rest::Rest;
use crate::{ChangedFile, CheckLog, Forge, Identity, Remark, ReviewThread, ServiceError};

#[async_trait]
impl Forge for GitHub {
    fn clone_url(&self, repo: &str) -> String {
        format!("{}/{repo}", self.settings().git_url)
    }

    fn repo_at(&self, url: &str) -> Option<String> {
        address::repo_at(&self.settings().git_url, url, "pull")
    }

    async fn git_credential(&self, repo: &str) -> Result<Option<GitCredential>, ServiceError> {
        self.client_in(repo)?;
        let Some(app) = &self.app else {
            return Ok(self.config.git_credential(&self.clone_url(repo)));
        };
        // Where the App is not installed, a public repository can still be read.
        let token = app.token(&self.api, repo, None).await?;
        Ok(token.map(|token| GitCredential { username: "x-access-token".into(), token }))
    }

    async fn standing(&self, repo: &str, account: &str) -> Result<Standing, ServiceError> {
        self.permission(repo, account).await
    }

    async fn pull_request(&self, topic: &Topic) -> Result<PullRequest, ServiceError> {
        let path = format!("/pulls/{}", number(&topic.id)?);
        let item: Item = self.client_in(&topic.place)?.get(&path).await?;
        let headless = || ServiceError::rejected(format!("GitHub gave {topic} no head"));
        item.pull_request(&topic.place).ok_or_else(headless)
    }

    async fn pull_request_from(
        &self,
        repo: &str,
        branch: &str,
        identity: &Identity,
    ) -> Result<Option<PullRequest>, ServiceError> {
        let item = pulls::open_from(&self.client_in(repo)?.acting_as(identity), branch).await?;
        Ok(item.and_then(|item| item.pull_request(repo)))
    }

    async fn changed_files(&self, topic: &Topic) -> Result<Vec<ChangedFile>, ServiceError> {
        let path = format!("/pulls/{}/files", number(&topic.id)?);
        let files: Vec<File> = self.client_in(&topic.place)?.list(&path).await?;
        let changed = |File { filename, previous_filename, patch }| ChangedFile {
            path: filename,
            previous_path: previous_filename,
            patch,
        };
        Ok(files.into_iter().map(changed).collect())
    }

    async fn remarks(&self, topic: &Topic) -> Result<Vec<Remark>, ServiceError> {
        let (client, account) = (self.client_in(&topic.place)?, self.account().await?);
        let conversation = conversation(&client, topic)?;
        let mut posts = conversation.comments().await?;
        if topic.kind == TopicKind::PullRequest {
            let says_something = |review: &Post| {
                review.body.as_ref().is_some_and(|body| !body.is_empty())
                    || review.state().as_deref() != Some("commented")
            };
            posts.extend(conversation.reviews().await?.into_iter().filter(says_something));
        }
        posts.sort_by_key(Post::at);
        Ok(posts.iter().map(|post| remark(post, account)).collect())
    }

    async fn review_threads(&self, topic: &Topic) -> Result<Vec<ReviewThread>, ServiceError> {
        let (client, account) = (self.client_in(&topic.place)?, self.account().await?);
        let conversation = conversation(&client, topic)?;
        let comments = conversation.review_comments().await?;
        if comments.is_empty() {
            return Ok(Vec::new());
        }
        let states = optional(conversation.thread_states().await)?.unwrap_or_default();
        let thread = |first: &Post| {
            let within = comments.iter().filter(|comment| comment.thread() == first.id);
            ReviewThread {
                id: first.id.to_string(),
                path: first.path.clone(),
                line: first.line,
                is_resolved: states.get(&first.id).is_some_and(|state| state.is_resolved),
                fingerprint: first
                    .body()
                    .fingerprint
                    .filter(|_| account.may_be(login(first.user.as_ref()))),
                remarks: within.map(|comment| remark(comment, account)).collect(),
            }
        };
        Ok(comments.iter().filter(|comment| comment.in_reply_to_id.is_none()).map(thread).collect())
    }

    async fn check_logs(&self, repo: &str, commit: &str) -> Result<Vec<CheckLog>, ServiceError> {
        checks::logs(&self.client_in(repo)?, commit).await
    }
}

fn remark(post: &Post, account: Account<'_>) -> Remark {
    let (author, body) = (login(post.user.as_ref()), post.body());
    Remark {
        id: post.id.to_string(),
        author: author.to_owned(),
        body: body.text.to_owned(),
        review_state: post.state(),
        tag: body.tag.filter(|_| account.may_be(author)).map(str::to_owned),
        at: post.at(),
    }
}
