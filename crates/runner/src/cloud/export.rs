//! Hands out what an agent has changed.

use drover_config::MachineSettings;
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
        let (environment, hidden) = self.environment_and_secrets(id).await?;
        self.stop_lingering(id).await;
        Ok(self.workspaces.export(id, environment, repository, &hidden).await?)
    }

    /// The start of the same changes, as a unified diff. Only a look, so it ends nothing: a
    /// workspace whose sandbox lingers is busy.
    pub async fn diff(
        &self,
        id: &AgentId,
        repository: Option<&str>,
        max_bytes: u64,
    ) -> Result<Vec<u8>, RunError> {
        let (environment, hidden) = self.environment_and_secrets(id).await?;
        Ok(self.workspaces.diff(id, environment, repository, &hidden, max_bytes).await?)
    }

    async fn environment_and_secrets(
        &self,
        id: &AgentId,
    ) -> Result<(&MachineSettings, Vec<String>), RunError> {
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
        Ok((environment, hidden))
    }
}
