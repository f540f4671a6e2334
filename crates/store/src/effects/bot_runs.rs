//! The runs of bots, whose ends must be reported however the server stops.

use drover_protocol::{AgentId, Outcome, RunId, RunOptions, UserId};

use crate::columns::{now, read_json, to_json};
use crate::sql::{self, Row};
use crate::{Store, StoreError};

#[derive(Clone, Debug, PartialEq)]
pub struct BotRun {
    pub run_id: RunId,
    pub agent_id: AgentId,
    pub owner: UserId,
    pub options: RunOptions,
    /// Whether its delivery started it. Follow-ups carry the same assignment.
    pub was_delivered: bool,
}

/// A bot's failures since its last success.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Streak {
    pub first: RunId,
    pub length: u32,
    pub owner_told: bool,
}

impl Store {
    /// From here on the run's end is owed a report. Asking again changes nothing.
    pub async fn enrol_bot_run(&self, bot: &str, run: &BotRun) -> Result<(), StoreError> {
        sql::query(
            "INSERT INTO bot_runs (run_id, agent_id, owner, bot, options, was_delivered, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
        )
        .bind(run.run_id.as_str())
        .bind(run.agent_id.as_str())
        .bind(run.owner.0)
        .bind(bot)
        .bind(to_json(&run.options)?)
        .bind(run.was_delivered)
        .bind(now().as_microsecond())
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// The oldest `limit` that have ended. One that was deleted counts as cancelled.
    pub async fn unreported_bot_runs(
        &self,
        limit: u32,
    ) -> Result<Vec<(BotRun, Outcome)>, StoreError> {
        let query = sql::query(
            "SELECT bot_runs.*, outcome FROM bot_runs LEFT JOIN runs ON runs.id = run_id
             WHERE NOT is_reported AND (runs.id IS NULL OR ended_at IS NOT NULL)
             ORDER BY bot_runs.created_at LIMIT $1",
        );
        let read = |row| {
            let outcome: Option<Outcome> = read_json(&row, "outcome", "a run's outcome")?;
            Ok((read_bot_run(&row)?, outcome.unwrap_or(Outcome::Cancelled)))
        };
        query.bind(limit).fetch_all(&self.pool).await?.into_iter().map(read).collect()
    }

    /// Whether this run has read a question that came after its delivery.
    pub async fn was_asked_meanwhile(&self, run: &RunId) -> Result<bool, StoreError> {
        let query = sql::query_scalar(
            "SELECT EXISTS (
                 SELECT 1 FROM dispatches WHERE run_id = $1 AND fate = 'steered' AND was_asked
                   AND NOT EXISTS (SELECT 1 FROM steers WHERE steers.agent_id = dispatches.agent_id
                                      AND steers.delivery_id = dispatches.delivery_id))",
        );
        Ok(query.bind(run.as_str()).fetch_one(&self.pool).await?)
    }

    /// Counts a run for or against its bot.
    pub async fn judge_bot_run(&self, run: &RunId, failed: bool) -> Result<(), StoreError> {
        let query = sql::query("UPDATE bot_runs SET failed = $2 WHERE run_id = $1");
        self.change(query.bind(run.as_str()).bind(failed)).await?;
        Ok(())
    }

    pub async fn failure_streak(&self, bot: &str) -> Result<Option<Streak>, StoreError> {
        let rows: Vec<(String, bool)> = sql::query_as(
            "SELECT run_id, owner_told FROM bot_runs WHERE bot = $1 AND failed AND created_at >
                 COALESCE((SELECT created_at FROM bot_runs WHERE bot = $1 AND NOT failed
                           ORDER BY created_at DESC LIMIT 1), 0)
             ORDER BY created_at",
        )
        .bind(bot)
        .fetch_all(&self.pool)
        .await?;
        Ok(rows.first().map(|(first, _)| Streak {
            first: RunId::new(first),
            length: rows.len().try_into().unwrap_or(u32::MAX),
            owner_told: rows.iter().any(|(_, told)| *told),
        }))
    }

    pub async fn note_reported(&self, run: &RunId, owner_told: bool) -> Result<(), StoreError> {
        let query =
            sql::query("UPDATE bot_runs SET is_reported = TRUE, owner_told = $2 WHERE run_id = $1");
        self.change(query.bind(run.as_str()).bind(owner_told)).await?;
        Ok(())
    }
}

fn read_bot_run(row: &Row) -> Result<BotRun, StoreError> {
    Ok(BotRun {
        run_id: RunId::new(row.try_get::<String, _>("run_id")?),
        agent_id: AgentId::new(row.try_get::<String, _>("agent_id")?),
        owner: UserId(row.try_get("owner")?),
        options: read_json(row, "options", "a run's options")?,
        was_delivered: row.try_get("was_delivered")?,
    })
}
