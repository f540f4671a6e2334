//! The migrations, which serve both databases.
//!
//! On a cluster, the processes of the last release go on working after one of the next has
//! migrated. So a migration only adds: tables, indexes, and columns that are last and have a
//! default. What a release stops using is dropped by the one after it.

use sqlx::AssertSqlSafe;

use crate::{StoreError, Writing, agent_index, sql};

/// A schema's number is its place in this list, from 1. Released entries never change.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_agents.sql"),
    include_str!("../migrations/0002_cloud.sql"),
    include_str!("../migrations/0003_people.sql"),
    include_str!("../migrations/0004_requests.sql"),
    include_str!("../migrations/0005_moves.sql"),
    include_str!("../migrations/0006_bots.sql"),
    include_str!("../migrations/0007_deliveries.sql"),
    include_str!("../migrations/0008_effects.sql"),
    include_str!("../migrations/0009_budgets.sql"),
    include_str!("../migrations/0010_memory.sql"),
    include_str!("../migrations/0011_channels.sql"),
    include_str!("../migrations/0012_sessions.sql"),
    include_str!("../migrations/0013_dashboard.sql"),
    include_str!("../migrations/0014_services.sql"),
    include_str!("../migrations/0015_machines.sql"),
    include_str!("../migrations/0016_fleet.sql"),
    include_str!("../migrations/0017_snapshots.sql"),
    include_str!("../migrations/0018_terms.sql"),
    include_str!("../migrations/0019_fronts.sql"),
    include_str!("../migrations/0020_migrating.sql"),
];

pub(crate) const LATEST: i64 = MIGRATIONS.len() as i64;

/// Brings the schema from `version` to the latest. The caller notes that it has.
pub(crate) async fn upgrade(transaction: &mut Writing, version: i64) -> Result<(), StoreError> {
    let missing = MIGRATIONS.get(version as usize..).unwrap_or_default();
    for migration in missing {
        let script = AssertSqlSafe(transaction.dialect().migration(migration));
        sql::raw_sql(script).execute(&mut **transaction).await?;
    }
    // One that changes what is indexed says so by naming the index, if only in a comment.
    if missing.iter().any(|migration| migration.contains("agent_index")) {
        agent_index::rebuild(transaction).await?;
    }
    Ok(())
}
