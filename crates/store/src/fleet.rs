//! A cluster's workers, and which of them has which agent.

use drover_protocol::{AgentId, UserId};

use crate::columns::{hex, now};
use crate::sql::{query, query_as, query_scalar};
use crate::{RunRecord, Store, StoreError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerRecord {
    pub id: String,
    pub pool: String,
    /// Where fronts reach it.
    pub url: String,
    /// It has been told to stop, and takes no more work.
    pub is_leaving: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub running: usize,
    pub queued: usize,
}

impl Store {
    /// Tells this installation's work from that of others in one Temporal namespace.
    pub async fn installation_id(&self) -> Result<String, StoreError> {
        let id = hex(&crate::vault::random::<4>().map_err(sqlx::Error::Io)?);
        let insert = query("INSERT INTO installation VALUES (1, $1) ON CONFLICT DO NOTHING");
        insert.bind(id).execute(&self.pool).await?;
        Ok(query_scalar("SELECT id FROM installation").fetch_one(&self.pool).await?)
    }

    pub async fn register_worker(&self, worker: &WorkerRecord) -> Result<(), StoreError> {
        query(
            "INSERT INTO workers VALUES ($1, $2, $3, $4) ON CONFLICT (id) DO UPDATE
             SET pool = excluded.pool, url = excluded.url, leaving_at = excluded.leaving_at",
        )
        .bind(&worker.id)
        .bind(&worker.pool)
        .bind(&worker.url)
        .bind(worker.is_leaving.then(|| now().as_microsecond()))
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// Those that a worker has ever joined.
    pub async fn pools(&self) -> Result<Vec<String>, StoreError> {
        let pools = query_scalar("SELECT DISTINCT pool FROM workers ORDER BY pool");
        Ok(pools.fetch_all(&self.pool).await?)
    }

    /// Who made the agent's latest attempt. It may have died since.
    pub async fn worker_of(&self, agent: &AgentId) -> Result<Option<WorkerRecord>, StoreError> {
        let row: Option<(String, String, String, Option<i64>)> = query_as(
            "SELECT workers.id, pool, url, leaving_at
             FROM agents JOIN workers ON workers.id = agents.worker WHERE agents.id = $1",
        )
        .bind(agent.as_str())
        .fetch_optional(&self.pool)
        .await?;
        Ok(row.map(|(id, pool, url, leaving_at)| WorkerRecord {
            id,
            pool,
            url,
            is_leaving: leaving_at.is_some(),
        }))
    }

    /// Gives the agent to a worker, unless an attempt has begun since `run` was read.
    pub async fn assign(&self, run: &RunRecord, worker: &str) -> Result<bool, StoreError> {
        let updated = query(
            "UPDATE agents SET worker = $2 WHERE id = $1
               AND EXISTS (SELECT 1 FROM runs WHERE id = $3 AND attempt = $4 AND ended_at IS NULL)",
        )
        .bind(run.agent_id.as_str())
        .bind(worker)
        .bind(run.id.as_str())
        .bind(run.attempts)
        .execute(&self.pool)
        .await?;
        Ok(updated.rows_affected() == 1)
    }

    /// The agents whose runs a worker has in hand, each with whether it has news for that
    /// worker: a request to cancel, or a message.
    pub async fn agents_of(&self, worker: &str) -> Result<Vec<(AgentId, bool)>, StoreError> {
        let rows: Vec<(String, bool)> = query_as(
            "SELECT agents.id, cancelled_at IS NOT NULL
                               OR EXISTS (SELECT 1 FROM steers WHERE steers.agent_id = agents.id)
             FROM runs JOIN agents ON agents.id = runs.agent_id
             WHERE ended_at IS NULL AND worker = $1",
        )
        .bind(worker)
        .fetch_all(&self.pool)
        .await?;
        Ok(rows.into_iter().map(|(agent, has_news)| (AgentId::new(agent), has_news)).collect())
    }

    /// Counts the server's runs: all, or only a user's or a bot's.
    pub async fn load(&self, owner: Option<UserId>, bot: Option<&str>) -> Result<Load, StoreError> {
        let (running, queued): (i64, i64) = query_as(
            "SELECT COUNT(*) FILTER (WHERE status = 'running'),
                    COUNT(*) FILTER (WHERE status = 'queued')
             FROM runs JOIN agents ON agents.id = runs.agent_id
             WHERE ended_at IS NULL AND owner IS NOT NULL
               AND ($1 IS NULL OR owner = $1) AND ($2 IS NULL OR bot = $2)",
        )
        .bind(owner.map(|owner| owner.0))
        .bind(bot)
        .fetch_one(&self.pool)
        .await?;
        let size = |count| usize::try_from(count).unwrap_or_default();
        Ok(Load { running: size(running), queued: size(queued) })
    }
}
