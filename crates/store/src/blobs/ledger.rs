//! Knows of each object that belongs to workspaces, so that none is left behind and the bucket is
//! never listed.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_protocol::AgentId;

use crate::columns::now;
use crate::sql::{self, Connection};
use crate::{Store, StoreError};

/// Somebody may still be reading what a snapshot has just stopped using.
const READING_TIME: Duration = Duration::from_secs(5 * 60);
const SWEPT_AT_ONCE: u32 = 1000;

impl Store {
    /// Comes before an object is written. It is deleted after `life`, unless a snapshot uses it.
    pub async fn expect_blob(&self, key: &str, life: Duration) -> Result<(), StoreError> {
        expect(&mut self.pool.connection(), key, life).await
    }

    /// Lets others find an object that is whole.
    pub async fn name_blob(&self, key: &str, name: &str) -> Result<(), StoreError> {
        let update = sql::query("UPDATE blobs SET name = $2 WHERE id = $1 AND review_at > 0");
        update.bind(key).bind(name).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn named_blob(&self, name: &str) -> Result<Option<String>, StoreError> {
        let query = sql::query_scalar("SELECT id FROM blobs WHERE name = $1 ORDER BY id LIMIT 1");
        Ok(query.bind(name).fetch_optional(&self.pool).await?)
    }

    /// Deletes the objects that are due and unused. Any number of processes may do so at once.
    pub async fn sweep_blobs(&self) -> Result<(), StoreError> {
        let Some(blobs) = self.blobs() else { return Ok(()) };
        for statement in [
            "UPDATE blobs SET review_at = NULL WHERE review_at BETWEEN 1 AND $1
               AND EXISTS (SELECT 1 FROM blob_uses WHERE blob_id = blobs.id)",
            "UPDATE blobs SET review_at = 0, name = NULL WHERE review_at BETWEEN 1 AND $1
               AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob_id = blobs.id)",
        ] {
            sql::query(statement).bind(after(Duration::ZERO)).execute(&self.pool).await?;
        }
        loop {
            let doomed = sql::query_scalar("SELECT id FROM blobs WHERE review_at = 0 LIMIT $1");
            let doomed: Vec<String> = doomed.bind(SWEPT_AT_ONCE).fetch_all(&self.pool).await?;
            if doomed.is_empty() {
                return Ok(());
            }
            blobs.delete(&doomed).await?;
            for key in &doomed {
                let delete = sql::query("DELETE FROM blobs WHERE id = $1");
                delete.bind(key.as_str()).execute(&self.pool).await?;
            }
        }
    }
}

pub(crate) async fn expect(
    connection: &mut Connection,
    key: &str,
    life: Duration,
) -> Result<(), StoreError> {
    let insert =
        sql::query("INSERT INTO blobs (id, review_at) VALUES ($1, $2) ON CONFLICT (id) DO NOTHING");
    insert.bind(key).bind(after(life)).execute(connection).await?;
    Ok(())
}

/// Makes `keys` all that the agent uses. False if one of them is being deleted.
pub(crate) async fn use_only(
    connection: &mut Connection,
    agent: &AgentId,
    keys: &BTreeSet<String>,
) -> Result<bool, StoreError> {
    let had = sql::query_scalar::<String>("SELECT blob_id FROM blob_uses WHERE agent_id = $1");
    let had = BTreeSet::from_iter(had.bind(agent.as_str()).fetch_all(&mut *connection).await?);
    // In one order, since agents share bases.
    for key in had.symmetric_difference(keys) {
        let (review_at, change) = match keys.contains(key) {
            true => (None, "INSERT INTO blob_uses VALUES ($1, $2)"),
            false => (
                Some(after(READING_TIME)),
                "DELETE FROM blob_uses WHERE agent_id = $1 AND blob_id = $2",
            ),
        };
        let update = sql::query(
            "UPDATE blobs SET review_at = $2 WHERE id = $1 AND COALESCE(review_at, 1) > 0",
        );
        let updated = update.bind(key.as_str()).bind(review_at).execute(&mut *connection).await?;
        if updated.rows_affected() == 0 && review_at.is_none() {
            return Ok(false);
        }
        sql::query(change)
            .bind(agent.as_str())
            .bind(key.as_str())
            .execute(&mut *connection)
            .await?;
    }
    Ok(true)
}

fn after(span: Duration) -> i64 {
    now().as_microsecond().saturating_add(i64::try_from(span.as_micros()).unwrap_or(i64::MAX))
}
