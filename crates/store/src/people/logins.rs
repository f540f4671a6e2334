//! Users' logins to MCP servers, which are stored encrypted.

use drover_protocol::UserId;

use crate::sql::{self, Scope};
use crate::{Store, StoreError};

impl Store {
    pub async fn login_names(&self, user: UserId) -> Result<Vec<String>, StoreError> {
        let query = sql::query_scalar("SELECT name FROM mcp_logins WHERE user_id = $1");
        Ok(query.bind(user.0).fetch_all(&self.pool).await?)
    }

    pub async fn login(&self, user: UserId, name: &str) -> Result<Option<String>, StoreError> {
        let query =
            sql::query_scalar("SELECT sealed FROM mcp_logins WHERE user_id = $1 AND name = $2");
        let sealed: Option<String> =
            query.bind(user.0).bind(name).fetch_optional(&self.pool).await?;
        sealed.map(|sealed| self.vault.open(&label(user, name), &sealed)).transpose()
    }

    /// Synced, as a refresh token may work only once. A user who has been removed gets none.
    pub async fn save_login(&self, user: UserId, name: &str, text: &str) -> Result<(), StoreError> {
        let sealed = self.vault.seal(&label(user, name), &text)?;
        let mut transaction = self.write_synced_in(&[Scope::People]).await?;
        let query = sql::query(
            "INSERT INTO mcp_logins SELECT id, $2, $3 FROM users WHERE id = $1 AND removed_at IS NULL
             ON CONFLICT (user_id, name) DO UPDATE SET sealed = $3",
        );
        query.bind(user.0).bind(name).bind(&sealed).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Whether there was one.
    pub async fn remove_login(&self, user: UserId, name: &str) -> Result<bool, StoreError> {
        let query = sql::query("DELETE FROM mcp_logins WHERE user_id = $1 AND name = $2");
        Ok(query.bind(user.0).bind(name).execute(&self.pool).await?.rows_affected() > 0)
    }
}

fn label(user: UserId, name: &str) -> String {
    format!("login {name} of {}", user.0)
}
