//! Values that runs are given, encrypted. Only the runner reads them back.

use std::collections::BTreeMap;
use std::fmt;

use drover_protocol::UserId;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::{AuditEntry, check_variable_name, invalid, invalid_field, users};
use crate::columns::{now, read_json, read_time, to_json};
use crate::sql::{self, Connection, Row, Scope};
use crate::{Store, StoreError};

/// A shorter value occurs in ordinary text, where redacting it would garble it and give it away.
const MIN_HIDDEN_CHARS: usize = 8;
const MAX_VALUE_BYTES: usize = 32 << 10;
/// So that three scopes together fit in a process's environment.
const MAX_SCOPE_BYTES: i64 = 256 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretScope {
    User(UserId),
    Team,
    Environment(String),
    /// For that bot's own code, and never for the model's commands.
    Bot(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum SecretKind {
    /// In the environment, and visible to the model.
    Variable,
    /// In the environment, and redacted wherever it shows.
    Runtime,
    /// Only for `install`.
    Build,
    /// Never in the sandbox: the proxy adds it to requests for `url`.
    Brokered {
        url: String,
        /// For the bare value, in place of `Authorization: Bearer`.
        header: Option<String>,
    },
}

#[derive(Clone, PartialEq, Eq)]
pub struct SecretRecord {
    pub name: String,
    pub value: String,
    pub scope: SecretScope,
    pub kind: SecretKind,
}

/// All of a secret but its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretInfo {
    pub name: String,
    pub scope: SecretScope,
    pub kind: SecretKind,
    pub updated_at: Timestamp,
}

impl fmt::Debug for SecretRecord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SecretRecord").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub struct RunSecrets {
    pub own: Vec<SecretRecord>,
    /// Without any user's, since what `install` leaves serves everyone.
    pub shared: Vec<SecretRecord>,
}

impl Store {
    /// Replaces any of the same name and scope.
    pub async fn set_secret(
        &self,
        by: Option<UserId>,
        secret: SecretRecord,
    ) -> Result<SecretInfo, StoreError> {
        let SecretRecord { name, value, scope, kind } = secret.checked()?;
        let (column, kind_json, updated_at) = (scope.column(), to_json(&kind)?, now());
        let sealed = self.vault.seal(&label(&column, &name, &kind_json), &value)?;
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let target = scope.target(&mut transaction, &name).await?;
        sql::query(
            "INSERT INTO secrets VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (scope, name) DO UPDATE SET kind = $3, sealed = $4, updated_at = $5",
        )
        .bind(&column)
        .bind(&name)
        .bind(&kind_json)
        .bind(sealed)
        .bind(updated_at.as_microsecond())
        .execute(&mut *transaction)
        .await?;
        let total = "SELECT SUM(LENGTH(name) + LENGTH(sealed)) FROM secrets WHERE scope = $1";
        let total: i64 =
            sql::query_scalar(total).bind(&column).fetch_one(&mut *transaction).await?;
        if total > MAX_SCOPE_BYTES {
            return Err(invalid("the secrets of one scope may take 256 KiB", "Remove some first."));
        }
        let detail = kind.to_string();
        AuditEntry::new(by, "secret.set", &target).detail(&detail).write(&mut transaction).await?;
        transaction.commit().await?;
        Ok(SecretInfo { name, scope, kind, updated_at })
    }

    pub async fn remove_secret(
        &self,
        by: Option<UserId>,
        scope: &SecretScope,
        name: &str,
    ) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let target = scope.target(&mut transaction, name).await?;
        let query = sql::query("DELETE FROM secrets WHERE scope = $1 AND name = $2");
        let query = query.bind(scope.column()).bind(name);
        if query.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Err(StoreError::NoSuchSecret(target));
        }
        AuditEntry::new(by, "secret.remove", &target).write(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Those of the team, the environments and the bots, and of `user` or else of every user.
    pub async fn secrets(&self, user: Option<UserId>) -> Result<Vec<SecretInfo>, StoreError> {
        let rows = sql::query(
            "SELECT * FROM secrets WHERE $1 IS NULL OR scope = $1 OR scope NOT LIKE 'user:%'
             ORDER BY name, scope",
        );
        let rows = rows.bind(user.map(|user| SecretScope::User(user).column()));
        rows.fetch_all(&self.pool).await?.iter().map(read_info).collect()
    }

    /// One for each name: the user's, else the environment's, else the team's.
    pub async fn secrets_for(
        &self,
        user: UserId,
        environment: &str,
    ) -> Result<RunSecrets, StoreError> {
        let environment = SecretScope::Environment(environment.to_owned());
        let weakest_first = [SecretScope::Team, environment, SecretScope::User(user)];
        let mut query = sql::query("SELECT * FROM secrets WHERE scope IN ($1, $2, $3)");
        for scope in &weakest_first {
            query = query.bind(scope.column());
        }
        let rows = query.fetch_all(&self.pool).await?;
        let mut all =
            rows.iter().map(|row| self.open_secret(row)).collect::<Result<Vec<_>, _>>()?;
        all.sort_by_key(|secret| weakest_first.iter().position(|scope| *scope == secret.scope));
        let shared = all.iter().filter(|secret| secret.scope != SecretScope::User(user));
        Ok(RunSecrets { own: last_of_each_name(all.iter()), shared: last_of_each_name(shared) })
    }

    /// By name.
    pub async fn bot_secrets(&self, bot: &str) -> Result<BTreeMap<String, String>, StoreError> {
        let all = self.secrets_in(&SecretScope::Bot(bot.to_owned())).await?;
        Ok(all.into_iter().map(|secret| (secret.name, secret.value)).collect())
    }

    pub async fn secrets_in(&self, scope: &SecretScope) -> Result<Vec<SecretRecord>, StoreError> {
        let query = sql::query("SELECT * FROM secrets WHERE scope = $1").bind(scope.column());
        query.fetch_all(&self.pool).await?.iter().map(|row| self.open_secret(row)).collect()
    }

    /// Fails unless the key opens every secret.
    pub(crate) async fn check_secrets(&self) -> Result<(), StoreError> {
        let rows = sql::query("SELECT * FROM secrets").fetch_all(&self.pool).await?;
        rows.iter().try_for_each(|row| self.open_secret(row).map(drop))
    }

    fn open_secret(&self, row: &Row) -> Result<SecretRecord, StoreError> {
        let SecretInfo { name, scope, kind, .. } = read_info(row)?;
        let label = label(row.try_get("scope")?, &name, row.try_get("kind")?);
        Ok(SecretRecord {
            value: self.vault.open(&label, row.try_get("sealed")?)?,
            name,
            scope,
            kind,
        })
    }
}

fn last_of_each_name<'a>(all: impl Iterator<Item = &'a SecretRecord>) -> Vec<SecretRecord> {
    let by_name: BTreeMap<_, _> = all.map(|secret| (&secret.name, secret)).collect();
    by_name.into_values().cloned().collect()
}

impl SecretRecord {
    fn checked(mut self) -> Result<Self, StoreError> {
        check_variable_name(&self.name)?;
        let value = &self.value;
        if value.is_empty() || value.len() > MAX_VALUE_BYTES || value.contains('\0') {
            let cause = "the value is empty, larger than 32 KiB or not text";
            return Err(invalid_field("value", cause, "Encode a binary value in base64."));
        }
        if self.kind != SecretKind::Variable && value.trim().chars().count() < MIN_HIDDEN_CHARS {
            let cause =
                format!("a value of under {MIN_HIDDEN_CHARS} characters cannot be redacted");
            return Err(invalid_field(
                "value",
                cause,
                "If the model may see it, give it the kind `variable`.",
            ));
        }
        if self.kind == SecretKind::Build && matches!(self.scope, SecretScope::User(_)) {
            let cause = "a build secret cannot be one user's, since a build serves everyone";
            return Err(invalid_field("scope", cause, "Give it to the team or to an environment."));
        }
        let is_plain = matches!(self.kind, SecretKind::Variable | SecretKind::Runtime);
        if !is_plain && matches!(self.scope, SecretScope::Bot(_)) {
            let cause = "a bot's secret cannot be for a build, nor brokered";
            return Err(invalid_field("kind", cause, "Give it the kind `runtime` or `variable`."));
        }
        if let SecretKind::Brokered { url, header } = &mut self.kind {
            *url = broker_url(url)?;
            let is_token = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
            if header.as_ref().is_some_and(|name| name.is_empty() || !name.chars().all(is_token)) {
                let cause = "that is not a header's name";
                return Err(invalid_field("header", cause, "Write it like X-Api-Key."));
            }
            if !value.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
                let cause = "the value cannot be sent in a header";
                return Err(invalid_field("value", cause, "Use one line of printable ASCII."));
            }
        }
        Ok(self)
    }
}

impl SecretKind {
    /// Redacted, unless it is too short for that.
    pub fn for_value(value: &str) -> Self {
        if value.trim().chars().count() < MIN_HIDDEN_CHARS { Self::Variable } else { Self::Runtime }
    }
}

impl fmt::Display for SecretKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Variable => formatter.write_str("variable"),
            Self::Runtime => formatter.write_str("runtime"),
            Self::Build => formatter.write_str("build"),
            Self::Brokered { url, .. } => write!(formatter, "brokered to {url}"),
        }
    }
}

impl SecretScope {
    pub(super) fn column(&self) -> String {
        match self {
            Self::User(id) => format!("user:{}", id.0),
            Self::Team => "team".to_owned(),
            Self::Environment(name) => format!("environment:{name}"),
            Self::Bot(name) => format!("bot:{name}"),
        }
    }

    fn from_column(text: &str) -> Option<Self> {
        match text.split_once(':') {
            Some(("user", id)) => Some(Self::User(UserId(id.parse().ok()?))),
            Some(("environment", name)) => Some(Self::Environment(name.to_owned())),
            Some(("bot", name)) => Some(Self::Bot(name.to_owned())),
            _ => (text == "team").then_some(Self::Team),
        }
    }

    /// How the audit log names a secret. Fails for a user who is gone.
    async fn target(&self, connection: &mut Connection, name: &str) -> Result<String, StoreError> {
        let scope = match self {
            Self::User(id) => format!("user:{}", users::required(connection, *id).await?.name),
            other => other.column(),
        };
        Ok(format!("{scope}/{name}"))
    }
}

/// The kind is part of it, so that an edit to the database cannot redirect or unmask a value.
fn label(scope: &str, name: &str, kind: &str) -> String {
    format!("secret\0{scope}\0{name}\0{kind}")
}

fn broker_url(text: &str) -> Result<String, StoreError> {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let is_usable = |url: &Url| {
        (url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)))
            && url.username().is_empty()
            && [url.password(), url.query(), url.fragment()] == [None; 3]
    };
    let url = Url::parse(text.trim()).ok().filter(is_usable).ok_or_else(|| {
        let cause = "a brokered secret needs an https:// address with no login or query";
        invalid_field("url", cause, "Write it like https://api.example.com/v1.")
    })?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn read_info(row: &Row) -> Result<SecretInfo, StoreError> {
    let scope: &str = row.try_get("scope")?;
    let unreadable = || StoreError::Unreadable { what: "a secret's scope", cause: scope.into() };
    Ok(SecretInfo {
        name: row.try_get("name")?,
        scope: SecretScope::from_column(scope).ok_or_else(unreadable)?,
        kind: read_json(row, "kind", "a secret's kind")?,
        updated_at: read_time(row, "updated_at")?,
    })
}
