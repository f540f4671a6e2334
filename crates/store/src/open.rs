//! Opens the database, and brings its schema up to date.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};

use crate::vault::Vault;
use crate::{Store, StoreError};

/// A schema's number is its place in this list, from 1. Released entries never change.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_agents.sql"),
    include_str!("../migrations/0002_cloud.sql"),
    include_str!("../migrations/0003_people.sql"),
    include_str!("../migrations/0004_requests.sql"),
    include_str!("../migrations/0005_moves.sql"),
    include_str!("../migrations/0006_bots.sql"),
    include_str!("../migrations/0007_deliveries.sql"),
    include_str!("../migrations/0008_effects.sql"),
    include_str!("../migrations/0009_budgets.sql"),
    include_str!("../migrations/0010_memory.sql"),
    include_str!("../migrations/0011_channels.sql"),
    include_str!("../migrations/0012_sessions.sql"),
    include_str!("../migrations/0013_dashboard.sql"),
    include_str!("../migrations/0014_services.sql"),
    include_str!("../migrations/0015_machines.sql"),
];

pub(crate) const DATABASE_FILE: &str = "drover.db";
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

impl Store {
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

        let store = Self { pool, vault: Vault::in_folder(data_dir), appends: Default::default() };
        match store.migrate(data_dir).await {
            Ok(()) => Ok(store),
            Err(StoreError::Database(error)) => Err(cannot_open(error.into())),
            Err(error) => Err(error),
        }
    }

    async fn migrate(&self, data_dir: &Path) -> Result<(), StoreError> {
        if self.missing_migrations().await?.is_empty() {
            return Ok(());
        }
        // Changing the journal mode fails at once, without waiting, if another process does too.
        let _alone = lock(data_dir).await.map_err(sqlx::Error::Io)?;
        let missing = self.missing_migrations().await?;
        let version = MIGRATIONS.len() - missing.len();
        if version > 0 && !missing.is_empty() {
            let copy = data_dir.join(format!("{DATABASE_FILE}.v{version}.bak"));
            crate::backup::copy(&mut *self.pool.acquire().await?, &copy).await?;
        }
        sqlx::raw_sql("PRAGMA journal_mode = WAL").execute(&self.pool).await?;

        let mut transaction = self.write().await?;
        for &migration in missing {
            sqlx::raw_sql(migration).execute(&mut *transaction).await?;
        }
        crate::agent_index::rebuild(&mut transaction).await?;
        let stamp = format!("PRAGMA user_version = {}", MIGRATIONS.len());
        sqlx::raw_sql(sqlx::AssertSqlSafe(stamp)).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    async fn missing_migrations(&self) -> Result<&'static [&'static str], StoreError> {
        let found: i64 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&self.pool).await?;
        usize::try_from(found)
            .ok()
            .and_then(|applied| MIGRATIONS.get(applied..))
            .ok_or(StoreError::Newer { found, known: MIGRATIONS.len() as i64 })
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

async fn lock(dir: &Path) -> std::io::Result<File> {
    let file = File::open(dir)?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}
