//! Notes of how far a source of deliveries has got.

use std::collections::BTreeMap;

use crate::sql;
use crate::{Store, StoreError};

impl Store {
    pub async fn bookmark(&self, service: &str, name: &str) -> Result<Option<String>, StoreError> {
        let query =
            sql::query_scalar("SELECT value FROM bookmarks WHERE service = $1 AND name = $2");
        Ok(query.bind(service).bind(name).fetch_optional(&self.pool).await?)
    }

    pub async fn bookmarks(&self, service: &str) -> Result<BTreeMap<String, String>, StoreError> {
        let query = sql::query_as("SELECT name, value FROM bookmarks WHERE service = $1");
        Ok(query.bind(service).fetch_all(&self.pool).await?.into_iter().collect())
    }

    /// With no value, it is removed.
    pub async fn set_bookmark(
        &self,
        service: &str,
        name: &str,
        value: Option<&str>,
    ) -> Result<(), StoreError> {
        let query = match value {
            Some(value) => sql::query(
                "INSERT INTO bookmarks VALUES ($2, $3, $1)
                 ON CONFLICT (service, name) DO UPDATE SET value = $1",
            )
            .bind(value),
            None => sql::query("DELETE FROM bookmarks WHERE service = $1 AND name = $2"),
        };
        self.change(query.bind(service).bind(name)).await?;
        Ok(())
    }
}
