//! `ctx.artifacts`.

use std::cmp::Reverse;

use drover_protocol::{AgentId, EventBody};
use drover_store::{ArtifactFilter, BotArtifact, Expected};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::scope::Scope;
use super::shelves::{check_name, decode};
use super::unmet::{Reply, Unmet, invalid};

/// The shelf of a rehearsal's. Among the bot's own they would be seen, and push live ones out.
const REHEARSED: &str = "artifacts";
const USUAL_MOST: u32 = 1_000;
const USUAL_PAGE: u32 = 100;
const MAX_RECORD_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
pub(super) struct NewArtifact {
    content: Option<String>,
    #[serde(flatten)]
    artifact: BotArtifact,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wanted {
    kind: Option<String>,
    session_id: Option<AgentId>,
    limit: Option<u32>,
}

impl Scope {
    pub(super) async fn tag_artifact(&self, new: NewArtifact) -> Reply {
        let NewArtifact { content, mut artifact } = new;
        check_name("a kind", &artifact.kind)?;
        artifact.key.as_deref().map_or(Ok(()), |key| check_name("a key", key))?;
        if json!(artifact).to_string().len() > MAX_RECORD_BYTES {
            return Err(invalid("an artifact's data takes up to 256 KiB. Put more in its content"));
        }
        let named = self.real_session(artifact.session_id.take()).await?;
        artifact.session_id = named.or_else(|| self.session.clone());
        if artifact.source.is_empty() {
            "host".clone_into(&mut artifact.source);
        }
        let slot = artifact.key.clone().unwrap_or_else(|| self.envoy.keys.next(&json!(artifact)));
        let content = content.as_deref().map(decode).transpose()?;
        let declared = self.bot().manifest.artifacts.as_ref();
        let most = declared.map_or(USUAL_MOST, |it| it.max);

        let artifact = json!(if self.is_rehearsal() {
            self.rehearse_artifact(&slot, artifact).await?
        } else {
            let (bot, slot) = (&self.bot().name, self.own_name(&slot));
            self.store().tag_artifact(bot, &slot, artifact, content.as_deref(), most).await?
        });
        if let Some(log) = &self.log {
            // It is kept even if its turn has ended meanwhile.
            let event = EventBody::ArtifactTagged { artifact: artifact.clone() };
            let _ = log.append(None, vec![event]).await;
        }
        Ok(artifact)
    }

    pub(super) async fn list_artifacts(&self, Wanted { kind, session_id, limit }: Wanted) -> Reply {
        let limit = limit.unwrap_or(USUAL_PAGE).min(USUAL_MOST);
        let filter = ArtifactFilter { kind, session: session_id, limit };
        let artifacts = match self.is_rehearsal() {
            true => self.rehearsed_artifacts(&filter).await?,
            false => self.store().bot_artifacts(&self.bot().name, &filter).await?,
        };
        Ok(json!({"artifacts": artifacts}))
    }

    async fn rehearse_artifact(&self, slot: &str, new: BotArtifact) -> Result<BotArtifact, Unmet> {
        let id = format!("scratch-{slot}");
        let artifact = BotArtifact { id, created_at: Timestamp::now(), ..new };
        let (shelf, record) = (self.shelf(REHEARSED, None), json!(artifact).to_string());
        self.store().set_value(&shelf, slot, Some(record.as_bytes()), &Expected::Anything).await?;
        Ok(artifact)
    }

    /// The newest first.
    async fn rehearsed_artifacts(
        &self,
        filter: &ArtifactFilter,
    ) -> Result<Vec<BotArtifact>, Unmet> {
        let (store, shelf) = (self.store(), self.shelf(REHEARSED, None));
        let mut all: Vec<BotArtifact> = Vec::new();
        for slot in store.value_keys(&shelf, "").await? {
            let record = store.value(&shelf, &slot).await?;
            all.extend(record.and_then(|it| serde_json::from_slice(&it.value).ok()));
        }
        all.retain(|it| filter.kind.as_ref().is_none_or(|kind| *kind == it.kind));
        all.retain(|it| filter.session.is_none() || filter.session == it.session_id);
        all.sort_by_key(|it| Reverse(it.created_at));
        all.truncate(filter.limit as usize);
        Ok(all)
    }
}
