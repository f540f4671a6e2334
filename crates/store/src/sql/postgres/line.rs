//! One connection to PostgreSQL, and how to tell a slow answer from one that will never come.

use std::io;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, Either, Executor, PgConnection, PgPool, Row as _};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::codec;
use crate::sql::query::Form;
use crate::sql::{Output, Row, Statement};

/// For what a server that works does at once.
pub(super) const PATIENCE: Duration = Duration::from_secs(4);
const ASK_AFTER: Duration = Duration::from_secs(2);

/// A process that freezes loses the locks that it has after 5 s, and its place in the queue for
/// others after 2 s. Without the second, each of its connections would get its turn and its 5 s.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '5s';
    SET lock_timeout = '2s';
    SET tcp_user_timeout = '10s';
    SET tcp_keepalives_idle = '30s';
    SET jit = off;
    SET client_min_messages = error;
    SELECT pg_backend_pid()";

pub(super) struct Line {
    connection: PgConnection,
    pub(super) backend: i32,
}

/// Asks the server, over a connection of its own, whether it is still working on a statement.
#[derive(Default)]
pub(super) struct Watcher(Mutex<Option<Line>>);

/// No error repeats any of the address, since it may hold a password in any place.
pub(crate) fn options(address: &str) -> Result<PgConnectOptions, &'static str> {
    let mut url = url::Url::parse(address.trim()).map_err(|_| "its address is not a URL")?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err("its address does not start with postgres://");
    }
    // Such a password ends the host early, and its rest is taken for what follows.
    let is_cut = url.username().is_empty() && url.query().is_some_and(|it| it.contains('@'));
    if url.path().contains('@') || url.fragment().is_some() || is_cut && url.path().is_empty() {
        return Err("its address has a password with characters that need percent-encoding");
    }
    // sqlx logs a parameter that it does not know, with its value.
    let given: Vec<_> = url.query_pairs().into_owned().collect();
    url.query_pairs_mut().clear().extend_pairs(given.iter().filter(|it| it.0 != "sslpassword"));
    let options = PgConnectOptions::from_url(&url)
        .map_err(|_| "its address has a parameter that is wrong")?;
    let name = options.get_application_name().unwrap_or("drover").to_owned();
    Ok(options.application_name(&name).statement_cache_capacity(400).disable_statement_logging())
}

/// It uses two connections. The rest is room for those that have gone silent and not yet failed.
pub(crate) fn pool_for_signals(options: PgConnectOptions) -> PgPool {
    PgPoolOptions::new()
        .max_connections(8)
        .test_before_acquire(false)
        .acquire_timeout(PATIENCE)
        .idle_timeout(Duration::from_secs(30))
        .after_connect(|connection, _| {
            Box::pin(async move { connection.execute(SETTINGS).await.map(drop) })
        })
        .after_release(|connection, _| {
            Box::pin(async move { in_time(connection.ping()).await.map(|()| true) })
        })
        .connect_lazy_with(options)
}

impl Line {
    pub(super) async fn open(options: &PgConnectOptions) -> sqlx::Result<Self> {
        let opening = async {
            let mut connection = options.connect().await?;
            let rows = connection.fetch_all(SETTINGS).await?;
            let backend = rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?;
            Ok(Self { connection, backend })
        };
        in_time(Box::pin(opening)).await
    }

    pub(super) async fn run(&mut self, statement: &Statement) -> sqlx::Result<Output> {
        let mut results = match statement.form {
            Form::Script => self.connection.fetch_many(sqlx::raw_sql(statement.sql.clone())),
            Form::Numbered | Form::InOrder => self.connection.fetch_many(codec::encode(statement)),
        };
        let mut output = Output::default();
        while let Some(result) = results.try_next().await? {
            match result {
                Either::Left(done) => output.affected += done.rows_affected(),
                Either::Right(row) => output.rows.push(Row::Postgres(codec::Row::new(row))),
            }
        }
        Ok(output)
    }

    /// Makes it fit for another caller, after one has left in the middle.
    pub(super) async fn reset(&mut self, in_transaction: bool) -> sqlx::Result<()> {
        match in_transaction {
            true => self.connection.execute("ROLLBACK").await.map(drop),
            false => self.connection.ping().await,
        }
    }

    pub(super) async fn close(self) {
        let _ = in_time(self.connection.close()).await;
    }
}

impl Watcher {
    /// Never returns while `backend` is at work, so a statement may take as long as it needs.
    pub(super) async fn until_lost(&self, options: &PgConnectOptions, backend: i32) -> sqlx::Error {
        // Once is no proof: the statement or its answer may be on the way.
        let mut times_idle = 0;
        while times_idle < 2 {
            sleep(ASK_AFTER).await;
            match in_time(Box::pin(self.is_at_work(options, backend))).await {
                // One that refuses a further connection is there.
                Ok(true) | Err(sqlx::Error::Database(_)) => times_idle = 0,
                Ok(false) => times_idle += 1,
                Err(error) => return error,
            }
        }
        silence()
    }

    async fn is_at_work(&self, options: &PgConnectOptions, backend: i32) -> sqlx::Result<bool> {
        let ask = || {
            let sql = "SELECT EXISTS (SELECT 1 FROM pg_stat_activity
                                      WHERE pid = $1 AND state NOT LIKE 'idle%')";
            sqlx::query_scalar::<_, bool>(sql).bind(backend)
        };
        let mut kept = self.0.lock().await;
        if let Some(mut line) = kept.take()
            && let Ok(Ok(answer)) =
                timeout(PATIENCE / 2, ask().fetch_one(&mut line.connection)).await
        {
            *kept = Some(line);
            return Ok(answer);
        }
        let mut line = Line::open(options).await?;
        let answer = ask().fetch_one(&mut line.connection).await?;
        *kept = Some(line);
        Ok(answer)
    }
}

async fn in_time<T>(work: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| Err(silence()))
}

fn silence() -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, "it does not answer").into()
}

pub(super) fn is_lock_timeout(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|it| it.code()).is_some_and(|code| code == "55P03")
}

/// Whether the fault lies with the server or the way to it, and not with the statement.
pub(crate) fn is_passing(error: &sqlx::Error) -> bool {
    let sqlx::Error::Database(error) = error else {
        return matches!(error, sqlx::Error::Io(_) | sqlx::Error::Protocol(_));
    };
    let Some(error) = error.try_downcast_ref::<PgDatabaseError>() else { return false };
    let is_outdated_by_a_migration = error.routine() == Some("RevalidateCachedQuery");
    // In turn: the connection, a deadlock, a lack of room, a shutdown, the system, a standby that
    // was the primary, and the timeout on a transaction.
    let kinds = ["08", "40", "53", "57", "58", "25006", "25P03"];
    is_outdated_by_a_migration || kinds.iter().any(|kind| error.code().starts_with(kind))
}
