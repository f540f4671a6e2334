//! Where a revision's files are kept: in its row on one machine, and in object storage on a
//! cluster. There, revisions with the same files share an object, which stays as revisions do.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};

use ring::digest::{SHA256, digest};
use serde_json::Value;

use crate::columns::{hex, to_json};
use crate::sql::{Row, query, query_scalar};
use crate::{Blobs, Store, StoreError, lock};

/// The largest folder fits, with room for many of the usual size.
const CACHED_BYTES: usize = 64 << 20;

/// A folder that is ready to go into a revision.
pub(super) enum Kept<'a> {
    Nothing,
    InRow(&'a Value),
    InBlob(String),
}

/// The one that was used last is at the back.
#[derive(Clone, Default)]
pub(crate) struct FolderCache(Arc<Mutex<VecDeque<Cached>>>);

/// A digest, and its object as it is stored.
type Cached = (String, Arc<str>);

impl Store {
    /// For before the revision's transaction, which must not wait for object storage.
    pub(super) async fn keep_folder<'a>(
        &self,
        folder: Option<&'a Value>,
    ) -> Result<Kept<'a>, StoreError> {
        Ok(match (folder, self.blobs()) {
            (None, _) => Kept::Nothing,
            (Some(folder), None) => Kept::InRow(folder),
            (Some(folder), Some(blobs)) => Kept::InBlob(self.upload(blobs, folder).await?),
        })
    }

    /// The columns `sealed_folder` and `folder_digest`.
    pub(super) fn folder_columns(
        &self,
        revision: &str,
        kept: Kept<'_>,
    ) -> Result<(Option<String>, Option<String>), StoreError> {
        Ok(match kept {
            Kept::Nothing => (None, None),
            Kept::InRow(folder) => (Some(self.vault.seal(&label(revision), folder)?), None),
            Kept::InBlob(digest) => (None, Some(digest)),
        })
    }

    pub(super) async fn read_folder(
        &self,
        revision: &str,
        row: &Row,
    ) -> Result<Option<Value>, StoreError> {
        if let Some(sealed) = row.try_get::<Option<&str>, _>("sealed_folder")? {
            return self.vault.open(&label(revision), sealed).map(Some);
        }
        let digest: Option<&str> = row.try_get("folder_digest")?;
        let Some((digest, blobs)) = digest.zip(self.blobs()) else { return Ok(None) };
        let sealed = match self.folders.get(digest) {
            Some(sealed) => sealed,
            None => download(blobs, digest).await?,
        };
        let folder = self.vault.open(&key(digest), &sealed)?;
        self.folders.put(digest, sealed);
        Ok(Some(folder))
    }

    /// For rows that have come from one machine. Gives the number of revisions that have files.
    pub(crate) async fn move_folders_to_blobs(&self) -> Result<u64, StoreError> {
        let next = || query("SELECT * FROM bot_revisions WHERE sealed_folder IS NOT NULL LIMIT 1");
        while let Some(blobs) = self.blobs()
            && let Some(row) = next().fetch_optional(&self.pool).await?
        {
            let (bot, number): (&str, u32) = (row.try_get("bot")?, row.try_get("number")?);
            let label = label(&super::revisions::label(bot, number));
            let folder = self.vault.open(&label, row.try_get("sealed_folder")?)?;
            let digest = self.upload(blobs, &folder).await?;
            self.vault.open::<Value>(&key(&digest), &download(blobs, &digest).await?)?;
            let update = query(
                "UPDATE bot_revisions SET sealed_folder = NULL, folder_digest = $3
                 WHERE bot = $1 AND number = $2",
            );
            update.bind(bot).bind(number).bind(digest).execute(&self.pool).await?;
        }
        let count = query_scalar("SELECT COUNT(folder_digest) FROM bot_revisions");
        Ok(count.fetch_one(&self.pool).await?)
    }

    async fn upload(&self, blobs: &Blobs, folder: &Value) -> Result<String, StoreError> {
        let digest = hex(digest(&SHA256, to_json(folder)?.as_bytes()).as_ref());
        let key = key(&digest);
        blobs.put(&key, self.vault.seal(&key, folder)?).await?;
        Ok(digest)
    }
}

async fn download(blobs: &Blobs, digest: &str) -> Result<Arc<str>, StoreError> {
    let key = key(digest);
    let bytes = blobs.get(&key).await?.ok_or_else(|| StoreError::Unreadable {
        what: "a revision of a bot",
        cause: format!("{key} is not in the object store"),
    })?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn label(revision: &str) -> String {
    format!("folder of {revision}")
}

fn key(digest: &str) -> String {
    format!("bots/{digest}")
}

impl FolderCache {
    fn get(&self, digest: &str) -> Option<Arc<str>> {
        let all = lock(&self.0);
        all.iter().find(|(known, _)| known == digest).map(|(_, sealed)| Arc::clone(sealed))
    }

    fn put(&self, digest: &str, sealed: Arc<str>) {
        let mut all = lock(&self.0);
        all.retain(|(known, _)| known != digest);
        all.push_back((digest.to_owned(), sealed));
        let mut bytes: usize = all.iter().map(|(_, sealed)| sealed.len()).sum();
        while bytes > CACHED_BYTES
            && let Some((_, oldest)) = all.pop_front()
        {
            bytes -= oldest.len();
        }
    }
}

impl fmt::Debug for FolderCache {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("FolderCache")
    }
}
