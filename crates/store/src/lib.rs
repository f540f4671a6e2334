//! Drover's database. All SQL and all migrations live here.
//!
//! Every public call is one whole transaction, and many processes may share one database.

mod agent_index;
mod agents;
mod appends;
mod approvals;
mod autofix;
mod backup;
mod blobs;
mod bot_logs;
mod budgets;
mod cloud;
mod columns;
mod cursor;
mod deliveries;
mod effects;
mod error;
mod events;
mod fleet;
mod history;
mod keeping;
mod locks;
mod memory;
mod migrating;
mod moves;
mod open;
mod outlasting;
mod people;
mod public_artifacts;
mod queue;
mod receipts;
mod runs;
#[cfg(test)]
mod scaling;
mod schema;
mod sessions;
#[cfg(feature = "cluster")]
mod shared;
mod signals;
mod snapshots;
mod sql;
mod summing;
mod terms;
mod threads;
mod upgrade;
mod vault;
mod warming;
mod webhooks;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use agent_index::AgentFilter;
pub use agents::AgentRecord;
pub use approvals::ApprovalRecord;
pub use autofix::{AutofixSwitch, Push};
pub use blobs::{BlobStream, Blobs};
pub use bot_logs::{KEPT_LOG_LINES, LogLine};
pub use budgets::{Balance, Earmark};
pub use cloud::{Cloud, NewCloudAgent};
pub use cursor::{BadCursor, Cursor};
pub use deliveries::{
    Acceptance, Asked, Asking, Claim, DeliveryFilter, DeliveryRecord, DeliveryState, Dispatch,
    Fate, Fold, NewDelivery, Routed, Ruling, Sorted, StoredDelivery, TopicAgent, Waiting,
};
pub use effects::{BotRun, EffectRecord, EffectState, Intent, NewEffect, Origin, Sender, Streak};
pub use error::StoreError;
pub use fleet::{Load, WorkerRecord};
pub use history::check_history;
pub use keeping::{
    ArtifactFilter, BotArtifact, Expected, Hearing, Reminder, ReminderRecord, Shelf, Versioned,
};
pub use locks::Lock;
pub use memory::{Note, NoteAuthor, NoteChange, NoteEdit, NoteError};
pub use migrating::{Migration, Standing};
pub use moves::{Move, MovesOf};
pub use open::Shared;
pub use outlasting::outlast;
pub use people::{
    AuditEntry, AuditFilter, AuditRecord, BotRecord, BotRevision, Definition, FolderSource,
    KeyRecord, LinkedAccount, NewBot, NewKey, NewUser, Principal, Role, RunSecrets, SecretInfo,
    SecretKind, SecretRecord, SecretScope, UsageFilter, UsageRow, UserChange, UserRecord,
    check_variable_name,
};
pub use queue::{NewRun, NewSteer, Runnable, Steer};
pub use receipts::{Receipt, RequestKey};
pub use runs::{Lease, LocalRun, NewAgent, RunRecord, RunStatus};
pub use signals::{Advance, Bell, BellListener, EngineSignal, Errand, Signal, Subscription, Tally};
pub use snapshots::{NewSnapshot, Replaced, Snapshot};
pub use terms::{Fence, Term};
pub use threads::Thread;
pub use webhooks::OwedWebhook;

use crate::sql::{Access, Dialect, Scope};

#[derive(Clone, Debug)]
pub struct Store {
    pool: sql::Pool,
    vault: vault::Vault,
    appends: appends::Appends,
    signals: signals::Signals,
    blobs: Option<Blobs>,
    folders: people::FolderCache,
    fence: Option<Fence>,
}

type Writing = sql::Transaction;

impl Store {
    fn new(pool: sql::Pool, vault: vault::Vault, signals: signals::Signals) -> Self {
        Self {
            pool,
            vault,
            appends: Default::default(),
            signals,
            folders: Default::default(),
            blobs: None,
            fence: None,
        }
    }

    /// Whether it is a cluster's.
    pub fn is_shared(&self) -> bool {
        self.pool.dialect() == Dialect::Postgres
    }

    /// Has the whole database to itself. On a cluster all other writes wait, so it is for rare work.
    async fn write(&self) -> Result<Writing, StoreError> {
        self.begin_writing(None, false).await
    }

    /// Once it is committed it survives a power cut, as does everything before it.
    async fn write_synced(&self) -> Result<Writing, StoreError> {
        self.begin_writing(None, true).await
    }

    /// May run beside the writes of other scopes. With none, it relies on the locks of its rows.
    async fn write_in(&self, scopes: &[Scope<'_>]) -> Result<Writing, StoreError> {
        self.begin_writing(Some(scopes), false).await
    }

    async fn write_synced_in(&self, scopes: &[Scope<'_>]) -> Result<Writing, StoreError> {
        self.begin_writing(Some(scopes), true).await
    }

    async fn begin_writing(
        &self,
        scopes: Option<&[Scope<'_>]>,
        is_synced: bool,
    ) -> Result<Writing, StoreError> {
        let of_fence = self.fence.as_ref().and_then(Fence::scope);
        let scopes: Option<Vec<_>> = scopes.map(|it| it.iter().copied().chain(of_fence).collect());
        let access = Access::Write { scopes: scopes.as_deref(), is_synced };
        let mut transaction = self.pool.begin(access).await?;
        if let Some(fence) = &self.fence {
            fence.check(&mut transaction).await?;
        }
        Ok(transaction)
    }

    /// Sends the last signals. On one machine it folds the write-ahead log into the database,
    /// which speeds up the next start.
    pub async fn close(&self) {
        self.signals.flush().await;
        self.pool.close().await;
    }
}

/// Whatever these locks guard stays whole if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
