//! Values on their way to and from PostgreSQL.

use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArguments, PgRow, PgValueFormat, PgValueRef};
use sqlx::query::Query;
use sqlx::{
    AssertSqlSafe, ColumnIndex, Decode, Postgres, Row as _, SqlSafeStr, TypeInfo, ValueRef,
};

use crate::sql::query::Form;
use crate::sql::{Cell, Kind, Statement, Value};

/// Longer lists of values come in so many lengths that they would crowd the cache of plans.
const MOST_CACHED_PARAMETERS: usize = 64;
const ESCAPE: char = '\u{1}';

pub(crate) struct Row {
    row: PgRow,
    /// The texts that had escapes, each with its place.
    unescaped: Vec<(usize, String)>,
}

pub(super) fn encode(statement: &Statement) -> Query<'static, Postgres, PgArguments> {
    let sql = match statement.form {
        Form::InOrder => AssertSqlSafe(numbered(statement.sql.as_str())).into_sql_str(),
        Form::Numbered | Form::Script => statement.sql.clone(),
    };
    let mut query = sqlx::query(sql).persistent(statement.values.len() <= MOST_CACHED_PARAMETERS);
    for value in &statement.values {
        query = match value {
            Value::Null(Kind::Integer) => query.bind(None::<i64>),
            Value::Null(Kind::Real) => query.bind(None::<f64>),
            Value::Null(Kind::Boolean) => query.bind(None::<bool>),
            Value::Null(Kind::Text) => query.bind(None::<&str>),
            Value::Null(Kind::Bytes) => query.bind(None::<&[u8]>),
            Value::Integer(number) => query.bind(*number),
            Value::Real(number) => query.bind(*number),
            Value::Boolean(truth) => query.bind(*truth),
            Value::Text(text) if text.contains('\0') || text.contains(ESCAPE) => {
                query.bind(escape(text))
            }
            Value::Text(text) => query.bind(text.as_str()),
            Value::Bytes(bytes) => query.bind(bytes.as_slice()),
        };
    }
    query
}

fn numbered(sql: &str) -> String {
    let pieces = sql.split('?').enumerate();
    pieces.map(|(at, piece)| if at == 0 { piece.into() } else { format!("${at}{piece}") }).collect()
}

/// PostgreSQL's text cannot hold NUL. Escaped texts keep their order and their prefixes.
fn escape(text: &str) -> String {
    text.replace(ESCAPE, "\u{1}\u{2}").replace('\0', "\u{1}\u{1}")
}

fn unescape(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        ESCAPE if characters.next() == Some(ESCAPE) => Some('\0'),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}

impl Row {
    pub(super) fn new(row: PgRow) -> Self {
        let unescaped = (0..row.len()).filter_map(|place| {
            let value = row.try_get_raw(place).ok().filter(|it| it.type_info().name() == "TEXT")?;
            let bytes = value.as_bytes().ok().filter(|bytes| bytes.contains(&(ESCAPE as u8)))?;
            Some((place, unescape(str::from_utf8(bytes).ok()?)))
        });
        Self { unescaped: unescaped.collect(), row }
    }

    pub(in crate::sql) fn place(&self, name: &str) -> sqlx::Result<usize> {
        ColumnIndex::index(&name, &self.row)
    }

    pub(in crate::sql) fn cell(&self, place: usize) -> sqlx::Result<Cell<'_>> {
        match self.unescaped.iter().find(|(at, _)| *at == place) {
            Some((_, text)) => Ok(Cell::Text(text)),
            None => decode(self.row.try_get_raw(place)?).map_err(sqlx::Error::Decode),
        }
    }
}

fn decode(value: PgValueRef<'_>) -> Result<Cell<'_>, BoxDynError> {
    if value.is_null() {
        return Ok(Cell::Null);
    }
    let kind = value.type_info().into_owned();
    Ok(match kind.name() {
        "INT2" | "INT4" | "INT8" => Cell::Integer(Decode::<Postgres>::decode(value)?),
        "BOOL" => Cell::Integer(<bool as Decode<Postgres>>::decode(value)?.into()),
        "FLOAT8" => Cell::Real(Decode::<Postgres>::decode(value)?),
        "NUMERIC" if value.format() == PgValueFormat::Binary => {
            Cell::Integer(whole_number(value.as_bytes()?).ok_or("the sum is out of range")?)
        }
        "TEXT" | "VARCHAR" | "NAME" => Cell::Text(value.as_str()?),
        "BYTEA" => Cell::Bytes(value.as_bytes()?),
        other => return Err(format!("the type {other} is not known").into()),
    })
}

/// A sum of integers is a `numeric`: a count of digits, the weight of the first, a sign and a
/// scale, and then digits of base 10,000 without trailing zeros.
fn whole_number(bytes: &[u8]) -> Option<i64> {
    let mut words = bytes.as_chunks().0.iter().map(|word| i16::from_be_bytes(*word));
    let (_, weight, sign, _) = (words.next()?, words.next()?, words.next()?, words.next()?);
    let magnitude = (0..=weight).try_fold(0_i64, |sum, _| {
        sum.checked_mul(10_000)?.checked_add(words.next().unwrap_or(0).into())
    })?;
    match sign {
        0 => Some(magnitude),
        0x4000 => Some(-magnitude),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_texts_come_back_and_keep_their_order() {
        let texts =
            ["", "\0", "\0\0", "\0\u{1}", "\0a", "\u{1}", "\u{1}\u{1}", "\u{1}\u{2}", "\u{2}"];
        assert!(texts.is_sorted() && texts.map(escape).is_sorted());
        assert_eq!(texts.map(|text| unescape(&escape(text))), texts);
    }
}
