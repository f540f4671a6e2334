//! Logins in a folder: private, replaced whole, and locked between processes.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;

use super::LoginStore;

const LOCK_POLL: Duration = Duration::from_millis(20);

pub(super) struct Folder(pub(super) PathBuf);

impl Folder {
    fn file(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }
}

#[async_trait]
impl LoginStore for Folder {
    fn place(&self, name: &str) -> String {
        self.file(name).display().to_string()
    }

    async fn names(&self) -> io::Result<Vec<String>> {
        let entries = if_there(fs::read_dir(&self.0))?.into_iter().flatten().flatten();
        let name = |it: fs::DirEntry| Some(it.file_name().to_str()?.strip_suffix(".json")?.into());
        Ok(entries.filter_map(name).collect())
    }

    async fn read(&self, name: &str) -> io::Result<Option<String>> {
        if_there(fs::read_to_string(self.file(name)))
    }

    async fn write(&self, name: &str, text: String) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(self.file(name))?;
        File::open(&self.0)?.sync_all()
    }

    async fn remove(&self, name: &str) -> io::Result<bool> {
        Ok(if_there(fs::remove_file(self.file(name)))?.is_some())
    }

    /// It polls, as a blocked thread could not be cancelled.
    async fn lock(&self, name: &str) -> io::Result<Box<dyn Send + Sync>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let file = File::options().create(true).append(true).mode(0o600).open(self.0.join(name))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Box::new(file)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
