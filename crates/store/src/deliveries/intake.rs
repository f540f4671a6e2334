//! The part of the inbox that every delivery passes. Each call takes a batch in few statements.

use std::collections::HashSet;

use drover_protocol::DeliveryId;
use jiff::Timestamp;
use zstd::bulk::{Compressor, Decompressor};

use super::DeliveryState;
use crate::columns::{count, now, short};
use crate::sql::{self, QueryBuilder, Row};
use crate::{Store, StoreError};

/// Keeps a statement far below the limit on parameters.
const ROWS_A_STATEMENT: usize = 256;
const MAX_BATCH_BYTES: i64 = 16 * 1024 * 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewDelivery {
    pub service: String,
    /// Its sender's name for it. A service's deliveries each have their own.
    pub source_id: String,
    pub event: String,
    /// Set if it is for this bot alone.
    pub bot: Option<String>,
    pub payload: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredDelivery {
    pub id: DeliveryId,
    pub content: NewDelivery,
}

/// What a first look at a delivery has shown.
#[derive(Clone, Debug)]
pub struct Sorted {
    pub id: DeliveryId,
    pub state: DeliveryState,
    pub summary: String,
    pub reason: String,
}

impl Store {
    /// Returns once they are on disk, with an id for each but those that were there already.
    pub async fn add_deliveries(
        &self,
        batch: &[NewDelivery],
    ) -> Result<Vec<Option<DeliveryId>>, StoreError> {
        let packed = pack(batch).map_err(sqlx::Error::Io)?;
        let mut transaction = self.write_synced_in(&[]).await?;
        let (at, mut added) = (now().as_microsecond(), HashSet::new());
        let ids: Vec<_> = batch.iter().map(|_| DeliveryId::generate()).collect();
        let mut rows: Vec<_> = ids.iter().zip(batch).zip(&packed).collect();
        // In one order, or two fronts that got the same ones would wait for each other.
        rows.sort_by_key(|((_, it), _)| (&it.service, &it.source_id));
        for rows in rows.chunks(ROWS_A_STATEMENT) {
            let mut insert = QueryBuilder::new(
                "INSERT INTO deliveries (id, service, source_id, event, bot, size, received_at, state) ",
            );
            insert.push_values(rows, |mut row, ((id, it), _)| {
                row.push_bind(id.as_str()).push_bind(&it.service).push_bind(short(&it.source_id));
                row.push_bind(&it.event).push_bind(&it.bot);
                row.push_bind(count(it.payload.len() as u64)).push_bind(at).push("'new'");
            });
            let insert = insert.push(" ON CONFLICT DO NOTHING RETURNING id").build_query_scalar();
            let new: Vec<String> = insert.fetch_all(&mut *transaction).await?;
            if !new.is_empty() {
                added.extend(new);
                let mut insert = QueryBuilder::new("INSERT INTO payloads ");
                let new = rows.iter().filter(|((id, _), _)| added.contains(id.as_str()));
                insert.push_values(new, |mut row, ((id, _), body)| {
                    row.push_bind(id.as_str()).push_bind(*body);
                });
                insert.build().execute(&mut *transaction).await?;
            }
        }
        transaction.commit().await?;
        Ok(ids.into_iter().map(|id| added.contains(id.as_str()).then_some(id)).collect())
    }

    pub async fn delivery_from(
        &self,
        service: &str,
        source_id: &str,
    ) -> Result<Option<DeliveryId>, StoreError> {
        let query =
            sql::query_scalar("SELECT id FROM deliveries WHERE service = $1 AND source_id = $2");
        let id: Option<String> =
            query.bind(service).bind(short(source_id)).fetch_optional(&self.pool).await?;
        Ok(id.map(DeliveryId::new))
    }

    pub async fn stored_delivery(&self, id: &DeliveryId) -> Result<StoredDelivery, StoreError> {
        let query =
            sql::query("SELECT * FROM deliveries JOIN payloads ON delivery_id = id WHERE id = $1");
        let row = query.bind(id.as_str()).fetch_optional(&self.pool).await?;
        let row = row.ok_or_else(|| StoreError::NoSuchDelivery(id.clone()))?;
        read_stored(&row, &mut Decompressor::default())
    }

    /// The oldest of those that nothing has looked at, in order.
    pub async fn new_deliveries(&self) -> Result<Vec<StoredDelivery>, StoreError> {
        let query = sql::query(
            "SELECT batch.*, body FROM (
                 SELECT *, ROW_NUMBER() OVER arrival AS place, SUM(size) OVER arrival - size AS ahead
                 FROM (SELECT id, service, source_id, event, bot, size, received_at FROM deliveries
                       WHERE state = 'new' ORDER BY received_at, id LIMIT $1) AS oldest
                 WINDOW arrival AS (ORDER BY received_at, id)
             ) AS batch JOIN payloads ON delivery_id = id WHERE ahead < $2",
        );
        let query = query.bind(ROWS_A_STATEMENT as i64).bind(MAX_BATCH_BYTES);
        let mut rows = query.fetch_all(&self.pool).await?;
        // Sorted by the database, the payloads would be copied once more.
        rows.sort_by_cached_key(|row| row.try_get::<i64, _>("place").ok());
        let mut unpacker = Decompressor::default();
        rows.iter().map(|row| read_stored(row, &mut unpacker)).collect()
    }

    pub async fn note_sorted(&self, batch: &[Sorted]) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[]).await?;
        for chunk in batch.chunks(ROWS_A_STATEMENT) {
            let mut update = QueryBuilder::new(
                "UPDATE deliveries SET state = column2, summary = column3, reason = column4 FROM (",
            );
            update.push_values(chunk, |mut row, it| {
                row.push_bind(it.id.as_str()).push_bind(it.state.as_str());
                row.push_bind(&it.summary).push_bind(&it.reason);
            });
            update.push(") AS sorted WHERE id = column1");
            update.build().execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// For a term's start: what the last one was routing is sorted again.
    pub async fn reopen_deliveries(&self) -> Result<(), StoreError> {
        let query = sql::query("UPDATE deliveries SET state = 'new' WHERE state = 'routing'");
        let mut transaction = self.write().await?;
        query.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Deletes some that are older than `before` and have been dealt with, and says how many.
    pub async fn prune_deliveries(&self, before: Timestamp) -> Result<u64, StoreError> {
        let query = sql::query(
            "DELETE FROM deliveries WHERE id IN (
                 SELECT id FROM deliveries
                 WHERE received_at < $1 AND state NOT IN ('new', 'routing') AND NOT EXISTS (
                     SELECT 1 FROM dispatches LEFT JOIN runs ON runs.id = run_id
                     WHERE delivery_id = deliveries.id
                       AND (fate IN ('delayed', 'waiting')
                            OR runs.id IS NOT NULL AND ended_at IS NULL))
                 LIMIT $2)",
        );
        let query = query.bind(before.as_microsecond()).bind(ROWS_A_STATEMENT as i64);
        Ok(query.execute(&self.pool).await?.rows_affected())
    }
}

/// Under a flood it is the disk that limits, and a webhook's JSON shrinks to a fraction.
fn pack(batch: &[NewDelivery]) -> std::io::Result<Vec<Vec<u8>>> {
    let mut packer = Compressor::new(1)?;
    batch.iter().map(|delivery| packer.compress(&delivery.payload)).collect()
}

fn read_stored(row: &Row, unpacker: &mut Decompressor) -> Result<StoredDelivery, StoreError> {
    // A damaged payload reads as an empty one, which costs that delivery and not its batch.
    let size = row.try_get::<u32, _>("size")? as usize;
    let payload = unpacker.decompress(row.try_get("body")?, size).unwrap_or_default();
    Ok(StoredDelivery {
        id: DeliveryId::new(row.try_get::<String, _>("id")?),
        content: NewDelivery {
            service: row.try_get("service")?,
            source_id: row.try_get("source_id")?,
            event: row.try_get("event")?,
            bot: row.try_get("bot")?,
            payload,
        },
    })
}
