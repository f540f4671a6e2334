//! A server's bots as people manage them. Every way in passes through here, and so obeys the same
//! rules. Whoever changes a bot then has its triggers reloaded.

mod changes;
mod deploys;
mod error;
mod folders;

use drover_config::Config;
use drover_protocol::{BotScope, CloudSpec, RepoSpec};
use drover_store::{
    BotRecord, BotRevision, Cursor, Definition, FolderSource, Principal, RunRecord, Store,
    StoreError, UserRecord,
};
use drover_workspace::{CloudError, Workspaces};

pub use self::changes::{Saved, may_create};
pub use self::deploys::Deployment;
pub use self::error::RegistryError;
use crate::{Bot, Problem};

type Result<T, E = RegistryError> = std::result::Result<T, E>;

#[derive(Clone, Copy)]
pub struct Registry<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub workspaces: &'a Workspaces,
    pub hosts: &'a crate::Hosts,
}

impl Registry<'_> {
    pub async fn list(&self, caller: &Principal) -> Result<Vec<BotRecord>> {
        let all = self.store.bots().await?.into_iter();
        Ok(all.filter(|bot| caller.may_see_bot(bot)).collect())
    }

    /// Another's private bot looks like none at all.
    pub async fn visible(&self, caller: &Principal, name: &str) -> Result<BotRecord> {
        let bot = self.store.bot(name).await?.filter(|bot| caller.may_see_bot(bot));
        Ok(bot.ok_or_else(|| StoreError::NoSuchBot(name.to_owned()))?)
    }

    pub async fn managed(&self, caller: &Principal, name: &str) -> Result<BotRecord> {
        let bot = self.visible(caller, name).await?;
        if caller.may_manage_bot(&bot) { Ok(bot) } else { Err(not_manager(&bot)) }
    }

    /// A revision as the caller may see it.
    pub async fn revision(&self, caller: &Principal, bot: &BotRecord, number: u32) -> Result<Bot> {
        Ok(shown(caller, bot, self.store.bot_revision(&bot.name, number).await?))
    }

    /// The folder from which the newest revision was read, if it was.
    pub async fn source(&self, bot: &BotRecord) -> Result<Option<FolderSource>> {
        Ok(self.store.bot_revision(&bot.name, bot.revision).await?.source)
    }

    /// Up to `limit` revisions from `newest` down, each with its diff from the one before.
    pub async fn revisions(
        &self,
        caller: &Principal,
        bot: &BotRecord,
        newest: u32,
        limit: u32,
    ) -> Result<Vec<(BotRevision, String)>> {
        let saved = self.store.bot_revisions(&bot.name, newest, limit.saturating_add(1)).await?;
        let mut versions: Vec<_> = saved.iter().map(|it| shown(caller, bot, it.clone())).collect();
        versions.push(Bot::default());
        let pairs = saved.into_iter().zip(versions.array_windows()).take(limit as usize);
        let with_diff = |(saved, [new, old]): (BotRevision, &[Bot; 2])| {
            (BotRevision { spec: new.spec.clone(), ..saved }, new.diff_from(old))
        };
        Ok(pairs.map(with_diff).collect())
    }

    /// The runs that the caller may read, the newest first.
    pub async fn runs(
        &self,
        caller: &Principal,
        bot: &BotRecord,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<RunRecord>> {
        let owners = (!caller.is_admin()).then_some([caller.user.id, bot.runs_as]);
        Ok(self.store.runs_of_bot(&bot.name, owners, before, limit).await?)
    }

    /// All that stands in the way of a save. `person` is as whom it would run, if not the team.
    async fn check(&self, bot: &Bot, person: Option<&UserRecord>) -> Result<()> {
        let mut problems = bot.check(self.config).err().unwrap_or_default();
        let mut spec = CloudSpec::default();
        for (index, url) in bot.repo_urls(self.config).into_iter().enumerate() {
            let field = match bot.spec.repos.is_empty() {
                true => "environment".to_owned(),
                false => format!("repos[{index}]"),
            };
            if problems.0.iter().any(|problem| problem.field == field) {
                continue;
            }
            let starting_ref = bot.spec.branch.clone();
            spec.repos.push(RepoSpec { url: url.clone(), starting_ref, pr_url: None });
            if let Err(error) = self.workspaces.check(&spec) {
                let is_branch = matches!(error, CloudError::BranchName(_));
                let field = if is_branch { "branch".to_owned() } else { field };
                problems.0.push(Problem::new(field, &error).with_help(error.help()));
                break;
            }
            if let Some(person) = person
                && !self.store.may_use_repository(person, &url).await?
            {
                let message = format!("{} has not been granted this repository", person.name);
                problems.add(field, message, "An admin can grant it with `drover user grant`.");
            }
        }
        Ok(problems.or(())?)
    }
}

/// Only its managers see the values in its MCP servers, and a person's stay that person's.
fn shown(caller: &Principal, bot: &BotRecord, revision: BotRevision) -> Bot {
    let is_anothers = revision.runs_as != bot.runs_as;
    let version = Bot::from(revision);
    if caller.may_manage_bot(bot) && !is_anothers { version } else { version.masked() }
}

fn not_manager(bot: &BotRecord) -> RegistryError {
    RegistryError::Forbidden(match bot.scope {
        BotScope::TeamOwned => "an admin may manage an automation that the team owns",
        _ => "its creator may manage this automation",
    })
}

fn definition(bot: Bot, note: impl Into<String>, source: Option<FolderSource>) -> Definition {
    let Bot { instructions, spec, files, manifest, .. } = bot;
    let folder = (!files.is_empty()).then(|| serde_json::json!([files, *manifest]));
    Definition { instructions, spec, folder, note: note.into(), source }
}
