//! A bot's key-value entries and files.

use drover_protocol::AgentId;

use super::{new_id, scopes};
use crate::columns::count;
use crate::sql;
use crate::{Store, StoreError, Writing};

const MAX_ENTRIES_A_BOT: i64 = 100_000;
const MAX_BYTES_A_BOT: i64 = 256 << 20;

/// One set of keys.
#[derive(Clone, Debug)]
pub struct Shelf {
    pub bot: String,
    pub name: String,
    /// Its entries are deleted with this agent.
    pub agent: Option<AgentId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Versioned {
    pub value: Vec<u8>,
    /// No two writes have the same, even if the entry was deleted in between.
    pub version: String,
}

/// What a write needs to find.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Expected {
    #[default]
    Anything,
    Nothing,
    Version(String),
}

impl Store {
    pub async fn value(&self, shelf: &Shelf, key: &str) -> Result<Option<Versioned>, StoreError> {
        let query = sql::query_as(
            "SELECT value, version FROM bot_values WHERE bot = $1 AND shelf = $2 AND key = $3",
        );
        let row = query.bind(&shelf.bot).bind(&shelf.name).bind(key).fetch_optional(&self.pool);
        Ok(row.await?.map(|(value, version)| Versioned { value, version }))
    }

    /// With no value, the entry is deleted. False if that changed nothing, or it was not `expected`.
    pub async fn set_value(
        &self,
        shelf: &Shelf,
        key: &str,
        value: Option<&[u8]>,
        expected: &Expected,
    ) -> Result<bool, StoreError> {
        let mut transaction = self.write_in(&scopes(&shelf.bot, shelf.agent.as_ref())).await?;
        let take = sql::query_as(
            "DELETE FROM bot_values WHERE bot = $1 AND shelf = $2 AND key = $3
             RETURNING version, size",
        );
        let take = take.bind(&shelf.bot).bind(&shelf.name).bind(key);
        let found: Option<(String, i64)> = take.fetch_optional(&mut *transaction).await?;
        let is_expected = match expected {
            Expected::Anything => true,
            Expected::Nothing => found.is_none(),
            Expected::Version(version) => found.as_ref().is_some_and(|(it, _)| it == version),
        };
        if !is_expected {
            return Ok(false);
        }
        if let Some(value) = value {
            let size = count((key.len() + value.len()) as u64);
            if found.as_ref().is_none_or(|(_, before)| size > *before) {
                check_room(&mut transaction, &shelf.bot, size).await?;
            }
            sql::query("INSERT INTO bot_values VALUES ($1, $2, $3, $4, $5, $6, $7)")
                .bind(&shelf.bot)
                .bind(&shelf.name)
                .bind(key)
                .bind(shelf.agent.as_ref().map(AgentId::as_str))
                .bind(new_id("version"))
                .bind(size)
                .bind(value)
                .execute(&mut *transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(value.is_some() || found.is_some())
    }

    /// Sorted.
    pub async fn value_keys(&self, shelf: &Shelf, prefix: &str) -> Result<Vec<String>, StoreError> {
        let query = sql::query_scalar(
            "SELECT key FROM bot_values WHERE bot = $1 AND shelf = $2
               AND key >= $3 AND SUBSTR(key, 1, LENGTH($3)) = $3 ORDER BY key",
        );
        Ok(query.bind(&shelf.bot).bind(&shelf.name).bind(prefix).fetch_all(&self.pool).await?)
    }
}

async fn check_room(transaction: &mut Writing, bot: &str, size: i64) -> Result<(), StoreError> {
    let usage =
        sql::query_as("SELECT COUNT(*), COALESCE(SUM(size), 0) FROM bot_values WHERE bot = $1");
    let (entries, bytes): (i64, i64) = usage.bind(bot).fetch_one(&mut **transaction).await?;
    if entries < MAX_ENTRIES_A_BOT && bytes + size <= MAX_BYTES_A_BOT {
        return Ok(());
    }
    Err(StoreError::Invalid {
        cause: "a bot can keep 100,000 entries and files, of 256 MiB in all".into(),
        fix: "Delete those that it no longer needs.".into(),
    })
}
