//! The accounts at other services that users have proved to be theirs.

use std::fmt;

use drover_protocol::UserId;
use jiff::SignedDuration;

use super::keys::hash;
use super::users::{self, read_user};
use super::{AuditEntry, UserRecord, invalid, random_hex};
use crate::columns::now;
use crate::sql::{self, Connection, Row, Scope};
use crate::{Store, StoreError};

const CODE_LIFE: SignedDuration = SignedDuration::from_mins(15);
/// So that nobody can be flooded with codes.
const CODE_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, PartialEq, Eq)]
pub struct LinkedAccount {
    pub service: String,
    /// As the service's deliveries name it.
    pub id: String,
    pub name: String,
    /// Absent where a code was the proof.
    pub token: Option<String>,
}

impl fmt::Debug for LinkedAccount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LinkedAccount({} on {})", self.id, self.service)
    }
}

impl Store {
    /// The caller has seen the proof. It takes the place of the user's other account there.
    pub async fn link_account(
        &self,
        user: UserId,
        account: &LinkedAccount,
    ) -> Result<(), StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        self.link(&mut transaction, user, account).await?;
        Ok(transaction.commit().await?)
    }

    /// Gives the code that must be sent to that account, and to nobody else.
    pub async fn claim_account(
        &self,
        user: UserId,
        service: &str,
        id: &str,
    ) -> Result<String, StoreError> {
        let (code, at) = (random_hex::<6>()?, now());
        let claimed = sql::query(
            "INSERT INTO account_claims VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (user_id, service) DO UPDATE
             SET account_id = $3, code_hash = $4, created_at = $5
             WHERE account_claims.created_at < $6",
        )
        .bind(user.0)
        .bind(service)
        .bind(id)
        .bind(hash(&code))
        .bind(at.as_microsecond())
        .bind((at - CODE_INTERVAL).as_microsecond());
        if claimed.execute(&self.pool).await?.rows_affected() == 0 {
            return Err(invalid("a code has just been asked for", "Try again in half a minute."));
        }
        Ok(code)
    }

    /// Links the account to which `code` was sent.
    pub async fn confirm_account(
        &self,
        user: UserId,
        service: &str,
        code: &str,
    ) -> Result<LinkedAccount, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let id: Option<String> = sql::query_scalar(
            "DELETE FROM account_claims
             WHERE user_id = $1 AND service = $2 AND code_hash = $3 AND created_at > $4
             RETURNING account_id",
        )
        .bind(user.0)
        .bind(service)
        .bind(hash(&code.trim().to_ascii_lowercase()))
        .bind((now() - CODE_LIFE).as_microsecond())
        .fetch_optional(&mut *transaction)
        .await?;
        let fix = "Copy it again, or ask for a new one: a code lasts 15 minutes.";
        let id = id.ok_or_else(|| invalid("that is not the code that was sent", fix))?;
        let account = LinkedAccount { service: service.into(), name: id.clone(), id, token: None };
        self.link(&mut transaction, user, &account).await?;
        transaction.commit().await?;
        Ok(account)
    }

    /// False if there was no link.
    pub async fn unlink_account(&self, user: UserId, service: &str) -> Result<bool, StoreError> {
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let name = users::required(&mut transaction, user).await?.name;
        let query = sql::query("DELETE FROM accounts WHERE user_id = $1 AND service = $2");
        if query.bind(user.0).bind(service).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let entry = AuditEntry::new(Some(user), "account.unlink", &name).detail(service);
        entry.write(&mut transaction).await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// By service.
    pub async fn accounts(&self, user: UserId) -> Result<Vec<LinkedAccount>, StoreError> {
        let query = sql::query("SELECT * FROM accounts WHERE user_id = $1 ORDER BY service");
        let rows = query.bind(user.0).fetch_all(&self.pool).await?;
        rows.iter().map(|row| self.read_account(user, row)).collect()
    }

    pub async fn account(
        &self,
        user: UserId,
        service: &str,
    ) -> Result<Option<LinkedAccount>, StoreError> {
        Ok(self.accounts(user).await?.into_iter().find(|account| account.service == service))
    }

    pub async fn user_of_account(
        &self,
        service: &str,
        id: &str,
    ) -> Result<Option<UserRecord>, StoreError> {
        let query = sql::query(
            "SELECT users.* FROM accounts JOIN users ON users.id = accounts.user_id
             WHERE service = $1 AND account_id = $2",
        );
        let row = query.bind(service).bind(id).fetch_optional(&self.pool).await?;
        row.as_ref().map(read_user).transpose()
    }

    async fn link(
        &self,
        connection: &mut Connection,
        user: UserId,
        LinkedAccount { service, id, name, token }: &LinkedAccount,
    ) -> Result<(), StoreError> {
        let user_name = users::required(connection, user).await?.name;
        let sealed = token.as_ref().map(|token| self.vault.seal(&label(user, service), token));
        // An account is one user's: whoever proved it last.
        let others =
            "DELETE FROM accounts WHERE service = $1 AND (user_id = $2 OR account_id = $3)";
        sql::query(others).bind(service).bind(user.0).bind(id).execute(&mut *connection).await?;
        sql::query("INSERT INTO accounts VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(user.0)
            .bind(service)
            .bind(id)
            .bind(name)
            .bind(sealed.transpose()?)
            .bind(now().as_microsecond())
            .execute(&mut *connection)
            .await?;
        let detail = format!("{name} on {service}");
        let entry = AuditEntry::new(Some(user), "account.link", &user_name).detail(&detail);
        entry.write(connection).await
    }

    fn read_account(&self, user: UserId, row: &Row) -> Result<LinkedAccount, StoreError> {
        let service: String = row.try_get("service")?;
        let sealed: Option<&str> = row.try_get("sealed")?;
        let token = sealed.map(|it| self.vault.open(&label(user, &service), it)).transpose()?;
        Ok(LinkedAccount {
            id: row.try_get("account_id")?,
            name: row.try_get("name")?,
            service,
            token,
        })
    }
}

fn label(user: UserId, service: &str) -> String {
    format!("account of {} on {service}", user.0)
}
