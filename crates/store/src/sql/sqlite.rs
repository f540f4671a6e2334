//! The driver for one machine.

use futures_util::TryStreamExt;
use sqlx::sqlite::SqliteValueRef;
use sqlx::{Decode, Either, Executor, Sqlite, SqliteConnection, SqlitePool, TypeInfo, ValueRef};

use super::query::Form;
use super::{Access, Cell, Output, Result, Row, Statement, Value};

/// A writer takes the lock at once. SQLite does not wait when it has to upgrade a read lock.
pub(super) async fn begin(
    pool: &SqlitePool,
    access: Access<'_>,
) -> sqlx::Result<sqlx::Transaction<'static, Sqlite>> {
    let statement = match access {
        Access::Read => "BEGIN",
        Access::Write { is_synced: false, .. } => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        Access::Write { is_synced: true, .. } => "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
    };
    pool.begin_with(statement).await
}

pub(super) async fn run(connection: &mut SqliteConnection, statement: Statement) -> Result<Output> {
    let Statement { sql, form, values, is_whole } = statement;
    let mut query = sqlx::query::<Sqlite>(sql).persistent(form != Form::Script);
    for value in values {
        query = match value {
            Value::Null(_) => query.bind(None::<i64>),
            Value::Integer(number) => query.bind(number),
            Value::Real(number) => query.bind(number),
            Value::Boolean(truth) => query.bind(truth),
            Value::Text(text) => query.bind(text),
            Value::Bytes(bytes) => query.bind(bytes),
        };
    }
    let mut output = Output::default();
    if !is_whole {
        output.rows.extend(connection.fetch_optional(query).await?.map(Row::Sqlite));
        return Ok(output);
    }
    let mut results = connection.fetch_many(query);
    while let Some(result) = results.try_next().await? {
        match result {
            Either::Left(done) => output.affected += done.rows_affected(),
            Either::Right(row) => output.rows.push(Row::Sqlite(row)),
        }
    }
    Ok(output)
}

pub(super) fn cell(value: SqliteValueRef<'_>) -> sqlx::Result<Cell<'_>> {
    if value.is_null() {
        return Ok(Cell::Null);
    }
    let kind = value.type_info().into_owned();
    let cell = match kind.name() {
        "INTEGER" => Decode::<Sqlite>::decode(value).map(Cell::Integer),
        "REAL" => Decode::<Sqlite>::decode(value).map(Cell::Real),
        "TEXT" => Decode::<Sqlite>::decode(value).map(Cell::Text),
        _ => Decode::<Sqlite>::decode(value).map(Cell::Bytes),
    };
    cell.map_err(sqlx::Error::Decode)
}
