//! The links through which a pull request shows an agent's images to anyone.

use drover_protocol::AgentId;

use crate::people::random_hex;
use crate::sql::{self, Scope};
use crate::{Store, StoreError};

impl Store {
    /// Returns its token, which stays the same until it is revoked.
    pub async fn publish_artifact(
        &self,
        agent: &AgentId,
        path: &str,
    ) -> Result<String, StoreError> {
        let upsert = sql::query_scalar(
            "INSERT INTO public_artifacts VALUES ($1, $2, $3)
             ON CONFLICT (agent_id, path) DO UPDATE SET path = $3 RETURNING token",
        );
        let upsert = upsert.bind(random_hex::<24>()?).bind(agent.as_str()).bind(path);
        let mut transaction = self.write_in(&[Scope::Agent(agent)]).await?;
        let token = upsert.fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(token)
    }

    pub async fn public_artifact(
        &self,
        token: &str,
    ) -> Result<Option<(AgentId, String)>, StoreError> {
        let query = sql::query_as("SELECT agent_id, path FROM public_artifacts WHERE token = $1");
        let found: Option<(String, String)> = query.bind(token).fetch_optional(&self.pool).await?;
        Ok(found.map(|(agent, path)| (AgentId::new(agent), path)))
    }

    /// The paths of an agent's.
    pub async fn public_artifacts(&self, agent: &AgentId) -> Result<Vec<String>, StoreError> {
        let query = sql::query_scalar(
            "SELECT path FROM public_artifacts WHERE agent_id = $1 ORDER BY path",
        );
        Ok(query.bind(agent.as_str()).fetch_all(&self.pool).await?)
    }

    /// Says how many there were.
    pub async fn revoke_public_artifacts(&self, agent: &AgentId) -> Result<u64, StoreError> {
        let mut transaction = self.write_synced_in(&[Scope::Agent(agent)]).await?;
        let delete = sql::query("DELETE FROM public_artifacts WHERE agent_id = $1");
        let deleted = delete.bind(agent.as_str()).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(deleted.rows_affected())
    }
}
