//! Makes a copy's files the current snapshot. Only the parts that have changed are sent.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use drover_protocol::AgentId;
use drover_sandbox::Disk;
use drover_store::{NewSnapshot, Replaced};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tempfile::{NamedTempFile, TempPath};

use super::contents::{Contents, StoredArtifact};
use super::mark::{Mark, Prints};
use super::{AT_ONCE, Cluster, new_key};
use crate::cloud::agent::{AgentFolder, Record};
use crate::cloud::collect::DAY;
use crate::cloud::{CloudError, Result, Workspaces, blocking, digest, machine, new_id, snapshots};
use crate::error::At;
use crate::files::{self, Folder};

/// Files' times move in ticks, so a write in the tick of a print would not show in the next.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A workspace that its holder has to itself.
pub(super) struct Files<'a> {
    pub folder: &'a AgentFolder,
    pub record: Record,
    /// Absent if it is packed already, or there is none.
    pub disk: Option<Disk>,
}

impl Files<'_> {
    /// Without holding up the runtime while an overlay is unmounted.
    pub(super) async fn close(self) {
        let held = (self.disk, self.folder.clone());
        let _ = tokio::task::spawn_blocking(move || drop(held)).await;
    }
}

impl Workspaces {
    pub(super) async fn idle_files<'a>(&self, folder: &'a AgentFolder) -> Result<Files<'a>> {
        let found = folder.record()?;
        let has_disk = found.is_some() && !folder.snapshot().exists();
        let record = found.unwrap_or_default();
        let (place, build) =
            (folder.files(record.layout), record.build.as_ref().map(|id| self.build(id)));
        let disk = match has_disk {
            true => Some(machine::disk(&place, record.layout, build.as_ref()).await?),
            false => None,
        };
        Ok(Files { folder, record, disk })
    }

    /// The files hold the work of the calls up to `seq`, or without it of all. If the disk cannot
    /// be packed, the artifacts are still stored.
    pub(super) async fn upload_files(
        &self,
        cluster: &Cluster,
        files: &Files<'_>,
        mark: &mut Mark,
        seq: Option<u64>,
    ) -> Result<()> {
        let (folder, record, disk) =
            (files.folder.clone(), files.record.clone(), files.disk.clone());
        let prints = blocking(move || folder.prints(&record, disk.as_ref())).await?;
        if mark.version.is_some() && prints == mark.prints && seq.is_some_and(|it| it <= mark.seq) {
            return Ok(());
        }
        loop {
            let snapshot = cluster.store.snapshot(&mark.agent).await?;
            let earlier = Contents::of(&snapshot)?.unwrap_or_default();
            let known = mark.rests_on(&snapshot).then_some(&mark.prints);
            let packed = self.upload_disk(cluster, &mark.agent, files, &earlier, known, &prints);
            let (mut contents, seq, failure) = match packed.await {
                Ok(contents) => (contents, seq.map(|seq| seq.max(snapshot.seq)), None),
                Err(error @ CloudError::Store(_)) => return Err(error),
                Err(error) => (earlier.clone(), Some(snapshot.seq), Some(error)),
            };
            if known.is_none_or(|known| known.artifacts != prints.artifacts) {
                contents.artifacts =
                    upload_artifacts(cluster, &mark.agent, files.folder, &earlier).await?;
            }
            let text = serde_json::to_string(&contents).at(files.folder.path())?;
            let new =
                NewSnapshot { copy: &mark.copy, seq, contents: &text, blobs: contents.keys() };
            match cluster.store.replace_snapshot(&mark.agent, new).await? {
                Replaced::Incomplete => continue,
                Replaced::Superseded => return Err(CloudError::Busy),
                Replaced::Done => {}
            }
            if let Some(error) = failure {
                mark.version = None;
                return Err(error);
            }
            (mark.version, mark.prints) = (Some(digest([text])), prints);
            mark.seq = seq.unwrap_or(snapshot.seq);
            return Ok(());
        }
    }

    /// `known` are the prints that the files had when they were the same as `earlier`.
    async fn upload_disk(
        &self,
        cluster: &Cluster,
        agent: &AgentId,
        Files { folder, record, disk }: &Files<'_>,
        earlier: &Contents,
        known: Option<&Prints>,
        prints: &Prints,
    ) -> Result<Contents> {
        let mut contents = Contents { record: record.clone(), ..earlier.clone() };
        let has_same_build = earlier.record.build == record.build;
        if !has_same_build {
            contents.base = match &record.build {
                Some(id) => Some(self.upload_base(cluster, id).await?),
                None => None,
            };
        }
        if earlier.transfer.is_none() && folder.transfer().exists() {
            let (key, repo) = (new_key(agent), folder.transfer().path().to_owned());
            self.upload_packed(cluster, &key, repo, None, ()).await?;
            contents.transfer = Some(key);
        }
        if has_same_build && known.is_some_and(|known| known.disk == prints.disk) {
            return Ok(contents);
        }
        let key = new_key(agent);
        contents.disk = match disk {
            Some(disk) if record.build.is_some() || prints.disk.is_some() => {
                tokio::time::sleep(CLOCK_TICK).await;
                let base = record.build.as_ref().map(|id| self.build(id).disk());
                let held = (disk.clone(), AgentFolder::clone(folder));
                self.upload_packed(cluster, &key, disk.path().to_owned(), base, held).await?;
                Some(key)
            }
            None if folder.snapshot().exists() => {
                cluster.put(&key, &folder.snapshot(), DAY).await?;
                Some(key)
            }
            _ => None,
        };
        Ok(contents)
    }

    /// Returns its key. A build is sent once, for all the agents that start from it.
    pub(super) async fn upload_base(&self, cluster: &Cluster, id: &str) -> Result<String> {
        let _turn = self.0.build_turns.of(id).lock_owned().await;
        if let Some(key) = cluster.store.named_blob(id).await? {
            return Ok(key);
        }
        let key = format!("workspaces/bases/{id}-{}", new_id());
        let (packed, build) = (snapshots::base(&self.0.kept, id), self.build(id));
        match packed.exists() {
            true => cluster.put(&key, &packed, DAY).await?,
            false => self.upload_packed(cluster, &key, build.path().to_owned(), None, ()).await?,
        }
        cluster.store.name_blob(&key, id).await?;
        Ok(key)
    }

    /// `held` is whatever keeps `folder` in its place.
    async fn upload_packed(
        &self,
        cluster: &Cluster,
        key: &str,
        folder: PathBuf,
        base: Option<PathBuf>,
        held: impl Send + 'static,
    ) -> Result<()> {
        // Packing takes long, and is in vain while the object store is away.
        cluster.blobs.size(key).await?;
        let file = self.scratch()?;
        let packed = blocking(move || {
            let _held = held;
            Ok(files::pack(&folder, base.as_deref(), &file).map(|()| file).at(&folder)?)
        });
        cluster.put(key, &packed.await?, DAY).await
    }

    /// A file on its way to or from the object store. After a kill the collector removes it.
    pub(in crate::cloud) fn scratch(&self) -> Result<TempPath> {
        let folder = self.0.kept.join("bases");
        let file = fs::create_dir_all(&folder).and_then(|()| NamedTempFile::new_in(&folder));
        Ok(file.at(&folder)?.into_temp_path())
    }
}

async fn upload_artifacts(
    cluster: &Cluster,
    agent: &AgentId,
    folder: &AgentFolder,
    earlier: &Contents,
) -> Result<Vec<StoredArtifact>> {
    let (kept, held) = (folder.artifacts(), folder.clone());
    if !kept.exists() {
        return Ok(Vec::new());
    }
    let mut artifacts = blocking(move || Ok(describe(&held.artifacts()).at(held.path())?)).await?;
    let mut keys: HashMap<_, _> =
        earlier.artifacts.iter().map(|it| (it.digest.clone(), it.key.clone())).collect();
    let mut new = Vec::new();
    for artifact in &mut artifacts {
        let key = keys.entry(artifact.digest.clone()).or_insert_with(|| {
            let key = new_key(agent);
            new.push((key.clone(), kept.join(&artifact.path)));
            key
        });
        artifact.key.clone_from(key);
    }
    let sending: Vec<_> = new.iter().map(|(key, file)| cluster.put(key, file, DAY)).collect();
    stream::iter(sending).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    Ok(artifacts)
}

/// They have no keys yet. It blocks.
fn describe(kept: &Path) -> io::Result<Vec<StoredArtifact>> {
    let mut artifacts = Vec::new();
    Folder::open(kept)?.walk(&mut |node| {
        if node.is_file() {
            let (mut file, mut hash) = (node.open()?, Sha256::new());
            artifacts.push(StoredArtifact {
                path: node.path.to_string_lossy().into_owned(),
                size: io::copy(&mut file, &mut hash)?,
                modified: Timestamp::try_from(file.metadata()?.modified()?).unwrap_or_default(),
                digest: format!("{:x}", hash.finalize()),
                key: String::new(),
            });
        }
        Ok(true)
    })?;
    Ok(artifacts)
}
