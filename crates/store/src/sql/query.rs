//! A statement with its parameters, and the ways to run it.

use futures_util::future::BoxFuture;
use sqlx::{SqlSafeStr, SqlStr};

use super::row::FromRow;
use super::value::FromCell;
use super::{Connection, Pool, Result, Row, Value};

#[must_use]
pub(crate) struct Query<T = Row> {
    statement: Statement,
    read: fn(Row) -> Result<T>,
}

pub(crate) struct Statement {
    pub(super) sql: SqlStr,
    pub(super) form: Form,
    pub(super) values: Vec<Value>,
    /// Whether the rows after the first are wanted.
    pub(super) is_whole: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// Its parameters are `$1`, `$2` and so on.
    Numbered,
    /// Each `?` is the next parameter. SQLite takes quadratic time to look numbers up.
    InOrder,
    /// Any number of statements, without parameters.
    Script,
}

#[derive(Default)]
pub(crate) struct Output {
    pub(super) rows: Vec<Row>,
    pub(super) affected: u64,
}

pub(crate) enum Executor<'a> {
    Pool(&'a Pool),
    Connection(&'a mut Connection),
}

pub(crate) fn query(sql: impl SqlSafeStr) -> Query {
    Query::new(sql.into_sql_str(), Form::Numbered, Vec::new(), Ok)
}

/// Reads each row as a tuple.
pub(crate) fn query_as<T: FromRow>(sql: impl SqlSafeStr) -> Query<T> {
    query(sql).tuples()
}

/// Reads each row's first column.
pub(crate) fn query_scalar<T: for<'r> FromCell<'r>>(sql: impl SqlSafeStr) -> Query<T> {
    query(sql).scalars()
}

pub(crate) fn raw_sql(sql: impl SqlSafeStr) -> Query {
    Query::new(sql.into_sql_str(), Form::Script, Vec::new(), Ok)
}

impl Query {
    pub(super) fn tuples<T: FromRow>(self) -> Query<T> {
        Query { statement: self.statement, read: T::from_row }
    }

    pub(super) fn scalars<T: for<'r> FromCell<'r>>(self) -> Query<T> {
        Query { statement: self.statement, read: |row| row.try_get(0) }
    }
}

impl<T> Query<T> {
    pub(super) fn new(
        sql: SqlStr,
        form: Form,
        values: Vec<Value>,
        read: fn(Row) -> Result<T>,
    ) -> Self {
        Self { statement: Statement { sql, form, values, is_whole: true }, read }
    }

    pub(crate) fn bind(mut self, value: impl Into<Value>) -> Self {
        self.statement.values.push(value.into());
        self
    }

    pub(crate) fn execute<'a>(self, on: impl Into<Executor<'a>>) -> BoxFuture<'a, Result<Output>> {
        on.into().run(self.statement)
    }

    pub(crate) async fn fetch_all(self, on: impl Into<Executor<'_>>) -> Result<Vec<T>> {
        on.into().run(self.statement).await?.rows.into_iter().map(self.read).collect()
    }

    pub(crate) async fn fetch_optional(self, on: impl Into<Executor<'_>>) -> Result<Option<T>> {
        let output = on.into().run(Statement { is_whole: false, ..self.statement }).await?;
        output.rows.into_iter().next().map(self.read).transpose()
    }

    pub(crate) async fn fetch_one(self, on: impl Into<Executor<'_>>) -> Result<T> {
        self.fetch_optional(on).await?.ok_or_else(|| sqlx::Error::RowNotFound.into())
    }
}

impl Output {
    pub(crate) fn rows_affected(&self) -> u64 {
        self.affected
    }
}

impl<'a> Executor<'a> {
    /// Boxed, so that the drivers' code is compiled once and callers' futures stay small.
    fn run(self, statement: Statement) -> BoxFuture<'a, Result<Output>> {
        match self {
            Self::Pool(pool) => Box::pin(pool.run(statement)),
            Self::Connection(connection) => Box::pin(connection.run(statement)),
        }
    }
}

impl<'a> From<&'a Pool> for Executor<'a> {
    fn from(pool: &'a Pool) -> Self {
        Self::Pool(pool)
    }
}

impl<'a> From<&'a mut Connection> for Executor<'a> {
    fn from(connection: &'a mut Connection) -> Self {
        Self::Connection(connection)
    }
}
