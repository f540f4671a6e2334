//! The status webhooks that a server owes. Each is written with the end of its run.

use drover_protocol::{Event, Outcome, RunId};
use jiff::Timestamp;

use crate::columns::read_time;
use crate::sql;
use crate::{Store, StoreError, Writing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwedWebhook {
    pub run_id: RunId,
    /// How many have failed.
    pub tries: u32,
    pub due_at: Timestamp,
}

impl Store {
    /// The first `limit`, the soonest due first.
    pub async fn owed_webhooks(&self, limit: u32) -> Result<Vec<OwedWebhook>, StoreError> {
        let query = sql::query("SELECT * FROM webhooks ORDER BY due_at LIMIT $1").bind(limit);
        let read = |row| {
            let due_at = read_time(&row, "due_at")?;
            let run_id = RunId::new(row.try_get::<String, _>("run_id")?);
            Ok(OwedWebhook { run_id, tries: row.try_get("tries")?, due_at })
        };
        query.fetch_all(&self.pool).await?.into_iter().map(read).collect()
    }

    pub async fn count_webhooks(&self) -> Result<u64, StoreError> {
        Ok(sql::query_scalar("SELECT COUNT(*) FROM webhooks").fetch_one(&self.pool).await?)
    }

    /// Puts it off `until` a try should be over. False if it has changed since it was read.
    pub async fn claim_webhook(
        &self,
        webhook: &OwedWebhook,
        until: Timestamp,
    ) -> Result<bool, StoreError> {
        let query = sql::query("UPDATE webhooks SET due_at = $3 WHERE run_id = $1 AND due_at = $2")
            .bind(webhook.run_id.as_str())
            .bind(webhook.due_at.as_microsecond())
            .bind(until.as_microsecond());
        Ok(query.execute(&self.pool).await?.rows_affected() > 0)
    }

    /// Notes a try. With no `retry_at`, the webhook is owed no more.
    pub async fn note_webhook_try(
        &self,
        run: &RunId,
        retry_at: Option<Timestamp>,
    ) -> Result<(), StoreError> {
        let query = match retry_at {
            Some(at) => {
                sql::query("UPDATE webhooks SET tries = tries + 1, due_at = $1 WHERE run_id = $2")
                    .bind(at.as_microsecond())
            }
            None => sql::query("DELETE FROM webhooks WHERE run_id = $1"),
        };
        query.bind(run.as_str()).execute(&self.pool).await?;
        Ok(())
    }
}

pub(crate) async fn note_end(
    transaction: &mut Writing,
    end: &Event,
    outcome: &Outcome,
) -> Result<(), StoreError> {
    if *outcome != Outcome::Cancelled {
        sql::query(
            "INSERT INTO webhooks (run_id, due_at)
             SELECT runs.id, $2 FROM runs JOIN agents ON agents.id = agent_id
             WHERE runs.id = $1 AND spec ->> 'webhook_url' IS NOT NULL",
        )
        .bind(end.run_id.as_str())
        .bind(end.at.as_microsecond())
        .execute(&mut **transaction)
        .await?;
    }
    Ok(())
}
