//! Hands out what an agent has changed.

use drover_protocol::AgentId;
use drover_store::StoreError;

use super::CloudRunner;
use super::secrets::Secrets;
use crate::RunError;

impl CloudRunner {
    /// It is as free of secrets as a push would be.
    pub async fn export(
        &self,
        id: &AgentId,
        repository: Option<&str>,
    ) -> Result<Vec<u8>, RunError> {
        let agent = self.store().agent(id).await?;
        let cloud = agent.cloud.ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))?;
        let environment = self.config().environment(cloud.spec.environment.as_deref())?;
        let mut hidden = Vec::new();
        // Each run may have had variables of its own.
        for run in self.store().runs(id, None, u32::MAX).await? {
            hidden.extend(Secrets::of_run(self.store(), &cloud, &run).await?.hidden());
        }
        hidden.sort();
        hidden.dedup();
        self.stop_lingering(id).await;
        Ok(self.workspaces.export(id, environment, repository, &hidden).await?)
    }
}
