//! What a snapshot is made of. The database keeps this, and the object store what it names.

use std::collections::BTreeSet;

use drover_protocol::AgentId;
use drover_store::Snapshot;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::cloud::agent::Record;
use crate::cloud::artifacts::ARTIFACTS;
use crate::cloud::{Artifact, CloudError, Result};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Contents {
    pub record: Record,
    pub base: Option<String>,
    /// Absent if there is no build and no file.
    pub disk: Option<String>,
    pub transfer: Option<String>,
    pub artifacts: Vec<StoredArtifact>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredArtifact {
    /// Below `artifacts/`.
    pub path: String,
    pub size: u64,
    pub modified: Timestamp,
    pub digest: String,
    pub key: String,
}

impl Contents {
    pub(super) fn of(snapshot: &Snapshot) -> Result<Option<Self>> {
        let text = Some(snapshot.contents.as_str()).filter(|text| !text.is_empty());
        text.map(serde_json::from_str).transpose().map_err(|error| {
            CloudError::Invalid(format!("the workspace's snapshot cannot be read: {error}"))
        })
    }

    pub(super) fn keys(&self) -> BTreeSet<String> {
        let packed = [&self.base, &self.disk, &self.transfer].into_iter().flatten();
        packed.chain(self.artifacts.iter().map(|artifact| &artifact.key)).cloned().collect()
    }
}

impl Cluster {
    /// Each with the key of its object.
    pub(in crate::cloud) async fn artifacts(
        &self,
        agent: &AgentId,
    ) -> Result<Vec<(Artifact, String)>> {
        let contents = Contents::of(&self.store.snapshot(agent).await?)?.unwrap_or_default();
        let described = |StoredArtifact { path, size, modified, key, .. }| {
            (Artifact { path: format!("{ARTIFACTS}/{path}"), size, modified }, key)
        };
        Ok(contents.artifacts.into_iter().map(described).collect())
    }
}
