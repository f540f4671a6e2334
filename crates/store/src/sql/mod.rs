//! Runs the same statements on SQLite and on PostgreSQL, under the names that sqlx uses.
//!
//! The store's code is written as if one transaction wrote at a time. SQLite has it so. On
//! PostgreSQL that holds among the transactions that share a [`Scope`], and for one that names none.

mod builder;
mod dialect;
#[cfg(feature = "cluster")]
pub(crate) mod postgres;
mod query;
mod row;
mod scope;
mod sqlite;
mod value;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use sqlx::{Sqlite, SqlitePool};

pub(crate) use self::builder::QueryBuilder;
pub(crate) use self::dialect::Dialect;
pub(crate) use self::query::{Executor, Query, query, query_as, query_scalar, raw_sql};
use self::query::{Output, Statement};
pub(crate) use self::row::Row;
pub(crate) use self::scope::Scope;
pub(crate) use self::value::{Cell, Kind, Value};
use crate::StoreError;
use crate::upgrade::Upgrade;

/// PostgreSQL's code for a key that does not fit in its index.
const OVER_A_LIMIT: &str = "54000";

#[derive(Debug)]
pub(crate) enum Error {
    /// The same call may work later. If it was a commit, it may have been made.
    #[cfg_attr(not(feature = "cluster"), allow(dead_code, reason = "a file is never away"))]
    Unavailable(String),
    Failed(sqlx::Error),
    Unopened(Box<StoreError>),
}

/// Runs each statement by itself. One that writes is atomic, and comes before or after any
/// transaction that has the whole database, but it does not wait for those that have a scope.
#[derive(Clone, Debug)]
pub(crate) enum Pool {
    Sqlite {
        file: SqlitePool,
        /// Every statement waits for it. Its own have none.
        upgrade: Option<Arc<Upgrade>>,
    },
    #[cfg(feature = "cluster")]
    Postgres(postgres::Pool),
}

/// What a transaction needs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Access<'a> {
    /// All of its statements see the same moment.
    Read,
    Write {
        /// `None` is the whole database.
        #[cfg_attr(not(feature = "cluster"), allow(dead_code, reason = "SQLite has one lock"))]
        scopes: Option<&'a [Scope<'a>]>,
        /// PostgreSQL syncs every commit.
        is_synced: bool,
    },
}

pub(crate) enum Connection {
    /// Outside any transaction.
    Pool(Pool),
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    #[cfg(feature = "cluster")]
    Postgres(postgres::Session),
}

/// Dropping it rolls it back. After a statement has failed, nothing else can be done with it.
pub(crate) struct Transaction(Connection);

impl Pool {
    pub(crate) fn dialect(&self) -> Dialect {
        match self {
            Self::Sqlite { .. } => Dialect::Sqlite,
            #[cfg(feature = "cluster")]
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(crate) fn sqlite(&self) -> Option<&SqlitePool> {
        match self {
            Self::Sqlite { file, .. } => Some(file),
            #[cfg(feature = "cluster")]
            Self::Postgres(_) => None,
        }
    }

    pub(crate) fn is_ready(&self) -> bool {
        !matches!(self, Self::Sqlite { upgrade: Some(upgrade), .. } if !upgrade.is_done())
    }

    pub(crate) async fn ready(&self) -> Result<()> {
        let Self::Sqlite { file, upgrade: Some(upgrade) } = self else { return Ok(()) };
        upgrade.ensure(file).await.map_err(|error| Error::Unopened(error.into()))
    }

    /// For code that may also be called within a transaction.
    pub(crate) fn connection(&self) -> Connection {
        Connection::Pool(self.clone())
    }

    pub(crate) fn begin<'a>(&'a self, access: Access<'a>) -> BoxFuture<'a, Result<Transaction>> {
        Box::pin(async move {
            self.ready().await?;
            Ok(Transaction(match self {
                Self::Sqlite { file, .. } => Connection::Sqlite(sqlite::begin(file, access).await?),
                #[cfg(feature = "cluster")]
                Self::Postgres(pool) => Connection::Postgres(pool.begin(access).await?),
            }))
        })
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite { file, .. } => file.close().await,
            #[cfg(feature = "cluster")]
            Self::Postgres(pool) => pool.close().await,
        }
    }

    async fn run(&self, statement: Statement) -> Result<Output> {
        self.ready().await?;
        match self {
            Self::Sqlite { file, .. } => sqlite::run(&mut *file.acquire().await?, statement).await,
            #[cfg(feature = "cluster")]
            Self::Postgres(pool) => pool.run(&statement).await,
        }
    }
}

impl Connection {
    pub(crate) fn dialect(&self) -> Dialect {
        match self {
            Self::Pool(pool) => pool.dialect(),
            Self::Sqlite(_) => Dialect::Sqlite,
            #[cfg(feature = "cluster")]
            Self::Postgres(_) => Dialect::Postgres,
        }
    }

    async fn run(&mut self, statement: Statement) -> Result<Output> {
        match self {
            Self::Pool(pool) => pool.run(statement).await,
            Self::Sqlite(transaction) => sqlite::run(transaction, statement).await,
            #[cfg(feature = "cluster")]
            Self::Postgres(session) => session.run(&statement).await,
        }
    }
}

impl Transaction {
    pub(crate) fn commit(self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            match self.0 {
                Connection::Pool(_) => Ok(()),
                Connection::Sqlite(transaction) => Ok(transaction.commit().await?),
                #[cfg(feature = "cluster")]
                Connection::Postgres(session) => session.commit().await,
            }
        })
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

type Result<T> = std::result::Result<T, Error>;

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(cause) => Self::Unavailable { service: "PostgreSQL", cause },
            Error::Failed(sqlx::Error::Database(it))
                if it.code().as_deref() == Some(OVER_A_LIMIT) =>
            {
                let cause = "a name, path or address is too long for the cluster's database".into();
                Self::Invalid { cause, fix: "Keep it under 2,000 bytes.".into() }
            }
            Error::Failed(error) => Self::Database(error),
            Error::Unopened(error) => *error,
        }
    }
}
