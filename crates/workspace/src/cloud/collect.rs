//! Frees the disk of what is idle, unused or was left half made.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_protocol::AgentId;

use super::agent::AgentFolder;
use super::remote::{self, Repo};
use super::{CloudError, Result, Workspaces, blocking, lock, new_id, snapshots};
use crate::error::At;
use crate::files;

const TRASH: &str = "trash";
pub(super) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const BUILD_LIFE: Duration = DAY.saturating_mul(3);
pub(super) const UPLOAD_LIFE: Duration = DAY.saturating_mul(7);
const MIRROR_LIFE: Duration = DAY.saturating_mul(30);

/// How many were packed away or removed.
#[derive(Debug, Default)]
pub struct Collected {
    pub snapshots: usize,
    pub environments: usize,
    pub images: usize,
    pub mirrors: usize,
    /// For what could not be packed or removed, and stays as it is.
    pub errors: Vec<CloudError>,
}

/// The builds that agents rest on: by id, and by the file that each is packed in.
#[derive(Default)]
struct Needed {
    unpacked: HashSet<String>,
    packed: HashSet<PathBuf>,
}

impl Workspaces {
    /// Removes all of an agent's files, once its workspace is closed.
    pub async fn remove(&self, agent: &AgentId) -> Result<()> {
        if let Some(cluster) = self.cluster() {
            cluster.remove(agent).await?;
        }
        self.forget(agent).await
    }

    /// Removes those that are on this machine.
    pub async fn forget(&self, agent: &AgentId) -> Result<()> {
        let (workspaces, folder) = (self.clone(), self.turn(self.folder_of(agent)).await);
        blocking(move || discard(&workspaces.0.kept, folder.path(), ())).await
    }

    pub async fn collect(&self) -> Result<Collected> {
        let mut collected = Collected::default();
        match self.cluster() {
            Some(cluster) => {
                let outcome = self.collect_copies(cluster, &mut collected).await;
                collected.errors.extend(outcome.err());
            }
            None => self.pack_idle(&mut collected).await?,
        }
        let workspaces = self.clone();
        (collected.environments, collected.mirrors) =
            blocking(move || Ok((workspaces.collect_builds()?, workspaces.collect_mirrors()?)))
                .await?;
        let workspaces = self.clone();
        match blocking(move || workspaces.collect_images()).await {
            Ok(count) => collected.images = count,
            Err(error) => collected.errors.push(error),
        }
        for path in list(&self.0.mirrors)? {
            collected.errors.extend(remote::tidy(&Repo::at(path)).await.err());
        }
        Ok(collected)
    }

    async fn pack_idle(&self, collected: &mut Collected) -> Result<()> {
        let workspaces = self.clone();
        for folder in blocking(move || workspaces.idle()).await? {
            match self.snapshot_folder(folder.clone()).await {
                Ok(is_new) => collected.snapshots += usize::from(is_new),
                Err(error) => {
                    // So that it is not tried again at once.
                    let _ = files::touch(folder.path());
                    collected.errors.push(error);
                }
            }
        }
        Ok(())
    }

    fn idle(&self) -> Result<Vec<AgentFolder>> {
        let after = self.0.config.server().snapshot_after;
        let folders = list(&self.agents())?.into_iter().map(AgentFolder::at);
        Ok(folders.filter(|it| it.has_disk() && files::age(it.path()) >= after).collect())
    }

    fn collect_builds(&self) -> Result<usize> {
        let Some(_no_backup) = self.unless_backing_up()? else { return Ok(0) };
        // Listed first, so that none is newer than the records that are read next.
        let bases = list(&self.0.kept.join("bases"))?;
        let mut needed = Needed::default();
        for folder in list(&self.agents())?.into_iter().map(AgentFolder::at) {
            let Some(id) = folder.record()?.and_then(|record| record.build) else { continue };
            needed.packed.insert(snapshots::base(&self.0.kept, &id));
            needed.unpacked.extend((!folder.snapshot().exists()).then_some(id));
        }
        let mut count = 0;
        for path in list(&self.builds())?.into_iter().filter(|path| path.is_dir()) {
            let build = self.build(&path.file_name().unwrap_or_default().to_string_lossy());
            if build.is_sound() && build.unsynced_mark().exists() {
                files::sync(&path)
                    .and_then(|()| fs::remove_file(build.unsynced_mark()))
                    .at(&path)?;
            }
            let alone = lock(&self.0.build_use);
            let life = if build.is_whole() { BUILD_LIFE } else { DAY };
            if files::age(&path) >= life && !needed.unpacked.contains(&build.id) {
                discard(&self.0.environments, &path, alone)?;
                files::remove(&build.unsynced_mark()).at(&path)?;
                count += 1;
            }
        }
        let is_spare = |path: &PathBuf| match path.extension() {
            Some(extension) if extension == "zst" => !needed.packed.contains(path),
            _ => files::age(path) >= DAY,
        };
        let is_dangling = |entry: &PathBuf| {
            fs::read_to_string(entry).is_ok_and(|id| !self.build(&id).path().exists())
        };
        let is_expired = |upload: &PathBuf| files::age(upload) >= UPLOAD_LIFE;
        let spare = (bases.into_iter().filter(is_spare))
            .chain(list(&self.build_index())?.into_iter().filter(is_dangling))
            .chain(list(&self.uploads())?.into_iter().filter(is_expired));
        let roots = [&self.0.kept, &self.0.environments].map(|root| list(&root.join(TRASH)));
        for path in spare.chain(roots.into_iter().flatten().flatten()) {
            files::remove(&path).at(&path)?;
        }
        Ok(count)
    }

    fn collect_mirrors(&self) -> Result<usize> {
        let mut count = 0;
        for path in list(&self.0.mirrors)? {
            let mut open = lock(&self.0.open_mirrors);
            let is_used = open.get(&path).is_some_and(|mirror| Arc::strong_count(mirror) > 1);
            if !is_used && files::age(&path) >= MIRROR_LIFE {
                open.remove(&path);
                let trash = self.0.mirrors.join(new_id());
                fs::rename(&path, &trash).at(&path)?;
                drop(open);
                files::remove(&trash).at(&trash)?;
                count += 1;
            }
        }
        Ok(count)
    }
}

/// Takes `path` away in one step, so that half of it is never found, and then lets go of `guard`.
pub(super) fn discard<G>(root: &Path, path: &Path, guard: G) -> Result<()> {
    let trash = root.join(TRASH).join(new_id());
    if path.exists() {
        fs::create_dir_all(root.join(TRASH)).and_then(|()| fs::rename(path, &trash)).at(path)?;
    }
    drop(guard);
    Ok(files::remove(&trash).at(&trash)?)
}

pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(files::list(folder).at(folder)?)
}
