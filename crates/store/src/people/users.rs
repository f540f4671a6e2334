//! People and service accounts.

use drover_protocol::{AgentId, RunId, UserId};
use jiff::Timestamp;

use super::keys::AdminAccess;
use super::{AuditEntry, SecretScope, invalid, invalid_field};
use crate::columns::{if_taken, now, read_time};
use crate::sql::{self, Connection, Row, Scope};
use crate::{Store, StoreError};

/// The service account that every server has.
pub(super) const TEAM: &str = "team";
const MAX_NAME_BYTES: usize = 64;
const MAX_EMAIL_BYTES: usize = 254;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserRecord {
    pub id: UserId,
    /// Both are in lower case.
    pub name: String,
    pub email: Option<String>,
    pub role: Role,
    pub created_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Admin,
    Member,
    /// A program that acts for the team.
    Service,
}

#[derive(Clone, Debug)]
pub struct NewUser {
    pub name: String,
    pub email: Option<String>,
    pub role: Role,
}

/// What is absent stays as it is.
#[derive(Clone, Debug, Default)]
pub struct UserChange {
    /// Empty to remove it.
    pub email: Option<String>,
    pub role: Option<Role>,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Member => "member",
            Self::Service => "service",
        }
    }
}

impl Store {
    pub async fn add_user(
        &self,
        by: Option<UserId>,
        user: NewUser,
    ) -> Result<UserRecord, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let user = insert(&mut transaction, by, user).await?;
        transaction.commit().await?;
        Ok(user)
    }

    /// By name. Here and below, removed users are left out.
    pub async fn users(&self) -> Result<Vec<UserRecord>, StoreError> {
        let query = sql::query("SELECT * FROM users WHERE removed_at IS NULL ORDER BY name");
        query.fetch_all(&self.pool).await?.iter().map(read_user).collect()
    }

    pub async fn user(&self, id: UserId) -> Result<Option<UserRecord>, StoreError> {
        by_id(&mut self.pool.connection(), id).await
    }

    /// The service account as which the team's bots run.
    pub async fn team_account(&self) -> Result<UserRecord, StoreError> {
        team(&mut self.pool.connection()).await
    }

    pub async fn user_by_email(&self, email: &str) -> Result<Option<UserRecord>, StoreError> {
        let query = sql::query("SELECT * FROM users WHERE email = $1 AND removed_at IS NULL");
        let row = query.bind(email.trim().to_lowercase()).fetch_optional(&self.pool).await?;
        row.as_ref().map(read_user).transpose()
    }

    /// By name or by email address.
    pub async fn find_user(&self, name: &str) -> Result<UserRecord, StoreError> {
        let query = sql::query(
            "SELECT * FROM users WHERE (name = $1 OR email = $1) AND removed_at IS NULL",
        );
        let row = query.bind(name.trim().to_lowercase()).fetch_optional(&self.pool).await?;
        read_user(&row.ok_or_else(|| StoreError::NoSuchUser(name.to_owned()))?)
    }

    pub async fn change_user(
        &self,
        by: Option<UserId>,
        id: UserId,
        change: UserChange,
    ) -> Result<UserRecord, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let access = AdminAccess::before(&mut transaction).await?;
        let mut user = required(&mut transaction, id).await?;
        if let Some(role) = change.role.filter(|role| *role != user.role) {
            if role == Role::Service || user.role == Role::Service {
                let cause = "a person cannot become a service account, nor the reverse";
                return Err(invalid_field("role", cause, "Add another user."));
            }
            user.role = role;
        }
        if let Some(email) = &change.email {
            user.email = checked_email(email)?;
        }
        let taken = StoreError::UserExists(user.email.clone().unwrap_or_default());
        sql::query("UPDATE users SET email = $2, role = $3 WHERE id = $1")
            .bind(id.0)
            .bind(&user.email)
            .bind(user.role.as_str())
            .execute(&mut *transaction)
            .await
            .map_err(|error| if_taken(error, taken))?;
        access.require_kept(&mut transaction).await?;
        let detail = describe(&user);
        AuditEntry::new(by, "user.change", &user.name)
            .detail(&detail)
            .write(&mut transaction)
            .await?;
        transaction.commit().await?;
        Ok(user)
    }

    /// The runs of their agents that have not ended.
    pub async fn active_runs_of(&self, user: UserId) -> Result<Vec<(AgentId, RunId)>, StoreError> {
        let query = sql::query_as(
            "SELECT agents.id, runs.id FROM runs JOIN agents ON agents.id = runs.agent_id
             WHERE agents.owner = $1 AND runs.ended_at IS NULL",
        );
        let rows: Vec<(String, String)> = query.bind(user.0).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(agent, run)| (AgentId::new(agent), RunId::new(run))).collect())
    }

    /// Revokes their keys, disables their bots, and deletes their grants, secrets and linked
    /// accounts. Their agents stay.
    pub async fn remove_user(&self, by: Option<UserId>, id: UserId) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let access = AdminAccess::before(&mut transaction).await?;
        let user = required(&mut transaction, id).await?;
        if user.name == TEAM {
            let cause = "the team's service account cannot be removed";
            return Err(invalid(cause, "Revoke its keys instead."));
        }
        for statement in [
            "UPDATE users SET removed_at = $2 WHERE id = $1",
            "UPDATE api_keys SET revoked_at = $2 WHERE revoked_at IS NULL
               AND (user_id = $1 OR issuer IN (SELECT id FROM api_keys WHERE user_id = $1))",
        ] {
            let query = sql::query(statement).bind(id.0).bind(now().as_microsecond());
            query.execute(&mut *transaction).await?;
        }
        for statement in [
            "DELETE FROM grants WHERE user_id = $1",
            "DELETE FROM accounts WHERE user_id = $1",
            "DELETE FROM account_claims WHERE user_id = $1",
            "DELETE FROM mcp_logins WHERE user_id = $1",
        ] {
            sql::query(statement).bind(id.0).execute(&mut *transaction).await?;
        }
        super::bots::disable_bots_of(&mut transaction, by, id).await?;
        let secrets = sql::query("DELETE FROM secrets WHERE scope = $1");
        secrets.bind(SecretScope::User(id).column()).execute(&mut *transaction).await?;
        access.require_kept(&mut transaction).await?;
        AuditEntry::new(by, "user.remove", &user.name).write(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }
}

pub(super) async fn insert(
    connection: &mut Connection,
    by: Option<UserId>,
    NewUser { name, email, role }: NewUser,
) -> Result<UserRecord, StoreError> {
    let (name, email) = (checked_name(&name)?, checked_email(&email.unwrap_or_default())?);
    let either = email.as_ref().map_or(name.clone(), |email| format!("{name}` or `{email}"));
    let row = sql::query(
        "INSERT INTO users (id, name, email, role, created_at)
         SELECT COALESCE(MAX(id), 0) + 1, $1, $2, $3, $4 FROM users RETURNING *",
    )
    .bind(&name)
    .bind(email)
    .bind(role.as_str())
    .bind(now().as_microsecond())
    .fetch_one(&mut *connection)
    .await
    .map_err(|error| if_taken(error, StoreError::UserExists(either)))?;
    let user = read_user(&row)?;
    AuditEntry::new(by, "user.add", &name).detail(&describe(&user)).write(connection).await?;
    Ok(user)
}

pub(super) async fn required(
    connection: &mut Connection,
    id: UserId,
) -> Result<UserRecord, StoreError> {
    by_id(connection, id).await?.ok_or_else(|| StoreError::NoSuchUser(id.0.to_string()))
}

pub(super) async fn team(connection: &mut Connection) -> Result<UserRecord, StoreError> {
    let query = sql::query("SELECT * FROM users WHERE name = $1 AND removed_at IS NULL");
    let row = query.bind(TEAM).fetch_optional(connection).await?;
    read_user(&row.ok_or_else(|| StoreError::NoSuchUser(TEAM.to_owned()))?)
}

async fn by_id(connection: &mut Connection, id: UserId) -> Result<Option<UserRecord>, StoreError> {
    let query = sql::query("SELECT * FROM users WHERE id = $1 AND removed_at IS NULL").bind(id.0);
    query.fetch_optional(connection).await?.as_ref().map(read_user).transpose()
}

pub(super) fn read_user(row: &Row) -> Result<UserRecord, StoreError> {
    let written: &str = row.try_get("role")?;
    let roles = [Role::Admin, Role::Member, Role::Service];
    let role = roles.into_iter().find(|role| role.as_str() == written);
    Ok(UserRecord {
        id: UserId(row.try_get("id")?),
        name: row.try_get("name")?,
        email: row.try_get("email")?,
        role: role
            .ok_or_else(|| StoreError::Unreadable { what: "a role", cause: written.into() })?,
        created_at: read_time(row, "created_at")?,
    })
}

fn describe(user: &UserRecord) -> String {
    let role = user.role.as_str();
    user.email.as_ref().map_or(role.to_owned(), |email| format!("{role}, {email}"))
}

fn checked_name(name: &str) -> Result<String, StoreError> {
    let name = name.trim().to_ascii_lowercase();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && name.chars().all(is_plain) && name.len() <= MAX_NAME_BYTES {
        return Ok(name);
    }
    let fix = "Use up to 64 letters, digits, hyphens, dots and underscores, as in `ada`. An email \
               address is given separately.";
    Err(invalid("that is not a user name", fix))
}

fn checked_email(email: &str) -> Result<Option<String>, StoreError> {
    let email = email.trim().to_lowercase();
    let is_odd = |c: char| c.is_whitespace() || c.is_control() || "<>,@".contains(c);
    let is_part = |part: &str| !part.is_empty() && !part.contains(is_odd);
    match email.split_once('@') {
        _ if email.is_empty() => Ok(None),
        Some((own, host)) if is_part(own) && is_part(host) && email.len() <= MAX_EMAIL_BYTES => {
            Ok(Some(email))
        }
        _ => Err(invalid_field(
            "email",
            "that is not an email address",
            "Write it like ada@example.com.",
        )),
    }
}
