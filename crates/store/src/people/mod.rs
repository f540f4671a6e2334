//! Who may use a server, and for what. Each change is audited in its own transaction.
//!
//! `by` is the user who asked for a change; `None` is someone on the server's own machine.

mod accounts;
mod audit;
mod bots;
mod grants;
mod keys;
mod logins;
mod pattern;
mod secrets;
mod sign_ins;
mod spending;
mod users;
mod variables;

pub use accounts::LinkedAccount;
pub use audit::{AuditEntry, AuditFilter, AuditRecord};
pub(crate) use bots::FolderCache;
pub use bots::{BotRecord, BotRevision, Definition, FolderSource, NewBot};
pub use keys::{KeyRecord, NewKey, Principal};
pub use secrets::{RunSecrets, SecretInfo, SecretKind, SecretRecord, SecretScope};
pub(crate) use spending::count_usage;
pub use spending::{UsageFilter, UsageRow};
pub use users::{NewUser, Role, UserChange, UserRecord};
pub use variables::check_variable_name;

use jiff::Timestamp;

use crate::StoreError;
use crate::columns::{hex, read_time};
use crate::sql::Row;

fn invalid(cause: impl Into<String>, fix: impl Into<String>) -> StoreError {
    StoreError::Invalid { cause: cause.into(), fix: fix.into() }
}

fn invalid_field(field: &'static str, cause: impl Into<String>, fix: &'static str) -> StoreError {
    StoreError::InvalidField { field, cause: cause.into(), fix }
}

pub(crate) fn random_hex<const BYTES: usize>() -> Result<String, StoreError> {
    Ok(hex(&crate::vault::random::<BYTES>().map_err(sqlx::Error::Io)?))
}

fn read_optional_time(row: &Row, column: &str) -> Result<Option<Timestamp>, StoreError> {
    row.try_get::<Option<i64>, _>(column)?.map(|_| read_time(row, column)).transpose()
}
