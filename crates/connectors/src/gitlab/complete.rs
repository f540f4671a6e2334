//! What a delivery leaves out: who its actor is, and how its merge request stands now.

use drover_protocol::{Activity, Standing, TopicKind};
use serde::Deserialize;

use super::read::PIPELINE;
use super::wire::{File, Item, User, titles};
use super::{GitLab, NAME, checks, forge};
use crate::common::address::encode;
use crate::common::api::{optional, waiting_for_token};
use crate::common::mark;
use crate::common::news::{self, is, pushed_range, with_outcome};
use crate::common::rest::Rest;
use crate::common::token::Client;
use crate::{Needs, ServiceError};

/// The lowest role that may push.
const DEVELOPER: u64 = 30;

pub(super) async fn complete(
    gitlab: &GitLab,
    activity: &mut Activity,
    needs: Needs,
) -> Result<(), ServiceError> {
    let Some(repo) = activity.place.as_ref().map(|place| place.id.clone()) else { return Ok(()) };
    let project = gitlab.project(&repo)?;
    gitlab.account().await.map_err(waiting_for_token)?.recognise(activity);
    if let Some(actor) = activity.actor.as_mut().filter(|it| it.standing == Standing::Unknown) {
        let standing = standing(gitlab, &project, &actor.id).await.map_err(waiting_for_token);
        actor.standing = optional(standing)?.unwrap_or(Standing::Unknown);
    }
    if activity.facts.remove(PIPELINE).is_some() {
        find_check(&project, activity).await.map_err(waiting_for_token)?;
    }
    if !activity.kinds.is_empty() {
        find_merge_request(&project, &repo, activity).await?;
    }
    if needs.paths && activity.paths.is_none() && !activity.kinds.is_empty() {
        let files = changed_files(&project, activity).await.map_err(waiting_for_token)?;
        let mut paths: Vec<_> =
            files.into_iter().flat_map(|it| [it.new_path, it.old_path]).collect();
        paths.dedup();
        activity.paths = Some(paths);
    }
    Ok(())
}

pub(super) async fn standing(
    gitlab: &GitLab,
    project: &Client<'_>,
    id: &str,
) -> Result<Standing, ServiceError> {
    #[derive(Deserialize)]
    struct Member {
        access_level: u64,
    }
    let user: Option<User> = gitlab.site.client("/users/").get_if_there(&encode(id)).await?;
    if user.is_some_and(|user| user.bot) {
        return Ok(Standing::Bot);
    }
    // This counts what the account has through groups, too.
    let path = format!("/members/all/{}", encode(id));
    let member: Option<Member> = project.get_if_there(&path).await?;
    let may_write = member.is_some_and(|member| member.access_level >= DEVELOPER);
    Ok(if may_write { Standing::Member } else { Standing::Outsider })
}

/// Makes a pipeline's end the news of its outside status: the last that failed, or else the last.
/// Drover's own statuses end pipelines too, so the same one is often found again, with one key.
async fn find_check(project: &Client<'_>, activity: &mut Activity) -> Result<(), ServiceError> {
    let commit = activity.commit.as_deref().unwrap_or_default();
    let statuses = checks::outside(project, commit).await?.into_iter();
    let ended = statuses.filter_map(|status| Some((status.conclusion()?, status)));
    let Some((conclusion, status)) = ended.max_by_key(|(_, it)| (it.has_failed(), it.id)) else {
        activity.kinds.clear();
        return Ok(());
    };
    let stem = activity.key.rsplit_once(PIPELINE).map_or("", |(stem, _)| stem);
    (activity.key, activity.url) = (format!("{stem}{}", status.id), status.target_url);
    let details = status.description.unwrap_or_default();
    *activity = with_outcome(std::mem::take(activity), &status.name, conclusion, &details);
    Ok(())
}

async fn find_merge_request(
    project: &Client<'_>,
    repo: &str,
    activity: &mut Activity,
) -> Result<(), ServiceError> {
    let item: Option<Item> = match (&activity.topic, &activity.branch) {
        (Some(topic), _) => {
            let item = project.get(&format!("/merge_requests/{}", topic.id)).await;
            let item = item.map_err(waiting_for_token);
            // Without the payload's copy, nothing would say whether it comes from a fork.
            if activity.pull_request.is_some() { optional(item)? } else { Some(item?) }
        }
        (None, Some(branch)) if !news::is_on_default_branch(activity) => {
            optional(forge::open_from(project, branch).await.map_err(waiting_for_token))?.flatten()
        }
        _ => None,
    };
    let Some((pull, item)) = item.and_then(|item| Some((item.pull_request()?, item))) else {
        return Ok(());
    };
    if let (true, Some(tested)) = (is(activity, "check_completed"), &activity.commit)
        && checks::is_trial_of(project, tested, &pull.head_commit).await?
    {
        activity.marks = vec![mark::commit(&pull.head_commit)];
        activity.commit = Some(pull.head_commit.clone());
    }
    let topic = news::topic(NAME, repo, TopicKind::PullRequest, pull.number);
    news::add_pull_request(activity, topic, pull, titles(&item.labels));
    Ok(())
}

async fn changed_files(
    project: &Client<'_>,
    activity: &Activity,
) -> Result<Vec<File>, ServiceError> {
    #[derive(Deserialize)]
    struct Comparison {
        diffs: Vec<File>,
    }
    if let Some(pull) = &activity.pull_request {
        return forge::files(project, pull.number).await;
    }
    let Some((base, head)) = pushed_range(activity) else { return Ok(Vec::new()) };
    let path = format!("/repository/compare?from={}&to={}", encode(base), encode(head));
    Ok(project.get::<Comparison>(&path).await?.diffs)
}
