//! What a delivery leaves out: who its actor is, what has changed, and how its pull request stands.

use drover_protocol::{Activity, Standing, TopicKind};
use jiff::Timestamp;
use serde::Deserialize;

use super::read::UPDATED;
use super::repository::{Repository, values};
use super::wire::{Branch, End, Item, Repo, short};
use super::{Bitbucket, NAME};
use crate::common::address::{encode, number};
use crate::common::api::{optional, waiting_for_token};
use crate::common::mark;
use crate::common::news::{self, DEFAULT_BRANCH, Source, is, pushed_range};
use crate::common::rest::Rest;
use crate::{Identity, Needs, ServiceError};

/// Nothing is gone on without until the first request has shown that the token is good.
pub(super) async fn complete(
    bitbucket: &Bitbucket,
    activity: &mut Activity,
    needs: Needs,
) -> Result<(), ServiceError> {
    let Some(name) = activity.place.as_ref().map(|place| place.id.clone()) else { return Ok(()) };
    let repository = bitbucket.repository(&name, &Identity::Server)?;
    let item = match &activity.topic {
        Some(topic) => repository.item(number(&topic.id)?).await.map(Some),
        None => item_of_commit(&repository, activity).await,
    };
    let item = item.map_err(waiting_for_token)?;
    if let Some(when) = activity.facts.remove(UPDATED) {
        find_change(&repository, activity, when.parse().unwrap_or(Timestamp::MAX)).await?;
    }
    if let Some(item) = item.filter(|_| !activity.kinds.is_empty()) {
        add_pull_request(&repository, activity, &item).await.map_err(waiting_for_token)?;
    }
    if activity.kinds.is_empty() {
        return Ok(());
    }
    bitbucket.account().await.map_err(waiting_for_token)?.recognise(activity);
    if let Some(actor) = activity.actor.as_mut().filter(|it| it.standing == Standing::Unknown) {
        let standing = optional(repository.standing(&actor.id).await)?;
        actor.standing = standing.unwrap_or(Standing::Unknown);
    }
    if needs.paths {
        activity.paths = Some(paths(&repository, activity).await.map_err(waiting_for_token)?);
    }
    Ok(())
}

/// For a push or a check: the open pull request that its commit belongs to.
async fn item_of_commit(
    repository: &Repository<'_>,
    activity: &mut Activity,
) -> Result<Option<Item>, ServiceError> {
    let main = repository.client.get::<Repo>("").await?.mainbranch.unwrap_or_default().name;
    activity.facts.insert(DEFAULT_BRANCH.into(), main.clone());
    match &activity.branch {
        Some(_) if news::is_on_default_branch(activity) => return Ok(None),
        Some(branch) => return repository.open_from(branch).await,
        None => {}
    }
    // A status need not name a branch.
    let commit = short(activity.commit.as_deref().unwrap_or_default());
    let path = format!("/refs/branches/{}", encode(&main));
    let head = repository.client.get_if_there::<Branch>(&path).await?.and_then(|it| it.target);
    if head.is_some_and(|head| short(&head.hash) == commit) {
        activity.branch = Some(main);
        return Ok(None);
    }
    let open: Vec<Item> = values(&repository.client, "/pullrequests?state=OPEN").await?;
    let item = open.into_iter().find(|item| item.head().map(short) == Some(commit));
    if item.is_none() {
        activity.kinds.clear();
    }
    Ok(item)
}

/// Makes an update the news of the last push, or end of a draft, that the pull request's log shows
/// up to then. A mere edit so gets the key of what came before it, and wakes no bot again.
async fn find_change(
    repository: &Repository<'_>,
    activity: &mut Activity,
    when: Timestamp,
) -> Result<(), ServiceError> {
    #[derive(Deserialize)]
    struct Entry {
        update: Option<Update>,
    }
    #[derive(Deserialize)]
    struct Update {
        date: Timestamp,
        #[serde(default)]
        source: End,
        draft: Option<bool>,
    }
    let Some(pull) = activity.pull_request.clone() else { return Ok(()) };
    let path = format!("/pullrequests/{}/activity", pull.number);
    let log: Vec<Entry> = optional(values(&repository.client, &path).await)?.unwrap_or_default();
    let mut updates: Vec<_> = log.into_iter().filter_map(|entry| entry.update).collect();
    updates.sort_by_key(|update| update.date);
    let (head, has_log) = (short(&pull.head_commit), !updates.is_empty());
    let mut earlier = updates.iter().rev().filter(|update| update.date <= when);
    let change = earlier.find_map(|update| {
        let before = short(&update.source.commit.as_ref()?.hash);
        if before != head {
            return Some(("pr_pushed", format!("{before}..{head}"), "got new commits"));
        }
        let is_readied = update.draft == Some(true) && !pull.is_draft;
        is_readied.then(|| ("pr_opened", head.to_owned(), "was marked ready for review"))
    });
    match change {
        Some((kind, id, did)) => {
            let source = Source { service: NAME, repo: repository.name, default_branch: "" };
            let it = source.on_topic(TopicKind::PullRequest, pull.number, kind, id, did);
            (activity.kinds, activity.key, activity.summary) = (it.kinds, it.key, it.summary);
        }
        None if has_log => activity.kinds.clear(),
        // A push must not be lost. A bot that has seen this head passes over it.
        None => activity.kinds.truncate(1),
    }
    Ok(())
}

async fn add_pull_request(
    repository: &Repository<'_>,
    activity: &mut Activity,
    item: &Item,
) -> Result<(), ServiceError> {
    let pull = repository.pull_request(item).await?;
    if let (Some(commit), true) = (&activity.commit, activity.pull_request.is_some()) {
        let mut known = pull.merge_commit.iter().chain([&pull.head_commit]);
        let commit = match known.find(|it| it.starts_with(commit.as_str())).cloned() {
            Some(whole) => whole,
            None => repository.whole(commit).await?,
        };
        // To mark a bot's pull request ready is a person's own action. Only a new one has a mark.
        let is_new = !activity.marks.is_empty() && activity.message_id.is_none();
        if is_new || is(activity, "pr_pushed") {
            activity.marks.push(mark::commit(&commit));
        }
        activity.commit = Some(commit);
    }
    let topic = news::topic(NAME, repository.name, TopicKind::PullRequest, pull.number);
    news::add_pull_request(activity, topic, pull, Vec::new());
    Ok(())
}

async fn paths(
    repository: &Repository<'_>,
    activity: &Activity,
) -> Result<Vec<String>, ServiceError> {
    #[derive(Deserialize)]
    struct Change {
        old: Option<File>,
        new: Option<File>,
    }
    #[derive(Deserialize)]
    struct File {
        path: String,
    }
    let path = match (&activity.pull_request, pushed_range(activity)) {
        (Some(pull), _) => repository.located(pull.number, "diffstat").await?,
        // The order is the opposite of git's.
        (None, Some((base, head))) => format!("/diffstat/{}..{}", encode(head), encode(base)),
        _ => return Ok(Vec::new()),
    };
    let changes: Vec<Change> = values(&repository.client, &path).await?;
    let files = changes.into_iter().flat_map(|change| [change.new, change.old]).flatten();
    let mut paths: Vec<_> = files.map(|file| file.path).collect();
    paths.dedup();
    Ok(paths)
}
