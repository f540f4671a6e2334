//! Packs an idle workspace away, as the difference from its build, and brings it back.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use drover_config::MachineSettings;
use drover_protocol::AgentId;

use super::agent::{AgentFolder, Layout, Record};
use super::environment::Build;
use super::machine::{self, Machine};
use super::{Result, Workspaces, blocking, new_id};
use crate::error::At;
use crate::files;

impl Workspaces {
    /// False if the workspace is in use, or there is nothing to do.
    pub async fn snapshot(&self, agent: &AgentId) -> Result<bool> {
        self.snapshot_folder(self.folder_of(agent)).await
    }

    pub(super) async fn snapshot_folder(&self, folder: AgentFolder) -> Result<bool> {
        let Some(folder) = self.turn_if_free(folder) else { return Ok(false) };
        let Some(record) = folder.record()? else { return Ok(false) };
        let Some(_no_backup) = self.unless_backing_up()? else { return Ok(false) };
        let is_new = !folder.snapshot().exists();
        if is_new {
            self.pack(&folder, &record, &self.0.kept, &folder.files(record.layout)).await?;
        }
        blocking(move || folder.clear().map(|()| is_new)).await
    }

    /// Writes the snapshot of the files at `place`, and the base that it needs, below `kept`.
    async fn pack(
        &self,
        folder: &AgentFolder,
        record: &Record,
        kept: &Path,
        place: &Path,
    ) -> Result<()> {
        let build = record.build.as_ref().map(|id| self.build(id));
        if let Some(build) = build.clone() {
            let turn = self.0.build_turns.of(&build.id).lock_owned().await;
            let file = base(kept, &build.id);
            blocking(move || {
                let _turn = turn;
                if !file.exists() {
                    fs::create_dir_all(file.parent().unwrap_or(&file)).at(&file)?;
                    files::pack(build.path(), None, &file).at(build.path())?;
                }
                Ok(())
            })
            .await?;
        }
        let disk = machine::disk(place, record.layout, build.as_ref()).await?;
        let folder = folder.clone();
        blocking(move || {
            let base = build.as_ref().map(Build::disk);
            files::pack(disk.path(), base.as_deref(), &folder.snapshot()).at(folder.path())?;
            // The snapshot is of no use without the record.
            let record = File::open(folder.path().join("record.json"));
            Ok(record.map_or(Ok(()), |file| file.sync_all()).at(folder.path())?)
        })
        .await
    }

    /// The disk as the agent left it.
    pub(super) async fn reopen(
        &self,
        folder: &AgentFolder,
        record: &mut Record,
        environment: &MachineSettings,
    ) -> Result<Machine> {
        let build = match &record.build {
            Some(id) => Some(self.unpacked(id).await?),
            None => None,
        };
        if !folder.snapshot().exists() {
            let place = folder.files(record.layout);
            let disk = machine::disk(&place, record.layout, build.as_ref()).await?;
            return self.machine(disk, build.as_ref(), folder.temp(), environment);
        }
        let held = folder.clone();
        blocking(move || held.clear()).await?;
        let (disk, layout) = machine::new_disk(folder, build.as_ref(), environment).await?;
        record.layout = layout;
        let (held, record, filled) = (folder.clone(), record.clone(), disk.clone());
        blocking(move || {
            let snapshot = held.snapshot();
            files::unpack(&snapshot, filled.path()).at(&snapshot)?;
            held.write(&record)?;
            held.note_unpacked(&filled)?;
            files::sync(held.path()).at(held.path())?;
            Ok(fs::remove_file(&snapshot).at(&snapshot)?)
        })
        .await?;
        self.machine(disk, build.as_ref(), folder.temp(), environment)
    }

    async fn unpacked(&self, id: &str) -> Result<Build> {
        let build = self.build(id);
        if self.claim(&build) && build.is_whole() {
            return Ok(build);
        }
        let turn = self.0.build_turns.of(id).lock_owned().await;
        let (workspaces, file) = (self.clone(), base(&self.0.kept, id));
        blocking(move || {
            let _turn = turn;
            if !build.is_whole() {
                workspaces.unpack_build(&build, &file)?;
            }
            Ok(build)
        })
        .await
    }

    /// The caller has the build's turn. It blocks.
    pub(super) fn unpack_build(&self, build: &Build, file: &Path) -> Result<()> {
        let draft = self.build(&new_id());
        files::unpack(file, draft.path()).at(file)?;
        files::sync(draft.path()).at(draft.path())?;
        files::remove(build.path()).at(build.path())?;
        files::remove(&build.unsynced_mark()).at(build.path())?;
        Ok(fs::rename(draft.path(), build.path()).at(build.path())?)
    }

    /// Writes a folder that can take the place of `workspaces` in another data folder. It may run
    /// beside a server, whose agents' files are then copied as they change.
    pub async fn back_up(&self, into: &Path) -> Result<()> {
        let lock = self.backup_lock()?;
        let _alone =
            blocking(move || Ok(lock.lock().map(|()| lock).at("backup.lock".as_ref())?)).await?;
        fs::create_dir_all(into).at(into)?;
        for path in files::list(&self.agents()).at(&self.agents())? {
            let copy = into.join("agents").join(path.file_name().unwrap_or_default());
            let (folder, copy) = (AgentFolder::at(path), AgentFolder::at(copy));
            match self.back_up_agent(&folder, &copy, into).await {
                // It has just been deleted.
                Err(_) if !folder.path().exists() => files::remove(copy.path()).at(copy.path())?,
                outcome => outcome?,
            }
        }
        let (from, to) = (self.uploads(), into.join("uploads"));
        blocking(move || Ok(copy_if_there(&from, &to).at(&from)?)).await
    }

    async fn back_up_agent(
        &self,
        folder: &AgentFolder,
        copy: &AgentFolder,
        into: &Path,
    ) -> Result<()> {
        let (workspaces, from, to, kept) =
            (self.clone(), folder.clone(), copy.clone(), into.to_owned());
        let copied = blocking(move || {
            // Opened first: once it is gone, the record tells of the disk that took its place.
            let snapshot = File::open(from.snapshot());
            let Some(record) = from.record()? else { return Ok(None) };
            fs::create_dir_all(to.path()).at(to.path())?;
            to.write(&record)?;
            copy_if_there(&from.artifacts(), &to.artifacts()).at(from.path())?;
            copy_if_there(from.transfer().path(), to.transfer().path()).at(from.path())?;
            let packed =
                record.build.iter().map(|id| (base(&workspaces.0.kept, id), base(&kept, id)));
            for (from, to) in packed.filter(|(from, to)| from.exists() && !to.exists()) {
                files::share(&from, &to).at(&to)?;
            }
            if let Ok(mut snapshot) = snapshot {
                let mut file = File::create(to.snapshot()).at(to.path())?;
                std::io::copy(&mut snapshot, &mut file).at(to.path())?;
                return Ok(None);
            }
            let mut place = from.files(record.layout);
            // Layers cannot be mounted twice, and the server may have them mounted.
            if record.layout == Layout::Overlay {
                files::copy_layers(&place, &to.files(record.layout)).at(&place)?;
                place = to.files(record.layout);
            }
            Ok(Some((record, place)))
        });
        let Some((record, place)) = copied.await? else { return Ok(()) };
        self.pack(copy, &record, into, &place).await?;
        let copy = copy.clone();
        blocking(move || copy.clear()).await
    }

    /// While the file is open no backup starts. Nothing that one reads may be removed without it.
    pub(super) fn unless_backing_up(&self) -> Result<Option<File>> {
        let lock = self.backup_lock()?;
        Ok(lock.try_lock_shared().is_ok().then_some(lock))
    }

    fn backup_lock(&self) -> Result<File> {
        let path = self.0.kept.join("backup.lock");
        fs::create_dir_all(&self.0.kept).at(&self.0.kept)?;
        Ok(File::options().create(true).append(true).open(&path).at(&path)?)
    }
}

pub(super) fn base(kept: &Path, build: &str) -> PathBuf {
    kept.join("bases").join(format!("{build}.tar.zst"))
}

fn copy_if_there(from: &Path, to: &Path) -> std::io::Result<()> {
    match from.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        _ => files::copy(from, to),
    }
}
