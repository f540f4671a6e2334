//! The record of who changed what.

use drover_protocol::UserId;
use jiff::Timestamp;

use super::random_hex;
use crate::columns::{now, read_time};
use crate::sql::{self, Connection, Row};
use crate::{Cursor, Store, StoreError};

#[derive(Clone, Copy, Debug, Default)]
pub struct AuditEntry<'a> {
    pub user: Option<UserId>,
    /// `thing.verb`, such as `key.revoke`.
    pub action: &'a str,
    pub target: &'a str,
    /// Never a secret's value.
    pub detail: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditRecord {
    pub id: String,
    pub at: Timestamp,
    /// With their name, even if they were removed since.
    pub user: Option<(UserId, String)>,
    pub action: String,
    pub target: String,
    pub detail: String,
}

#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    /// A name, which removed users may have had too.
    pub user: Option<String>,
    /// A whole action, or the part before its dot.
    pub action: Option<String>,
}

impl<'a> AuditEntry<'a> {
    pub fn new(user: Option<UserId>, action: &'a str, target: &'a str) -> Self {
        Self { user, action, target, detail: "" }
    }

    #[must_use]
    pub fn detail(self, detail: &'a str) -> Self {
        Self { detail, ..self }
    }

    pub(super) async fn write(self, connection: &mut Connection) -> Result<(), StoreError> {
        sql::query("INSERT INTO audit_log VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(now().as_microsecond())
            .bind(random_hex::<8>()?)
            .bind(self.user.map(|user| user.0))
            .bind(self.action)
            .bind(self.target)
            .bind(self.detail)
            .execute(connection)
            .await?;
        Ok(())
    }
}

impl Store {
    pub async fn audit(&self, entry: AuditEntry<'_>) -> Result<(), StoreError> {
        entry.write(&mut self.pool.connection()).await
    }

    /// Up to `limit` entries that are older than `before`, the newest first.
    pub async fn audit_log(
        &self,
        filter: &AuditFilter,
        before: Option<&Cursor>,
        limit: u32,
    ) -> Result<Vec<AuditRecord>, StoreError> {
        let (at, id) = Cursor::bounds(before);
        let rows = sql::query(
            "SELECT entry.*, users.name FROM audit_log AS entry
             LEFT JOIN users ON users.id = entry.user_id
             WHERE (entry.at, entry.id) < ($1, $2) AND ($3 IS NULL OR users.name = LOWER($3))
               AND ($4 IS NULL OR action = $4 OR SUBSTR(action, 1, LENGTH($4) + 1) = $4 || '.')
             ORDER BY entry.at DESC, entry.id DESC LIMIT $5",
        )
        .bind(at)
        .bind(id)
        .bind(&filter.user)
        .bind(&filter.action)
        .bind(limit);
        rows.fetch_all(&self.pool).await?.iter().map(read_entry).collect()
    }

    /// Deletes the entries that are older than `before`, and gives their number.
    pub async fn prune_audit(&self, before: Timestamp) -> Result<u64, StoreError> {
        let query = sql::query("DELETE FROM audit_log WHERE at < $1").bind(before.as_microsecond());
        Ok(query.execute(&self.pool).await?.rows_affected())
    }
}

fn read_entry(row: &Row) -> Result<AuditRecord, StoreError> {
    let user: Option<i64> = row.try_get("user_id")?;
    let name: Option<String> = row.try_get("name")?;
    Ok(AuditRecord {
        id: row.try_get("id")?,
        at: read_time(row, "at")?,
        user: user.map(|id| (UserId(id), name.unwrap_or_default())),
        action: row.try_get("action")?,
        target: row.try_get("target")?,
        detail: row.try_get("detail")?,
    })
}
