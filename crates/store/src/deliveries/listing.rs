//! Shows deliveries, and what became of them.

use std::collections::BTreeSet;

use drover_protocol::{AgentId, DeliveryId, RunId};
use jiff::Timestamp;

use super::waiting::is_backlog;
use super::{DeliveryState, Fate, unreadable};
use crate::columns::read_time;
use crate::sql::{self, Access, QueryBuilder, Row};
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
        // One snapshot, or a delivery could be shown with the dispatches of a later state.
        let mut transaction = self.pool.begin(Access::Read).await?;
        let mut places = BTreeSet::<(i64, String)>::new();
        for mut query in pickings(filter, before) {
            let picked = query.push(" ORDER BY 1 DESC, 2 DESC LIMIT ").push_bind(limit);
            places.extend(
                picked.build_query_as::<(i64, String)>().fetch_all(&mut *transaction).await?,
            );
        }
        let mut records = Vec::new();
        for (_, id) in places.iter().rev().take(limit as usize) {
            let query = sql::query("SELECT * FROM deliveries WHERE id = $1").bind(id);
            let row = query.fetch_one(&mut *transaction).await?;
            let mut record = read_delivery(&row)?;
            let dispatches = sql::query(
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
        let query = sql::query_as(
            "SELECT (SELECT COUNT(*) FROM deliveries WHERE state = 'new')
                    + (SELECT COUNT(*) FROM deliveries WHERE state = 'routing'),
                    (SELECT COUNT(*) FROM dispatches WHERE fate = 'waiting')",
        );
        Ok(query.fetch_one(&self.pool).await?)
    }
}

/// Queries for the times and ids of the deliveries that pass. Each reads one index in its order,
/// which a query for several bots at once could not.
fn pickings(filter: &DeliveryFilter, before: Option<&Cursor>) -> Vec<QueryBuilder> {
    let start = |table: &str, id: &str| {
        let mut query =
            QueryBuilder::new(format!("SELECT DISTINCT received_at, {id} FROM {table}"));
        if let Some(only) = &filter.id {
            query.push(format!(" WHERE {id} = ")).push_bind(only.as_str());
        } else {
            let (at, last) = Cursor::bounds(before);
            query.push(format!(" WHERE received_at > 0 AND (received_at, {id}) < ("));
            query.push_bind(at).push(", ").push_bind(last).push(")");
        }
        if let Some(service) = &filter.service {
            query.push(" AND service = ").push_bind(service);
        }
        query
    };
    let of_bot = |bot: Option<&String>| {
        let mut query = start("dispatches", "delivery_id");
        if let Some(bot) = bot {
            query.push(" AND bot = ").push_bind(bot);
        }
        if let Some(fate) = filter.fate {
            query.push(" AND fate = ").push_bind(fate.as_str());
        }
        if filter.only_backlog {
            query.push(concat!(" AND ", is_backlog!()));
        }
        query
    };
    match (&filter.bots, filter.fate) {
        (Some(bots), _) => bots.iter().map(Some).map(of_bot).collect(),
        (None, None) if !filter.only_backlog => vec![start("deliveries", "id")],
        (None, Some(fate @ (Fate::Ignored | Fate::Failed))) => {
            let mut unwanted = start("deliveries", "id");
            unwanted.push(" AND state IN ('ignored', 'failed') AND state = ");
            unwanted.push_bind(fate.as_str());
            vec![of_bot(None), unwanted]
        }
        (None, _) => vec![of_bot(None)],
    }
}

fn read_delivery(row: &Row) -> Result<DeliveryRecord, StoreError> {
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

fn read_dispatch(row: &Row) -> Result<Dispatch, StoreError> {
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
