//! The bots that a server stores, and who may do what with them.

mod changes;
mod folders;
mod history;
mod revisions;

use drover_protocol::{BotScope, UserId};
use jiff::Timestamp;

pub use changes::NewBot;
pub(super) use changes::disable_bots_of;
pub(crate) use folders::FolderCache;
pub use revisions::{BotRevision, Definition, FolderSource};

use super::keys::hash;
use super::{Principal, Role, UserRecord};
use crate::columns::read_time;
use crate::sql::{self, Connection, Row};
use crate::{Cloud, Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BotRecord {
    pub name: String,
    /// Who made it.
    pub owner: UserId,
    /// Whose agents, secrets and bill it uses: its owner's, or the team's service account's.
    pub runs_as: UserId,
    pub scope: BotScope,
    pub enabled: bool,
    /// The one that new runs use.
    pub revision: u32,
    /// Set while a server serves it from this folder, which alone can change it.
    pub folder: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl UserRecord {
    fn manages(&self, bot: &BotRecord) -> bool {
        match bot.scope {
            BotScope::Private | BotScope::TeamVisible => self.id == bot.owner,
            BotScope::TeamOwned => self.role == Role::Admin,
        }
    }
}

impl Principal {
    pub fn may_see_bot(&self, bot: &BotRecord) -> bool {
        bot.scope != BotScope::Private || self.may_see(bot.owner)
    }

    /// A sub-token never may: a bot would outlast it.
    pub fn may_manage_bot(&self, bot: &BotRecord) -> bool {
        self.user.manages(bot) && !self.is_sub_token
    }

    pub fn may_disable_bot(&self, bot: &BotRecord) -> bool {
        self.may_manage_bot(bot) || self.is_admin()
    }
}

impl Store {
    /// Here and below, deleted bots are left out.
    pub async fn bot(&self, name: &str) -> Result<Option<BotRecord>, StoreError> {
        by_name(&mut self.pool.connection(), name).await
    }

    /// By name.
    pub async fn bots(&self) -> Result<Vec<BotRecord>, StoreError> {
        let query = sql::query("SELECT * FROM bots WHERE deleted_at IS NULL ORDER BY name");
        query.fetch_all(&self.pool).await?.iter().map(read_bot).collect()
    }

    /// As whom the bot of that name runs, or ran if it was deleted. Nobody else can have the name.
    pub async fn holder_of_name(&self, name: &str) -> Result<Option<UserId>, StoreError> {
        let query = sql::query_scalar("SELECT runs_as FROM bots WHERE name = $1").bind(name);
        Ok(query.fetch_optional(&self.pool).await?.map(UserId))
    }

    pub async fn is_webhook_key(&self, name: &str, key: &str) -> Result<bool, StoreError> {
        let query = sql::query(
            "SELECT 1 FROM bots WHERE name = $1 AND key_hash = $2 AND deleted_at IS NULL",
        );
        Ok(query.bind(name).bind(hash(key)).fetch_optional(&self.pool).await?.is_some())
    }

    /// Whether `caller` may read an agent and its runs: their own, or those of a bot they see.
    pub async fn may_read(&self, caller: &Principal, agent: &Cloud) -> Result<bool, StoreError> {
        if caller.may_see(agent.owner) {
            return Ok(true);
        }
        let Some(name) = &agent.bot else { return Ok(false) };
        // What it did with a person's secrets stays theirs when the team takes it over.
        let is_open = |bot: BotRecord| bot.runs_as == agent.owner && caller.may_see_bot(&bot);
        Ok(self.bot(name).await?.is_some_and(is_open))
    }
}

async fn by_name(connection: &mut Connection, name: &str) -> Result<Option<BotRecord>, StoreError> {
    let query = sql::query("SELECT * FROM bots WHERE name = $1 AND deleted_at IS NULL").bind(name);
    query.fetch_optional(connection).await?.as_ref().map(read_bot).transpose()
}

async fn required(connection: &mut Connection, name: &str) -> Result<BotRecord, StoreError> {
    by_name(connection, name).await?.ok_or_else(|| StoreError::NoSuchBot(name.to_owned()))
}

fn scope_column(scope: BotScope) -> &'static str {
    match scope {
        BotScope::Private => "private",
        BotScope::TeamVisible => "team_visible",
        BotScope::TeamOwned => "team_owned",
    }
}

fn read_bot(row: &Row) -> Result<BotRecord, StoreError> {
    let written: &str = row.try_get("scope")?;
    let scopes = [BotScope::Private, BotScope::TeamVisible, BotScope::TeamOwned];
    let scope = scopes.into_iter().find(|scope| scope_column(*scope) == written);
    Ok(BotRecord {
        name: row.try_get("name")?,
        owner: UserId(row.try_get("owner")?),
        runs_as: UserId(row.try_get("runs_as")?),
        scope: scope
            .ok_or_else(|| StoreError::Unreadable { what: "a scope", cause: written.into() })?,
        enabled: row.try_get("enabled")?,
        revision: row.try_get("revision")?,
        folder: row.try_get("folder")?,
        created_at: read_time(row, "created_at")?,
        updated_at: read_time(row, "updated_at")?,
    })
}
