//! `ctx.artifacts`.

use drover_protocol::{AgentId, EventBody};
use drover_store::{ArtifactFilter, BotArtifact};
use serde::Deserialize;
use serde_json::json;

use super::scope::{Reply, Scope, invalid};
use super::shelves::{check_name, decode};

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

        let (bot, slot) = (&self.bot().name, self.own_name(&slot));
        let tagged = self.store().tag_artifact(bot, &slot, artifact, content.as_deref(), most);
        let artifact = json!(tagged.await?);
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
        Ok(json!({"artifacts": self.store().bot_artifacts(&self.bot().name, &filter).await?}))
    }
}
