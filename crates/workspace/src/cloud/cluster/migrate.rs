//! Takes the workspaces of a single machine into a cluster.

use drover_protocol::AgentId;
use drover_store::Store;

use super::mark::Mark;
use super::{Cluster, upload_key};
use crate::cloud::collect::{UPLOAD_LIFE, list};
use crate::cloud::remote::is_hex;
use crate::cloud::{CloudError, Result, Workspaces};
use crate::files;

impl Workspaces {
    /// Stores the workspace, artifacts and build log of each of the store's agents that has no
    /// snapshot, and the transfers that wait for an agent. No server may be running in the home,
    /// which stays usable. Returns how many agents there were, and calls `report` for each.
    pub async fn upload_home(
        &self,
        store: &Store,
        report: &(dyn Fn(&AgentId) + Send + Sync),
    ) -> Result<usize> {
        let shared = self.shared_through(store);
        let no_storage = || CloudError::Invalid("this database has no object storage".into());
        let cluster = shared.cluster().ok_or_else(no_storage)?;
        let mut count = 0;
        for agent in store.agents_without_snapshot().await? {
            if self.folder_of(&agent).path().exists() {
                report(&agent);
                self.upload_agent(cluster, &agent).await?;
                count += 1;
            }
        }
        for file in list(&self.uploads())? {
            let id = file.file_name().unwrap_or_default().to_string_lossy();
            let key = upload_key(&id);
            if is_hex(&id, 32..=32) && cluster.blobs.size(&key).await?.is_none() {
                cluster.put(&key, &file, UPLOAD_LIFE.saturating_sub(files::age(&file))).await?;
            }
        }
        Ok(count)
    }

    async fn upload_agent(&self, cluster: &Cluster, agent: &AgentId) -> Result<()> {
        let (folder, mut mark) = (self.turn(self.folder_of(agent)).await, Mark::new(agent));
        cluster.send_build_log(agent, &folder, None).await?;
        cluster.store.open_copy(agent, &mark.copy, "").await?;
        let files = self.idle_files(&folder).await?;
        let stored = self.upload_files(cluster, &files, &mut mark, None).await;
        files.close().await;
        if stored.as_ref().is_err_and(|error| !error.is_unavailable()) {
            // Its artifacts may have been stored, and the next try must not take that for all.
            cluster.store.drop_snapshot(agent).await?;
        }
        stored
    }
}
