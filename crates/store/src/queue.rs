//! Work that a server has accepted. A queued run is one whose first attempt has yet to come.

use drover_protocol::{
    AgentId, Confidential, EventBody, MessageOrigin, Part, RunId, RunOptions, UserId,
};
use jiff::Timestamp;

use crate::columns::{now, read_json, read_time, to_json};
use crate::deliveries::consume;
use crate::sql::{self, Row, Scope};
use crate::{
    Claim, Fate, Lease, RequestKey, RunRecord, RunStatus, Store, StoreError, Writing, events, runs,
};

#[derive(Clone, Debug, Default)]
pub struct NewRun {
    pub prompt: Vec<Part>,
    /// Its model is a full name, chosen when the run was accepted.
    pub options: RunOptions,
    /// For this run alone.
    pub confidential: Confidential,
    /// A conversation from elsewhere, which the prompt goes on from. Only for a first run.
    pub history: Vec<drover_protocol::Event>,
    /// Gets a receipt in the same transaction.
    pub request_key: Option<RequestKey>,
    /// Is made in the same transaction.
    pub claim: Option<Claim>,
}

/// A message for an agent that may be working. Its key and its claim are as a run's.
#[derive(Clone, Debug, Default)]
pub struct NewSteer {
    pub message: Vec<Part>,
    pub request_key: Option<RequestKey>,
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug)]
pub enum Steer {
    /// This run has not ended.
    For(RunId),
    Queued(Box<RunRecord>),
}

/// A run that is ready for an attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runnable {
    pub agent_id: AgentId,
    pub run_id: RunId,
    pub owner: UserId,
    pub bot: Option<String>,
    /// The attempt need only close it.
    pub cancelled: bool,
    /// An attempt has begun. The process that made it may be gone.
    pub is_running: bool,
    /// When its status last changed.
    pub since: Timestamp,
}

impl NewRun {
    pub(crate) fn scopes<'a>(&'a self, agent: &'a AgentId) -> Vec<Scope<'a>> {
        let autofix = self.options.autofix.as_ref().filter(|_| self.claim.is_some());
        let scopes = [
            Some(Scope::Agent(agent)),
            self.claim.as_ref().map(Claim::scope),
            autofix.map(|autofix| Scope::Autofixes(&autofix.topic)),
            (!self.history.is_empty()).then_some(Scope::Imports),
        ];
        scopes.into_iter().flatten().collect()
    }
}

impl Store {
    pub async fn queue_run(&self, agent: &AgentId, run: NewRun) -> Result<RunRecord, StoreError> {
        let mut transaction = self.write_in(&run.scopes(agent)).await?;
        let run = self.queue(&mut transaction, agent, run).await?;
        transaction.commit().await?;
        Ok(run)
    }

    pub(crate) async fn queue(
        &self,
        transaction: &mut Writing,
        agent: &AgentId,
        mut run: NewRun,
    ) -> Result<RunRecord, StoreError> {
        // Other runs take their options from the one before, and must not inherit this.
        run.options.autofix.take_if(|_| run.claim.is_none());
        let archived: Option<Option<i64>> = sql::query_scalar(
            "UPDATE agents SET model = COALESCE($2, model) WHERE id = $1 RETURNING archived_at",
        )
        .bind(agent.as_str())
        .bind(&run.options.model)
        .fetch_optional(&mut **transaction)
        .await?;
        if archived.ok_or_else(|| StoreError::NoSuchAgent(agent.to_string()))?.is_some() {
            return Err(StoreError::AgentArchived(agent.clone()));
        }
        crate::history::import(transaction, agent, 0, run.history).await?;

        let lease = Lease { agent_id: agent.clone(), run_id: RunId::generate(), attempt: 0 };
        let sealed = self.seal_unless_empty(lease.run_id.as_str(), &run.confidential)?;
        runs::insert(transaction, &lease, RunStatus::Queued, &run.options, sealed).await?;
        if let Some(key) = &run.request_key {
            crate::receipts::insert(transaction, key, agent, Some(&lease.run_id), false).await?;
        }
        if let Some(claim) = &run.claim {
            consume(transaction, claim, Fate::Started, agent, &lease.run_id).await?;
        }
        if let Some(autofix) = &run.options.autofix {
            crate::autofix::note_follow_up(transaction, autofix).await?;
        }
        let prompt = EventBody::UserMessage { content: run.prompt, origin: MessageOrigin::Prompt };
        events::append(transaction, &lease, None, vec![prompt]).await?;
        crate::agent_index::update(transaction, agent).await?;
        runs::select(&mut **transaction, &lease.run_id).await
    }

    /// A server's runs that wait for nothing but an attempt, of one agent or all, oldest first.
    /// Those that a live process is working on are among them.
    pub async fn runnable(&self, agent: Option<&AgentId>) -> Result<Vec<Runnable>, StoreError> {
        macro_rules! select {
            ($of:literal) => {
                concat!(
                    "SELECT agent_id, runs.id AS id, owner, bot, cancelled_at IS NOT NULL AS cancelled,
                            status, runs.updated_at
                     FROM runs JOIN agents ON agents.id = runs.agent_id
                     WHERE ended_at IS NULL AND owner IS NOT NULL
                       AND (status != 'waiting' OR cancelled_at IS NOT NULL) ",
                    $of,
                    " ORDER BY runs.created_at"
                )
            };
        }
        let query = match agent {
            Some(agent) => sql::query(select!("AND agent_id = $1")).bind(agent.as_str()),
            None => sql::query(select!("")),
        };
        let read = |row: &Row| {
            Ok(Runnable {
                agent_id: AgentId::new(row.try_get::<String, _>("agent_id")?),
                run_id: RunId::new(row.try_get::<String, _>("id")?),
                owner: UserId(row.try_get("owner")?),
                bot: row.try_get("bot")?,
                cancelled: row.try_get("cancelled")?,
                is_running: RunStatus::parse(row.try_get("status")?)? == RunStatus::Running,
                since: read_time(row, "updated_at")?,
            })
        };
        query.fetch_all(&self.pool).await?.iter().map(read).collect()
    }

    /// Notes that the run must end. False if it has ended.
    pub async fn request_cancel(&self, agent: &AgentId, run: &RunId) -> Result<bool, StoreError> {
        let updated = sql::query(
            "UPDATE runs SET cancelled_at = $3 WHERE id = $1 AND agent_id = $2 AND ended_at IS NULL",
        )
        .bind(run.as_str())
        .bind(agent.as_str())
        .bind(now().as_microsecond())
        .execute(&self.pool)
        .await?;
        Ok(updated.rows_affected() == 1)
    }

    /// Keeps a message until the loop reads it, or if the agent is idle, makes a run of it.
    pub async fn add_steer(&self, agent: &AgentId, steer: &NewSteer) -> Result<Steer, StoreError> {
        let mut scopes = vec![Scope::Agent(agent)];
        scopes.extend(steer.claim.as_ref().map(Claim::scope));
        let mut transaction = self.write_in(&scopes).await?;
        let latest: Option<String> = sql::query_scalar(
            "SELECT latest_run_id FROM agents WHERE id = $1 AND archived_at IS NULL",
        )
        .bind(agent.as_str())
        .fetch_optional(&mut *transaction)
        .await?;
        let latest = RunId::new(latest.ok_or_else(|| StoreError::AgentArchived(agent.clone()))?);
        // A position is the time, so that it is not used again once its message has been read.
        sql::query(
            "INSERT INTO steers
             SELECT $1, CASE WHEN MAX(position) >= $4 THEN MAX(position) + 1 ELSE $4 END, $2, $3
             FROM steers WHERE agent_id = $1",
        )
        .bind(agent.as_str())
        .bind(to_json(&steer.message)?)
        .bind(steer.claim.as_ref().map(|claim| claim.waiting.delivery.as_str()))
        .bind(now().as_microsecond())
        .execute(&mut *transaction)
        .await?;

        let queued = self.queue_unread(&mut transaction, agent).await?;
        let run = queued.as_ref().map_or(&latest, |run| &run.id);
        if let Some(key) = &steer.request_key {
            crate::receipts::insert(&mut transaction, key, agent, Some(run), queued.is_none())
                .await?;
        }
        if let Some(claim) = &steer.claim {
            // A delivery's own run needs its own assignment, not a copy of the last one's.
            if queued.is_some() {
                return Err(StoreError::ClaimLost(claim.waiting.delivery.clone()));
            }
            consume(&mut transaction, claim, Fate::Steered, agent, run).await?;
        }
        transaction.commit().await?;
        Ok(queued.map_or(Steer::For(latest), |run| Steer::Queued(Box::new(run))))
    }

    /// In order, each with a number that is higher than those before it.
    pub async fn steers(&self, agent: &AgentId) -> Result<Vec<(i64, Vec<Part>)>, StoreError> {
        let query = sql::query("SELECT * FROM steers WHERE agent_id = $1 ORDER BY position");
        let rows = query.bind(agent.as_str()).fetch_all(&self.pool).await?;
        let read =
            |row: &Row| Ok((row.try_get("position")?, read_json(row, "content", "a message")?));
        rows.iter().map(read).collect()
    }

    /// Gives each idle agent with unread messages, of one or all, a run with those as its prompt.
    pub async fn queue_steers(
        &self,
        agent: Option<&AgentId>,
    ) -> Result<Vec<RunRecord>, StoreError> {
        // This follows every attempt, and there is seldom a message.
        let with_messages = match agent {
            Some(agent) => {
                sql::query_scalar("SELECT agent_id FROM steers WHERE agent_id = $1 LIMIT 1")
                    .bind(agent.as_str())
            }
            None => sql::query_scalar::<String>("SELECT DISTINCT agent_id FROM steers"),
        };
        let mut queued = Vec::new();
        for agent in with_messages.fetch_all(&self.pool).await?.into_iter().map(AgentId::new) {
            let mut transaction = self.write_in(&[Scope::Agent(&agent)]).await?;
            queued.extend(self.queue_unread(&mut transaction, &agent).await?);
            transaction.commit().await?;
        }
        Ok(queued)
    }

    /// `None` unless the agent is idle and has unread messages.
    async fn queue_unread(
        &self,
        transaction: &mut Writing,
        agent: &AgentId,
    ) -> Result<Option<RunRecord>, StoreError> {
        let idle = sql::query(
            "SELECT runs.options FROM agents JOIN runs ON runs.id = latest_run_id
             WHERE agents.id = $1 AND EXISTS (SELECT 1 FROM steers WHERE agent_id = $1)
               AND ended_at IS NOT NULL AND archived_at IS NULL",
        );
        let idle = idle.bind(agent.as_str()).fetch_optional(&mut **transaction).await?;
        let Some(row) = idle else { return Ok(None) };
        let (messages, deliveries) = take_steers(transaction, agent).await?;
        let mut options: RunOptions = read_json(&row, "options", "a run's options")?;
        // Whether anybody waits for this run's answer follows from its own messages.
        options.assignment.iter_mut().for_each(|assignment| assignment.was_asked = false);
        let run = NewRun { prompt: messages.concat(), options, ..NewRun::default() };
        let run = self.queue(transaction, agent, run).await?;
        for delivery in deliveries {
            let update = sql::query(
                "UPDATE dispatches SET run_id = $3 WHERE delivery_id = $1 AND agent_id = $2",
            );
            let update = update.bind(delivery).bind(agent.as_str()).bind(run.id.as_str());
            update.execute(&mut **transaction).await?;
        }
        Ok(Some(run))
    }

    /// Pauses or resumes one bot's work, or with no bot, all work.
    pub async fn set_paused(&self, bot: Option<&str>, paused: bool) -> Result<(), StoreError> {
        let query = match paused {
            true => sql::query("INSERT INTO pauses VALUES ($1) ON CONFLICT DO NOTHING"),
            false => sql::query("DELETE FROM pauses WHERE bot = $1"),
        };
        query.bind(bot.unwrap_or_default()).execute(&self.pool).await?;
        Ok(())
    }

    /// The bots that are paused. `None` stands for all work.
    pub async fn pauses(&self) -> Result<Vec<Option<String>>, StoreError> {
        let query = sql::query_scalar("SELECT NULLIF(bot, '') FROM pauses ORDER BY bot");
        Ok(query.fetch_all(&self.pool).await?)
    }
}

/// The unread messages in order, and the deliveries that brought any of them.
async fn take_steers(
    transaction: &mut Writing,
    agent: &AgentId,
) -> Result<(Vec<Vec<Part>>, Vec<String>), StoreError> {
    let query = sql::query("DELETE FROM steers WHERE agent_id = $1 RETURNING *");
    let mut rows = query.bind(agent.as_str()).fetch_all(&mut **transaction).await?;
    rows.sort_by_key(|row| row.try_get::<i64, _>("position").ok());
    let messages = rows.iter().map(|row| read_json(row, "content", "a message"));
    let deliveries =
        rows.iter().filter_map(|row| row.try_get::<Option<String>, _>("delivery_id").transpose());
    Ok((messages.collect::<Result<_, _>>()?, deliveries.collect::<Result<_, _>>()?))
}
