//! Which snapshot of an agent's workspace is current, and whose copy may replace it.
//!
//! An attempt calls these through a handle that its lease fences.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_protocol::AgentId;

use crate::blobs::ledger;
use crate::columns::count;
use crate::sql::{self, Scope};
use crate::{Store, StoreError};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The worker's copy that was opened last, and so has the newest files.
    pub copy: Option<String>,
    /// It holds the work of the calls up to this event.
    pub seq: u64,
    /// As the workspace described itself. Empty until it has.
    pub contents: String,
    /// The key of that object.
    pub build_log: Option<String>,
}

#[derive(Clone, Debug)]
pub struct NewSnapshot<'a> {
    pub copy: &'a str,
    /// Absent: the agent's latest event.
    pub seq: Option<u64>,
    pub contents: &'a str,
    /// Each went through [`Store::expect_blob`].
    pub blobs: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replaced {
    Done,
    /// Another copy has been opened since, or the agent is gone.
    Superseded,
    /// One of its objects was deleted as unused.
    Incomplete,
}

impl Store {
    pub async fn snapshot(&self, agent: &AgentId) -> Result<Snapshot, StoreError> {
        let query = sql::query_as(
            "SELECT copy_id, seq, contents, build_log FROM snapshots WHERE agent_id = $1",
        );
        let found = query.bind(agent.as_str()).fetch_optional(&self.pool).await?;
        let (copy, seq, contents, build_log) = found.unwrap_or_default();
        Ok(Snapshot { copy, seq, contents, build_log })
    }

    /// From now on only `copy` can be stored. False if the snapshot's contents are no longer those
    /// that it was made from.
    pub async fn open_copy(
        &self,
        agent: &AgentId,
        copy: &str,
        made_from: &str,
    ) -> Result<bool, StoreError> {
        let upsert = sql::query(
            "INSERT INTO snapshots (agent_id, copy_id, seq, contents)
             SELECT id, $2, last_seq, '' FROM agents WHERE id = $1
             ON CONFLICT (agent_id) DO UPDATE SET copy_id = $2 WHERE snapshots.contents = $3",
        );
        let mut transaction = self.write_in(&[Scope::Agent(agent)]).await?;
        let upsert = upsert.bind(agent.as_str()).bind(copy).bind(made_from);
        let opened = upsert.execute(&mut *transaction).await?.rows_affected() == 1;
        transaction.commit().await?;
        Ok(opened)
    }

    /// The objects that only the earlier one used are deleted a little later.
    pub async fn replace_snapshot(
        &self,
        agent: &AgentId,
        new: NewSnapshot<'_>,
    ) -> Result<Replaced, StoreError> {
        let update = sql::query(
            "UPDATE snapshots
             SET contents = $3, seq = COALESCE($4, (SELECT last_seq FROM agents WHERE id = $1))
             WHERE agent_id = $1 AND copy_id = $2",
        );
        let update =
            update.bind(agent.as_str()).bind(new.copy).bind(new.contents).bind(new.seq.map(count));
        let mut transaction = self.write_in(&[Scope::Agent(agent)]).await?;
        if update.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(Replaced::Superseded);
        }
        if !ledger::use_only(&mut transaction, agent, &new.blobs).await? {
            return Ok(Replaced::Incomplete);
        }
        transaction.commit().await?;
        Ok(Replaced::Done)
    }

    /// The key of the agent's build log, which becomes `key` if it has none.
    pub async fn place_build_log(&self, agent: &AgentId, key: &str) -> Result<String, StoreError> {
        let upsert = sql::query_scalar(
            "INSERT INTO snapshots (agent_id, build_log, seq, contents)
             SELECT id, $2, last_seq, '' FROM agents WHERE id = $1
             ON CONFLICT (agent_id) DO UPDATE SET build_log = COALESCE(snapshots.build_log, $2)
             RETURNING build_log",
        );
        let mut transaction = self.write_in(&[Scope::Agent(agent)]).await?;
        let key = upsert.bind(agent.as_str()).bind(key).fetch_optional(&mut *transaction).await?;
        transaction.commit().await?;
        key.ok_or_else(|| StoreError::NoSuchAgent(agent.to_string()))
    }

    /// Leaves its objects to [`Store::sweep_blobs`].
    pub async fn drop_snapshot(&self, agent: &AgentId) -> Result<(), StoreError> {
        let delete = sql::query_scalar::<Option<String>>(
            "DELETE FROM snapshots WHERE agent_id = $1 RETURNING build_log",
        );
        let mut transaction = self.write_in(&[Scope::Agent(agent)]).await?;
        let build_log = delete.bind(agent.as_str()).fetch_optional(&mut *transaction).await?;
        if let Some(key) = build_log.flatten() {
            ledger::expect(&mut transaction, &key, Duration::ZERO).await?;
        }
        ledger::use_only(&mut transaction, agent, &BTreeSet::new()).await?;
        Ok(transaction.commit().await?)
    }

    /// Of a server's agents.
    pub async fn agents_without_snapshot(&self) -> Result<Vec<AgentId>, StoreError> {
        let query = sql::query_scalar::<String>(
            "SELECT id FROM agents WHERE owner IS NOT NULL AND NOT EXISTS
                 (SELECT 1 FROM snapshots WHERE agent_id = agents.id AND contents <> '')
             ORDER BY id",
        );
        Ok(query.fetch_all(&self.pool).await?.into_iter().map(AgentId::new).collect())
    }
}
