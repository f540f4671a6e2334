//! Drover's database. All SQL and all migrations live here.
//!
//! Every public call is one whole transaction, and many processes may share one database.

mod agent_index;
mod agents;
mod appends;
mod approvals;
mod autofix;
mod backup;
mod budgets;
mod cloud;
mod columns;
mod cursor;
mod deliveries;
mod effects;
mod error;
mod events;
mod history;
mod keeping;
mod memory;
mod moves;
mod open;
mod people;
mod public_artifacts;
mod queue;
mod receipts;
mod runs;
#[cfg(test)]
mod scaling;
mod sessions;
mod summing;
mod threads;
mod vault;
mod webhooks;

use sqlx::{Sqlite, SqlitePool, Transaction};

pub use agent_index::AgentFilter;
pub use agents::AgentRecord;
pub use approvals::ApprovalRecord;
pub use autofix::{AutofixSwitch, Push};
pub use budgets::Balance;
pub use cloud::{Cloud, NewCloudAgent};
pub use cursor::{BadCursor, Cursor};
pub use deliveries::{
    Acceptance, Asked, Asking, Claim, DeliveryFilter, DeliveryRecord, DeliveryState, Dispatch,
    Fate, Fold, NewDelivery, Routed, Ruling, Sorted, StoredDelivery, TopicAgent, Waiting,
};
pub use effects::{BotRun, EffectRecord, EffectState, Intent, NewEffect, Origin, Sender, Streak};
pub use error::StoreError;
pub use history::check_history;
pub use keeping::{
    ArtifactFilter, BotArtifact, Expected, Hearing, Reminder, ReminderRecord, Shelf, Versioned,
};
pub use memory::{Note, NoteAuthor, NoteChange, NoteEdit, NoteError};
pub use moves::{Move, MovesOf};
pub use people::{
    AuditEntry, AuditFilter, AuditRecord, BotRecord, BotRevision, Definition, FolderSource,
    KeyRecord, LinkedAccount, NewBot, NewKey, NewUser, Principal, Role, RunSecrets, SecretInfo,
    SecretKind, SecretRecord, SecretScope, UsageFilter, UsageRow, UserChange, UserRecord,
    check_variable_name,
};
pub use queue::{NewRun, NewSteer, Runnable, Steer};
pub use receipts::{Receipt, RequestKey};
pub use runs::{Lease, LocalRun, NewAgent, RunRecord, RunStatus};
pub use threads::Thread;
pub use webhooks::OwedWebhook;

#[derive(Clone, Debug)]
pub struct Store {
    pool: SqlitePool,
    vault: vault::Vault,
    appends: appends::Appends,
}

type Writing = Transaction<'static, Sqlite>;

impl Store {
    /// Takes the write lock at once. SQLite does not wait when it has to upgrade a read lock.
    async fn write(&self) -> Result<Writing, StoreError> {
        Ok(self.pool.begin_with("PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE").await?)
    }

    /// Once it is committed it survives a power cut, as does everything before it.
    async fn write_synced(&self) -> Result<Writing, StoreError> {
        Ok(self.pool.begin_with("PRAGMA synchronous = FULL; BEGIN IMMEDIATE").await?)
    }

    /// Folds the write-ahead log into the database, which speeds up the next start.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}
