//! Appends to and reads an agent's log.

use drover_protocol::{AgentId, CallId, EVENT_VERSION, Event, EventBody, RunId};

use crate::columns::{count, now, read_json, read_time, to_json};
use crate::sql::{self, QueryBuilder, Row};
use crate::summing::sum_up;
use crate::{Lease, Store, StoreError, Writing};

/// Each count of rows is a statement of its own in the cache.
const ROWS_A_STATEMENT: usize = 8;

impl Store {
    /// Up to `limit` events that follow `after_seq`, in order.
    pub async fn events(
        &self,
        agent_id: &AgentId,
        after_seq: u64,
        limit: u32,
    ) -> Result<Vec<Event>, StoreError> {
        sql::query("SELECT * FROM events WHERE agent_id = $1 AND seq > $2 ORDER BY seq LIMIT $3")
            .bind(agent_id.as_str())
            .bind(count(after_seq))
            .bind(limit)
            .fetch_all(&self.pool)
            .await?
            .iter()
            .map(read_event)
            .collect()
    }
}

pub(crate) async fn append(
    transaction: &mut Writing,
    lease: &Lease,
    parent_call: Option<&CallId>,
    bodies: Vec<EventBody>,
) -> Result<Vec<Event>, StoreError> {
    let added = bodies.len() as u64;
    let last_seq: u64 = sql::query_scalar(
        "UPDATE agents SET last_seq = last_seq + $4
         WHERE id = $1
           AND EXISTS (SELECT 1 FROM runs WHERE id = $2 AND attempt = $3 AND ended_at IS NULL)
         RETURNING last_seq",
    )
    .bind(lease.agent_id.as_str())
    .bind(lease.run_id.as_str())
    .bind(lease.attempt)
    .bind(count(added))
    .fetch_optional(&mut **transaction)
    .await?
    .ok_or_else(|| StoreError::LeaseLost(lease.run_id.clone()))?;

    let at = now();
    let events = (last_seq - added + 1..).zip(bodies).map(|(seq, body)| Event {
        version: EVENT_VERSION,
        seq,
        run_id: lease.run_id.clone(),
        attempt: lease.attempt,
        parent_call: parent_call.cloned(),
        at,
        body,
    });
    let events: Vec<_> = events.collect();
    for events in events.chunks(ROWS_A_STATEMENT) {
        insert(transaction, &lease.agent_id, events).await?;
    }
    for event in &events {
        sum_up(transaction, &lease.agent_id, event).await?;
    }
    Ok(events)
}

/// Whether these very events, which one call appended, have been committed.
pub(crate) async fn are_stored(
    transaction: &mut Writing,
    agent_id: &AgentId,
    events: &[Event],
) -> Result<bool, StoreError> {
    let Some(first) = events.first() else { return Ok(false) };
    let query = sql::query(
        "SELECT 1 FROM events
         WHERE agent_id = $1 AND seq = $2 AND run_id = $3 AND attempt = $4 AND at = $5",
    );
    let query = query.bind(agent_id.as_str()).bind(count(first.seq)).bind(first.run_id.as_str());
    let query = query.bind(first.attempt).bind(first.at.as_microsecond());
    Ok(query.fetch_optional(&mut **transaction).await?.is_some())
}

async fn insert(
    transaction: &mut Writing,
    agent_id: &AgentId,
    events: &[Event],
) -> Result<(), StoreError> {
    let bodies = events.iter().map(|event| to_json(&event.body)).collect::<Result<Vec<_>, _>>()?;
    let mut query = QueryBuilder::new(
        "INSERT INTO events (agent_id, seq, version, run_id, attempt, parent_call, at, body) ",
    );
    query.push_values(events.iter().zip(bodies), |mut row, (event, body)| {
        row.push_bind(agent_id.as_str())
            .push_bind(count(event.seq))
            .push_bind(event.version)
            .push_bind(event.run_id.as_str())
            .push_bind(event.attempt)
            .push_bind(event.parent_call.as_ref().map(CallId::as_str))
            .push_bind(event.at.as_microsecond())
            .push_bind(body);
    });
    query.build().execute(&mut **transaction).await?;
    Ok(())
}

pub(crate) fn read_event(row: &Row) -> Result<Event, StoreError> {
    let version: u32 = row.try_get("version")?;
    if version > EVENT_VERSION {
        return Err(StoreError::Newer { found: version.into(), known: EVENT_VERSION.into() });
    }
    Ok(Event {
        version,
        seq: row.try_get("seq")?,
        run_id: RunId::new(row.try_get::<String, _>("run_id")?),
        attempt: row.try_get("attempt")?,
        parent_call: row.try_get::<Option<String>, _>("parent_call")?.map(CallId::new),
        at: read_time(row, "at")?,
        body: read_json(row, "body", "an event")?,
    })
}
