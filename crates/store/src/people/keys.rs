//! API keys. Only a key's SHA-256 is stored: it is 256 random bits, so a slow hash adds nothing.

use drover_protocol::UserId;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};

use super::users::{self, TEAM, read_user};
use super::{AuditEntry, NewUser, Role, UserRecord, hex, invalid, random_hex, read_optional_time};
use crate::columns::{now, read_time};
use crate::sql::{self, Connection, Row, Scope};
use crate::{Store, StoreError};

const MAX_NAME_CHARS: usize = 100;
const MAX_KEYS_A_USER: i64 = 100;

/// Who is asking, and with which key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    pub user: UserRecord,
    pub key_id: String,
    pub key_name: String,
    pub key_created_at: Timestamp,
    pub key_expires_at: Option<Timestamp>,
    /// Whether somebody else asked for the key, to work in this user's name for a while.
    pub is_sub_token: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyRecord {
    pub id: String,
    pub user: UserId,
    pub user_name: String,
    pub name: String,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct NewKey {
    pub user: UserId,
    pub name: String,
    pub expires_at: Option<Timestamp>,
}

impl Principal {
    /// A sub-token never is, or whoever may ask for one would be an admin.
    pub fn is_admin(&self) -> bool {
        self.user.role == Role::Admin && !self.is_sub_token
    }

    pub fn may_see(&self, owner: UserId) -> bool {
        self.user.id == owner || self.is_admin()
    }
}

impl Store {
    /// `None` for a key that is unknown, revoked or expired.
    pub async fn authenticate(&self, key: &str) -> Result<Option<Principal>, StoreError> {
        let row = sql::query(
            "SELECT users.*, own.id AS key_id, own.name AS key_name, own.issuer, own.expires_at,
                    own.created_at AS key_created_at
             FROM api_keys AS own JOIN users ON users.id = own.user_id
             WHERE own.hash = $1 AND own.revoked_at IS NULL
               AND (own.expires_at IS NULL OR own.expires_at > $2)",
        )
        .bind(hash(key))
        .bind(now().as_microsecond())
        .fetch_optional(&self.pool)
        .await?;
        let Some(row) = row else { return Ok(None) };
        Ok(Some(Principal {
            user: read_user(&row)?,
            key_id: row.try_get("key_id")?,
            key_name: row.try_get("key_name")?,
            key_created_at: read_time(&row, "key_created_at")?,
            key_expires_at: read_optional_time(&row, "expires_at")?,
            is_sub_token: row.try_get::<Option<&str>, _>("issuer")?.is_some(),
        }))
    }

    /// On a first start, makes the admin, the team's service account and the admin's key, which is
    /// `given` if there is one. Returns the key only if it made it up.
    pub async fn first_key(&self, given: Option<&str>) -> Result<Option<String>, StoreError> {
        let given = given.map(str::trim).filter(|key| !key.is_empty());
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let any = sql::query("SELECT 1 FROM users LIMIT 1");
        if any.fetch_optional(&mut *transaction).await?.is_some() {
            return Ok(None);
        }
        if given.is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            let fix = "Use printable ASCII with no spaces, or unset it to have a key made.";
            return Err(invalid("DROVER_ADMIN_KEY cannot be sent in a header", fix));
        }
        let account = |name: &str, role| NewUser { name: name.into(), email: None, role };
        let admin = users::insert(&mut transaction, None, account("admin", Role::Admin)).await?;
        users::insert(&mut transaction, None, account(TEAM, Role::Service)).await?;
        let key = given.map_or_else(generate, |key| Ok(key.to_owned()))?;
        let new = NewKey { user: admin.id, name: "first key".into(), expires_at: None };
        insert(&mut transaction, None, new, &key, None).await?;
        transaction.commit().await?;
        Ok(given.is_none().then_some(key))
    }

    /// Gives the key itself too, which cannot be had again.
    pub async fn create_key(
        &self,
        by: Option<UserId>,
        new: NewKey,
    ) -> Result<(KeyRecord, String), StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let live: i64 = sql::query_scalar(
            "SELECT COUNT(*) FROM api_keys WHERE user_id = $1 AND issuer IS NULL
               AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > $2)",
        )
        .bind(new.user.0)
        .bind(now().as_microsecond())
        .fetch_one(&mut *transaction)
        .await?;
        // Someone on the server's machine may have lost all of those.
        if live >= MAX_KEYS_A_USER && by.is_some() {
            let cause = format!("a user can have {MAX_KEYS_A_USER} keys");
            return Err(invalid(cause, "Revoke one first."));
        }
        let key = generate()?;
        let record = insert(&mut transaction, by, new, &key, None).await?;
        transaction.commit().await?;
        Ok((record, key))
    }

    /// A key of `user`'s that ends at `expires_at`, or with its issuer's key if that is sooner.
    pub async fn sub_token(
        &self,
        user: UserId,
        issuer: &Principal,
        expires_at: Timestamp,
    ) -> Result<String, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let live = "SELECT 1 FROM api_keys WHERE id = $1 AND revoked_at IS NULL AND issuer IS NULL";
        let live = sql::query(live).bind(&issuer.key_id).fetch_optional(&mut *transaction).await?;
        live.ok_or_else(|| invalid("this key cannot issue sub-tokens", "Use an ordinary key."))?;
        sql::query(
            "DELETE FROM api_keys WHERE user_id = $1 AND issuer IS NOT NULL AND expires_at < $2",
        )
        .bind(user.0)
        .bind(now().as_microsecond())
        .execute(&mut *transaction)
        .await?;
        let expires_at = Some(issuer.key_expires_at.map_or(expires_at, |end| end.min(expires_at)));
        let new = NewKey { user, name: format!("sub-token from {}", issuer.user.name), expires_at };
        let key = generate()?;
        insert(&mut transaction, Some(issuer.user.id), new, &key, Some(&issuer.key_id)).await?;
        transaction.commit().await?;
        Ok(key)
    }

    /// The newest first, without sub-tokens and removed users' keys. With no user, everyone's.
    pub async fn keys(&self, user: Option<UserId>) -> Result<Vec<KeyRecord>, StoreError> {
        let rows = sql::query(
            "SELECT api_keys.*, users.name AS user_name
             FROM api_keys JOIN users ON users.id = api_keys.user_id
             WHERE ($1 IS NULL OR user_id = $1) AND issuer IS NULL AND removed_at IS NULL
             ORDER BY api_keys.created_at DESC",
        );
        let rows = rows.bind(user.map(|user| user.0)).fetch_all(&self.pool).await?;
        rows.iter().map(read_key).collect()
    }

    /// Its sub-tokens go with it. With an `owner`, anybody else's key is not found.
    pub async fn revoke_key(
        &self,
        by: Option<UserId>,
        id: &str,
        owner: Option<UserId>,
    ) -> Result<KeyRecord, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let access = AdminAccess::before(&mut transaction).await?;
        let mut key = by_id(&mut transaction, id).await?;
        if owner.is_some_and(|owner| owner != key.user) {
            return Err(StoreError::NoSuchKey(id.to_owned()));
        }
        if key.revoked_at.is_some() {
            return Ok(key);
        }
        let at = *key.revoked_at.insert(now());
        sql::query(
            "UPDATE api_keys SET revoked_at = $2 WHERE (id = $1 OR issuer = $1) AND revoked_at IS NULL",
        )
        .bind(id)
        .bind(at.as_microsecond())
        .execute(&mut *transaction)
        .await?;
        access.require_kept(&mut transaction).await?;
        AuditEntry::new(by, "key.revoke", id)
            .detail(&describe(&key))
            .write(&mut transaction)
            .await?;
        transaction.commit().await?;
        Ok(key)
    }
}

/// Keeps a change from taking away the last admin key that does not expire.
pub(super) struct AdminAccess(bool);

impl AdminAccess {
    pub(super) async fn before(connection: &mut Connection) -> Result<Self, StoreError> {
        let lasting = sql::query(
            "SELECT 1 FROM users JOIN api_keys ON api_keys.user_id = users.id
             WHERE role = 'admin' AND revoked_at IS NULL AND expires_at IS NULL LIMIT 1",
        );
        Ok(Self(lasting.fetch_optional(connection).await?.is_some()))
    }

    pub(super) async fn require_kept(self, connection: &mut Connection) -> Result<(), StoreError> {
        let is_lost = self.0 && !Self::before(connection).await?.0;
        if is_lost { Err(StoreError::LastAdmin) } else { Ok(()) }
    }
}

async fn insert(
    connection: &mut Connection,
    by: Option<UserId>,
    NewKey { user, name, expires_at }: NewKey,
    key: &str,
    issuer: Option<&str>,
) -> Result<KeyRecord, StoreError> {
    let name = name.trim();
    if name.is_empty() || name.chars().count() > MAX_NAME_CHARS || name.contains(char::is_control) {
        let fix =
            format!("Say where it is used, in one line of up to {MAX_NAME_CHARS} characters.");
        return Err(invalid("that is not a name for a key", fix));
    }
    users::required(connection, user).await?;
    let id = format!("key-{}", random_hex::<6>()?);
    sql::query("INSERT INTO api_keys VALUES ($1, $2, $3, $4, $5, $6, $7, NULL)")
        .bind(&id)
        .bind(hash(key))
        .bind(user.0)
        .bind(name)
        .bind(issuer)
        .bind(now().as_microsecond())
        .bind(expires_at.map(Timestamp::as_microsecond))
        .execute(&mut *connection)
        .await?;
    let record = by_id(connection, &id).await?;
    let action = if issuer.is_some() { "key.delegate" } else { "key.create" };
    AuditEntry::new(by, action, &id).detail(&describe(&record)).write(connection).await?;
    Ok(record)
}

async fn by_id(connection: &mut Connection, id: &str) -> Result<KeyRecord, StoreError> {
    let query = sql::query(
        "SELECT api_keys.*, users.name AS user_name
         FROM api_keys JOIN users ON users.id = api_keys.user_id WHERE api_keys.id = $1",
    );
    let row = query.bind(id).fetch_optional(connection).await?;
    // What was taken for an id may be a key, which no message should repeat.
    let shown = if id.starts_with("key-") { id } else { "..." };
    read_key(&row.ok_or_else(|| StoreError::NoSuchKey(shown.to_owned()))?)
}

fn read_key(row: &Row) -> Result<KeyRecord, StoreError> {
    Ok(KeyRecord {
        id: row.try_get("id")?,
        user: UserId(row.try_get("user_id")?),
        user_name: row.try_get("user_name")?,
        name: row.try_get("name")?,
        created_at: read_time(row, "created_at")?,
        expires_at: read_optional_time(row, "expires_at")?,
        revoked_at: read_optional_time(row, "revoked_at")?,
    })
}

fn describe(key: &KeyRecord) -> String {
    format!("{}: {}", key.user_name, key.name)
}

/// The prefix lets a secret scanner find one.
fn generate() -> Result<String, StoreError> {
    Ok(format!("drover_{}", random_hex::<32>()?))
}

pub(super) fn hash(key: &str) -> String {
    hex(digest(&SHA256, key.as_bytes()).as_ref())
}
