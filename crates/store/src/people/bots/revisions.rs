//! What a bot was at each save. A revision never changes.

use drover_protocol::{BotSpec, UserId};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde_json::Value;

use super::BotRecord;
use super::folders::Kept;
use crate::columns::{now, read_time};
use crate::sql::{self, Connection, Row};
use crate::{Store, StoreError};

const INSTRUCTIONS: &str = "instructions.md";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub instructions: String,
    pub spec: BotSpec,
    /// The files and the manifest of a bot that has any.
    pub folder: Option<Value>,
    /// Why it was saved.
    pub note: String,
    /// Absent: it was typed, or sent as fields.
    pub source: Option<FolderSource>,
}

/// The folder from which a revision was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FolderSource {
    /// The one that was checked out there, as whoever sent it says.
    pub commit: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct BotRevision {
    pub bot: String,
    /// From 1.
    pub number: u32,
    pub instructions: String,
    pub spec: BotSpec,
    pub folder: Option<Value>,
    /// Their name, even if they were removed since. Absent: it came from a folder.
    pub author: Option<String>,
    /// As whom the bot then ran. Any keys in it are theirs.
    pub runs_as: UserId,
    pub note: String,
    pub source: Option<FolderSource>,
    pub created_at: Timestamp,
}

impl Store {
    /// A deleted bot's are still there, so that its last runs can end.
    pub async fn bot_revision(&self, name: &str, number: u32) -> Result<BotRevision, StoreError> {
        let found = self.bot_revisions(name, number, 1).await?.pop();
        let found = found.filter(|revision| revision.number == number);
        found.ok_or_else(|| StoreError::NoSuchRevision { bot: name.to_owned(), number })
    }

    /// Up to `limit` revisions, from the number `newest` down.
    pub async fn bot_revisions(
        &self,
        name: &str,
        newest: u32,
        limit: u32,
    ) -> Result<Vec<BotRevision>, StoreError> {
        let rows = sql::query(
            "SELECT saved.*, file.content, users.name AS author_name FROM bot_revisions AS saved
             JOIN bot_files AS file
               ON file.bot = saved.bot AND file.revision = saved.number AND file.path = $4
             LEFT JOIN users ON users.id = saved.author
             WHERE saved.bot = $1 AND saved.number <= $2 ORDER BY saved.number DESC LIMIT $3",
        );
        let rows = rows.bind(name).bind(newest).bind(limit).bind(INSTRUCTIONS);
        try_join_all(rows.fetch_all(&self.pool).await?.iter().map(|row| self.read_revision(row)))
            .await
    }

    /// Stores `definition` under the number that `bot` has.
    pub(super) async fn insert_revision(
        &self,
        connection: &mut Connection,
        by: Option<UserId>,
        bot: &BotRecord,
        definition: &Definition,
        folder: Kept<'_>,
    ) -> Result<(), StoreError> {
        let label = label(&bot.name, bot.revision);
        let (sealed_folder, folder_digest) = self.folder_columns(&label, folder)?;
        sql::query(
            "INSERT INTO bot_revisions VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        )
        .bind(&bot.name)
        .bind(bot.revision)
        .bind(self.vault.seal(&label, &definition.spec)?)
        .bind(by.map(|user| user.0))
        .bind(bot.runs_as.0)
        .bind(&definition.note)
        .bind(now().as_microsecond())
        .bind(sealed_folder)
        .bind(definition.source.is_some())
        .bind(definition.source.as_ref().and_then(|it| it.commit.as_deref()))
        .bind(folder_digest)
        .execute(&mut *connection)
        .await?;
        sql::query("INSERT INTO bot_files VALUES ($1, $2, $3, $4)")
            .bind(&bot.name)
            .bind(bot.revision)
            .bind(INSTRUCTIONS)
            .bind(&definition.instructions)
            .execute(connection)
            .await?;
        Ok(())
    }

    async fn read_revision(&self, row: &Row) -> Result<BotRevision, StoreError> {
        let (bot, number): (String, u32) = (row.try_get("bot")?, row.try_get("number")?);
        let label = label(&bot, number);
        let folder = self.read_folder(&label, row).await?;
        let source = FolderSource { commit: row.try_get("folder_commit")? };
        Ok(BotRevision {
            source: row.try_get::<bool, _>("from_folder")?.then_some(source),
            folder,
            spec: self.vault.open(&label, row.try_get("sealed")?)?,
            instructions: row.try_get("content")?,
            author: row.try_get("author_name")?,
            runs_as: UserId(row.try_get("runs_as")?),
            note: row.try_get("note")?,
            created_at: read_time(row, "created_at")?,
            bot,
            number,
        })
    }
}

pub(super) fn label(bot: &str, number: u32) -> String {
    format!("revision {number} of {bot}")
}
