//! The outputs that a bot has tagged. They outlast the sessions that made them.

use drover_protocol::AgentId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::new_id;
use crate::columns::{now, read_json, short, to_json};
use crate::sql::{self, Scope};
use crate::{Store, StoreError};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BotArtifact {
    pub id: String,
    pub kind: String,
    pub key: Option<String>,
    pub title: Option<String>,
    pub data: Value,
    pub content_type: Option<String>,
    pub session_id: Option<AgentId>,
    /// What tagged it, such as `host`.
    pub source: String,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct ArtifactFilter {
    pub kind: Option<String>,
    pub session: Option<AgentId>,
    pub limit: u32,
}

impl Store {
    /// Gives it its id and time. It takes the place and the id of the bot's in the same
    /// `slot`. Only the bot's newest `most` are kept.
    pub async fn tag_artifact(
        &self,
        bot: &str,
        slot: &str,
        mut artifact: BotArtifact,
        content: Option<&[u8]>,
        most: u32,
    ) -> Result<BotArtifact, StoreError> {
        let mut transaction = self.write_in(&[Scope::Keeping(bot)]).await?;
        let take = sql::query_scalar(
            "DELETE FROM bot_artifacts WHERE bot = $1 AND slot = $2 RETURNING id",
        );
        let taken = take.bind(bot).bind(short(slot)).fetch_optional(&mut *transaction).await?;
        (artifact.id, artifact.created_at) = (taken.unwrap_or_else(|| new_id("artifact")), now());
        sql::query("INSERT INTO bot_artifacts VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
            .bind(&artifact.id)
            .bind(bot)
            .bind(&artifact.kind)
            .bind(short(slot))
            .bind(artifact.session_id.as_ref().map(AgentId::as_str))
            .bind(artifact.created_at.as_microsecond())
            .bind(to_json(&artifact)?)
            .bind(content)
            .execute(&mut *transaction)
            .await?;
        let prune = sql::query(
            "DELETE FROM bot_artifacts WHERE bot = $1 AND id NOT IN (
                 SELECT id FROM bot_artifacts WHERE bot = $1
                 ORDER BY created_at DESC, id DESC LIMIT $2)",
        );
        prune.bind(bot).bind(most).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(artifact)
    }

    /// The newest first.
    pub async fn bot_artifacts(
        &self,
        bot: &str,
        filter: &ArtifactFilter,
    ) -> Result<Vec<BotArtifact>, StoreError> {
        let query = sql::query(
            "SELECT artifact FROM bot_artifacts
             WHERE bot = $1 AND ($2 IS NULL OR kind = $2) AND ($3 IS NULL OR agent_id = $3)
             ORDER BY created_at DESC, id DESC LIMIT $4",
        );
        let query = query.bind(bot).bind(&filter.kind);
        let query = query.bind(filter.session.as_ref().map(AgentId::as_str)).bind(filter.limit);
        let rows = query.fetch_all(&self.pool).await?;
        rows.iter().map(|row| read_json(row, "artifact", "an artifact")).collect()
    }

    /// With its content.
    pub async fn bot_artifact(
        &self,
        bot: &str,
        id: &str,
    ) -> Result<Option<(BotArtifact, Option<Vec<u8>>)>, StoreError> {
        let query = sql::query("SELECT * FROM bot_artifacts WHERE bot = $1 AND id = $2");
        let row = query.bind(bot).bind(id).fetch_optional(&self.pool).await?;
        let Some(row) = row else { return Ok(None) };
        Ok(Some((read_json(&row, "artifact", "an artifact")?, row.try_get("content")?)))
    }
}
