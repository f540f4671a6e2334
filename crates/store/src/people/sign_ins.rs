//! Browsers that are signed in. As with keys, only a token's SHA-256 is stored.

use jiff::Timestamp;

use super::keys::hash;
use super::users::{self, read_user};
use super::{AuditEntry, NewUser, Principal, Role, UserRecord, random_hex, read_optional_time};
use crate::columns::{now, read_time};
use crate::sql::{self, Connection, Scope};
use crate::{Store, StoreError};

/// What stands for a key's name when no key was used.
const SINGLE_SIGN_ON: &str = "single sign-on";
const MAX_NAME_STEM: usize = 48;

impl Store {
    /// A token that stands for this key until `expires_at`, unless the key ends sooner.
    pub async fn sign_in_with_key(
        &self,
        holder: &Principal,
        expires_at: Timestamp,
    ) -> Result<String, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let token =
            insert(&mut transaction, &holder.user, Some(&holder.key_id), expires_at).await?;
        transaction.commit().await?;
        Ok(token)
    }

    /// A token for the person with this address, for which an identity provider has vouched. With
    /// `joins_as`, one who has never been a user becomes one. `None` if they may not enter.
    pub async fn sign_in_with_email(
        &self,
        email: &str,
        joins_as: Option<Role>,
        expires_at: Timestamp,
    ) -> Result<Option<String>, StoreError> {
        let email = email.to_lowercase();
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let latest = "SELECT * FROM users WHERE email = $1 ORDER BY removed_at IS NOT NULL LIMIT 1";
        let row = sql::query(latest).bind(&email).fetch_optional(&mut *transaction).await?;
        let user = match (row, joins_as) {
            (Some(row), _) if read_optional_time(&row, "removed_at")?.is_none() => read_user(&row)?,
            (None, Some(role)) => {
                let name = free_name(&mut transaction, &email).await?;
                let new = NewUser { name, email: Some(email), role };
                users::insert(&mut transaction, None, new).await?
            }
            _ => return Ok(None),
        };
        if user.role == Role::Service {
            return Ok(None);
        }
        let token = insert(&mut transaction, &user, None, expires_at).await?;
        transaction.commit().await?;
        Ok(Some(token))
    }

    /// `None` once the sign-in, its key or its user has ended.
    pub async fn signed_in(&self, token: &str) -> Result<Option<Principal>, StoreError> {
        let row = sql::query(
            "SELECT users.*, own.key_id, own.created_at AS signed_in_at, used.name AS key_name,
                    used.issuer, used.expires_at AS key_expires_at
             FROM sign_ins AS own JOIN users ON users.id = own.user_id
             LEFT JOIN api_keys AS used ON used.id = own.key_id AND used.revoked_at IS NULL
               AND (used.expires_at IS NULL OR used.expires_at > $2)
             WHERE own.hash = $1 AND own.expires_at > $2 AND users.removed_at IS NULL
               AND (own.key_id IS NULL OR used.id IS NOT NULL)",
        )
        .bind(hash(token))
        .bind(now().as_microsecond())
        .fetch_optional(&self.pool)
        .await?;
        let Some(row) = row else { return Ok(None) };
        let user = read_user(&row)?;
        let key_id: Option<String> = row.try_get("key_id")?;
        let key_name: Option<String> = row.try_get("key_name")?;
        Ok(Some(Principal {
            key_id: key_id.unwrap_or_else(|| format!("user-{}", user.id.0)),
            key_name: key_name.unwrap_or_else(|| SINGLE_SIGN_ON.to_owned()),
            key_created_at: read_time(&row, "signed_in_at")?,
            key_expires_at: read_optional_time(&row, "key_expires_at")?,
            is_sub_token: row.try_get::<Option<&str>, _>("issuer")?.is_some(),
            user,
        }))
    }

    pub async fn sign_out(&self, token: &str) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let query = sql::query("DELETE FROM sign_ins WHERE hash = $1").bind(hash(token));
        query.execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }
}

async fn insert(
    connection: &mut Connection,
    user: &UserRecord,
    key_id: Option<&str>,
    expires_at: Timestamp,
) -> Result<String, StoreError> {
    let expired = sql::query("DELETE FROM sign_ins WHERE expires_at <= $1");
    expired.bind(now().as_microsecond()).execute(&mut *connection).await?;
    let token = random_hex::<32>()?;
    sql::query("INSERT INTO sign_ins VALUES ($1, $2, $3, $4, $5)")
        .bind(hash(&token))
        .bind(user.id.0)
        .bind(key_id)
        .bind(now().as_microsecond())
        .bind(expires_at.as_microsecond())
        .execute(&mut *connection)
        .await?;
    let entry = AuditEntry::new(Some(user.id), "user.sign_in", &user.name);
    entry.detail(key_id.unwrap_or(SINGLE_SIGN_ON)).write(connection).await?;
    Ok(token)
}

/// `ada` for `ada@example.com`, or `ada-2` if somebody has or had that name.
async fn free_name(connection: &mut Connection, email: &str) -> Result<String, StoreError> {
    let own = email.split('@').next().unwrap_or_default().chars();
    let plain = own.filter(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c));
    let stem: String = plain.skip_while(char::is_ascii_punctuation).take(MAX_NAME_STEM).collect();
    let stem = if stem.is_empty() { "user".to_owned() } else { stem };
    let (mut name, mut number) = (stem.clone(), 1);
    loop {
        let taken = sql::query("SELECT 1 FROM users WHERE name = $1").bind(&name);
        if taken.fetch_optional(&mut *connection).await?.is_none() {
            return Ok(name);
        }
        number += 1;
        name = format!("{stem}-{number}");
    }
}
