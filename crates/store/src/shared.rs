//! Connects to a cluster's database, and brings its schema up to date.

use std::io::ErrorKind;
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use tokio::time::{Instant, sleep};

use crate::columns::hex;
use crate::signals::Signals;
use crate::sql::{self, Connection, postgres};
use crate::vault::Vault;
use crate::{Blobs, Shared, Store, StoreError, schema};

/// Another process may be in the middle of a long migration.
const LONGEST_WAIT_TO_MIGRATE: Duration = Duration::from_mins(10);
const CHECK_ADDRESS: &str = "Set the variable that database_url_env names (DROVER_DATABASE_URL by \
                             default) like postgres://USER:PASSWORD@HOST/DATABASE, for a database \
                             that exists and that this user owns.";

impl Store {
    pub async fn connect(shared: &Shared) -> Result<Self, StoreError> {
        let (mut store, options) = Self::reach(shared).await?;
        store.upgrade().await.map_err(|error| match error {
            StoreError::Database(error) => cannot_connect(error),
            error => error,
        })?;
        let blobs = Blobs::connect(&shared.storage_url, shared.storage_endpoint.as_deref());
        store.blobs = Some(blobs.await?);
        let signals = Signals::listening(postgres::pool_for_signals(options));
        store.signals = signals.await.map_err(cannot_connect)?;
        Ok(store)
    }

    /// Whether [`Store::connect`] could use the database, and the bucket. It upgrades nothing.
    pub async fn try_services(shared: &Shared) -> [Result<(), StoreError>; 2] {
        let database = async {
            let (store, _) = Self::reach(shared).await?;
            let version = store.checked_version(&mut store.pool.connection()).await;
            store.close().await;
            version.map(drop)
        };
        let bucket = Blobs::connect(&shared.storage_url, shared.storage_endpoint.as_deref());
        let (database, bucket) = futures_util::future::join(database, bucket).await;
        [database, bucket.map(drop)]
    }

    async fn reach(shared: &Shared) -> Result<(Self, PgConnectOptions), StoreError> {
        let vault = Vault::with_key(&shared.secret_key).ok_or_else(|| StoreError::Connect {
            cause: "the secret key is not 32 bytes in base64".into(),
            fix: "For a new cluster, make one with `openssl rand -base64 32`. For an installation \
                  that moves, take what its secret.key holds.",
        })?;
        let options = postgres::options(&shared.database_url)
            .map_err(|cause| StoreError::Connect { cause: cause.into(), fix: CHECK_ADDRESS })?;
        let pool = postgres::Pool::connect(options.clone(), shared.connections.max(1));
        let pool = sql::Pool::Postgres(pool.await.map_err(cannot_connect)?);
        Ok((Self::new(pool, vault, Signals::local()), options))
    }

    async fn upgrade(&self) -> Result<(), StoreError> {
        let deadline = Instant::now() + LONGEST_WAIT_TO_MIGRATE;
        while self.checked_version(&mut self.pool.connection()).await? < schema::LATEST {
            match self.try_to_upgrade().await {
                // If the server is away and not just busy, reading the version says so.
                Err(error) if error.is_unavailable() && Instant::now() < deadline => {
                    tracing::warn!("the database has yet to be upgraded, because {error}");
                    sleep(Duration::from_secs(1)).await;
                }
                done => return done,
            }
        }
        Ok(())
    }

    /// All of it or none, while no other process writes.
    async fn try_to_upgrade(&self) -> Result<(), StoreError> {
        let mut transaction = self.write().await?;
        let version = self.checked_version(&mut transaction).await?;
        if version == 0 {
            let create = include_str!("../migrations/postgres.sql");
            sql::raw_sql(create).execute(&mut *transaction).await?;
            let first = sql::query("INSERT INTO drover_schema VALUES (0, $1)");
            first.bind(self.key_print()?).execute(&mut *transaction).await?;
        }
        schema::upgrade(&mut transaction, version).await?;
        let stamp = sql::query("UPDATE drover_schema SET version = $1").bind(schema::LATEST);
        stamp.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// 0 for an empty database. Fails for one that this process must not touch.
    async fn checked_version(&self, connection: &mut Connection) -> Result<i64, StoreError> {
        // Not `to_regclass`, whose cache may not know of a table made while this waited for a lock.
        let facts = sql::query_as(
            "SELECT current_setting('server_encoding'),
                    EXISTS (SELECT 1 FROM pg_tables
                            WHERE tablename = 'drover_schema' AND schemaname = current_schema())",
        );
        let (encoding, is_made): (String, bool) = facts.fetch_one(&mut *connection).await?;
        if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
            let cause = format!("its encoding is {encoding}, which cannot hold every character");
            return Err(StoreError::Connect { cause, fix: "Create it with ENCODING 'UTF8'." });
        }
        if !is_made {
            return Ok(0);
        }
        let stamp = sql::query_as("SELECT version, key_print FROM drover_schema");
        let (found, key_print): (i64, String) = stamp.fetch_one(connection).await?;
        if found > schema::LATEST {
            return Err(StoreError::NewerCluster { found, known: schema::LATEST });
        }
        if key_print != self.key_print()? {
            return Err(StoreError::Connect {
                cause: "it was made with another secret key, so its secrets could not be read"
                    .into(),
                fix: "Give every process the same key, in the variable that secret_key_env names \
                      (DROVER_SECRET_KEY by default). After `drover migrate` it is what the old \
                      machine's secret.key holds.",
            });
        }
        Ok(found)
    }

    fn key_print(&self) -> Result<String, StoreError> {
        Ok(hex(&self.vault.derive("fingerprint")?))
    }
}

fn cannot_connect(error: sqlx::Error) -> StoreError {
    let cause = postgres::describe(&error);
    match &error {
        // What the library for TLS reports comes as this.
        sqlx::Error::Io(it) if it.kind() == ErrorKind::InvalidData => bad_tls(cause),
        sqlx::Error::Tls(_) => bad_tls(cause),
        sqlx::Error::Io(it)
            if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
        {
            bad_tls(format!("a file that its address names cannot be read: {cause}"))
        }
        sqlx::Error::PoolTimedOut => sql::Error::Unavailable(cause).into(),
        _ if postgres::is_passing(&error) => sql::Error::Unavailable(cause).into(),
        _ => StoreError::Connect { cause, fix: CHECK_ADDRESS },
    }
}

fn bad_tls(cause: String) -> StoreError {
    StoreError::Connect { cause, fix: "Check sslmode and sslrootcert in the database's address." }
}
