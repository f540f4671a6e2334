//! Keeps the columns that listings and the queue read in step with the log, in its transactions.

use drover_protocol::{AgentId, Event, EventBody, MessageOrigin};

use crate::columns::{count, to_json};
use crate::sql::query;
use crate::{RunStatus, StoreError, Writing, cloud};

pub(crate) async fn sum_up(
    transaction: &mut Writing,
    agent_id: &AgentId,
    event: &Event,
) -> Result<(), StoreError> {
    let (agent, run, at) = (agent_id.as_str(), event.run_id.as_str(), event.at.as_microsecond());
    if let EventBody::RunEnded { outcome } = &event.body {
        crate::webhooks::note_end(transaction, event, outcome).await?;
    }
    let queries = match &event.body {
        EventBody::RunStarted { model, .. } => vec![
            query("UPDATE agents SET model = $2 WHERE id = $1").bind(agent).bind(model),
            query("UPDATE runs SET status = 'running', updated_at = $2 WHERE id = $1")
                .bind(run)
                .bind(at),
        ],
        EventBody::UserMessage { origin: MessageOrigin::Steering, .. } => vec![
            query(
                "DELETE FROM steers WHERE agent_id = $1
                   AND position = (SELECT MIN(position) FROM steers WHERE agent_id = $1)",
            )
            .bind(agent),
        ],
        EventBody::ModelUsed { spend, .. } => vec![
            query(
                "UPDATE runs SET input_tokens = input_tokens + $2,
                                 cache_read_tokens = cache_read_tokens + $3,
                                 cache_write_tokens = cache_write_tokens + $4,
                                 output_tokens = output_tokens + $5,
                                 reasoning_tokens = reasoning_tokens + $6,
                                 cost_usd = cost_usd + $7,
                                 unpriced_calls = unpriced_calls + $8
                 WHERE id = $1",
            )
            .bind(run)
            .bind(count(spend.usage.input_tokens))
            .bind(count(spend.usage.cache_read_tokens))
            .bind(count(spend.usage.cache_write_tokens))
            .bind(count(spend.usage.output_tokens))
            .bind(count(spend.usage.reasoning_tokens))
            .bind(spend.cost_usd.unwrap_or(0.0))
            .bind(i64::from(spend.cost_usd.is_none())),
        ],
        EventBody::BranchPushed { branch } => {
            crate::autofix::note_push(transaction, agent_id, event, branch).await?;
            return cloud::note_push(transaction, agent_id, branch).await;
        }
        // An answer may have come before the run got to stop.
        EventBody::RunSuspended => vec![
            query(
                "UPDATE runs SET updated_at = $2, status = CASE
                     WHEN EXISTS (SELECT 1 FROM approvals WHERE run_id = $1 AND decision IS NULL)
                     THEN 'waiting' ELSE 'queued' END
                 WHERE id = $1",
            )
            .bind(run)
            .bind(at),
        ],
        EventBody::RunEnded { outcome } => vec![
            query("UPDATE agents SET updated_at = $2 WHERE id = $1 AND updated_at < $2")
                .bind(agent)
                .bind(at),
            query("DELETE FROM steers WHERE agent_id = $1 AND $2")
                .bind(agent)
                .bind(RunStatus::of(outcome) == RunStatus::Cancelled),
            query("DELETE FROM approvals WHERE run_id = $1 AND decision IS NULL").bind(run),
            query(
                "UPDATE runs SET status = $2, outcome = $3, ended_at = $4, updated_at = $4
                 WHERE id = $1",
            )
            .bind(run)
            .bind(RunStatus::of(outcome).as_str())
            .bind(to_json(outcome)?)
            .bind(at),
        ],
        _ => Vec::new(),
    };
    for query in queries {
        query.execute(&mut **transaction).await?;
    }
    if let EventBody::RunEnded { .. } = event.body {
        crate::people::count_usage(transaction, &event.run_id).await?;
        crate::agent_index::update(transaction, agent_id).await?;
    }
    Ok(())
}
