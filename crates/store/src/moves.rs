//! What this machine remembers of the conversations that it shares with a server.

use std::path::{Path, PathBuf};

use drover_protocol::{AgentId, Event};
use jiff::Timestamp;

use crate::columns::{count, now, read_time};
use crate::sql::{self, Executor, Row};
use crate::{Store, StoreError, agents, history};

/// Ties a server's agent to a folder here, and to the local agent with the same conversation.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub remote_id: AgentId,
    pub workspace: PathBuf,
    pub local_id: Option<AgentId>,
    /// The two logs agree up to this event.
    pub shared: u64,
    /// Whether it was last used there, and has not been pulled since.
    pub away: bool,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub enum MovesOf<'a> {
    Remote(&'a AgentId),
    /// The start of a remote id.
    Starting(&'a str),
    Local(&'a AgentId),
    Workspace(&'a Path),
}

impl Store {
    /// The latest first.
    pub async fn moves(&self, of: MovesOf<'_>) -> Result<Vec<Move>, StoreError> {
        macro_rules! select {
            ($column:literal) => {
                sql::query(concat!(
                    "SELECT * FROM moves WHERE ",
                    $column,
                    " = $1 ORDER BY updated_at DESC"
                ))
            };
        }
        let query = match of {
            MovesOf::Remote(id) => select!("remote_id").bind(id.as_str()),
            MovesOf::Starting(start) => select!("substr(remote_id, 1, length($1))").bind(start),
            MovesOf::Local(id) => select!("local_id").bind(id.as_str()),
            MovesOf::Workspace(path) => select!("workspace").bind(path.to_string_lossy()),
        };
        query.fetch_all(&self.pool).await?.iter().map(read_move).collect()
    }

    pub async fn note_move(&self, moved: &Move) -> Result<(), StoreError> {
        put(&self.pool, moved).await
    }

    /// Stores the events that follow `moved.shared` in the local agent, which is created as `name`
    /// if nothing is shared yet. Its next run uses `model` unless told otherwise.
    pub async fn take_in(
        &self,
        moved: &Move,
        name: &str,
        model: &str,
        events: Vec<Event>,
    ) -> Result<(), StoreError> {
        let Some(id) = &moved.local_id else { return Ok(()) };
        let shared = moved.shared + events.len() as u64;
        let mut transaction = self.write().await?;
        if moved.shared == 0 {
            agents::insert(&mut transaction, id, name, &moved.workspace.to_string_lossy()).await?;
        }
        history::import(&mut transaction, id, moved.shared, events).await?;
        let query = sql::query("UPDATE agents SET model = $2 WHERE id = $1");
        query.bind(id.as_str()).bind(model).execute(&mut *transaction).await?;
        put(&mut *transaction, &Move { shared, updated_at: now(), ..moved.clone() }).await?;
        Ok(transaction.commit().await?)
    }
}

async fn put(executor: impl Into<Executor<'_>>, moved: &Move) -> Result<(), StoreError> {
    sql::query(
        "INSERT INTO moves VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (remote_id, workspace)
         DO UPDATE SET local_id = $3, shared = $4, away = $5, updated_at = $6",
    )
    .bind(moved.remote_id.as_str())
    .bind(moved.workspace.to_string_lossy())
    .bind(moved.local_id.as_ref().map(AgentId::as_str))
    .bind(count(moved.shared))
    .bind(moved.away)
    .bind(moved.updated_at.as_microsecond())
    .execute(executor)
    .await?;
    Ok(())
}

fn read_move(row: &Row) -> Result<Move, StoreError> {
    Ok(Move {
        remote_id: AgentId::new(row.try_get::<String, _>("remote_id")?),
        workspace: row.try_get::<String, _>("workspace")?.into(),
        local_id: row.try_get::<Option<String>, _>("local_id")?.map(AgentId::new),
        shared: row.try_get("shared")?,
        away: row.try_get("away")?,
        updated_at: read_time(row, "updated_at")?,
    })
}
