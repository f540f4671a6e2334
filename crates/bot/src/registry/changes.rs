//! What people do to bots.

use drover_protocol::BotScope;
use drover_store::{BotRecord, FolderSource, NewBot, Principal, StoreError};

use super::{Registry, RegistryError, Result, definition, not_manager};
use crate::Bot;

pub struct Saved {
    pub record: BotRecord,
    /// The webhook's, if it is new. It cannot be had again.
    pub key: Option<String>,
    pub warnings: Vec<String>,
}

impl From<BotRecord> for Saved {
    fn from(record: BotRecord) -> Self {
        Self { record, key: None, warnings: Vec::new() }
    }
}

impl Registry<'_> {
    /// Fails as [`Self::create`] would, and stores nothing.
    pub async fn check_new(&self, caller: &Principal, bot: &Bot, scope: BotScope) -> Result<()> {
        may_create(caller, scope)?;
        self.check(bot, (scope != BotScope::TeamOwned).then_some(&caller.user)).await?;
        match self.store.bot(&bot.name).await? {
            Some(_) => Err(StoreError::BotExists { name: bot.name.clone(), is_deleted: false })?,
            None => Ok(()),
        }
    }

    pub async fn create(
        &self,
        caller: &Principal,
        bot: Bot,
        scope: BotScope,
        enabled: bool,
        note: &str,
    ) -> Result<Saved> {
        self.create_from(caller, bot, scope, enabled, note, None).await
    }

    pub(super) async fn create_from(
        &self,
        caller: &Principal,
        bot: Bot,
        scope: BotScope,
        enabled: bool,
        note: &str,
        source: Option<FolderSource>,
    ) -> Result<Saved> {
        self.check_new(caller, &bot, scope).await?;
        let (name, owner) = (bot.name.clone(), caller.user.id);
        let definition = definition(bot, note, source);
        let new = NewBot { name, owner, scope, enabled, folder: None, definition };
        let (record, key) = self.store.create_bot(Some(owner), new).await?;
        Ok(Saved { key: Some(key), ..record.into() })
    }

    /// Saves a change that was made to the revision `base`. If nothing changed, it adds none.
    pub async fn edit(&self, caller: &Principal, bot: Bot, base: u32, note: &str) -> Result<Saved> {
        let record = self.editable(caller, &bot.name).await?;
        if record.revision != base {
            return Err(StoreError::StaleRevision { bot: bot.name, latest: record.revision })?;
        }
        if !self.latest(&record).await?.files.is_empty() {
            return Err(RegistryError::Deployed(bot.name));
        }
        self.revise(caller, record, bot, note, None).await
    }

    /// Saves an earlier revision again, as the newest.
    pub async fn roll_back(&self, caller: &Principal, name: &str, number: u32) -> Result<Saved> {
        let record = self.editable(caller, name).await?;
        let earlier = self.store.bot_revision(name, number).await?;
        let was_taken_over = earlier.runs_as != record.runs_as;
        let source = earlier.source.clone();
        let mut bot = Bot::from(earlier);
        let warnings = if was_taken_over { without_personal_keys(&mut bot) } else { Vec::new() };
        let note = format!("Roll back to revision {number}");
        Ok(Saved { warnings, ..self.revise(caller, record, bot, &note, source).await? })
    }

    pub async fn set_enabled(
        &self,
        caller: &Principal,
        name: &str,
        enabled: bool,
    ) -> Result<Saved> {
        let record = self.visible(caller, name).await?;
        let may =
            if enabled { caller.may_manage_bot(&record) } else { caller.may_disable_bot(&record) };
        if !may {
            return Err(not_manager(&record));
        }
        let record = unless_served(record)?;
        if enabled {
            // The server's settings and its owner's grants may have changed since it was saved.
            self.check_for(caller, &record, &self.latest(&record).await?).await?;
        }
        Ok(self.store.enable_bot(Some(caller.user.id), name, enabled).await?.into())
    }

    pub async fn set_scope(
        &self,
        caller: &Principal,
        name: &str,
        scope: BotScope,
    ) -> Result<Saved> {
        let by = Some(caller.user.id);
        if scope != BotScope::TeamOwned {
            self.editable(caller, name).await?;
            return Ok(self
                .store
                .share_bot(by, name, scope == BotScope::TeamVisible)
                .await?
                .into());
        }
        let record = self.visible(caller, name).await?;
        if !caller.is_admin() {
            return Err(RegistryError::Forbidden("an admin may promote an automation"));
        }
        if record.scope == scope {
            return Ok(record.into());
        }
        let mut bot = self.latest(&record).await?;
        let warnings = without_personal_keys(&mut bot);
        let definition = definition(bot, "Promote to the team", self.source(&record).await?);
        let (record, key) = self.store.promote_bot(by, &record, &definition).await?;
        Ok(Saved { record, key: Some(key), warnings })
    }

    pub async fn rotate_key(&self, caller: &Principal, name: &str) -> Result<Saved> {
        let record = self.managed(caller, name).await?;
        let key = self.store.rotate_webhook_key(Some(caller.user.id), name).await?;
        Ok(Saved { key: Some(key), ..record.into() })
    }

    pub async fn delete(&self, caller: &Principal, name: &str) -> Result<()> {
        let record = self.visible(caller, name).await?;
        let is_orphan = self.store.user(record.runs_as).await?.is_none();
        if !(caller.may_manage_bot(&record) || is_orphan && caller.is_admin()) {
            return Err(not_manager(&record));
        }
        unless_served(record)?;
        self.store.delete_bot(Some(caller.user.id), name).await?;
        self.hosts.forget(name);
        Ok(())
    }

    /// A bot that the caller manages, and that no folder defines.
    pub async fn editable(&self, caller: &Principal, name: &str) -> Result<BotRecord> {
        unless_served(self.managed(caller, name).await?)
    }

    pub(super) async fn revise(
        &self,
        caller: &Principal,
        record: BotRecord,
        bot: Bot,
        note: &str,
        source: Option<FolderSource>,
    ) -> Result<Saved> {
        self.check_for(caller, &record, &bot).await?;
        Ok(self.save_if_changed(Some(caller), record, bot, note, source).await?.into())
    }

    pub(super) async fn save_if_changed(
        &self,
        author: Option<&Principal>,
        record: BotRecord,
        bot: Bot,
        note: &str,
        source: Option<FolderSource>,
    ) -> Result<BotRecord> {
        if self.latest(&record).await? == bot {
            return Ok(record);
        }
        let by = author.map(|author| author.user.id);
        Ok(self.store.revise_bot(by, &record, &definition(bot, note, source)).await?)
    }

    /// `manager` manages the bot, and so is either an admin of the team's or the one it runs as.
    async fn check_for(&self, manager: &Principal, record: &BotRecord, bot: &Bot) -> Result<()> {
        self.check(bot, (record.scope != BotScope::TeamOwned).then_some(&manager.user)).await
    }

    async fn latest(&self, record: &BotRecord) -> Result<Bot> {
        Ok(self.store.bot_revision(&record.name, record.revision).await?.into())
    }
}

pub fn may_create(caller: &Principal, scope: BotScope) -> Result<()> {
    if caller.is_sub_token {
        return Err(RegistryError::Forbidden("a user's own key may create an automation"));
    }
    if scope == BotScope::TeamOwned && !caller.is_admin() {
        return Err(RegistryError::Forbidden("an admin may create an automation for the team"));
    }
    Ok(())
}

fn unless_served(record: BotRecord) -> Result<BotRecord> {
    if record.folder.is_some() { Err(RegistryError::ReadOnly(record.name)) } else { Ok(record) }
}

fn without_personal_keys(bot: &mut Bot) -> Vec<String> {
    let warn = |name| {
        format!(
            "the MCP server `{name}` is left out, as it holds a person's key. Add it again with a \
             team secret, written as ${{env:NAME}}"
        )
    };
    bot.drop_personal_servers().into_iter().map(warn).collect()
}
