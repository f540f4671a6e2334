//! Reads parts of an agent's log, for a transcript that is shown from its end.

use drover_protocol::{AgentId, CallId, Event};

use crate::columns::count;
use crate::events::read_event;
use crate::sql;
use crate::{Store, StoreError};

/// The events of an agent itself, or of the subagent that `parent_call` started.
#[derive(Clone, Copy, Debug)]
pub struct Thread<'a> {
    pub agent: &'a AgentId,
    pub parent_call: Option<&'a CallId>,
}

impl Store {
    /// The latest reply of the thread's model that is event `seq` or older, else 0. A call lies
    /// with its result between one reply and the next.
    pub async fn start_of_step(&self, thread: Thread<'_>, seq: u64) -> Result<u64, StoreError> {
        let query = sql::query_scalar(
            "SELECT seq FROM events
             WHERE agent_id = $1 AND parent_call IS NOT DISTINCT FROM $2 AND seq <= $3
               AND body ->> 'type' = 'model_replied'
             ORDER BY seq DESC LIMIT 1",
        );
        let query = query.bind(thread.agent.as_str()).bind(thread.parent_call.map(CallId::as_str));
        Ok(query.bind(count(seq)).fetch_optional(&self.pool).await?.unwrap_or(0))
    }

    /// The thread's last events before `before`, in order: `at_least`, if it has so many, and
    /// back to the start of a step. With them comes whether there are earlier ones.
    pub async fn last_steps(
        &self,
        thread: Thread<'_>,
        before: u64,
        at_least: u32,
    ) -> Result<(Vec<Event>, bool), StoreError> {
        let (agent, parent) = (thread.agent.as_str(), thread.parent_call.map(CallId::as_str));
        let oldest = sql::query_scalar(
            "SELECT seq FROM events
             WHERE agent_id = $1 AND parent_call IS NOT DISTINCT FROM $2 AND seq < $3
             ORDER BY seq DESC LIMIT 1 OFFSET $4",
        );
        let oldest = oldest.bind(agent).bind(parent).bind(count(before)).bind(at_least);
        let start = match oldest.fetch_optional(&self.pool).await? {
            Some(seq) => self.start_of_step(thread, seq).await?,
            None => 0,
        };
        let events = sql::query(
            "SELECT * FROM events
             WHERE agent_id = $1 AND parent_call IS NOT DISTINCT FROM $2 AND seq < $3 AND seq >= $4
             ORDER BY seq",
        );
        let events = events.bind(agent).bind(parent).bind(count(before)).bind(count(start));
        let rows = events.fetch_all(&self.pool).await?;
        Ok((rows.iter().map(read_event).collect::<Result<_, _>>()?, start > 0))
    }

    /// The number of the agent's latest event.
    pub async fn last_seq(&self, agent: &AgentId) -> Result<u64, StoreError> {
        let query = sql::query_scalar("SELECT last_seq FROM agents WHERE id = $1");
        let found = query.bind(agent.as_str()).fetch_optional(&self.pool).await?;
        found.ok_or_else(|| StoreError::NoSuchAgent(agent.to_string()))
    }

    /// The last `limit` results in which a tool has changed files, subagents' too, in order.
    pub async fn edits(&self, agent: &AgentId, limit: u32) -> Result<Vec<Event>, StoreError> {
        let query = sql::query(
            "SELECT * FROM events
             WHERE agent_id = $1 AND body -> 'result' -> 'detail' ->> 'type' = 'files_changed'
             ORDER BY seq DESC LIMIT $2",
        );
        let rows = query.bind(agent.as_str()).bind(limit).fetch_all(&self.pool).await?;
        rows.iter().rev().map(read_event).collect()
    }
}
