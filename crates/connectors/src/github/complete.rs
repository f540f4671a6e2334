//! What a delivery leaves out: who its actor is, and how its pull request stands now.

use std::sync::atomic::Ordering;

use drover_protocol::{Activity, Standing, TopicKind};
use serde::Deserialize;

use super::client::Client;
use super::read::ASSOCIATION;
use super::wire::{File, Item, Post};
use super::{GitHub, SERVICE, pulls};
use crate::common::address::encode;
use crate::common::api::{optional, status_in};
use crate::common::news::{add_pull_request, is, is_on_default_branch, pushed_range, topic};
use crate::common::rest::Rest;
use crate::{Needs, ServiceError};

impl GitHub {
    pub(super) async fn complete_activity(
        &self,
        activity: &mut Activity,
        needs: Needs,
    ) -> Result<(), ServiceError> {
        let Some(repo) = activity.place.as_ref().map(|place| place.id.clone()) else {
            return Ok(());
        };
        let client = self.client_in(&repo)?;
        self.judge_actor(&client, &repo, activity).await?;
        find_pull_request(&client, &repo, activity).await?;
        if needs.paths && activity.paths.is_none() && !activity.kinds.is_empty() {
            // Unlike the rest, this has no substitute: a guess would start or lose a run.
            let files = changed_files(&client, activity).await?.into_iter();
            let paths = files.flat_map(|file| [Some(file.filename), file.previous_filename]);
            activity.paths = Some(paths.flatten().collect());
        }
        Ok(())
    }

    async fn judge_actor(
        &self,
        client: &Client<'_>,
        repo: &str,
        activity: &mut Activity,
    ) -> Result<(), ServiceError> {
        let Some(mut actor) = activity.actor.clone() else { return Ok(()) };
        let account = self.account().await?;
        let is_known_as_ours = account.is(&actor.name);
        if is_known_as_ours && activity.tag.is_none() {
            activity.tag = tag_of_reply(client, activity).await?;
        }
        if !account.may_be(&actor.name) {
            activity.tag = None;
        }
        // A token's account is also a person, whose own words have no tag.
        if activity.tag.is_some() || (is_known_as_ours && client.is_app()) {
            actor.standing = Standing::Ourselves;
        } else if actor.standing == Standing::Unknown {
            let association = activity.facts.get(ASSOCIATION).map(String::as_str);
            actor.standing = self.access(repo, &actor.name, association).await?;
        }
        activity.actor = Some(actor);
        Ok(())
    }

    /// Members and collaborators may have read access alone, so their `association` is believed
    /// only of an API that has no route for permissions.
    async fn access(
        &self,
        repo: &str,
        login: &str,
        association: Option<&str>,
    ) -> Result<Standing, ServiceError> {
        let message = match self.permission(repo, login).await {
            Err(ServiceError::Rejected { message, .. }) => message,
            answer => return answer,
        };
        let status = status_in(&message);
        if status == Some(401) {
            return Err(ServiceError::unavailable(message));
        }
        tracing::warn!("{message}; going on without it");
        let lacks_route = status != Some(403) && !self.tells_permissions.load(Ordering::Relaxed);
        Ok(match association {
            Some("OWNER") => Standing::Member,
            Some("MEMBER" | "COLLABORATOR") if lacks_route => Standing::Member,
            Some("MEMBER" | "COLLABORATOR") => Standing::Unknown,
            _ => Standing::Outsider,
        })
    }

    pub(super) async fn permission(
        &self,
        repo: &str,
        login: &str,
    ) -> Result<Standing, ServiceError> {
        #[derive(Deserialize)]
        struct Access {
            permission: String,
        }
        let path = format!("/collaborators/{}/permission", encode(login));
        let Access { permission } = self.client_in(repo)?.get(&path).await?;
        self.tells_permissions.store(true, Ordering::Relaxed);
        let may_write = matches!(permission.as_str(), "admin" | "maintain" | "write");
        Ok(if may_write { Standing::Member } else { Standing::Outsider })
    }
}

/// GitHub wraps a reply in a review that has no body, and so no tag of its own.
async fn tag_of_reply(
    client: &Client<'_>,
    activity: &Activity,
) -> Result<Option<String>, ServiceError> {
    let is_empty_review = is(activity, "review_submitted") && activity.text.is_empty();
    let (true, Some(topic), Some(id)) = (is_empty_review, &activity.topic, &activity.message_id)
    else {
        return Ok(None);
    };
    let path = format!("/pulls/{}/reviews/{id}/comments", topic.id);
    let comments: Vec<Post> = optional(client.list(&path).await)?.unwrap_or_default();
    Ok(comments.iter().find_map(|comment| comment.body().tag).map(str::to_owned))
}

async fn find_pull_request(
    client: &Client<'_>,
    repo: &str,
    activity: &mut Activity,
) -> Result<(), ServiceError> {
    let item: Option<Item> = match (&activity.topic, &activity.branch) {
        _ if is_on_default_branch(activity) => {
            activity.topic = None;
            None
        }
        (Some(topic), _) if topic.kind == TopicKind::PullRequest => {
            let item = client.get(&format!("/pulls/{}", topic.id)).await;
            // Without the payload's copy, nothing would say whether it comes from a fork.
            if activity.pull_request.is_some() { optional(item)? } else { Some(item?) }
        }
        (None, Some(branch)) => optional(pulls::open_from(client, branch).await)?.flatten(),
        _ => None,
    };
    let Some((pull, item)) = item.and_then(|item| Some((item.pull_request(repo)?, item))) else {
        return Ok(());
    };
    let topic = topic(SERVICE.name, repo, TopicKind::PullRequest, pull.number);
    add_pull_request(activity, topic, pull, item.labels.into_iter().map(|it| it.name).collect());
    Ok(())
}

async fn changed_files(
    client: &Client<'_>,
    activity: &Activity,
) -> Result<Vec<File>, ServiceError> {
    #[derive(Deserialize)]
    struct Comparison {
        #[serde(default)]
        files: Vec<File>,
    }
    if let Some(pull) = &activity.pull_request {
        return client.list(&format!("/pulls/{}/files", pull.number)).await;
    }
    let Some((base, head)) = pushed_range(activity) else { return Ok(Vec::new()) };
    let path = format!("/compare/{}...{}", encode(base), encode(head));
    Ok(client.get::<Comparison>(&path).await?.files)
}
