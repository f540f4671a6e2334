//! Which store a server may start on.

use std::path::Path;

use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, SqliteConnection};

use crate::open::{BUSY_TIMEOUT, DATABASE_FILE};
use crate::sql::query;
use crate::{Shared, Store, StoreError};

/// What a home holds of a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    /// At most, it has local agents.
    Nothing,
    Server,
    /// A copy of a server that has moved, or is moving, to the cluster with this id.
    Moved(String),
}

impl Standing {
    /// It creates and upgrades nothing, since an older Drover may be serving from `data_dir`.
    pub async fn of(data_dir: &Path) -> Result<Self, StoreError> {
        let path = data_dir.join(DATABASE_FILE);
        if !path.exists() {
            return Ok(Self::Nothing);
        }
        let options = SqliteConnectOptions::new().filename(&path).busy_timeout(BUSY_TIMEOUT);
        let reading = async {
            let mut connection = SqliteConnection::connect_with(&options).await?;
            let standing = Self::read(&mut connection).await;
            connection.close().await.and(standing)
        };
        reading.await.map_err(|cause| StoreError::Open { path, cause: cause.into() })
    }

    async fn read(connection: &mut SqliteConnection) -> sqlx::Result<Self> {
        let tables = sqlx::query_scalar("SELECT name FROM sqlite_schema WHERE type = 'table'");
        let tables: Vec<String> = tables.fetch_all(&mut *connection).await?;
        let has = |table: &str| tables.iter().any(|name| name == table);
        let departure = sqlx::query_scalar("SELECT installation FROM departure");
        if has("departure")
            && let Some(cluster) = departure.fetch_optional(&mut *connection).await?
        {
            return Ok(Self::Moved(cluster));
        }
        let user = sqlx::query("SELECT 1 FROM users LIMIT 1");
        let has_users = has("users") && user.fetch_optional(connection).await?.is_some();
        Ok(if has_users { Self::Server } else { Self::Nothing })
    }
}

impl Store {
    /// Opens the cluster's store, or else the home's. It fails if a server there, with this home,
    /// would repeat work or leave some behind.
    pub async fn of_server(data_dir: &Path, cluster: Option<&Shared>) -> Result<Self, StoreError> {
        let (home, standing) = (data_dir.display(), Standing::of(data_dir).await?);
        let refuse = |cause, fix: &str| Err(StoreError::Invalid { cause, fix: fix.to_owned() });
        let store = match (cluster, &standing) {
            (None, Standing::Moved(_)) => {
                return refuse(
                    format!("the server in {home} has moved to a cluster"),
                    "Add its [cluster] table to config.toml. To give the cluster up, stop it and \
                     run `drover migrate --undo`.",
                );
            }
            (Some(_), Standing::Server) => {
                return refuse(
                    format!("{home} holds a server's data, which is not in the cluster"),
                    "Move it with `drover migrate`, or set DROVER_HOME to another folder.",
                );
            }
            (None, _) => return Self::open(data_dir).await,
            (Some(cluster), _) => Self::connect(cluster).await?,
        };
        if let Standing::Moved(id) = standing
            && id != store.installation_id().await?
        {
            return Err(moved_elsewhere());
        }
        let unfinished = query("SELECT 1 FROM arrival WHERE NOT is_finished");
        match unfinished.fetch_optional(&store.pool).await? {
            Some(_) => refuse(
                "a migration to the cluster's database has not finished".to_owned(),
                "Wait for `drover migrate`, or run it again on the old server's machine.",
            ),
            None => Ok(store),
        }
    }
}

pub(super) fn moved_elsewhere() -> StoreError {
    StoreError::Invalid {
        cause: "this home's server has moved to another database than the cluster's".to_owned(),
        fix:
            "Correct the database's address. If that one is given up, run `drover migrate --undo` \
              and migrate again."
                .to_owned(),
    }
}
