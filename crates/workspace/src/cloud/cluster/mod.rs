//! Workspaces on machines that share no disk. The object store has a snapshot of each, and a
//! machine's own folder is only a copy.
//!
//! ```text
//! workspaces/agents/<agent>/<id>   a packed disk or transfer, an artifact, or a build log
//! workspaces/bases/<build>-<id>    a packed build, which snapshots differ from
//! workspaces/uploads/<id>          a transfer that no agent may have taken yet
//! ```
//!
//! The database says which objects make up the current snapshot. None of those is written twice, so
//! a worker that has lost its run can at worst leave some that nothing uses.

mod build_log;
mod contents;
mod evict;
mod mark;
mod migrate;
mod open;
mod restore;
mod upload;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_protocol::AgentId;
use drover_store::{Blobs, Store};

pub use self::open::Behind;
pub(super) use self::open::OpenCopy;
use super::agent::folder_name;
use super::{CloudError, Result, Workspaces, new_id};

/// How many artifacts travel together.
const AT_ONCE: usize = 8;

pub(super) struct Cluster {
    pub store: Store,
    pub blobs: Blobs,
}

impl Workspaces {
    /// The same workspaces, kept in the store's object storage if it has any. An attempt passes a
    /// store that its lease fences.
    #[must_use]
    pub fn shared_through(&self, store: &Store) -> Self {
        let cluster = |blobs: &Blobs| Cluster { store: store.clone(), blobs: blobs.clone() };
        Self(Arc::clone(&self.0), store.blobs().map(cluster).map(Arc::new))
    }

    pub(super) fn cluster(&self) -> Option<&Cluster> {
        self.1.as_deref()
    }
}

impl Cluster {
    /// It is deleted after `life`, unless a snapshot has come to use it.
    pub(super) async fn put(&self, key: &str, file: &Path, life: Duration) -> Result<()> {
        self.store.expect_blob(key, life).await?;
        Ok(self.blobs.put_file(key, file).await?)
    }

    /// For an object that the current snapshot needs.
    async fn get(&self, key: &str, file: &Path) -> Result<()> {
        let is_there = self.blobs.get_file(key, file).await?;
        is_there.then_some(()).ok_or_else(|| CloudError::MissingObject(key.to_owned()))
    }

    pub(super) async fn remove(&self, agent: &AgentId) -> Result<()> {
        self.store.drop_snapshot(agent).await?;
        // If the object store is away, the collector does it.
        let _ = self.blobs.delete_below(&keys_of(agent)).await;
        Ok(())
    }
}

fn keys_of(agent: &AgentId) -> String {
    format!("workspaces/agents/{}", folder_name(agent))
}

fn new_key(agent: &AgentId) -> String {
    format!("{}/{}", keys_of(agent), new_id())
}

pub(super) fn upload_key(id: &str) -> String {
    format!("workspaces/uploads/{id}")
}
