//! Deliveries that a bot has accepted, until each becomes a run or a steering message.

use drover_protocol::{AgentId, DeliveryId, RunId};
use serde::de::DeserializeOwned;

use super::Fate;
use crate::columns::{now, read_json, short};
use crate::sql::{self, Scope};
use crate::{Fence, Store, StoreError, Term, Writing};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    pub delivery: DeliveryId,
    pub bot: String,
    pub topic: String,
    pub may_steer: bool,
    /// How many earlier deliveries it stands for.
    pub folded: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicAgent {
    pub id: AgentId,
    pub seen: Option<String>,
}

/// Consumes a waiting delivery, and makes an agent its topic's, with the work that it becomes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub waiting: Waiting,
    /// False for an agent that only lends a hand, and keeps to a topic of its own.
    pub takes_topic: bool,
    /// The claim fails unless the topic still has this agent, or none.
    pub from: Option<AgentId>,
    pub seen: Option<String>,
    /// It fails, too, once this has ended.
    pub term: Option<Term>,
}

impl Claim {
    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope::Topic(&self.waiting.bot, &self.waiting.topic)
    }
}

impl Store {
    /// The first of each topic, unless its bot is paused or it must wait for a run. Oldest first.
    /// A repeat that is held back lets the others pass.
    pub async fn next_waiting(&self) -> Result<Vec<Waiting>, StoreError> {
        let query = sql::query_as(
            "SELECT delivery_id, bot, topic, may_steer, folded FROM dispatches AS first
             WHERE fate = 'waiting'
               AND NOT EXISTS (SELECT 1 FROM pauses WHERE pauses.bot IN ('', first.bot))
               AND position = (SELECT MIN(position) FROM dispatches
                               WHERE fate = 'waiting' AND bot = first.bot AND topic = first.topic
                                 AND due_at <= $1)
               AND NOT EXISTS (
                   SELECT 1 FROM topics JOIN runs ON runs.agent_id = topics.agent_id
                   WHERE topics.bot = first.bot AND topics.topic = first.topic AND ended_at IS NULL
                     AND (NOT may_steer OR cancelled_at IS NOT NULL))
             ORDER BY received_at, delivery_id",
        );
        let rows: Vec<(String, String, String, bool, i64)> =
            query.bind(now().as_microsecond()).fetch_all(&self.pool).await?;
        let waiting = rows.into_iter().map(|(id, bot, topic, may_steer, folded)| Waiting {
            delivery: DeliveryId::new(id),
            bot,
            topic,
            may_steer,
            folded: folded.unsigned_abs(),
        });
        Ok(waiting.collect())
    }

    /// `None` if it waits no more.
    pub async fn brief<T: DeserializeOwned>(&self, it: &Waiting) -> Result<Option<T>, StoreError> {
        let query = sql::query(
            "SELECT brief FROM dispatches WHERE delivery_id = $1 AND bot = $2 AND fate = 'waiting'",
        );
        let row = query.bind(it.delivery.as_str()).bind(&it.bot).fetch_optional(&self.pool).await?;
        row.map(|row| read_json(&row, "brief", "a waiting delivery")).transpose()
    }

    pub async fn topic_agent(&self, it: &Waiting) -> Result<Option<TopicAgent>, StoreError> {
        let query =
            sql::query_as("SELECT agent_id, seen FROM topics WHERE bot = $1 AND topic = $2");
        let row: Option<(String, Option<String>)> =
            query.bind(&it.bot).bind(short(&it.topic)).fetch_optional(&self.pool).await?;
        Ok(row.map(|(id, seen)| TopicAgent { id: AgentId::new(id), seen }))
    }

    /// Says why it still waits, or with another fate, why it will not run.
    pub async fn note_fate(
        &self,
        it: &Waiting,
        fate: Fate,
        reason: &str,
    ) -> Result<(), StoreError> {
        let update = sql::query(
            "UPDATE dispatches SET fate = $3, reason = $4, brief = CASE $3 WHEN 'waiting' THEN brief END
             WHERE delivery_id = $1 AND bot = $2 AND fate = 'waiting'",
        );
        let update = update.bind(it.delivery.as_str()).bind(&it.bot);
        let mut transaction = self.write_in(&[Scope::Topic(&it.bot, &it.topic)]).await?;
        update.bind(fate.as_str()).bind(reason).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Drops a bot's backlog, or one delivery of it. Returns how many, and the runs to stop.
    pub async fn drop_backlog(
        &self,
        bot: &str,
        only: Option<&DeliveryId>,
        reason: &str,
    ) -> Result<(usize, Vec<(AgentId, RunId)>), StoreError> {
        let mut transaction = self.write().await?;
        let update = sql::query_as(concat!(
            "UPDATE dispatches SET fate = 'dropped', reason = $3, brief = NULL
             WHERE bot = $1 AND ($2 IS NULL OR delivery_id = $2) AND ",
            is_backlog!(),
            " RETURNING agent_id, run_id"
        ));
        let update = update.bind(bot).bind(only.map(DeliveryId::as_str)).bind(reason);
        let rows: Vec<(Option<String>, Option<String>)> =
            update.fetch_all(&mut *transaction).await?;
        let (dropped, mut runs) = (rows.len(), Vec::new());
        for (agent, run) in rows.into_iter().filter_map(|(agent, run)| agent.zip(run)) {
            let cancel = sql::query("UPDATE runs SET cancelled_at = $2 WHERE id = $1");
            cancel.bind(&run).bind(now().as_microsecond()).execute(&mut *transaction).await?;
            runs.push((AgentId::new(agent), RunId::new(run)));
        }
        transaction.commit().await?;
        Ok((dropped, runs))
    }
}

/// What a bot has accepted and is not working on: it waits, or its run is queued.
macro_rules! is_backlog {
    () => {
        "(fate = 'waiting' OR fate = 'started' AND EXISTS (
             SELECT 1 FROM runs WHERE runs.id = run_id AND status = 'queued'))"
    };
}
pub(super) use is_backlog;

pub(crate) async fn consume(
    transaction: &mut Writing,
    claim: &Claim,
    fate: Fate,
    agent: &AgentId,
    run: &RunId,
) -> Result<(), StoreError> {
    if let Some(term) = claim.term {
        Fence::Term(term).check(transaction).await?;
    }
    let Waiting { delivery, bot, topic, .. } = &claim.waiting;
    let consumed = sql::query(
        "UPDATE dispatches SET fate = $3, reason = '', brief = NULL, agent_id = $4, run_id = $5
         WHERE delivery_id = $1 AND bot = $2 AND fate = 'waiting'",
    );
    let consumed = consumed.bind(delivery.as_str()).bind(bot).bind(fate.as_str());
    let consumed = consumed.bind(agent.as_str()).bind(run.as_str());
    let consumed = consumed.execute(&mut **transaction).await?.rows_affected();
    if consumed == 1 && !claim.takes_topic {
        return Ok(());
    }

    let claimed = sql::query(
        "INSERT INTO topics VALUES ($1, $2, $3, $4)
         ON CONFLICT (bot, topic) DO UPDATE SET agent_id = $3, seen = $4 WHERE topics.agent_id = $5",
    );
    let claimed = claimed.bind(bot).bind(short(topic)).bind(agent.as_str()).bind(&claim.seen);
    let claimed = claimed.bind(claim.from.as_ref().map(AgentId::as_str));
    match (consumed, claimed.execute(&mut **transaction).await?.rows_affected()) {
        (1, 1) => Ok(()),
        _ => Err(StoreError::ClaimLost(delivery.clone())),
    }
}
