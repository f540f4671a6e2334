//! Makes this machine's copy of a workspace the current one.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use drover_protocol::AgentId;
use drover_store::Snapshot;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::contents::{Contents, StoredArtifact};
use super::mark::{Mark, State};
use super::{AT_ONCE, Cluster};
use crate::cloud::agent::AgentFolder;
use crate::cloud::collect::discard;
use crate::cloud::{Result, Workspaces, blocking, digest};
use crate::error::At;
use crate::files::{self, Folder};

impl Workspaces {
    /// For somebody who only looks at the files.
    pub(in crate::cloud) async fn refresh(
        &self,
        agent: &AgentId,
        folder: &AgentFolder,
    ) -> Result<()> {
        let Some(cluster) = self.cluster() else { return Ok(()) };
        let snapshot = cluster.store.snapshot(agent).await?;
        self.catch_up(cluster, agent, folder, &snapshot, &|| ()).await.map(drop)
    }

    /// Afterwards the folder is as a single machine would have it. It keeps files that are newer
    /// than the snapshot, unless another copy has been opened since.
    pub(super) async fn catch_up(
        &self,
        cluster: &Cluster,
        agent: &AgentId,
        folder: &AgentFolder,
        snapshot: &Snapshot,
        on_download: &(dyn Fn() + Send + Sync),
    ) -> Result<Mark> {
        let contents = Contents::of(snapshot)?;
        let mut mark = match folder.mark() {
            Some(mark) if mark.is_newest(snapshot) => return Ok(mark),
            Some(mark) if mark.is_same_as(snapshot) => mark,
            _ => {
                let mark = self.empty_copy(agent, folder).await?;
                match &contents {
                    Some(contents) => {
                        if let Some(key) = &contents.disk {
                            // First, or each try during an outage would be reported.
                            cluster.blobs.size(key).await?;
                            on_download();
                        }
                        self.download(cluster, folder, contents, snapshot, mark).await?
                    }
                    None => mark,
                }
            }
        };
        if let Some(Contents { record, base: Some(key), .. }) = &contents
            && let Some(id) = &record.build
        {
            self.fetch_build(cluster, id, key).await?;
        }
        (mark.seq, mark.is_behind) = (snapshot.seq, snapshot.copy.is_some());
        Ok(mark)
    }

    async fn empty_copy(&self, agent: &AgentId, folder: &AgentFolder) -> Result<Mark> {
        if folder.path().exists() {
            let (workspaces, held) = (self.clone(), folder.clone());
            blocking(move || discard(&workspaces.0.kept, held.path(), ())).await?;
        }
        fs::create_dir_all(folder.path()).at(folder.path())?;
        let mark = Mark::new(agent);
        folder.write_mark(&mark).map(|()| mark)
    }

    async fn download(
        &self,
        cluster: &Cluster,
        folder: &AgentFolder,
        contents: &Contents,
        snapshot: &Snapshot,
        mut mark: Mark,
    ) -> Result<Mark> {
        folder.write(&contents.record)?;
        if let Some(key) = &contents.disk {
            cluster.get(key, &folder.snapshot()).await?;
        }
        if let Some(key) = &contents.transfer {
            let (file, held) = (self.scratch()?, folder.clone());
            cluster.get(key, &file).await?;
            blocking(move || Ok(files::unpack(&file, held.transfer().path()).at(held.path())?))
                .await?;
        }
        let kept = folder.artifacts();
        let artifacts: Vec<_> =
            contents.artifacts.iter().map(|it| fetch_artifact(cluster, &kept, it)).collect();
        stream::iter(artifacts).buffer_unordered(AT_ONCE).try_collect::<()>().await?;

        let (held, record) = (folder.clone(), contents.record.clone());
        (mark.state, mark.version) = (State::Stored, Some(digest([&snapshot.contents])));
        blocking(move || {
            mark.prints = held.prints(&record, None)?;
            held.write_mark(&mark).map(|()| mark)
        })
        .await
    }

    async fn fetch_build(&self, cluster: &Cluster, id: &str, key: &str) -> Result<()> {
        let build = self.build(id);
        let is_here = || self.claim(&build) && build.is_sound();
        if is_here() {
            return Ok(());
        }
        let turn = self.0.build_turns.of(id).lock_owned().await;
        if is_here() {
            return Ok(());
        }
        let (workspaces, file) = (self.clone(), self.scratch()?);
        cluster.get(key, &file).await?;
        blocking(move || {
            let _turn = turn;
            workspaces.unpack_build(&build, &file)
        })
        .await
    }
}

async fn fetch_artifact(cluster: &Cluster, kept: &Path, artifact: &StoredArtifact) -> Result<()> {
    let create = || -> std::io::Result<File> {
        fs::create_dir_all(kept)?;
        Folder::open(kept)?.create(artifact.path.as_ref())
    };
    let (file, path) = (create().at(kept)?, kept.join(&artifact.path));
    cluster.get(&artifact.key, &path).await?;
    let since = Duration::try_from(artifact.modified.as_duration()).unwrap_or_default();
    Ok(file.set_modified(UNIX_EPOCH + since).at(&path)?)
}
