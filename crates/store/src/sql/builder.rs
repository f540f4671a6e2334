//! Statements that are put together piece by piece.

use sqlx::{AssertSqlSafe, SqlSafeStr};

use super::query::{Form, Query};
use super::row::FromRow;
use super::value::FromCell;
use super::{Row, Value};

/// Its text must hold no `?` of its own.
#[derive(Default)]
pub(crate) struct QueryBuilder {
    sql: String,
    values: Vec<Value>,
}

/// One row of a list of values.
pub(crate) struct Tuple<'a> {
    builder: &'a mut QueryBuilder,
    separator: &'static str,
}

impl QueryBuilder {
    pub(crate) fn new(start: impl Into<String>) -> Self {
        Self { sql: start.into(), values: Vec::new() }
    }

    pub(crate) fn push(&mut self, sql: impl AsRef<str>) -> &mut Self {
        self.sql.push_str(sql.as_ref());
        self
    }

    pub(crate) fn push_bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.values.push(value.into());
        self.push("?")
    }

    /// `VALUES (..), (..)`, for at least one item.
    pub(crate) fn push_values<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut fill: impl FnMut(Tuple<'_>, T),
    ) -> &mut Self {
        for (place, item) in items.into_iter().enumerate() {
            self.push(if place == 0 { "VALUES (" } else { ", (" });
            fill(Tuple { builder: self, separator: "" }, item);
            self.push(")");
        }
        self
    }

    pub(crate) fn build(&mut self) -> Query<Row> {
        let Self { sql, values } = std::mem::take(self);
        Query::new(AssertSqlSafe(sql).into_sql_str(), Form::InOrder, values, Ok)
    }

    pub(crate) fn build_query_as<T: FromRow>(&mut self) -> Query<T> {
        self.build().tuples()
    }

    pub(crate) fn build_query_scalar<T: for<'r> FromCell<'r>>(&mut self) -> Query<T> {
        self.build().scalars()
    }
}

impl Tuple<'_> {
    pub(crate) fn push(&mut self, sql: &str) -> &mut Self {
        self.builder.push(std::mem::replace(&mut self.separator, ", ")).push(sql);
        self
    }

    pub(crate) fn push_bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.push("").builder.push_bind(value);
        self
    }
}
