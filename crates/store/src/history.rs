//! Takes in a conversation that was held elsewhere.

use std::collections::HashSet;

use drover_protocol::{AgentId, EVENT_VERSION, Event, EventBody, RunId, RunOptions};

use crate::columns::count;
use crate::sql;
use crate::{Lease, RunStatus, StoreError, Writing, events, runs};

/// Stores `history` in an agent's log, which ends with event `after`. Events keep their numbers,
/// because others refer to them, and runs get new ids.
pub(crate) async fn import(
    transaction: &mut Writing,
    agent: &AgentId,
    after: u64,
    history: Vec<Event>,
) -> Result<(), StoreError> {
    if history.is_empty() {
        return Ok(());
    }
    check_history(after, &history)?;
    for run in history.chunk_by(|first, second| first.run_id == second.run_id) {
        let lease = Lease { agent_id: agent.clone(), run_id: RunId::generate(), attempt: 1 };
        runs::insert(transaction, &lease, RunStatus::Running, &RunOptions::default(), None).await?;
        for event in run {
            let parent = event.parent_call.as_ref();
            let stored =
                events::append(transaction, &lease, parent, vec![event.body.clone()]).await?;
            if stored.iter().any(|stored| stored.seq != event.seq) {
                return Err(unusable("the agent already has a conversation"));
            }
            sql::query("UPDATE events SET at = $3 WHERE agent_id = $1 AND seq = $2")
                .bind(agent.as_str())
                .bind(count(event.seq))
                .bind(event.at.as_microsecond())
                .execute(&mut **transaction)
                .await?;
        }
    }
    // Those pushes were another agent's.
    let query = sql::query("UPDATE agents SET branches = '[]' WHERE id = $1");
    query.bind(agent.as_str()).execute(&mut **transaction).await?;
    Ok(())
}

/// Whether `history` can follow event `after` of a log.
pub fn check_history(after: u64, history: &[Event]) -> Result<(), StoreError> {
    if !history.iter().map(|event| event.seq).eq((after + 1..).take(history.len())) {
        return Err(unusable("its events are not numbered from 1 without gaps"));
    }
    if history.iter().any(|event| event.version > EVENT_VERSION) {
        return Err(unusable("a newer Drover wrote it"));
    }
    for run in history.chunk_by(|first, second| first.run_id == second.run_id) {
        let ends = |event: &Event| matches!(event.body, EventBody::RunEnded { .. });
        if run.iter().position(ends) != Some(run.len() - 1) {
            return Err(unusable("one of its runs has not ended"));
        }
    }
    // The next run would make such a call, on the strength of an approval from elsewhere.
    let mut open = HashSet::new();
    for event in history.iter().filter(|event| event.parent_call.is_none()) {
        match &event.body {
            EventBody::CallRequested { call_id, .. } => open.insert(call_id),
            EventBody::CallFinished { call_id, .. } => open.remove(call_id),
            _ => false,
        };
    }
    open.is_empty().then_some(()).ok_or_else(|| unusable("one of its calls has no result"))
}

fn unusable(cause: &str) -> StoreError {
    StoreError::BadHistory(cause.to_owned())
}
