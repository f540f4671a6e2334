//! Copies of the database, made by SQLite itself so that writers need not stop.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{Connection, SqliteConnection};

use crate::open::{BUSY_TIMEOUT, DATABASE_FILE};
use crate::vault::KEY_FILE;
use crate::{Store, StoreError, sql};

impl Store {
    /// Puts the database as of one moment, and its key, into the folder `into`.
    ///
    /// It migrates nothing, since an older Drover may be serving from `data_dir`.
    pub async fn back_up(data_dir: &Path, into: &Path) -> Result<(), StoreError> {
        let path = data_dir.join(DATABASE_FILE);
        let options = SqliteConnectOptions::new().filename(&path).busy_timeout(BUSY_TIMEOUT);
        let mut connection = SqliteConnection::connect_with(&options)
            .await
            .map_err(|cause| StoreError::Open { path, cause: cause.into() })?;
        let copied = copy(&mut connection, &into.join(DATABASE_FILE)).await;
        connection.close().await?;
        copied?;
        // Second, because the key is made before the first row that needs it.
        let key = into.join(KEY_FILE);
        match fs::copy(data_dir.join(KEY_FILE), &key) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(StoreError::Backup { path: key, cause: cause.to_string() })
            }
            _ => Ok(()),
        }
    }

    /// The names in a data folder that belong to the store, the database itself last.
    pub fn file_names() -> [String; 4] {
        let key = KEY_FILE.into();
        [key, format!("{DATABASE_FILE}-shm"), format!("{DATABASE_FILE}-wal"), DATABASE_FILE.into()]
    }

    /// Opens every secret, and on one machine reads every page.
    pub async fn check(&self) -> Result<(), StoreError> {
        if self.is_shared() {
            return self.check_secrets().await;
        }
        let query = sql::query_scalar("PRAGMA integrity_check(1)");
        let verdict: String = query.fetch_one(&self.pool).await?;
        if verdict != "ok" {
            return Err(StoreError::Unreadable { what: "a page", cause: verdict });
        }
        self.check_secrets().await
    }
}

/// `target` appears whole or not at all, and only its owner can read it.
pub(crate) async fn copy(source: &mut SqliteConnection, target: &Path) -> Result<(), StoreError> {
    let copying = async {
        let folder = target.parent().unwrap_or(Path::new("."));
        let partial = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        // As bytes, since a path need not be UTF-8.
        let name = std::path::absolute(&partial)?.into_os_string().into_encoded_bytes();
        sqlx::query("VACUUM INTO CAST($1 AS TEXT)").bind(name).execute(source).await?;
        // A copy comes without the mode that lets other processes read during a write.
        let options =
            SqliteConnectOptions::new().filename(&partial).journal_mode(SqliteJournalMode::Wal);
        SqliteConnection::connect_with(&options).await?.close().await?;
        File::open(&partial)?.sync_all()?;
        partial.persist(target).map_err(io::Error::from)?;
        Ok::<_, sqlx::Error>(File::open(folder)?.sync_all()?)
    };
    let fault =
        |cause: sqlx::Error| StoreError::Backup { path: target.into(), cause: cause.to_string() };
    copying.await.map_err(fault)
}
