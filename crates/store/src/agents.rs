//! Looks up agents.

use std::path::{Path, PathBuf};

use drover_protocol::{AgentId, RunId, Source, Spend};
use jiff::Timestamp;

use crate::cloud::read_cloud;
use crate::columns::{if_taken, now, read_json, read_spend, read_time};
use crate::sql::{self, Row};
use crate::{Cloud, Cursor, RunStatus, Store, StoreError, Writing};

#[derive(Clone, Debug, PartialEq)]
pub struct AgentRecord {
    pub id: AgentId,
    pub name: String,
    pub workspace: PathBuf,
    /// The model of its latest run.
    pub model: String,
    pub latest_run_id: RunId,
    /// The status of its latest run.
    pub status: RunStatus,
    /// The source of its latest run.
    pub source: Source,
    /// The sum over all its runs.
    pub spend: Spend,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// Set for a server's agent, which has no `workspace` path.
    pub cloud: Option<Cloud>,
}

/// Selects whole records of the agents that the given end of a query picks.
macro_rules! select_agents {
    ($picked:literal) => {
        select_agents!($picked, "agent.updated_at DESC")
    };
    ($picked:literal, $order:literal) => {
        concat!(
            "SELECT agent.*,
                    (SELECT status FROM runs WHERE id = agent.latest_run_id) AS status,
                    (SELECT options -> 'source' FROM runs WHERE id = agent.latest_run_id) AS source,
                    SUM(input_tokens) AS input_tokens,
                    SUM(cache_read_tokens) AS cache_read_tokens,
                    SUM(cache_write_tokens) AS cache_write_tokens,
                    SUM(output_tokens) AS output_tokens,
                    SUM(reasoning_tokens) AS reasoning_tokens,
                    SUM(cost_usd) AS cost_usd,
                    SUM(unpriced_calls) AS unpriced_calls
             FROM agents AS agent JOIN runs ON runs.agent_id = agent.id
             WHERE agent.id IN (SELECT id FROM agents ",
            $picked,
            ") GROUP BY agent.id ORDER BY ",
            $order
        )
    };
}
pub(crate) use select_agents;

impl Store {
    pub async fn agent(&self, id: &AgentId) -> Result<AgentRecord, StoreError> {
        let query = sql::query(select_agents!("WHERE id = $1")).bind(id.as_str());
        match query.fetch_optional(&self.pool).await? {
            Some(row) => read_agent(&row),
            None => Err(StoreError::NoSuchAgent(id.to_string())),
        }
    }

    /// Finds an agent by what a person typed: its id, or enough of the start to tell it apart.
    pub async fn find_agent(&self, typed: &str) -> Result<AgentRecord, StoreError> {
        let typed = typed.trim();
        if typed.is_empty() {
            return Err(StoreError::NoSuchAgent(String::new()));
        }
        for start in [typed.to_owned(), format!("{}{typed}", AgentId::PREFIX)] {
            let ids: Vec<String> =
                sql::query_scalar("SELECT id FROM agents WHERE id >= $1 ORDER BY id LIMIT 2")
                    .bind(&start)
                    .fetch_all(&self.pool)
                    .await?;
            let mut matches = ids.into_iter().filter(|id| id.starts_with(&start));
            // "a" also starts the prefix that all ids share, which is not what was meant.
            match matches.next().filter(|_| !AgentId::PREFIX.starts_with(&start)) {
                None => {}
                Some(id) if id != start && matches.next().is_some() => {
                    return Err(StoreError::AmbiguousAgent(typed.to_owned()));
                }
                Some(id) => return self.agent(&AgentId::new(id)).await,
            }
        }
        Err(StoreError::NoSuchAgent(typed.to_owned()))
    }

    /// Up to `limit` of a folder's agents that are older than `before`, the newest first, each
    /// with whether it is archived.
    pub async fn local_agents(
        &self,
        workspace: &Path,
        include_archived: bool,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<(AgentRecord, bool)>, StoreError> {
        let (at, id) = Cursor::bounds(before);
        let query = sql::query(select_agents!(
            "WHERE workspace = $1 AND (created_at, id) < ($2, $3) AND ($4 OR archived_at IS NULL)
             ORDER BY created_at DESC, id DESC LIMIT $5",
            "agent.created_at DESC, agent.id DESC"
        ));
        let query = query.bind(workspace.to_string_lossy().into_owned()).bind(at).bind(id);
        let rows = query.bind(include_archived).bind(limit).fetch_all(&self.pool).await?;
        let read = |row: &Row| {
            Ok((read_agent(row)?, row.try_get::<Option<i64>, _>("archived_at")?.is_some()))
        };
        rows.iter().map(read).collect()
    }

    pub async fn is_archived(&self, id: &AgentId) -> Result<bool, StoreError> {
        let query = sql::query_scalar("SELECT archived_at IS NOT NULL FROM agents WHERE id = $1");
        Ok(query.bind(id.as_str()).fetch_optional(&self.pool).await?.unwrap_or(false))
    }

    /// The agents of one workspace or of all, the most recently used first. Those that have moved
    /// to a cluster are left out.
    pub async fn agents(
        &self,
        workspace: Option<&Path>,
        limit: u32,
    ) -> Result<Vec<AgentRecord>, StoreError> {
        let query = match workspace {
            None => sql::query(select_agents!(
                "WHERE owner IS NULL OR NOT EXISTS (SELECT 1 FROM departure)
                 ORDER BY updated_at DESC LIMIT $1"
            ))
            .bind(limit),
            Some(workspace) => {
                sql::query(select_agents!("WHERE workspace = $2 ORDER BY updated_at DESC LIMIT $1"))
                    .bind(limit)
                    .bind(workspace.to_string_lossy().into_owned())
            }
        };
        query.fetch_all(&self.pool).await?.iter().map(read_agent).collect()
    }
}

/// The caller adds its first run in the same transaction.
pub(crate) async fn insert(
    transaction: &mut Writing,
    id: &AgentId,
    name: &str,
    workspace: &str,
) -> Result<(), StoreError> {
    sql::query(
        "INSERT INTO agents (id, name, workspace, model, latest_run_id, created_at, updated_at)
         VALUES ($1, $2, $3, '', '', $4, $4)",
    )
    .bind(id.as_str())
    .bind(name)
    .bind(workspace)
    .bind(now().as_microsecond())
    .execute(&mut **transaction)
    .await
    .map_err(|error| if_taken(error, StoreError::AgentExists(id.clone())))?;
    Ok(())
}

pub(crate) fn read_agent(row: &Row) -> Result<AgentRecord, StoreError> {
    Ok(AgentRecord {
        id: AgentId::new(row.try_get::<String, _>("id")?),
        name: row.try_get("name")?,
        workspace: row.try_get::<String, _>("workspace")?.into(),
        model: row.try_get("model")?,
        latest_run_id: RunId::new(row.try_get::<String, _>("latest_run_id")?),
        status: RunStatus::parse(row.try_get("status")?)?,
        source: read_json::<Option<_>>(row, "source", "a run's source")?.unwrap_or_default(),
        spend: read_spend(row)?,
        created_at: read_time(row, "created_at")?,
        updated_at: read_time(row, "updated_at")?,
        cloud: read_cloud(row)?,
    })
}
