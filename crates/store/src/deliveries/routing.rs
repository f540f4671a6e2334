//! Records what each bot has made of a delivery.

use drover_protocol::{AgentId, DeliveryId, Failure, FailureCode, Outcome, RunId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::asking::{Asking, UNDECIDED, ask};
use super::{DeliveryState, Fate, Fold};
use crate::columns::{now, read_json, short, to_json};
use crate::sql::{self, Scope};
use crate::{Store, StoreError, Writing};

#[derive(Clone, Debug)]
pub enum Ruling {
    Accept(Acceptance),
    /// The bot's own code is to decide.
    Ask(Asking),
    /// Nothing more will come of it, for this reason.
    Close(Fate, String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acceptance {
    /// A bot accepts each once.
    pub key: String,
    /// The deliveries of one topic are worked on one at a time, in order.
    pub topic: String,
    /// The commit that it is about.
    pub head: Option<String>,
    /// Whether it is pointless if the topic's last unasked work was for the same head.
    pub needs_new_head: bool,
    /// Somebody waits for an answer, so only another such delivery supersedes it.
    pub was_asked: bool,
    pub may_steer: bool,
    pub supersedes_waiting: bool,
    pub supersedes_running: bool,
    pub fold: Option<Fold>,
    /// The run that brought it about, which it never supersedes.
    pub caused_by: Option<RunId>,
    pub brief: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Routed {
    /// One for each bot, and one for each earlier delivery that was superseded.
    pub fates: Vec<Fate>,
    /// They have been asked to stop.
    pub superseded: Vec<(AgentId, RunId)>,
}

impl Ruling {
    pub(super) fn scopes<'a>(&'a self, bot: &'a str) -> Vec<Scope<'a>> {
        match self {
            Self::Accept(it) => vec![Scope::Key(bot, &it.key), Scope::Topic(bot, &it.topic)],
            Self::Ask(it) => vec![Scope::Key(bot, &it.key)],
            Self::Close(..) => Vec::new(),
        }
    }
}

impl Store {
    /// Says why the routing takes long, also to those who see only these bots.
    pub async fn note_delay(
        &self,
        id: &DeliveryId,
        bots: &[String],
        reason: &str,
    ) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::Delivery(id)]).await?;
        if set_state(&mut transaction, id, DeliveryState::Routing, reason).await? {
            for bot in bots {
                insert(&mut transaction, id, bot, Fate::Delayed, reason).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    /// Ends a delivery's routing, unless it has ended. `state` and `reason` hold if no bot accepts.
    pub async fn route_delivery(
        &self,
        id: &DeliveryId,
        state: DeliveryState,
        reason: &str,
        rulings: &[(String, Ruling)],
    ) -> Result<Routed, StoreError> {
        let mut scopes = vec![Scope::Delivery(id)];
        scopes.extend(rulings.iter().flat_map(|(bot, ruling)| ruling.scopes(bot)));
        let (mut transaction, mut routed) = (self.write_in(&scopes).await?, Routed::default());
        if !set_state(&mut transaction, id, state, reason).await? {
            return Ok(routed);
        }
        for (bot, ruling) in rulings {
            rule(&mut transaction, id, bot, ruling, &mut routed).await?;
        }
        if routed.fates.iter().any(|fate| matches!(fate, Fate::Waiting | Fate::Delayed)) {
            sql::query("UPDATE deliveries SET state = 'routed', reason = '' WHERE id = $1")
                .bind(id.as_str())
                .execute(&mut *transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(routed)
    }

    /// Whether the topic's last unasked work is still to end, or ended for want of a newer head.
    pub async fn has_unfinished_work(&self, bot: &str, topic: &str) -> Result<bool, StoreError> {
        let query = sql::query(
            "SELECT fate = 'waiting' OR runs.id IS NOT NULL AND ended_at IS NULL AS is_open, outcome
             FROM dispatches LEFT JOIN runs ON runs.id = run_id
             WHERE bot = $1 AND topic = $2 AND NOT was_asked ORDER BY position DESC LIMIT 1",
        );
        let last = query.bind(bot).bind(short(topic)).fetch_optional(&self.pool).await?;
        let Some(last) = last else { return Ok(false) };
        Ok(match read_json(&last, "outcome", "a run's outcome")? {
            Some(Outcome::Error(failure)) => failure.code == FailureCode::Superseded,
            _ => last.try_get("is_open")?,
        })
    }

    /// A run that was stopped for a newer one has not been cancelled by anyone.
    pub async fn explain_stop(&self, run: &RunId, outcome: Outcome) -> Result<Outcome, StoreError> {
        if outcome != Outcome::Cancelled {
            return Ok(outcome);
        }
        let query = sql::query_scalar("SELECT superseded FROM runs WHERE id = $1");
        if query.bind(run.as_str()).fetch_optional(&self.pool).await? != Some(true) {
            return Ok(outcome);
        }
        let message = "this run was superseded: a newer event has taken its place".to_owned();
        Ok(Outcome::Error(Failure { code: FailureCode::Superseded, message, help: None }))
    }

    /// Whether a delivery started this very run. A follow-up has the same assignment, and no more.
    pub async fn was_delivered(&self, run: &RunId) -> Result<bool, StoreError> {
        let query = sql::query_scalar(
            "SELECT EXISTS (SELECT 1 FROM dispatches WHERE run_id = $1 AND fate != 'steered')",
        );
        Ok(query.bind(run.as_str()).fetch_one(&self.pool).await?)
    }
}

pub(super) async fn rule(
    transaction: &mut Writing,
    id: &DeliveryId,
    bot: &str,
    ruling: &Ruling,
    routed: &mut Routed,
) -> Result<(), StoreError> {
    let (repeat, (fate, reason)) = match ruling {
        Ruling::Close(fate, reason) => (None, (*fate, reason.as_str())),
        Ruling::Accept(it) => (repeated(transaction, bot, it).await?, (Fate::Waiting, "")),
        Ruling::Ask(it) => (repeated_key(transaction, bot, &it.key).await?, UNDECIDED),
    };
    let (fate, reason) = repeat.as_deref().map_or((fate, reason), |why| (Fate::Ignored, why));
    insert(transaction, id, bot, fate, reason).await?;
    match ruling {
        Ruling::Accept(it) if repeat.is_none() => {
            supersede(transaction, id, bot, it, routed).await?;
            accept(transaction, id, bot, it).await?;
            if let Some(fold) = &it.fold {
                fold.apply(transaction, id, [bot, &short(&it.topic)], routed).await?;
            }
        }
        Ruling::Ask(it) if repeat.is_none() => ask(transaction, id, bot, it).await?,
        _ => {}
    }
    routed.fates.push(fate);
    Ok(())
}

/// False if its routing has ended. Earlier notes of a delay go.
async fn set_state(
    transaction: &mut Writing,
    id: &DeliveryId,
    state: DeliveryState,
    reason: &str,
) -> Result<bool, StoreError> {
    let update = sql::query(
        "UPDATE deliveries SET state = $2, reason = $3 WHERE id = $1 AND state = 'routing'",
    );
    let update = update.bind(id.as_str()).bind(state.as_str()).bind(reason);
    let is_open = update.execute(&mut **transaction).await?.rows_affected() == 1;
    let delete = sql::query(
        "DELETE FROM dispatches WHERE delivery_id = $1 AND fate = 'delayed' AND lane IS NULL",
    );
    delete.bind(id.as_str()).execute(&mut **transaction).await?;
    Ok(is_open)
}

async fn insert(
    transaction: &mut Writing,
    id: &DeliveryId,
    bot: &str,
    fate: Fate,
    reason: &str,
) -> Result<(), StoreError> {
    let insert = sql::query(
        "INSERT INTO dispatches (delivery_id, bot, service, received_at, fate, reason)
         SELECT id, $2, service, received_at, $3, $4 FROM deliveries WHERE id = $1",
    );
    let insert = insert.bind(id.as_str()).bind(bot).bind(fate.as_str()).bind(reason);
    insert.execute(&mut **transaction).await?;
    Ok(())
}

/// Why the bot has no need of it, if it has had the same news.
async fn repeated(
    transaction: &mut Writing,
    bot: &str,
    it: &Acceptance,
) -> Result<Option<String>, StoreError> {
    if let Some(reason) = repeated_key(transaction, bot, &it.key).await? {
        return Ok(Some(reason));
    }
    if !it.needs_new_head || it.head.is_none() {
        return Ok(None);
    }
    let query = sql::query_as(
        "SELECT delivery_id, head FROM dispatches
         WHERE bot = $1 AND topic = $2 AND NOT was_asked AND fate IN ('waiting', 'started')
         ORDER BY position DESC LIMIT 1",
    );
    let last: Option<(String, Option<String>)> =
        query.bind(bot).bind(short(&it.topic)).fetch_optional(&mut **transaction).await?;
    let same = last.filter(|(_, head)| *head == it.head);
    Ok(same.map(|(last, _)| format!("{last} has already brought the newest commit")))
}

async fn repeated_key(
    transaction: &mut Writing,
    bot: &str,
    key: &str,
) -> Result<Option<String>, StoreError> {
    let query = sql::query_scalar("SELECT delivery_id FROM dispatches WHERE bot = $1 AND key = $2");
    let first: Option<String> =
        query.bind(bot).bind(short(key)).fetch_optional(&mut **transaction).await?;
    Ok(first.map(|first| format!("it repeats {first}")))
}

async fn accept(
    transaction: &mut Writing,
    id: &DeliveryId,
    bot: &str,
    it: &Acceptance,
) -> Result<(), StoreError> {
    sql::query(
        "UPDATE dispatches
         SET key = $3, topic = $4, head = $5, was_asked = $6, may_steer = $7, brief = $8,
             position = (SELECT COALESCE(MAX(position), 0) + 1 FROM dispatches
                         WHERE bot = $2 AND topic = $4)
         WHERE delivery_id = $1 AND bot = $2",
    )
    .bind(id.as_str())
    .bind(bot)
    .bind(short(&it.key))
    .bind(short(&it.topic))
    .bind(&it.head)
    .bind(it.was_asked)
    .bind(it.may_steer)
    .bind(to_json(&it.brief)?)
    .execute(&mut **transaction)
    .await?;
    Ok(())
}

async fn supersede(
    transaction: &mut Writing,
    id: &DeliveryId,
    bot: &str,
    it: &Acceptance,
    routed: &mut Routed,
) -> Result<(), StoreError> {
    let reason = format!("{id} has taken its place");
    if it.supersedes_waiting {
        let update = sql::query(
            "UPDATE dispatches SET fate = 'superseded', reason = $4, brief = NULL
             WHERE bot = $1 AND topic = $2 AND fate = 'waiting' AND ($3 OR NOT was_asked)",
        );
        let update = update.bind(bot).bind(short(&it.topic)).bind(it.was_asked).bind(&reason);
        let replaced = update.execute(&mut **transaction).await?.rows_affected();
        routed.fates.extend((0..replaced).map(|_| Fate::Superseded));
    }
    if !it.supersedes_running {
        return Ok(());
    }
    let update = sql::query_as(
        "UPDATE dispatches SET fate = 'superseded', reason = $4
         WHERE fate = 'started' AND ($3 OR NOT was_asked) AND run_id != $5 AND run_id = (
             SELECT runs.id FROM topics JOIN runs ON runs.agent_id = topics.agent_id
             WHERE topics.bot = $1 AND topics.topic = $2
               AND ended_at IS NULL AND cancelled_at IS NULL)
         RETURNING agent_id, run_id",
    );
    let update = update.bind(bot).bind(short(&it.topic)).bind(it.was_asked).bind(&reason);
    let update = update.bind(it.caused_by.as_ref().map_or("", RunId::as_str));
    let stopped: Option<(String, String)> = update.fetch_optional(&mut **transaction).await?;
    let Some((agent, run)) = stopped else { return Ok(()) };
    sql::query("UPDATE runs SET cancelled_at = $2, superseded = TRUE WHERE id = $1")
        .bind(&run)
        .bind(now().as_microsecond())
        .execute(&mut **transaction)
        .await?;
    routed.fates.push(Fate::Superseded);
    routed.superseded.push((AgentId::new(agent), RunId::new(run)));
    Ok(())
}
