//! What goes into a statement, and what comes out of a row.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// PostgreSQL fixes a parameter's type when it first sees the statement.
    Null(Kind),
    Integer(i64),
    Real(f64),
    Boolean(bool),
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer,
    Real,
    Boolean,
    Text,
    Bytes,
}

/// A boolean is an integer, as SQLite has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cell<'r> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'r str),
    Bytes(&'r [u8]),
}

pub(crate) trait Typed {
    const KIND: Kind;
}

pub(crate) trait FromCell<'r>: Sized {
    fn from_cell(cell: Cell<'r>) -> Option<Self>;
}

macro_rules! bindable {
    ($kind:ident: $($type:ty => $convert:expr),+) => {$(
        impl Typed for $type {
            const KIND: Kind = Kind::$kind;
        }

        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$kind($convert(value))
            }
        }
    )+};
}

bindable!(Integer: i64 => i64::from, u32 => i64::from, i32 => i64::from);
bindable!(Real: f64 => f64::from);
bindable!(Boolean: bool => bool::from);
bindable!(Text: String => String::from, &String => String::from, &str => String::from);
bindable!(Text: Cow<'_, str> => String::from);
bindable!(Bytes: Vec<u8> => Vec::from, &Vec<u8> => Vec::clone, &[u8] => Vec::from);

impl<T: Typed + Into<Self>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null(T::KIND), Into::into)
    }
}

impl From<&Option<String>> for Value {
    fn from(value: &Option<String>) -> Self {
        value.as_deref().into()
    }
}

macro_rules! readable {
    ($($type:ty: $pattern:pat => $value:expr;)+) => {$(
        impl<'r> FromCell<'r> for $type {
            fn from_cell(cell: Cell<'r>) -> Option<Self> {
                if let $pattern = cell { $value } else { None }
            }
        }
    )+};
}

readable! {
    i64: Cell::Integer(number) => Some(number);
    u64: Cell::Integer(number) => number.try_into().ok();
    u32: Cell::Integer(number) => number.try_into().ok();
    bool: Cell::Integer(number) => Some(number != 0);
    f64: Cell::Real(number) => Some(number);
    &'r str: Cell::Text(text) => Some(text);
    String: Cell::Text(text) => Some(text.to_owned());
    &'r [u8]: Cell::Bytes(bytes) => Some(bytes);
    Vec<u8>: Cell::Bytes(bytes) => Some(bytes.to_vec());
}

impl<'r> FromCell<'r> for Cell<'r> {
    fn from_cell(cell: Self) -> Option<Self> {
        Some(cell)
    }
}

impl<'r, T: FromCell<'r>> FromCell<'r> for Option<T> {
    fn from_cell(cell: Cell<'r>) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            _ => T::from_cell(cell).map(Some),
        }
    }
}
