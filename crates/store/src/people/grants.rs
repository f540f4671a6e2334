//! Which repositories each user may work on.

use drover_protocol::UserId;

use super::{AuditEntry, Role, UserRecord, invalid, pattern, users};
use crate::sql::{self, Scope};
use crate::{Store, StoreError};

impl Store {
    /// Gives the pattern in the form in which it is stored. Granting it again changes nothing.
    pub async fn grant(
        &self,
        by: Option<UserId>,
        user: UserId,
        written: &str,
    ) -> Result<String, StoreError> {
        let pattern = normal(written)?;
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let name = users::required(&mut transaction, user).await?.name;
        let query = sql::query("INSERT INTO grants VALUES ($1, $2) ON CONFLICT DO NOTHING");
        if query.bind(user.0).bind(&pattern).execute(&mut *transaction).await?.rows_affected() > 0 {
            AuditEntry::new(by, "grant.add", &name)
                .detail(&pattern)
                .write(&mut transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(pattern)
    }

    pub async fn remove_grant(
        &self,
        by: Option<UserId>,
        user: UserId,
        written: &str,
    ) -> Result<(), StoreError> {
        let pattern = normal(written)?;
        let mut transaction = self.write_in(&[Scope::People]).await?;
        let name = users::required(&mut transaction, user).await?.name;
        let query = sql::query("DELETE FROM grants WHERE user_id = $1 AND pattern = $2");
        if query.bind(user.0).bind(&pattern).execute(&mut *transaction).await?.rows_affected() == 0
        {
            return Err(StoreError::NoSuchGrant { user: name, pattern });
        }
        AuditEntry::new(by, "grant.remove", &name).detail(&pattern).write(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// The patterns that `user` was granted, in order. An admin needs none.
    pub async fn repositories(&self, user: &UserRecord) -> Result<Vec<String>, StoreError> {
        let query = sql::query_scalar("SELECT pattern FROM grants WHERE user_id = $1 ORDER BY 1");
        Ok(query.bind(user.id.0).fetch_all(&self.pool).await?)
    }

    /// No grant covers an address that could be read in two ways.
    pub async fn may_use_repository(
        &self,
        user: &UserRecord,
        url: &str,
    ) -> Result<bool, StoreError> {
        if user.role == Role::Admin {
            return Ok(true);
        }
        let Ok(url) = pattern::normal_url(url) else { return Ok(false) };
        Ok(self.repositories(user).await?.iter().any(|granted| pattern::covers(granted, &url)))
    }
}

fn normal(written: &str) -> Result<String, StoreError> {
    pattern::normal_pattern(written).map_err(|cause| {
        let fix = "Write it like https://github.com/acme/shop, or github.com/acme/* for many.";
        invalid(format!("the repository's address {cause}"), fix)
    })
}
