//! Begins runs and hands out the right to write their events.

use std::fmt;

use drover_protocol::{AgentId, Event, EventBody, Outcome, RunId, RunOptions, Spend};
use jiff::Timestamp;

use crate::columns::{if_taken, now, read_json, read_spend, read_time, to_json};
use crate::sql::{self, Executor, Row, Scope};
use crate::{Cursor, Store, StoreError, Writing, agents, events};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    /// It is ready for its next attempt.
    Queued,
    /// An attempt has begun. The process that made it may be gone.
    Running,
    /// It is suspended until its questions are answered.
    Waiting,
    Finished,
    Error,
    Cancelled,
}

impl RunStatus {
    pub const ALL: [Self; 6] =
        [Self::Queued, Self::Running, Self::Waiting, Self::Finished, Self::Error, Self::Cancelled];

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Error | Self::Cancelled)
    }

    pub(crate) fn of(outcome: &Outcome) -> Self {
        match outcome {
            Outcome::Finished { .. } => Self::Finished,
            Outcome::Error(_) => Self::Error,
            Outcome::Cancelled => Self::Cancelled,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Finished => "finished",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
        }
    }

    pub(crate) fn parse(text: &str) -> Result<Self, StoreError> {
        Self::ALL
            .into_iter()
            .find(|status| status.as_str() == text)
            .ok_or_else(|| StoreError::Unreadable { what: "a status", cause: text.to_owned() })
    }
}

impl fmt::Display for RunStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunRecord {
    pub id: RunId,
    pub agent_id: AgentId,
    pub status: RunStatus,
    /// How many attempts have begun.
    pub attempts: u32,
    pub options: RunOptions,
    pub spend: Spend,
    /// Its events are those from here to the next run's first.
    pub first_seq: u64,
    pub cancel_requested: bool,
    pub outcome: Option<Outcome>,
    pub created_at: Timestamp,
    /// When its status last changed; for a run that has ended, the end.
    pub updated_at: Timestamp,
}

/// The right to write one run's events. It lapses when the run ends or is taken up again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub agent_id: AgentId,
    pub run_id: RunId,
    pub attempt: u32,
}

/// A run that its caller works on at once.
#[derive(Clone, Debug)]
pub struct LocalRun {
    pub agent_id: AgentId,
    /// Set for an agent's first run.
    pub new_agent: Option<NewAgent>,
    pub options: RunOptions,
}

#[derive(Clone, Debug)]
pub struct NewAgent {
    pub name: String,
    pub workspace: String,
}

impl Store {
    /// Creates a run together with its first events, so that no run is ever without its prompt.
    pub async fn begin_run(
        &self,
        run: LocalRun,
        opening: Vec<EventBody>,
    ) -> Result<(Lease, Vec<Event>), StoreError> {
        let mut transaction = self.write_in(&[Scope::Agent(&run.agent_id)]).await?;
        let begun = begin(&mut transaction, run, opening).await?;
        transaction.commit().await?;
        Ok(begun)
    }

    /// Begins the attempt that follows the one numbered `after`, unless the run has ended or has
    /// had another. Earlier attempts can write no more.
    pub async fn resume_run(
        &self,
        run_id: &RunId,
        after: u32,
        options: &RunOptions,
        opening: Vec<EventBody>,
    ) -> Result<(Lease, Vec<Event>), StoreError> {
        let mut transaction = self.write_on_run(run_id).await?;
        let (agent_id, attempt): (String, u32) = sql::query_as(
            "UPDATE runs SET attempt = attempt + 1, options = $2
             WHERE id = $1 AND attempt = $3 AND ended_at IS NULL RETURNING agent_id, attempt",
        )
        .bind(run_id.as_str())
        .bind(to_json(options)?)
        .bind(after)
        .fetch_optional(&mut *transaction)
        .await?
        .ok_or_else(|| StoreError::LeaseLost(run_id.clone()))?;

        let lease = Lease { agent_id: AgentId::new(agent_id), run_id: run_id.clone(), attempt };
        let events = events::append(&mut transaction, &lease, None, opening).await?;
        transaction.commit().await?;
        Ok((lease, events))
    }

    /// In the scope of the run's agent.
    pub(crate) async fn write_on_run(&self, run: &RunId) -> Result<Writing, StoreError> {
        if !self.is_shared() {
            return self.write().await;
        }
        let query = sql::query_scalar("SELECT agent_id FROM runs WHERE id = $1");
        let agent: Option<String> = query.bind(run.as_str()).fetch_optional(&self.pool).await?;
        self.write_in(agent.map(AgentId::new).as_ref().map(Scope::Agent).as_slice()).await
    }

    pub async fn run(&self, id: &RunId) -> Result<RunRecord, StoreError> {
        select(&self.pool, id).await
    }

    /// Up to `limit` of an agent's runs that are older than `before`, the newest first.
    pub async fn runs(
        &self,
        agent: &AgentId,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<RunRecord>, StoreError> {
        let (at, id) = Cursor::bounds(before);
        let query = sql::query(
            "SELECT * FROM runs WHERE agent_id = $1 AND (created_at, id) < ($2, $3)
             ORDER BY created_at DESC, id DESC LIMIT $4",
        );
        let query = query.bind(agent.as_str()).bind(at).bind(id).bind(limit);
        query.fetch_all(&self.pool).await?.iter().map(read_run).collect()
    }
}

pub(crate) async fn begin(
    transaction: &mut Writing,
    run: LocalRun,
    opening: Vec<EventBody>,
) -> Result<(Lease, Vec<Event>), StoreError> {
    let lease = Lease { agent_id: run.agent_id, run_id: RunId::generate(), attempt: 1 };
    if let Some(NewAgent { name, workspace }) = run.new_agent {
        agents::insert(transaction, &lease.agent_id, &name, &workspace).await?;
    }
    insert(transaction, &lease, RunStatus::Running, &run.options, None).await?;
    let events = events::append(transaction, &lease, None, opening).await?;
    Ok((lease, events))
}

pub(crate) async fn insert(
    transaction: &mut Writing,
    lease: &Lease,
    status: RunStatus,
    options: &RunOptions,
    sealed: Option<String>,
) -> Result<(), StoreError> {
    // An agent's times only rise, so that its runs keep their order when the clock is set back.
    let (at, first_seq, bot): (i64, i64, Option<String>) = sql::query_as(
        "UPDATE agents
         SET latest_run_id = $2,
             updated_at = CASE WHEN updated_at < $3 THEN $3 ELSE updated_at + 1 END
         WHERE id = $1 RETURNING updated_at, last_seq + 1, bot",
    )
    .bind(lease.agent_id.as_str())
    .bind(lease.run_id.as_str())
    .bind(now().as_microsecond())
    .fetch_optional(&mut **transaction)
    .await?
    .ok_or_else(|| StoreError::NoSuchAgent(lease.agent_id.to_string()))?;
    sql::query(
        "INSERT INTO runs
             (id, agent_id, status, attempt, options, sealed, first_seq, created_at, updated_at,
              agent_bot)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $8, $9)",
    )
    .bind(lease.run_id.as_str())
    .bind(lease.agent_id.as_str())
    .bind(status.as_str())
    .bind(lease.attempt)
    .bind(to_json(options)?)
    .bind(sealed)
    .bind(first_seq)
    .bind(at)
    .bind(bot)
    .execute(&mut **transaction)
    .await
    .map_err(|error| if_taken(error, StoreError::AgentBusy(lease.agent_id.clone())))?;
    Ok(())
}

pub(crate) async fn select(
    executor: impl Into<Executor<'_>>,
    id: &RunId,
) -> Result<RunRecord, StoreError> {
    let query = sql::query("SELECT * FROM runs WHERE id = $1").bind(id.as_str());
    read_run(
        &query.fetch_optional(executor).await?.ok_or_else(|| StoreError::NoSuchRun(id.clone()))?,
    )
}

pub(crate) fn read_run(row: &Row) -> Result<RunRecord, StoreError> {
    Ok(RunRecord {
        id: RunId::new(row.try_get::<String, _>("id")?),
        agent_id: AgentId::new(row.try_get::<String, _>("agent_id")?),
        status: RunStatus::parse(row.try_get("status")?)?,
        attempts: row.try_get("attempt")?,
        options: read_json(row, "options", "a run's options")?,
        spend: read_spend(row)?,
        first_seq: row.try_get("first_seq")?,
        cancel_requested: row.try_get::<Option<i64>, _>("cancelled_at")?.is_some(),
        outcome: read_json(row, "outcome", "a run's outcome")?,
        created_at: read_time(row, "created_at")?,
        updated_at: read_time(row, "updated_at")?,
    })
}
