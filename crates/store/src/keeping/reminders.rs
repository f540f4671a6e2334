//! Times at which a bot wants a conversation woken.

use drover_protocol::{AgentId, Lineage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{new_id, scopes};
use crate::columns::{read_json, read_time, short, to_json};
use crate::sql::{self, Row};
use crate::{Store, StoreError};

const MAX_REMINDERS_A_BOT: i64 = 1_000;

/// It has one of `every_ms`, `cron` and `at`, and one of `prompt` and `handler`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reminder {
    pub purpose: String,
    pub channel_id: String,
    pub continuation_key: Option<String>,
    pub session_id: Option<AgentId>,
    pub every_ms: Option<u64>,
    pub cron: Option<String>,
    pub at: Option<Timestamp>,
    pub prompt: Option<String>,
    /// In words, for the model: when to cancel it.
    pub until: Option<String>,
    pub handler: Option<String>,
    pub args: Value,
    pub key: Option<String>,
    /// Of the work that made it, whose limits it shares.
    pub lineage: Option<Lineage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReminderRecord {
    pub id: String,
    pub bot: String,
    /// Absent: it never fires by itself.
    pub next_at: Option<Timestamp>,
    #[serde(flatten)]
    pub reminder: Reminder,
}

impl Store {
    /// It takes the place and the id of the bot's reminder in the same `slot`.
    pub async fn add_reminder(
        &self,
        bot: &str,
        slot: &str,
        reminder: Reminder,
        next_at: Option<Timestamp>,
    ) -> Result<ReminderRecord, StoreError> {
        let mut transaction =
            self.write_synced_in(&scopes(bot, reminder.session_id.as_ref())).await?;
        let take =
            sql::query_scalar("DELETE FROM reminders WHERE bot = $1 AND slot = $2 RETURNING id");
        let taken = take.bind(bot).bind(short(slot)).fetch_optional(&mut *transaction).await?;
        let id: String = taken.unwrap_or_else(|| new_id("reminder"));
        let count = sql::query_scalar("SELECT COUNT(*) FROM reminders WHERE bot = $1").bind(bot);
        let count: i64 = count.fetch_one(&mut *transaction).await?;
        if count >= MAX_REMINDERS_A_BOT {
            return Err(StoreError::Invalid {
                cause: format!("a bot can have {MAX_REMINDERS_A_BOT} reminders"),
                fix: "Cancel those that it no longer needs.".into(),
            });
        }
        sql::query("INSERT INTO reminders VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(&id)
            .bind(bot)
            .bind(short(slot))
            .bind(reminder.session_id.as_ref().map(AgentId::as_str))
            .bind(next_at.map(Timestamp::as_microsecond))
            .bind(to_json(&reminder)?)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(ReminderRecord { id, bot: bot.to_owned(), next_at, reminder })
    }

    /// The oldest first.
    pub async fn reminders(&self, bot: &str) -> Result<Vec<ReminderRecord>, StoreError> {
        let query = sql::query("SELECT * FROM reminders WHERE bot = $1 ORDER BY id").bind(bot);
        query.fetch_all(&self.pool).await?.iter().map(read_reminder).collect()
    }

    /// Those of a bot that is disabled or paused wait for it.
    pub async fn due_reminders(&self, now: Timestamp) -> Result<Vec<ReminderRecord>, StoreError> {
        let query = sql::query(
            "SELECT reminders.* FROM reminders JOIN bots ON bots.name = reminders.bot
             WHERE due_at <= $1 AND enabled
               AND NOT EXISTS (SELECT 1 FROM pauses WHERE pauses.bot IN ('', reminders.bot))
             ORDER BY due_at LIMIT 100",
        );
        let rows = query.bind(now.as_microsecond()).fetch_all(&self.pool).await?;
        rows.iter().map(read_reminder).collect()
    }

    /// With no `next` time it is deleted. One that was replaced since it was read stays as it is.
    pub async fn note_reminded(
        &self,
        fired: &ReminderRecord,
        next: Option<Timestamp>,
    ) -> Result<(), StoreError> {
        let query = match next {
            Some(next) => {
                sql::query("UPDATE reminders SET due_at = $1 WHERE id = $2 AND due_at = $3")
                    .bind(next.as_microsecond())
            }
            None => sql::query("DELETE FROM reminders WHERE id = $1 AND due_at = $2"),
        };
        let due_at = fired.next_at.map(Timestamp::as_microsecond);
        self.change(query.bind(&fired.id).bind(due_at)).await?;
        Ok(())
    }

    /// False if the bot has no such reminder.
    pub async fn cancel_reminder(&self, bot: &str, id: &str) -> Result<bool, StoreError> {
        let query = sql::query("DELETE FROM reminders WHERE bot = $1 AND id = $2");
        Ok(self.change(query.bind(bot).bind(id)).await? == 1)
    }
}

fn read_reminder(row: &Row) -> Result<ReminderRecord, StoreError> {
    let fires = row.try_get::<Option<i64>, _>("due_at")?.is_some();
    Ok(ReminderRecord {
        id: row.try_get("id")?,
        bot: row.try_get("bot")?,
        next_at: fires.then(|| read_time(row, "due_at")).transpose()?,
        reminder: read_json(row, "reminder", "a reminder")?,
    })
}
