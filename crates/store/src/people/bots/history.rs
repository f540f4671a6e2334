//! A bot's runs, across its agents.

use drover_protocol::{AgentId, RunId, UserId};

use crate::runs::read_run;
use crate::sql;
use crate::{Cursor, RunRecord, Store, StoreError};

impl Store {
    /// The runs that have not ended.
    pub async fn active_runs_of_bot(
        &self,
        name: &str,
    ) -> Result<Vec<(AgentId, RunId)>, StoreError> {
        let query = sql::query_as(
            "SELECT agents.id, runs.id FROM runs CROSS JOIN agents
             WHERE agents.id = runs.agent_id AND agents.bot = $1 AND runs.ended_at IS NULL",
        );
        let rows: Vec<(String, String)> = query.bind(name).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(agent, run)| (AgentId::new(agent), RunId::new(run))).collect())
    }

    /// Up to `limit` runs that are older than `before`, the newest first. With `owners`, only
    /// those of the agents that belong to one of the two.
    pub async fn runs_of_bot(
        &self,
        name: &str,
        owners: Option<[UserId; 2]>,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<RunRecord>, StoreError> {
        let (at, id) = Cursor::bounds(before);
        let rows = sql::query(
            "SELECT runs.* FROM runs JOIN agents ON agents.id = runs.agent_id
             WHERE agent_bot = $1 AND (runs.created_at, runs.id) < ($2, $3)
               AND ($4 IS NULL OR agents.owner IN ($4, $5))
             ORDER BY runs.created_at DESC, runs.id DESC LIMIT $6",
        )
        .bind(name)
        .bind(at)
        .bind(id)
        .bind(owners.map(|[first, _]| first.0))
        .bind(owners.map(|[_, second]| second.0))
        .bind(limit);
        rows.fetch_all(&self.pool).await?.iter().map(read_run).collect()
    }
}
