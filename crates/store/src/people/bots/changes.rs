//! Creating, changing and deleting bots.

use drover_protocol::{BotScope, UserId};

use super::{BotRecord, Definition, read_bot, required, scope_column};
use crate::columns::{count, now};
use crate::people::keys::hash;
use crate::people::{AuditEntry, invalid, random_hex, users};
use crate::sql::{self, Connection, Scope};
use crate::terms::count_up;
use crate::{SecretScope, Store, StoreError};

#[derive(Clone, Debug)]
pub struct NewBot {
    pub name: String,
    pub owner: UserId,
    pub scope: BotScope,
    pub enabled: bool,
    pub folder: Option<String>,
    pub definition: Definition,
}

impl Store {
    /// Gives its webhook's key too, which cannot be had again.
    pub async fn create_bot(
        &self,
        by: Option<UserId>,
        NewBot { name, owner, scope, enabled, folder, definition }: NewBot,
    ) -> Result<(BotRecord, String), StoreError> {
        let files = self.keep_folder(definition.folder.as_ref()).await?;
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let runs_as = match scope {
            BotScope::TeamOwned => users::team(&mut transaction).await?.id,
            _ => users::required(&mut transaction, owner).await?.id,
        };
        let earlier = sql::query("SELECT * FROM bots WHERE name = $1").bind(&name);
        // Memory, deliveries and runs go by the name, so it passes to nobody else.
        if let Some(row) = earlier.fetch_optional(&mut *transaction).await? {
            let is_deleted = row.try_get::<Option<i64>, _>("deleted_at")?.is_some();
            if !is_deleted || read_bot(&row)?.runs_as != runs_as {
                return Err(StoreError::BotExists { name, is_deleted });
            }
        }
        let key = generate_key()?;
        let row = sql::query(
            "INSERT INTO bots VALUES ($1, $2, $3, $4, $5, 1, $6, $7, $8, $8, NULL)
             ON CONFLICT (name) DO UPDATE SET
                 owner = $2, scope = $4, enabled = $5, revision = bots.revision + 1, folder = $6,
                 key_hash = $7, created_at = $8, updated_at = $8, deleted_at = NULL
             RETURNING *",
        )
        .bind(&name)
        .bind(owner.0)
        .bind(runs_as.0)
        .bind(scope_column(scope))
        .bind(enabled)
        .bind(folder)
        .bind(hash(&key))
        .bind(now().as_microsecond());
        let bot = read_bot(&row.fetch_one(&mut *transaction).await?)?;
        self.insert_revision(&mut transaction, by, &bot, &definition, files).await?;
        note_change(&mut transaction, &name).await?;
        let entry = AuditEntry::new(by, "automation.create", &name).detail(scope_column(scope));
        entry.write(&mut transaction).await?;
        transaction.commit().await?;
        Ok((bot, key))
    }

    /// Adds a revision, unless the bot has had another since it was `seen`.
    pub async fn revise_bot(
        &self,
        by: Option<UserId>,
        seen: &BotRecord,
        definition: &Definition,
    ) -> Result<BotRecord, StoreError> {
        let files = self.keep_folder(definition.folder.as_ref()).await?;
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let mut bot = unchanged(&mut transaction, seen).await?;
        bot.revision += 1;
        self.insert_revision(&mut transaction, by, &bot, definition, files).await?;
        let detail = format!("revision {}", bot.revision);
        update(&mut transaction, &mut bot, by, "automation.save", &detail).await?;
        transaction.commit().await?;
        Ok(bot)
    }

    /// Hands it to the team, with a revision of the team's and a new key for its webhook. Its
    /// secrets were a person's, and go.
    pub async fn promote_bot(
        &self,
        by: Option<UserId>,
        seen: &BotRecord,
        definition: &Definition,
    ) -> Result<(BotRecord, String), StoreError> {
        let files = self.keep_folder(definition.folder.as_ref()).await?;
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let mut bot = unchanged(&mut transaction, seen).await?;
        bot.runs_as = users::team(&mut transaction).await?.id;
        bot.scope = BotScope::TeamOwned;
        bot.revision += 1;
        self.insert_revision(&mut transaction, by, &bot, definition, files).await?;
        let key = replace_key(&mut transaction, &bot.name).await?;
        remove_secrets(&mut transaction, &bot.name).await?;
        update(&mut transaction, &mut bot, by, "automation.promote", "").await?;
        transaction.commit().await?;
        Ok((bot, key))
    }

    /// Shows a person's bot to the team, or hides it.
    pub async fn share_bot(
        &self,
        by: Option<UserId>,
        name: &str,
        shared: bool,
    ) -> Result<BotRecord, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let mut bot = required(&mut transaction, name).await?;
        if bot.scope == BotScope::TeamOwned {
            let fix = "Export it, and create one of your own from that under another name.";
            return Err(invalid("what the team owns cannot become a person's", fix));
        }
        let scope = if shared { BotScope::TeamVisible } else { BotScope::Private };
        if std::mem::replace(&mut bot.scope, scope) != scope {
            update(&mut transaction, &mut bot, by, "automation.scope", scope_column(scope)).await?;
        }
        transaction.commit().await?;
        Ok(bot)
    }

    pub async fn enable_bot(
        &self,
        by: Option<UserId>,
        name: &str,
        enabled: bool,
    ) -> Result<BotRecord, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let mut bot = required(&mut transaction, name).await?;
        if enabled {
            users::required(&mut transaction, bot.runs_as).await?;
        }
        if std::mem::replace(&mut bot.enabled, enabled) != enabled {
            let action = if enabled { "automation.enable" } else { "automation.disable" };
            update(&mut transaction, &mut bot, by, action, "").await?;
        }
        transaction.commit().await?;
        Ok(bot)
    }

    /// Notes the folder from which it is served, and enables it; or with none, disables it.
    pub async fn serve_bot_from(
        &self,
        name: &str,
        folder: Option<&str>,
    ) -> Result<BotRecord, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let mut bot = required(&mut transaction, name).await?;
        if bot.folder.as_deref() != folder {
            (bot.folder, bot.enabled) = (folder.map(str::to_owned), folder.is_some());
            let (action, detail) = match folder {
                Some(folder) => ("automation.enable", folder),
                None => ("automation.disable", "its folder is no longer served"),
            };
            update(&mut transaction, &mut bot, None, action, detail).await?;
        }
        transaction.commit().await?;
        Ok(bot)
    }

    /// The old key stops working at once.
    pub async fn rotate_webhook_key(
        &self,
        by: Option<UserId>,
        name: &str,
    ) -> Result<String, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let mut bot = required(&mut transaction, name).await?;
        let key = replace_key(&mut transaction, name).await?;
        update(&mut transaction, &mut bot, by, "automation.key", "").await?;
        transaction.commit().await?;
        Ok(key)
    }

    /// The bots whose last change has a number above `after`, with that number, in order.
    pub async fn bot_changes(&self, after: u64) -> Result<Vec<(u64, String)>, StoreError> {
        let query =
            sql::query_as("SELECT number, bot FROM bot_changes WHERE number > $1 ORDER BY number");
        Ok(query.bind(count(after)).fetch_all(&self.pool).await?)
    }

    /// Its agents stay.
    pub async fn delete_bot(&self, by: Option<UserId>, name: &str) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::People, Scope::Keeping(name)]).await?;
        required(&mut transaction, name).await?;
        let query = sql::query("UPDATE bots SET enabled = FALSE, deleted_at = $2 WHERE name = $1");
        query.bind(name).bind(now().as_microsecond()).execute(&mut *transaction).await?;
        remove_secrets(&mut transaction, name).await?;
        for statement in
            ["DELETE FROM reminders WHERE bot = $1", "DELETE FROM bot_logs WHERE bot = $1"]
        {
            sql::query(statement).bind(name).execute(&mut *transaction).await?;
        }
        note_change(&mut transaction, name).await?;
        AuditEntry::new(by, "automation.delete", name).write(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }
}

/// Disables the bots that run as a user who is being removed.
pub(in crate::people) async fn disable_bots_of(
    connection: &mut Connection,
    by: Option<UserId>,
    user: UserId,
) -> Result<(), StoreError> {
    let query = sql::query("SELECT * FROM bots WHERE runs_as = $1 AND enabled").bind(user.0);
    for row in query.fetch_all(&mut *connection).await? {
        let mut bot = BotRecord { enabled: false, ..read_bot(&row)? };
        update(connection, &mut bot, by, "automation.disable", "its owner was removed").await?;
    }
    Ok(())
}

async fn unchanged(connection: &mut Connection, seen: &BotRecord) -> Result<BotRecord, StoreError> {
    let bot = required(connection, &seen.name).await?;
    if bot.revision != seen.revision {
        return Err(StoreError::StaleRevision { bot: bot.name, latest: bot.revision });
    }
    Ok(bot)
}

async fn update(
    connection: &mut Connection,
    bot: &mut BotRecord,
    by: Option<UserId>,
    action: &str,
    detail: &str,
) -> Result<(), StoreError> {
    bot.updated_at = now();
    sql::query(
        "UPDATE bots SET runs_as = $2, scope = $3, enabled = $4, revision = $5, folder = $6,
                         updated_at = $7
         WHERE name = $1",
    )
    .bind(&bot.name)
    .bind(bot.runs_as.0)
    .bind(scope_column(bot.scope))
    .bind(bot.enabled)
    .bind(bot.revision)
    .bind(&bot.folder)
    .bind(bot.updated_at.as_microsecond())
    .execute(&mut *connection)
    .await?;
    note_change(connection, &bot.name).await?;
    AuditEntry::new(by, action, &bot.name).detail(detail).write(connection).await
}

async fn note_change(connection: &mut Connection, name: &str) -> Result<(), StoreError> {
    let number = count(count_up(connection, "bots").await?);
    let query = sql::query(
        "INSERT INTO bot_changes VALUES ($1, $2) ON CONFLICT (bot) DO UPDATE SET number = $2",
    );
    query.bind(name).bind(number).execute(connection).await?;
    Ok(())
}

async fn remove_secrets(connection: &mut Connection, name: &str) -> Result<(), StoreError> {
    let scope = SecretScope::Bot(name.to_owned()).column();
    sql::query("DELETE FROM secrets WHERE scope = $1").bind(scope).execute(connection).await?;
    Ok(())
}

async fn replace_key(connection: &mut Connection, name: &str) -> Result<String, StoreError> {
    let key = generate_key()?;
    let query = sql::query("UPDATE bots SET key_hash = $2 WHERE name = $1");
    query.bind(name).bind(hash(&key)).execute(connection).await?;
    Ok(key)
}

/// The prefix lets a secret scanner find one.
fn generate_key() -> Result<String, StoreError> {
    Ok(format!("drover_hook_{}", random_hex::<32>()?))
}
