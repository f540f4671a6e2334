//! Opens one machine's database, and brings its schema up to date.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};

use crate::signals::Signals;
use crate::vault::Vault;
use crate::{Store, StoreError, schema, sql};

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
        let path = data_dir.join(DATABASE_FILE);
        let cannot_open = |cause| StoreError::Open { path: path.clone(), cause };
        create_private(data_dir, &path).map_err(|error| cannot_open(error.into()))?;

        // NORMAL survives the death of the process; a power cut may cost the last steps.
        let options = SqliteConnectOptions::new()
            .filename(&path)
            .synchronous(SqliteSynchronous::Normal)
            .busy_timeout(BUSY_TIMEOUT);
        // SQLite has one writer at a time, and queueing here is fairer than its own polling.
        let pool = SqlitePoolOptions::new()
            .max_connections(1)
            .test_before_acquire(false)
            .acquire_timeout(BUSY_TIMEOUT * 2)
            .connect_lazy_with(options);

        let store = Self::new(
            sql::Pool::Sqlite(pool.clone()),
            Vault::in_folder(data_dir),
            Signals::local(),
        );
        match store.migrate(&pool, data_dir).await {
            Ok(()) => Ok(store),
            Err(StoreError::Database(error)) => Err(cannot_open(error.into())),
            Err(error) => Err(error),
        }
    }

    async fn migrate(&self, pool: &SqlitePool, data_dir: &Path) -> Result<(), StoreError> {
        if self.version().await? == schema::LATEST {
            return Ok(());
        }
        // Changing the journal mode fails at once, without waiting, if another process does too.
        let _alone = lock_folder(data_dir).await.map_err(sqlx::Error::Io)?;
        let version = self.version().await?;
        if (1..schema::LATEST).contains(&version) {
            let copy = data_dir.join(format!("{DATABASE_FILE}.v{version}.bak"));
            crate::backup::copy(&mut *pool.acquire().await?, &copy).await?;
        }
        sql::raw_sql("PRAGMA journal_mode = WAL").execute(&self.pool).await?;

        let mut transaction = self.write().await?;
        schema::upgrade(&mut transaction, version).await?;
        let stamp = format!("PRAGMA user_version = {}", schema::LATEST);
        sql::raw_sql(sqlx::AssertSqlSafe(stamp)).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    async fn version(&self) -> Result<i64, StoreError> {
        match sql::query_scalar("PRAGMA user_version").fetch_one(&self.pool).await? {
            found @ 0..=schema::LATEST => Ok(found),
            found => Err(StoreError::Newer { found, known: schema::LATEST }),
        }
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

async fn lock_folder(dir: &Path) -> std::io::Result<File> {
    let file = File::open(dir)?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}
