//! Frees a machine's disk of the copies that nothing depends on.

use super::Cluster;
use super::mark::{Mark, State};
use crate::cloud::agent::AgentFolder;
use crate::cloud::collect::{discard, list};
use crate::cloud::{CloudError, Collected, Result, Workspaces, blocking};
use crate::files;

impl Workspaces {
    pub(in crate::cloud) async fn collect_copies(
        &self,
        cluster: &Cluster,
        collected: &mut Collected,
    ) -> Result<()> {
        for path in list(&self.agents())? {
            let Some(folder) = self.turn_if_free(AgentFolder::at(path)) else { continue };
            // Without one it is from before `drover migrate`, which leaves a home as it was.
            let Some(mark) = folder.mark() else { continue };
            match self.collect_copy(cluster, folder, mark).await {
                Ok(is_evicted) => collected.snapshots += usize::from(is_evicted),
                Err(error) if error.is_unavailable() => return Err(error),
                Err(error) => collected.errors.push(error),
            }
        }
        Ok(cluster.store.sweep_blobs().await?)
    }

    async fn collect_copy(
        &self,
        cluster: &Cluster,
        folder: AgentFolder,
        mark: Mark,
    ) -> Result<bool> {
        let snapshot = cluster.store.snapshot(&mark.agent).await?;
        // Without a record it was being made anew, and the snapshot is the better of the two.
        let is_newest = mark.is_newest(&snapshot) && !mark.is_behind && folder.record()?.is_some();
        if is_newest && mark.state != State::Stored {
            return self.store_left_over(cluster, &folder, mark).await.map(|()| false);
        }
        let is_idle = files::age(folder.path()) >= self.0.config.server().snapshot_after;
        if !is_idle && (is_newest || mark.is_same_as(&snapshot)) {
            return Ok(false);
        }
        let workspaces = self.clone();
        blocking(move || discard(&workspaces.0.kept, folder.path(), ()).map(|()| true)).await
    }

    /// For files that their attempt could not store, or that a lingering sandbox changed later. No
    /// lease is needed: the database takes them only while no attempt has opened another copy.
    async fn store_left_over(
        &self,
        cluster: &Cluster,
        folder: &AgentFolder,
        mut mark: Mark,
    ) -> Result<()> {
        if mark.state == State::Stuck {
            return Ok(());
        }
        let files = self.idle_files(folder).await?;
        let stored = self.upload_files(cluster, &files, &mut mark, None).await;
        files.close().await;
        mark.state = match &stored {
            Ok(()) => State::Stored,
            Err(CloudError::Store(_)) => return stored,
            Err(CloudError::Busy) => return Ok(()),
            Err(_) => State::Stuck,
        };
        folder.write_mark(&mark).and(stored)
    }
}
