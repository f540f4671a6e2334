//! How far a bot's hooks have heard each run's events.

use drover_protocol::{AgentId, RunId};

use crate::columns::count;
use crate::sql;
use crate::{Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hearing {
    pub run: RunId,
    pub agent: AgentId,
    /// The run's events with a lower index have been heard.
    pub next_index: u64,
}

impl Store {
    /// Asking again changes nothing.
    pub async fn add_hearing(&self, agent: &AgentId, run: &RunId) -> Result<(), StoreError> {
        let query = sql::query(
            "INSERT INTO hearings (run_id, agent_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
        );
        query.bind(run.as_str()).bind(agent.as_str()).execute(&self.pool).await?;
        Ok(())
    }

    /// Of one agent or of all, the oldest first.
    pub async fn hearings(&self, agent: Option<&AgentId>) -> Result<Vec<Hearing>, StoreError> {
        let query = sql::query_as(
            "SELECT run_id, hearings.agent_id, next_index FROM hearings JOIN runs ON id = run_id
             WHERE $1 IS NULL OR hearings.agent_id = $1 ORDER BY created_at",
        );
        let rows: Vec<(String, String, u64)> =
            query.bind(agent.map(AgentId::as_str)).fetch_all(&self.pool).await?;
        let hearings = rows.into_iter().map(|(run, agent, next_index)| Hearing {
            run: RunId::new(run),
            agent: AgentId::new(agent),
            next_index,
        });
        Ok(hearings.collect())
    }

    /// With no `next_index`, the run has been heard to its end.
    pub async fn note_heard(&self, run: &RunId, next_index: Option<u64>) -> Result<(), StoreError> {
        let query = match next_index {
            Some(index) => sql::query("UPDATE hearings SET next_index = $1 WHERE run_id = $2")
                .bind(count(index)),
            None => sql::query("DELETE FROM hearings WHERE run_id = $1"),
        };
        self.change(query.bind(run.as_str())).await?;
        Ok(())
    }
}
