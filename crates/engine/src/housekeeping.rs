//! What time alone brings about: questions expire, and idle agents are packed away or deleted.

use std::sync::Weak;
use std::time::Duration;

use jiff::Timestamp;

use crate::engine::Shared;
use crate::{Engine, EngineError};

const TICK: Duration = Duration::from_secs(1);
const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(60);

/// Ends with the engine. Packing can take minutes, so it has a loop of its own.
pub(crate) async fn tidy(shared: Weak<Shared>) {
    let ticks = async {
        while let Some(engine) = shared.upgrade().map(Engine) {
            engine.0.feeds.forget_unused();
            engine.0.turns.forget_unused();
            drop(engine);
            tokio::time::sleep(TICK).await;
        }
    };
    let sweeps = async {
        while let Some(engine) = shared.upgrade().map(Engine) {
            engine.0.reserve.replenish();
            let collected = engine.workspaces().collect().await;
            for error in collected.map_or_else(|error| vec![error], |collected| collected.errors) {
                tracing::error!(%error, "cannot pack away or collect a workspace");
            }
            let pause = sweep_pause(&engine);
            drop(engine);
            tokio::time::sleep(pause).await;
        }
    };
    tokio::join!(ticks, sweeps);
}

/// The part that one process does for all.
pub(crate) async fn expire(shared: Weak<Shared>) {
    let ticks = async {
        while let Some(engine) = shared.upgrade().map(Engine) {
            report("expire approvals", expire_questions(&engine).await);
            drop(engine);
            tokio::time::sleep(TICK).await;
        }
    };
    let sweeps = async {
        while let Some(engine) = shared.upgrade().map(Engine) {
            report("delete old data", delete_old(&engine).await);
            let pause = sweep_pause(&engine);
            drop(engine);
            tokio::time::sleep(pause).await;
        }
    };
    tokio::join!(ticks, sweeps);
}

fn sweep_pause(engine: &Engine) -> Duration {
    let settings = engine.config().server();
    let shortest = settings.snapshot_after.min(settings.retention.unwrap_or(Duration::MAX));
    (shortest / 4).clamp(TICK, LONGEST_SWEEP_PAUSE)
}

async fn expire_questions(engine: &Engine) -> Result<(), EngineError> {
    for approval in engine.store().open_approvals(None).await? {
        if approval.expires_at <= Timestamp::now() {
            engine.decide(&approval.question.id, None).await?;
        }
    }
    Ok(())
}

async fn delete_old(engine: &Engine) -> Result<(), EngineError> {
    let settings = engine.config().server();
    if let Some(retention) = settings.audit_retention {
        engine.store().prune_audit(ago(retention)).await?;
    }
    let Some(retention) = settings.retention else { return Ok(()) };
    let until = ago(retention);
    for agent in engine.store().idle_agents(until).await? {
        // It may have been given work while the others were deleted.
        if engine.store().agent(&agent).await.is_ok_and(|agent| agent.updated_at < until) {
            report("delete an agent", engine.delete(&agent).await);
        }
    }
    Ok(())
}

fn ago(span: Duration) -> Timestamp {
    Timestamp::now().checked_sub(span).unwrap_or(Timestamp::UNIX_EPOCH)
}

pub(crate) fn report<T>(task: &str, result: Result<T, impl std::fmt::Display>) {
    if let Err(error) = result {
        tracing::error!(%error, "cannot {task}");
    }
}
