//! What bots' code has printed, in whichever process. Only the latest lines are kept.

use jiff::Timestamp;
use serde::Serialize;

use crate::columns::{count, read_json, to_json};
use crate::sql::{self, Scope};
use crate::{Signal, Store, StoreError};

/// For each bot.
pub const KEPT_LOG_LINES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LogLine {
    /// It rises from 1.
    pub index: u64,
    pub at: Timestamp,
    pub text: String,
}

impl Store {
    /// Numbers them afresh, after those that are stored. A deleted bot's are dropped.
    pub async fn add_to_bot_log(&self, bot: &str, lines: &[LogLine]) -> Result<(), StoreError> {
        let text = to_json(&lines.iter().map(|it| (it.at, &it.text)).collect::<Vec<_>>())?;
        let mut transaction = self.write_in(&[Scope::Keeping(bot)]).await?;
        let last = sql::query_scalar(
            "SELECT COALESCE((SELECT MAX(last_line) FROM bot_logs WHERE bot = $1), 0)
             FROM bots WHERE name = $1 AND deleted_at IS NULL",
        );
        let last: Option<i64> = last.bind(bot).fetch_optional(&mut *transaction).await?;
        let Some(before) = last.filter(|_| !lines.is_empty()) else { return Ok(()) };
        let last = before + count(lines.len() as u64);
        let insert = sql::query("INSERT INTO bot_logs VALUES ($1, $2, $3, $4)");
        insert.bind(bot).bind(before + 1).bind(last).bind(&text).execute(&mut *transaction).await?;
        let trim = sql::query("DELETE FROM bot_logs WHERE bot = $1 AND last_line <= $2");
        let dropped = last - count(KEPT_LOG_LINES as u64);
        trim.bind(bot).bind(dropped).execute(&mut *transaction).await?;
        transaction.commit().await?;
        self.signal(Signal::BotLogged(bot.to_owned()));
        Ok(())
    }

    /// The lines that come `after` the one with this index.
    pub async fn bot_log(&self, bot: &str, after: u64) -> Result<Vec<LogLine>, StoreError> {
        let query = sql::query(
            "SELECT first_line, lines FROM bot_logs WHERE bot = $1 AND last_line > $2
             ORDER BY first_line",
        );
        let mut found = Vec::new();
        for row in query.bind(bot).bind(count(after)).fetch_all(&self.pool).await? {
            let first: u64 = row.try_get("first_line")?;
            let lines: Vec<(Timestamp, String)> = read_json(&row, "lines", "a bot's log")?;
            let lines = (first..).zip(lines).filter(|(index, _)| *index > after);
            found.extend(lines.map(|(index, (at, text))| LogLine { index, at, text }));
        }
        Ok(found.split_off(found.len().saturating_sub(KEPT_LOG_LINES)))
    }
}
