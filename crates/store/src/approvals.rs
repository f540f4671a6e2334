//! The questions for which suspended runs wait.

use drover_protocol::{AgentId, ApprovalId, Decision, Question, RunId, UserId};
use jiff::Timestamp;

use crate::columns::{now, read_json, read_time, to_json};
use crate::sql::{self, Row, Scope};
use crate::{Store, StoreError};

#[derive(Clone, Debug, PartialEq)]
pub struct ApprovalRecord {
    pub agent_id: AgentId,
    pub run_id: RunId,
    pub question: Question,
    pub decision: Option<Decision>,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Store {
    /// Posts a question, unless it is posted already, and returns its decision if there is one.
    pub async fn post_question(
        &self,
        run: &RunId,
        question: &Question,
        expires_at: Timestamp,
    ) -> Result<Option<Decision>, StoreError> {
        let mut transaction = self.write_on_run(run).await?;
        sql::query(
            "INSERT INTO approvals (id, agent_id, run_id, question, created_at, expires_at)
             SELECT $1, agent_id, id, $3, $4, $5 FROM runs WHERE id = $2 ON CONFLICT DO NOTHING",
        )
        .bind(question.id.as_str())
        .bind(run.as_str())
        .bind(to_json(question)?)
        .bind(now().as_microsecond())
        .bind(expires_at.as_microsecond())
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(self.approval(&question.id).await?.decision)
    }

    pub async fn approval(&self, id: &ApprovalId) -> Result<ApprovalRecord, StoreError> {
        let query = sql::query("SELECT * FROM approvals WHERE id = $1").bind(id.as_str());
        let row = query.fetch_optional(&self.pool).await?;
        read_approval(&row.ok_or_else(|| StoreError::NoSuchApproval(id.clone()))?)
    }

    /// The questions without an answer, of one owner or all, the first to expire first.
    pub async fn open_approvals(
        &self,
        owner: Option<UserId>,
    ) -> Result<Vec<ApprovalRecord>, StoreError> {
        let query = sql::query(
            "SELECT approvals.* FROM approvals JOIN agents ON agents.id = agent_id
             WHERE decision IS NULL AND ($1 IS NULL OR owner = $1) ORDER BY expires_at",
        );
        let rows = query.bind(owner.map(|owner| owner.0)).fetch_all(&self.pool).await?;
        rows.iter().map(read_approval).collect()
    }

    /// Keeps the first decision only, and returns the approval as it then stands. The run is
    /// queued again once none of its questions is open.
    pub async fn decide(
        &self,
        id: &ApprovalId,
        decision: &Decision,
    ) -> Result<ApprovalRecord, StoreError> {
        let agent = self.approval(id).await?.agent_id;
        let mut transaction = self.write_in(&[Scope::Agent(&agent)]).await?;
        let row = sql::query(
            "UPDATE approvals SET decision = COALESCE(decision, $2) WHERE id = $1 RETURNING *",
        )
        .bind(id.as_str())
        .bind(to_json(decision)?)
        .fetch_optional(&mut *transaction)
        .await?;
        let approval = read_approval(&row.ok_or_else(|| StoreError::NoSuchApproval(id.clone()))?)?;
        sql::query(
            "UPDATE runs SET status = 'queued', updated_at = $2 WHERE id = $1 AND status = 'waiting'
               AND NOT EXISTS (SELECT 1 FROM approvals WHERE run_id = $1 AND decision IS NULL)",
        )
        .bind(approval.run_id.as_str())
        .bind(now().as_microsecond())
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        Ok(approval)
    }
}

fn read_approval(row: &Row) -> Result<ApprovalRecord, StoreError> {
    Ok(ApprovalRecord {
        agent_id: AgentId::new(row.try_get::<String, _>("agent_id")?),
        run_id: RunId::new(row.try_get::<String, _>("run_id")?),
        question: read_json(row, "question", "a question")?,
        decision: read_json(row, "decision", "a decision")?,
        created_at: read_time(row, "created_at")?,
        expires_at: read_time(row, "expires_at")?,
    })
}
