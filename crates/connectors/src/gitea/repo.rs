//! One repository, as somebody sees it, and its lists.

use serde::de::DeserializeOwned;

use super::DIALECT;
use crate::ServiceError;
use crate::common::rest::{MOST_PAGES, Rest, too_long};
use crate::common::token::Client;

pub(super) struct Repo<'a> {
    pub client: Client<'a>,
    pub name: &'a str,
}

impl Repo<'_> {
    /// The items before the first that is not `wanted`, of a list that has no `Link` to its next
    /// page. The server decides how long a page is, so only the count says which is the last.
    pub(super) async fn counted<T: DeserializeOwned>(
        &self,
        path: &str,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<Vec<T>, ServiceError> {
        let (mut all, and) = (Vec::new(), if path.contains('?') { '&' } else { '?' });
        for page in 1..=MOST_PAGES {
            let request =
                self.client.request(&format!("{path}{and}{}&page={page}", DIALECT.page_size));
            let reply = self.client.succeed(&request).await?;
            let items: Vec<T> = reply.json::<Option<_>>()?.unwrap_or_default();
            let total = reply.header("x-total-count").and_then(|it| it.parse::<usize>().ok());
            let (before, listed) = (all.len(), items.len());
            all.extend(items.into_iter().take_while(&mut wanted));
            if listed == 0 || all.len() < before + listed || total.is_some_and(|it| all.len() >= it)
            {
                return Ok(all);
            }
        }
        Err(too_long(DIALECT.title, path))
    }

    /// Of a list that comes in one piece.
    pub(super) async fn whole<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Vec<T>, ServiceError> {
        Ok(self.client.get::<Option<_>>(path).await?.unwrap_or_default())
    }
}
