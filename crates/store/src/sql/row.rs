//! One row of a result.

use sqlx::sqlite::SqliteRow;
use sqlx::{ColumnIndex, Row as _};

use super::value::FromCell;
use super::{Cell, Error, Result};

pub(crate) enum Row {
    Sqlite(SqliteRow),
    #[cfg(feature = "cluster")]
    Postgres(super::postgres::Row),
}

/// A column's name, or its place from 0.
pub(crate) trait Column {
    fn place(self, row: &Row) -> Result<usize>;
}

pub(crate) trait FromRow: Sized {
    fn from_row(row: Row) -> Result<Self>;
}

impl Row {
    pub(crate) fn try_get<'r, T: FromCell<'r>, C: Column>(&'r self, column: C) -> Result<T> {
        let place = column.place(self)?;
        T::from_cell(self.cell(place)?).ok_or_else(|| misfit(place, std::any::type_name::<T>()))
    }

    fn cell(&self, place: usize) -> Result<Cell<'_>> {
        Ok(match self {
            Self::Sqlite(row) => super::sqlite::cell(row.try_get_raw(place)?)?,
            #[cfg(feature = "cluster")]
            Self::Postgres(row) => row.cell(place)?,
        })
    }
}

fn misfit(place: usize, wanted: &str) -> Error {
    let source = format!("it does not hold a {wanted}").into();
    sqlx::Error::ColumnDecode { index: place.to_string(), source }.into()
}

impl Column for usize {
    fn place(self, _: &Row) -> Result<usize> {
        Ok(self)
    }
}

impl Column for &str {
    fn place(self, row: &Row) -> Result<usize> {
        Ok(match row {
            Row::Sqlite(row) => ColumnIndex::index(&self, row)?,
            #[cfg(feature = "cluster")]
            Row::Postgres(row) => row.place(self)?,
        })
    }
}

macro_rules! tuples {
    ($(($($type:ident $place:literal)+))+) => {$(
        impl<$($type: for<'r> FromCell<'r>),+> FromRow for ($($type,)+) {
            fn from_row(row: Row) -> Result<Self> {
                Ok(($(row.try_get::<$type, usize>($place)?,)+))
            }
        }
    )+};
}

tuples! {
    (A 0 B 1)
    (A 0 B 1 C 2)
    (A 0 B 1 C 2 D 3)
    (A 0 B 1 C 2 D 3 E 4)
    (A 0 B 1 C 2 D 3 E 4 F 5)
    (A 0 B 1 C 2 D 3 E 4 F 5 G 6)
}
