//! Copies one table, a batch at a time, and checks what arrives.

use super::schema::{Column, Table};
use crate::sql::{Cell, Kind, QueryBuilder, Row, Value, query_scalar};
use crate::{Store, StoreError};

/// A statement can have 65,535 parameters.
const VALUES_A_BATCH: usize = 16_000;
/// A larger row goes by itself.
const BYTES_A_BATCH: i64 = 4 << 20;

pub(super) async fn copy(home: &Store, cluster: &Store, table: &Table) -> Result<(), StoreError> {
    let (name, columns) = (&table.name, table.list(", ", |column| column));
    let mut after = i64::MIN;
    while let Some(last) = end_of_batch(home, table, after).await? {
        let mut select = table.select(&columns);
        select.push(" AND rowid > ").push_bind(after).push(" AND rowid <= ").push_bind(last);
        let sent =
            table.values(select.push(" ORDER BY rowid").build().fetch_all(&home.pool).await?)?;

        let mut insert = QueryBuilder::new(format!("INSERT INTO \"{name}\" ({columns}) "));
        insert.push_values(&sent, |mut tuple, row| {
            for value in row {
                tuple.push_bind(value.clone());
            }
        });
        let stored = insert.push(" RETURNING ").push(&columns).build().fetch_all(&cluster.pool);
        if table.values(stored.await?)? != sent {
            return Err(table.differs());
        }
        after = last;
    }
    Ok(())
}

/// SQLite knows a value's length without reading it.
async fn end_of_batch(home: &Store, table: &Table, after: i64) -> Result<Option<i64>, StoreError> {
    let size = table.list(" + ", |column| format!("COALESCE(octet_length({column}), 0)"));
    let mut select = table.select(&format!("rowid, {size}"));
    select.push(" AND rowid > ").push_bind(after);
    select.push(format!(" ORDER BY rowid LIMIT {}", VALUES_A_BATCH / table.columns.len()));
    let (mut last, mut room) = (None, BYTES_A_BATCH);
    for (row, bytes) in select.build_query_as::<(i64, i64)>().fetch_all(&home.pool).await? {
        room -= bytes;
        if room < 0 && last.is_some() {
            break;
        }
        last = Some(row);
    }
    Ok(last)
}

/// Fails unless the cluster has as many rows as the home had to give.
pub(super) async fn count(home: &Store, cluster: &Store, table: &Table) -> Result<u64, StoreError> {
    let sent: u64 = table.select("COUNT(*)").build_query_scalar().fetch_one(&home.pool).await?;
    let mut stored = QueryBuilder::new(format!("SELECT COUNT(*) FROM \"{}\"", table.name));
    let stored: u64 = stored.build_query_scalar().fetch_one(&cluster.pool).await?;
    if stored == sent { Ok(sent) } else { Err(table.differs()) }
}

/// A row that brings its own number does not advance its column's sequence.
pub(super) async fn advance_sequences(cluster: &Store, table: &Table) -> Result<(), StoreError> {
    for Column { name, .. } in table.columns.iter().filter(|column| column.kind == Kind::Integer) {
        let sequence = query_scalar("SELECT pg_get_serial_sequence(quote_ident($1), $2)");
        let sequence: Option<String> =
            sequence.bind(&table.name).bind(name).fetch_one(&cluster.pool).await?;
        if let Some(sequence) = sequence {
            let mut advance = QueryBuilder::new("SELECT setval(");
            advance.push_bind(sequence);
            advance.push(format!("::regclass, MAX(\"{name}\")) FROM \"{}\"", table.name));
            advance.build().execute(&cluster.pool).await?;
        }
    }
    Ok(())
}

impl Table {
    fn list(&self, separator: &str, around: impl Fn(String) -> String) -> String {
        let columns = self.columns.iter().map(|column| around(format!("\"{}\"", column.name)));
        columns.collect::<Vec<_>>().join(separator)
    }

    /// From the home's rows that move. It ends in a condition.
    fn select(&self, what: &str) -> QueryBuilder {
        let local = self.local.as_deref().unwrap_or("FALSE");
        QueryBuilder::new(format!("SELECT {what} FROM \"{}\" WHERE NOT ({local})", self.name))
    }

    fn values(&self, rows: Vec<Row>) -> Result<Vec<Vec<Value>>, StoreError> {
        let read = |row: Row| {
            let columns = self.columns.iter().enumerate();
            columns.map(|(place, column)| self.value(column, row.try_get(place)?)).collect()
        };
        rows.into_iter().map(read).collect()
    }

    fn value(&self, column: &Column, cell: Cell<'_>) -> Result<Value, StoreError> {
        Ok(match (cell, column.kind) {
            (Cell::Null, kind) => Value::Null(kind),
            (Cell::Integer(number), Kind::Integer) => number.into(),
            (Cell::Integer(number), Kind::Boolean) => (number != 0).into(),
            (Cell::Real(number), Kind::Real) => number.into(),
            (Cell::Text(text), Kind::Text) => text.into(),
            (Cell::Bytes(bytes), Kind::Bytes) => bytes.into(),
            _ => {
                let cause = format!("it is not of the type of `{}.{}`", self.name, column.name);
                return Err(StoreError::Unreadable { what: "a value", cause });
            }
        })
    }

    fn differs(&self) -> StoreError {
        StoreError::Invalid {
            cause: format!("the table `{}` did not arrive as it was sent", self.name),
            fix: "See that nothing else writes to the database, and that its encoding is UTF8."
                .to_owned(),
        }
    }
}
