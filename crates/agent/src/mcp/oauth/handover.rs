//! Logins that were made on a user's machine, and that a server keeps for their runs.

use std::io;

use reqwest::Url;
use serde_json::Value;

use super::Logins;
use super::store::{Slot, Stored};

impl Logins {
    /// Keeps what [`super::Login::granted`] gave. `None` if it is anything else.
    pub async fn take_in(&self, granted: Value) -> io::Result<Option<Url>> {
        let Ok(stored) = serde_json::from_value::<Stored>(granted) else { return Ok(None) };
        let Ok(url) = Url::parse(&stored.url) else { return Ok(None) };
        Slot::new(self, &url).replace(stored.registration, stored.credentials).await?;
        Ok(Some(url))
    }

    /// The servers to which there is a login that is not damaged.
    pub async fn urls(&self) -> io::Result<Vec<Url>> {
        let mut urls = Vec::new();
        for name in self.0.names().await? {
            let text = self.0.read(&name).await?.unwrap_or_default();
            let stored = serde_json::from_str::<Stored>(&text).ok();
            urls.extend(stored.and_then(|stored| Url::parse(&stored.url).ok()));
        }
        urls.sort();
        Ok(urls)
    }

    /// Whether there was a login to forget.
    pub async fn forget_url(&self, url: &Url) -> io::Result<bool> {
        Slot::new(self, url).remove().await
    }
}
