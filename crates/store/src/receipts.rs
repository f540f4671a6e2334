//! Remembers what came of a request, so that its repeat starts nothing.

use drover_protocol::{AgentId, RunId, UserId};
use jiff::SignedDuration;

use crate::columns::now;
use crate::sql;
use crate::{Store, StoreError, Writing};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestKey {
    pub user: UserId,
    /// The client's choice.
    pub name: String,
    /// Tells a repeat from another request under the same name.
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub digest: String,
    pub agent_id: AgentId,
    pub run_id: Option<RunId>,
    /// Whether a run that was already working took the message.
    pub steered: bool,
}

impl Store {
    pub async fn receipt(&self, key: &RequestKey) -> Result<Option<Receipt>, StoreError> {
        let row: Option<(String, String, Option<String>, bool)> = sql::query_as(
            "SELECT digest, agent_id, run_id, steered FROM receipts
             WHERE user_id = $1 AND name = $2 AND created_at >= $3",
        )
        .bind(key.user.0)
        .bind(&key.name)
        .bind(oldest_kept())
        .fetch_optional(&self.pool)
        .await?;
        Ok(row.map(|(digest, agent, run, steered)| Receipt {
            digest,
            agent_id: AgentId::new(agent),
            run_id: run.map(RunId::new),
            steered,
        }))
    }

    /// For a steering message that came as its run was ending, and so waits for the next.
    pub async fn amend_receipt(&self, key: &RequestKey) -> Result<(), StoreError> {
        let update = sql::query(
            "UPDATE receipts SET run_id = NULL, steered = FALSE WHERE user_id = $1 AND name = $2",
        );
        update.bind(key.user.0).bind(&key.name).execute(&self.pool).await?;
        Ok(())
    }
}

pub(crate) async fn insert(
    transaction: &mut Writing,
    key: &RequestKey,
    agent: &AgentId,
    run: Option<&RunId>,
    steered: bool,
) -> Result<(), StoreError> {
    let expired = sql::query(transaction.dialect().pick(
        "DELETE FROM receipts WHERE created_at < $1",
        "DELETE FROM receipts WHERE (user_id, name) IN (
             SELECT user_id, name FROM receipts WHERE created_at < $1 FOR UPDATE SKIP LOCKED)",
    ));
    expired.bind(oldest_kept()).execute(&mut **transaction).await?;
    let insert = "INSERT INTO receipts VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
    let inserted = sql::query(insert)
        .bind(key.user.0)
        .bind(&key.name)
        .bind(&key.digest)
        .bind(agent.as_str())
        .bind(run.map(RunId::as_str))
        .bind(steered)
        .bind(now().as_microsecond())
        .execute(&mut **transaction)
        .await?;
    (inserted.rows_affected() > 0).then_some(()).ok_or(StoreError::RequestKeyUsed)
}

fn oldest_kept() -> i64 {
    (now() - KEPT_FOR).as_microsecond()
}
