//! Lets every front read what a worker's image builder prints.

use std::time::Duration;

use drover_protocol::AgentId;

use super::{Cluster, new_key};
use crate::cloud::Result;
use crate::cloud::agent::AgentFolder;
use crate::error::At;
use crate::files;

const SEND_EVERY: Duration = Duration::from_secs(2);

impl Cluster {
    pub(in crate::cloud) async fn build_log(&self, agent: &AgentId) -> Result<Option<Vec<u8>>> {
        match self.store.snapshot(agent).await?.build_log {
            Some(key) => Ok(self.blobs.get(&key).await?),
            None => Ok(None),
        }
    }

    /// Sends the log of any image that `work` asks for, as it grows.
    pub(super) async fn sharing_build_log<T>(
        &self,
        agent: &AgentId,
        folder: &AgentFolder,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        files::remove(&folder.build_log()).at(folder.path())?;
        let following = async {
            let mut sent = None;
            loop {
                tokio::time::sleep(SEND_EVERY).await;
                sent = self.send_build_log(agent, folder, sent).await.unwrap_or(sent);
            }
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = following => never,
        };
        self.send_build_log(agent, folder, None).await?;
        outcome
    }

    /// Returns its length. It is not sent if that is `sent`.
    pub(super) async fn send_build_log(
        &self,
        agent: &AgentId,
        folder: &AgentFolder,
        sent: Option<u64>,
    ) -> Result<Option<u64>> {
        let length = folder.build_log().metadata().ok().map(|found| found.len());
        if length.is_some() && length != sent {
            let key = self.store.place_build_log(agent, &new_key(agent)).await?;
            self.blobs.put_file(&key, &folder.build_log()).await?;
        }
        Ok(length)
    }
}
