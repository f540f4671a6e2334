//! Shows deliveries, and what became of them.

use drover_protocol::{AgentId, DeliveryId, RunId};
use jiff::Timestamp;
use sqlx::sqlite::SqliteRow;
use sqlx::{QueryBuilder, Row, Sqlite};

use super::waiting::is_backlog;
use super::{DeliveryState, Fate, unreadable};
use crate::columns::read_time;
use crate::{Cursor, RunStatus, Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryRecord {
    pub id: DeliveryId,
    pub service: String,
    pub source_id: String,
    pub event: String,
    pub received_at: Timestamp,
    pub state: DeliveryState,
    pub summary: String,
    pub reason: String,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatch {
    pub bot: String,
    pub fate: Fate,
    pub reason: String,
    pub agent_id: Option<AgentId>,
    pub run_id: Option<RunId>,
    /// Absent too once the agent is deleted.
    pub run_status: Option<RunStatus>,
}

#[derive(Clone, Debug, Default)]
pub struct DeliveryFilter {
    pub id: Option<DeliveryId>,
    /// Only those that concern one of these bots, and only their part. Absent: all.
    pub bots: Option<Vec<String>>,
    pub service: Option<String>,
    /// A delivery that concerns no bot counts as `Ignored` or `Failed` by its own state.
    pub fate: Option<Fate>,
    pub only_backlog: bool,
}

impl Store {
    /// Up to `limit` that are older than `before`, the newest first.
    pub async fn deliveries(
        &self,
        filter: &DeliveryFilter,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<DeliveryRecord>, StoreError> {
        let (at, id) = Cursor::bounds(before);
        let mut query = QueryBuilder::new("SELECT * FROM deliveries WHERE (received_at, id) < (");
        query.push_bind(at).push(", ").push_bind(id).push(")");
        if let Some(id) = &filter.id {
            query.push(" AND id = ").push_bind(id.as_str());
        }
        if let Some(service) = &filter.service {
            query.push(" AND service = ").push_bind(service);
        }
        push_bots_part(&mut query, filter);
        query.push(" ORDER BY received_at DESC, id DESC LIMIT ").push_bind(limit);

        // One snapshot, or a delivery could be shown with the dispatches of a later state.
        let mut transaction = self.pool.begin().await?;
        let mut records = Vec::new();
        for row in query.build().fetch_all(&mut *transaction).await? {
            let mut record = read_delivery(&row)?;
            let dispatches = sqlx::query(
                "SELECT bot, fate, reason, dispatches.agent_id, run_id, status
                 FROM dispatches LEFT JOIN runs ON runs.id = run_id
                 WHERE delivery_id = $1 ORDER BY bot",
            );
            for row in dispatches.bind(record.id.as_str()).fetch_all(&mut *transaction).await? {
                let dispatch = read_dispatch(&row)?;
                if filter.bots.as_ref().is_none_or(|bots| bots.contains(&dispatch.bot)) {
                    record.dispatches.push(dispatch);
                }
            }
            records.push(record);
        }
        transaction.commit().await?;
        Ok(records)
    }

    /// How many are still to be routed, and how many wait for a bot.
    pub async fn count_deliveries(&self) -> Result<(u64, u64), StoreError> {
        let query = sqlx::query_as(
            "SELECT (SELECT COUNT(*) FROM deliveries WHERE state = 'new')
                    + (SELECT COUNT(*) FROM deliveries WHERE state = 'routing'),
                    (SELECT COUNT(*) FROM dispatches WHERE fate = 'waiting')",
        );
        Ok(query.fetch_one(&self.pool).await?)
    }
}

fn push_bots_part(query: &mut QueryBuilder<Sqlite>, filter: &DeliveryFilter) {
    if filter.bots.is_none() && filter.fate.is_none() && !filter.only_backlog {
        return;
    }
    query.push(" AND (id IN (SELECT delivery_id FROM dispatches WHERE TRUE");
    if let Some(id) = &filter.id {
        query.push(" AND delivery_id = ").push_bind(id.as_str());
    }
    if let Some(bots) = &filter.bots {
        query.push(" AND bot IN (NULL");
        for bot in bots {
            query.push(", ").push_bind(bot);
        }
        query.push(")");
    }
    if let Some(fate) = filter.fate {
        query.push(" AND fate = ").push_bind(fate.as_str());
    }
    if filter.only_backlog {
        query.push(concat!(" AND ", is_backlog!()));
    }
    query.push(")");
    if let (None, Some(fate @ (Fate::Ignored | Fate::Failed))) = (&filter.bots, filter.fate) {
        query.push(" OR state = ").push_bind(fate.as_str());
    }
    query.push(")");
}

fn read_delivery(row: &SqliteRow) -> Result<DeliveryRecord, StoreError> {
    Ok(DeliveryRecord {
        id: DeliveryId::new(row.try_get::<String, _>("id")?),
        service: row.try_get("service")?,
        source_id: row.try_get("source_id")?,
        event: row.try_get("event")?,
        received_at: read_time(row, "received_at")?,
        state: DeliveryState::parse(row.try_get("state")?)?,
        summary: row.try_get("summary")?,
        reason: row.try_get("reason")?,
        dispatches: Vec::new(),
    })
}

fn read_dispatch(row: &SqliteRow) -> Result<Dispatch, StoreError> {
    let fate: &str = row.try_get("fate")?;
    Ok(Dispatch {
        bot: row.try_get("bot")?,
        fate: Fate::named(fate).ok_or_else(|| unreadable(fate))?,
        reason: row.try_get("reason")?,
        agent_id: row.try_get::<Option<String>, _>("agent_id")?.map(AgentId::new),
        run_id: row.try_get::<Option<String>, _>("run_id")?.map(RunId::new),
        run_status: row.try_get::<Option<&str>, _>("status")?.map(RunStatus::parse).transpose()?,
    })
}
