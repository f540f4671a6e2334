//! Brings the schema of one machine's database up to date, before any other statement runs.

use std::fs::File;
use std::path::{Path, PathBuf};

use futures_util::future::BoxFuture;
use sqlx::SqlitePool;
use tokio::sync::OnceCell;

use crate::open::DATABASE_FILE;
use crate::sql::{self, Access};
use crate::{StoreError, schema};

#[derive(Debug)]
pub(crate) struct Upgrade {
    data_dir: PathBuf,
    done: OnceCell<()>,
}

impl Upgrade {
    pub(crate) fn of(data_dir: &Path) -> Self {
        Self { data_dir: data_dir.to_owned(), done: OnceCell::new() }
    }

    pub(crate) fn is_done(&self) -> bool {
        self.done.initialized()
    }

    /// One that has failed is tried again by the next call.
    pub(crate) async fn ensure(&self, file: &SqlitePool) -> Result<(), StoreError> {
        if self.is_done() { Ok(()) } else { self.first_time(file).await }
    }

    /// Boxed, since it runs statements, and each of those would otherwise hold it in turn.
    fn first_time<'a>(&'a self, file: &'a SqlitePool) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async {
            match self.done.get_or_try_init(|| self.migrate(file)).await {
                Ok(()) => Ok(()),
                Err(StoreError::Database(error)) => Err(StoreError::Open {
                    path: self.data_dir.join(DATABASE_FILE),
                    cause: error.into(),
                }),
                Err(error) => Err(error),
            }
        })
    }

    async fn migrate(&self, file: &SqlitePool) -> Result<(), StoreError> {
        let pool = sql::Pool::Sqlite { file: file.clone(), upgrade: None };
        if version(&pool).await? == schema::LATEST {
            return Ok(());
        }
        // Changing the journal mode fails at once, without waiting, if another process does too.
        let _alone = lock_folder(&self.data_dir).await.map_err(sqlx::Error::Io)?;
        let version = version(&pool).await?;
        if (1..schema::LATEST).contains(&version) {
            let copy = self.data_dir.join(format!("{DATABASE_FILE}.v{version}.bak"));
            crate::backup::copy(&mut *file.acquire().await?, &copy).await?;
        }
        sql::raw_sql("PRAGMA journal_mode = WAL").execute(&pool).await?;

        let mut transaction = pool.begin(Access::Write { scopes: None, is_synced: false }).await?;
        schema::upgrade(&mut transaction, version).await?;
        let stamp = format!("PRAGMA user_version = {}", schema::LATEST);
        sql::raw_sql(sqlx::AssertSqlSafe(stamp)).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}

async fn version(pool: &sql::Pool) -> Result<i64, StoreError> {
    match sql::query_scalar("PRAGMA user_version").fetch_one(pool).await? {
        found @ 0..=schema::LATEST => Ok(found),
        found => Err(StoreError::Newer { found, known: schema::LATEST }),
    }
}

async fn lock_folder(dir: &Path) -> std::io::Result<File> {
    let file = File::open(dir)?;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}
