//! The driver for many machines.
//!
//! It keeps its own connections. sqlx's pool pings each one that comes back, which doubles the
//! round trips of a read, and waits for that answer without end when the server has gone silent.

mod codec;
mod line;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use sqlx::postgres::PgConnectOptions;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};

pub(crate) use self::codec::Row;
use self::line::{Line, PATIENCE, Watcher, is_lock_timeout};
pub(crate) use self::line::{is_passing, options, pool_for_signals};
use super::query::Form;
use super::{Access, Error, Output, Result, Statement};

/// Longer than a frozen process can keep a lock.
const LONGEST_WAIT_FOR_LOCKS: Duration = Duration::from_secs(10);
/// While the server answers, and is merely busy.
const LONGEST_WAIT_FOR_A_LINE: Duration = Duration::from_secs(20);
/// Routers forget a connection that is quiet for some minutes, and tell neither end.
const LONGEST_IDLE: Duration = Duration::from_secs(120);
/// The lock on the whole database. Locks of two numbers are apart from those of scopes.
const WHOLE: &str = "1685221238, 0";

#[derive(Clone)]
pub(crate) struct Pool(Arc<Lines>);

struct Lines {
    options: PgConnectOptions,
    permits: Arc<Semaphore>,
    idle: Mutex<Vec<(Line, Instant)>>,
    /// Why the server was last found to be away. Those who wait for a line give up with it.
    outage: watch::Sender<String>,
    watcher: Watcher,
}

/// The use of one connection, which goes back to the pool when this is dropped.
pub(crate) struct Session {
    pool: Pool,
    /// `None` once it is broken.
    held: Option<(Line, OwnedSemaphorePermit)>,
    was_idle: bool,
    in_transaction: bool,
    awaits_reply: bool,
}

/// How an exchange has failed.
enum Fault {
    /// The connection had been closed while it was idle. A new one may work.
    Stale(Error),
    Locked(Error),
    Other(Error),
}

impl Pool {
    /// It connects at once, so that a wrong address or password shows at the start.
    pub(crate) async fn connect(options: PgConnectOptions, size: u32) -> sqlx::Result<Self> {
        let first = Line::open(&options).await?;
        Ok(Self(Arc::new(Lines {
            options,
            permits: Arc::new(Semaphore::new(size as usize)),
            idle: Mutex::new(vec![(first, Instant::now())]),
            outage: watch::Sender::default(),
            watcher: Watcher::default(),
        })))
    }

    pub(super) async fn begin(&self, access: Access<'_>) -> Result<Session> {
        let (opening, deadline) = (opening(access), Instant::now() + LONGEST_WAIT_FOR_LOCKS);
        loop {
            let mut session = self.session().await?;
            session.in_transaction = true;
            match session.exchange(&opening).await {
                Ok(_) => return Ok(session),
                Err(Fault::Stale(_) | Fault::Locked(_)) if Instant::now() < deadline => {}
                Err(fault) => return Err(fault.into()),
            }
        }
    }

    pub(super) async fn run(&self, statement: &Statement) -> Result<Output> {
        if statement.sql.as_str().trim_start().starts_with("SELECT") {
            return match self.session().await?.exchange(statement).await {
                Err(Fault::Stale(_)) => self.session().await?.run(statement).await,
                done => Ok(done?),
            };
        }
        let mut session = self.begin(Access::Write { scopes: Some(&[]), is_synced: true }).await?;
        let output = session.run(statement).await?;
        session.commit().await?;
        Ok(output)
    }

    pub(super) async fn close(&self) {
        self.0.permits.close();
        let idle = std::mem::take(&mut *self.idle());
        futures_util::future::join_all(idle.into_iter().map(|(line, _)| line.close())).await;
    }

    async fn session(&self) -> Result<Session> {
        let mut outage = self.0.outage.subscribe();
        let permit = tokio::select! {
            biased;
            _ = outage.changed() => return Err(Error::Unavailable(outage.borrow().clone())),
            permit = Arc::clone(&self.0.permits).acquire_owned() => {
                permit.map_err(|_| sqlx::Error::PoolClosed)?
            }
            () = sleep(LONGEST_WAIT_FOR_A_LINE) => {
                return Err(Error::Unavailable("all connections to it are busy".into()));
            }
        };
        let idle = {
            let mut idle = self.idle();
            idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
            idle.pop()
        };
        let (line, was_idle) = match idle {
            Some((line, _)) => (line, true),
            None => (Line::open(&self.0.options).await.map_err(|it| self.is_away(&it))?, false),
        };
        let (pool, held) = (self.clone(), Some((line, permit)));
        Ok(Session { pool, held, was_idle, in_transaction: false, awaits_reply: false })
    }

    fn is_away(&self, cause: &sqlx::Error) -> Error {
        // One that refuses a further connection still serves those that it has.
        if cause.as_database_error().is_none() {
            self.idle().clear();
            self.0.outage.send_replace(describe(cause));
        }
        Error::Unavailable(describe(cause))
    }

    fn put_back(&self, line: Line) {
        if !self.0.permits.is_closed() {
            self.idle().push((line, Instant::now()));
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Line, Instant)>> {
        crate::lock(&self.0.idle)
    }
}

impl Session {
    pub(super) async fn run(&mut self, statement: &Statement) -> Result<Output> {
        Ok(self.exchange(statement).await?)
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        self.run(&script("COMMIT".into())).await?;
        self.in_transaction = false;
        Ok(())
    }

    async fn exchange(&mut self, statement: &Statement) -> std::result::Result<Output, Fault> {
        let Some((line, _)) = &mut self.held else {
            return Err(Fault::Other(Error::Unavailable("the connection was lost".into())));
        };
        let (pool, backend) = (&self.pool, line.backend);
        self.awaits_reply = true;
        let result = tokio::select! {
            biased;
            result = line.run(statement) => Ok(result),
            silence = pool.0.watcher.until_lost(&pool.0.options, backend) => Err(silence),
        };
        let was_idle = std::mem::take(&mut self.was_idle);
        let fault = match result {
            Ok(Ok(output)) => {
                self.awaits_reply = false;
                return Ok(output);
            }
            Ok(Err(error)) if is_lock_timeout(&error) => {
                return Err(Fault::Locked(Error::Unavailable(describe(&error))));
            }
            Ok(Err(error)) if !is_passing(&error) => return Err(Fault::Other(error.into())),
            Ok(Err(error)) => {
                // What has closed this one, or outdated its plans, has done so to the others.
                pool.idle().clear();
                let error = Error::Unavailable(describe(&error));
                if was_idle { Fault::Stale(error) } else { Fault::Other(error) }
            }
            Err(silence) => Fault::Other(pool.is_away(&silence)),
        };
        self.held = None;
        Err(fault)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let Some((mut line, permit)) = self.held.take() else { return };
        if !self.in_transaction && !self.awaits_reply {
            return self.pool.put_back(line);
        }
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (pool, in_transaction) = (self.pool.clone(), self.in_transaction);
        runtime.spawn(async move {
            if let Ok(Ok(())) = timeout(PATIENCE, line.reset(in_transaction)).await {
                pool.put_back(line);
            }
            drop(permit);
        });
    }
}

/// Begins a transaction and takes its locks, in one round trip. Each later statement sees all
/// that was committed before it.
fn opening(access: Access<'_>) -> Statement {
    let locks = match access {
        Access::Read => return script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into()),
        Access::Write { scopes: None, .. } => format!("pg_advisory_xact_lock({WHOLE})"),
        Access::Write { scopes: Some(scopes), .. } => {
            let locks: std::collections::BTreeSet<_> = scopes.iter().map(|it| it.lock()).collect();
            let own = locks.iter().map(|lock| format!(", pg_advisory_xact_lock({lock})"));
            format!("pg_advisory_xact_lock_shared({WHOLE}){}", own.collect::<String>())
        }
    };
    script(format!("BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {locks}"))
}

fn script(sql: String) -> Statement {
    let sql = sqlx::SqlSafeStr::into_sql_str(sqlx::AssertSqlSafe(sql));
    Statement { sql, form: Form::Script, values: Vec::new(), is_whole: true }
}

/// Without sqlx's preamble.
pub(crate) fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Io(cause) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
            "it has closed the connection".into()
        }
        sqlx::Error::Io(cause) => cause.to_string(),
        sqlx::Error::Database(cause) => cause.message().into(),
        sqlx::Error::Configuration(cause) => cause.to_string(),
        other => other.to_string(),
    }
}

impl From<Fault> for Error {
    fn from((Fault::Stale(error) | Fault::Locked(error) | Fault::Other(error)): Fault) -> Self {
        error
    }
}

/// The options hold the password.
impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pool").finish_non_exhaustive()
    }
}
