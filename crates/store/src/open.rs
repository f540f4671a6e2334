//! Opens one machine's database.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};

use crate::signals::Signals;
use crate::upgrade::Upgrade;
use crate::vault::Vault;
use crate::{Store, StoreError, sql};

pub(crate) const DATABASE_FILE: &str = "drover.db";
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// Where a cluster keeps its data. It has no `Debug`, as it holds the password and the key.
#[derive(Clone)]
pub struct Shared {
    pub database_url: String,
    /// The most that this process uses for its queries. Signals take two more.
    pub connections: u32,
    /// What one machine has in its key's file.
    pub secret_key: String,
    pub storage_url: String,
    pub storage_endpoint: Option<String>,
}

impl Store {
    #[cfg(not(feature = "cluster"))]
    pub async fn connect(_: &Shared) -> Result<Self, StoreError> {
        Err(StoreError::Connect {
            cause: "this Drover was built for one machine".into(),
            fix: "Build it with `--features cluster`, or remove [cluster] from config.toml.",
        })
    }

    #[cfg(not(feature = "cluster"))]
    pub async fn try_services(shared: &Shared) -> [Result<(), StoreError>; 2] {
        [Self::connect(shared).await.map(drop), Self::connect(shared).await.map(drop)]
    }

    pub async fn open(data_dir: &Path) -> Result<Self, StoreError> {
        let store = Self::open_lazily(data_dir)?;
        store.pool.ready().await?;
        Ok(store)
    }

    /// Reads nothing yet, so a damaged or newer database is refused only at its first use.
    pub fn open_lazily(data_dir: &Path) -> Result<Self, StoreError> {
        let path = data_dir.join(DATABASE_FILE);
        create_private(data_dir, &path)
            .map_err(|error| StoreError::Open { path: path.clone(), cause: error.into() })?;

        // NORMAL survives the death of the process; a power cut may cost the last steps.
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .synchronous(SqliteSynchronous::Normal)
            .busy_timeout(BUSY_TIMEOUT);
        // SQLite has one writer at a time, and queueing here is fairer than its own polling.
        let file = SqlitePoolOptions::new()
            .max_connections(1)
            .test_before_acquire(false)
            .acquire_timeout(BUSY_TIMEOUT * 2)
            .connect_lazy_with(options);
        let pool = sql::Pool::Sqlite { file, upgrade: Some(Arc::new(Upgrade::of(data_dir))) };
        Ok(Self::new(pool, Vault::in_folder(data_dir), Signals::local()))
    }
}

/// Transcripts hold source code, so only their owner may read them.
fn create_private(data_dir: &Path, database: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir)?;
    // Closing any descriptor of an existing database would drop this process's locks on it.
    match File::options().write(true).create_new(true).mode(0o600).open(database) {
        Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}
