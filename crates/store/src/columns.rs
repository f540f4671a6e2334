//! Conversions between values and the columns that hold them.

use std::borrow::Cow;

use drover_protocol::{Spend, Usage};
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::StoreError;
use crate::sql::{self, Row};

/// Far above any real count, and low enough that sums of such counts still fit a column.
const MAX_COUNT: u64 = 1 << 40;
/// Two fit in one index.
const MAX_KEY_BYTES: usize = 1100;

pub(crate) fn count(value: u64) -> i64 {
    value.min(MAX_COUNT).cast_signed()
}

/// The present, as precisely as a column keeps it.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// For a key from outside that is only ever compared, since PostgreSQL's indexes take no more
/// than 2,700 bytes a row. A long one keeps its start and gets a digest, and is then short.
pub(crate) fn short(key: &str) -> Cow<'_, str> {
    if key.len() <= MAX_KEY_BYTES {
        return key.into();
    }
    let digest = hex(digest(&SHA256, key.as_bytes()).as_ref());
    format!("{}{digest}", &key[..key.floor_char_boundary(MAX_KEY_BYTES - digest.len())]).into()
}

pub(crate) fn to_json(value: &impl Serialize) -> Result<String, StoreError> {
    serde_json::to_string(value).map_err(|error| sqlx::Error::Encode(error.into()).into())
}

pub(crate) fn read_json<T: DeserializeOwned>(
    row: &Row,
    column: &str,
    what: &'static str,
) -> Result<T, StoreError> {
    serde_json::from_str(row.try_get::<Option<&str>, _>(column)?.unwrap_or("null"))
        .map_err(|error| StoreError::Unreadable { what, cause: error.to_string() })
}

pub(crate) fn read_time(row: &Row, column: &str) -> Result<Timestamp, StoreError> {
    Timestamp::from_microsecond(row.try_get(column)?)
        .map_err(|error| StoreError::Unreadable { what: "a time", cause: error.to_string() })
}

pub(crate) fn read_spend(row: &Row) -> Result<Spend, StoreError> {
    let usage = Usage {
        input_tokens: row.try_get("input_tokens")?,
        cache_read_tokens: row.try_get("cache_read_tokens")?,
        cache_write_tokens: row.try_get("cache_write_tokens")?,
        output_tokens: row.try_get("output_tokens")?,
        reasoning_tokens: row.try_get("reasoning_tokens")?,
    };
    let priced = row.try_get::<i64, _>("unpriced_calls")? == 0;
    Ok(Spend { usage, cost_usd: priced.then_some(row.try_get("cost_usd")?) })
}

/// `taken` if a unique key was in use already.
pub(crate) fn if_taken(error: sql::Error, taken: StoreError) -> StoreError {
    match &error {
        sql::Error::Failed(sqlx::Error::Database(cause)) if cause.is_unique_violation() => taken,
        _ => error.into(),
    }
}
