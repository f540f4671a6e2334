//! The agent and the options of the run that a delivery starts.

use std::collections::BTreeMap;

use drover_bot::Bot;
use drover_engine::Engine;
use drover_protocol::{
    Activity, Assignment, Checkout, CloudSpec, DeliveryId, Limits, PullRequest, RepoSpec,
    RunOptions, Source, UserId,
};
use drover_store::{AgentRecord, BotRecord};

use crate::hitch::Hitch;
use crate::rules::{Brief, is_on_unmerged_fork};

const FORK_REFUSAL: &str = "pull requests from forks are not supported: their code would run \
                            with this repository's secrets. Push the branch to the repository itself";

#[derive(Clone)]
pub(crate) struct Plan {
    pub name: String,
    pub owner: UserId,
    pub spec: CloudSpec,
    pub options: RunOptions,
    pub files: BTreeMap<String, String>,
}

impl Plan {
    pub(crate) fn new(
        engine: &Engine,
        record: &BotRecord,
        bot: &Bot,
        delivery: &DeliveryId,
        brief: &Brief,
    ) -> Result<Self, Hitch> {
        let activity = &brief.activity;
        let (repos, environment) = (repos(engine, bot), bot.spec.environment.clone());
        let mut spec = CloudSpec { repos, environment, ..CloudSpec::default() };
        let checkout = match brief.message.as_ref().and_then(|it| it.fixture.clone()) {
            Some(fixture) => {
                spec.repos = vec![fixture.repo];
                fixture.checkout
            }
            None => focus(engine, bot, brief, &mut spec)?,
        };
        let assignment = Assignment {
            bot: record.name.clone(),
            revision: record.revision,
            delivery: delivery.clone(),
            trigger: brief.trigger.clone(),
            lineage: brief.lineage.clone(),
            topic: activity.topic.clone(),
            reply_to: activity.reply_to.clone(),
            was_asked: brief.was_asked,
            refusal: is_on_unmerged_fork(activity).then(|| FORK_REFUSAL.to_owned()),
            captured: false,
        };
        let timeout_ms = bot.timeout().and_then(|limit| limit.as_millis().try_into().ok());
        let options = RunOptions {
            source: Source::Automation,
            model: bot.spec.model.clone(),
            run_mode: bot.spec.run_mode,
            limits: Limits { timeout_ms, ..Limits::default() },
            tools: bot.spec.tools.clone(),
            disallowed_tools: bot.spec.disallowed_tools.clone(),
            assignment: Some(assignment),
            checkout,
            ..RunOptions::default()
        };
        let name = format!("{}: {}", record.name, activity.summary);
        Ok(Self { name, owner: record.runs_as, spec, options, files: BTreeMap::new() })
    }

    /// An agent's owner and repositories are fixed, so a change to either needs a new one.
    pub(crate) fn suits(&self, agent: &AgentRecord) -> bool {
        agent.cloud.as_ref().is_some_and(|cloud| {
            !cloud.archived
                && cloud.owner == self.owner
                && cloud.spec.repos == self.spec.repos
                && cloud.spec.environment == self.spec.environment
                && cloud.spec.work_on_current_branch == self.spec.work_on_current_branch
        })
    }
}

fn repos(engine: &Engine, bot: &Bot) -> Vec<RepoSpec> {
    let named = bot.spec.environment.as_deref().filter(|_| bot.spec.repos.is_empty());
    let mut repos = match named.and_then(|name| engine.config().environment(Some(name)).ok()) {
        Some(environment) => environment.repos.clone(),
        None => {
            let urls = bot.repo_urls(engine.config()).into_iter();
            urls.map(|url| RepoSpec { url, ..RepoSpec::default() }).collect()
        }
    };
    if let (Some(first), Some(branch)) = (repos.first_mut(), &bot.spec.branch) {
        first.starting_ref = Some(branch.clone());
    }
    repos
}

/// Puts first the repository in which something happened, and returns the commit to work on.
fn focus(
    engine: &Engine,
    bot: &Bot,
    brief: &Brief,
    spec: &mut CloudSpec,
) -> Result<Option<Checkout>, Hitch> {
    let connectors = engine.connectors();
    let service = brief.trigger.split('.').next().unwrap_or_default();
    let is_forge = connectors.get(service).is_some_and(|it| it.forge().is_some());
    let Activity { place, pull_request, branch, commit, .. } = &brief.activity;
    let Some(place) = place.as_ref().filter(|_| is_forge) else { return Ok(None) };
    let index = spec.repos.iter().position(|repo| {
        let found = connectors.forge_of(&repo.url);
        found.is_some_and(|(its, _, name)| its == service && name.eq_ignore_ascii_case(&place.id))
    });
    let gone = || Hitch::Lasting(format!("{} is no longer among the bot's repositories", place.id));
    spec.repos[..=index.ok_or_else(gone)?].rotate_right(1);

    let Some(pull_request) = pull_request else {
        if commit.is_some() {
            spec.repos[0].starting_ref.clone_from(branch);
        }
        return Ok(commit.clone().map(|commit| Checkout { commit, base_branch: None }));
    };
    spec.work_on_current_branch =
        pull_request.is_open && !pull_request.is_from_fork && bot.tools().contains("push_to_pr");
    Ok(Some(stand_on(engine, spec, pull_request)))
}

/// Has the first repository start from the pull request.
pub(crate) fn stand_on(
    engine: &Engine,
    spec: &mut CloudSpec,
    pull_request: &PullRequest,
) -> Checkout {
    let repo = &mut spec.repos[0];
    repo.starting_ref = (!pull_request.is_from_fork).then(|| pull_request.head_branch.clone());
    repo.pr_url = Some(pull_request.url.clone());
    let beside = format!("{}/pull/{}", repo.url.trim_end_matches('/'), pull_request.number);
    // A forge's pages and its git may have different hosts.
    if engine.workspaces().check(spec).is_err() {
        spec.repos[0].pr_url = Some(beside);
    }
    let commit = pull_request.merge_commit.as_ref().unwrap_or(&pull_request.head_commit).clone();
    Checkout { commit, base_branch: Some(pull_request.base_branch.clone()) }
}
