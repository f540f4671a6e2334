//! Reads, writes and lists that come in pages, for whoever can send a request as somebody.

use http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::api::{Api, Request};
use super::http::{Intent, Reply};
use crate::{Answer, Inquiry, ServiceError};

/// A longer list is an error, since the part not seen might hold what is sought.
pub(crate) const MOST_PAGES: usize = 100;

/// A list's path, and the key under which the reply holds it, if it is not the whole reply.
#[derive(Clone, Copy)]
pub(crate) struct Listing<'a>(pub &'a str, pub Option<&'a str>);

pub(crate) trait Rest {
    fn api(&self) -> &Api;

    /// A read of a path that begins below the client's repository, if it has one.
    fn request(&self, path: &str) -> Request;

    /// Adds the credential. A reply with any status but 408, 429 and 5xx is the caller's to judge.
    async fn send(&self, request: &Request) -> Result<Reply, ServiceError>;

    async fn succeed(&self, request: &Request) -> Result<Reply, ServiceError> {
        self.api().accepted(request, self.send(request).await?)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ServiceError> {
        self.succeed(&self.request(path)).await?.json()
    }

    /// `None` for a 404.
    async fn get_if_there<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Option<T>, ServiceError> {
        let request = self.request(path);
        match self.send(&request).await? {
            reply if reply.status == StatusCode::NOT_FOUND => Ok(None),
            reply => self.api().accepted(&request, reply)?.json().map(Some),
        }
    }

    async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T, ServiceError> {
        self.change(method, path, Some(body)).await?.json()
    }

    async fn change(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Reply, ServiceError> {
        self.succeed(&Request { method, body, intent: Intent::Write, ..self.request(path) }).await
    }

    /// Whatever the service answers. This path begins at the API's root.
    async fn relay(&self, inquiry: Inquiry<'_>) -> Result<Answer, ServiceError> {
        let accept = inquiry.accept.map(str::to_owned);
        let reply = self.send(&Request { accept, ..self.api().get(inquiry.path) }).await?;
        let link = reply.header("link").map(str::to_owned);
        Ok(Answer { status: reply.status.as_u16(), link, data: data(&reply) })
    }

    async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ServiceError> {
        self.list_while(Listing(path, None), &mut None, |_| true).await
    }

    /// The items before the first that is not `wanted`. With the `etag` of an unchanged first
    /// page there are none. The next page is named by the header `Link`, or by the reply's `next`.
    async fn list_while<T: DeserializeOwned>(
        &self,
        Listing(path, key): Listing<'_>,
        etag: &mut Option<String>,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<Vec<T>, ServiceError> {
        let dialect = self.api().dialect;
        let (route, query) = path.split_once('?').unwrap_or((path, ""));
        let and = if query.is_empty() { "" } else { "&" };
        let names_size = dialect.page_size.split_once('=').is_some_and(|(key, _)| {
            query.split('&').any(|pair| pair.split('=').next() == Some(key))
        });
        let first = match names_size {
            true => path.to_owned(),
            false => format!("{route}?{query}{and}{}", dialect.page_size),
        };
        let mut request = Request { etag: etag.clone(), ..self.request(&first) };
        let mut all = Vec::new();
        for page in 0..MOST_PAGES {
            let reply = self.send(&request).await?;
            if reply.status == StatusCode::NOT_MODIFIED {
                return Ok(all);
            }
            let reply = self.api().accepted(&request, reply)?;
            if page == 0 {
                *etag = reply.header("etag").map(str::to_owned);
            }
            let (items, next) = page_of(&reply, key, dialect.title)?;
            for item in items {
                if !wanted(&item) {
                    return Ok(all);
                }
                all.push(item);
            }
            // Only the query is taken from the link, so that the token goes to no other address.
            let Some((_, query)) = next.as_deref().and_then(|url| url.split_once('?')) else {
                return Ok(all);
            };
            request = self.request(&format!("{route}?{query}"));
        }
        Err(too_long(dialect.title, route))
    }

    /// The end of a file, which may be kept elsewhere, at an address that needs no credential.
    async fn tail(&self, path: &str, length: usize) -> Result<Option<String>, ServiceError> {
        let (api, request) = (self.api(), self.request(path));
        let reply = self.send(&request).await?;
        let tail = match reply.header("location").filter(|_| reply.status.is_redirection()) {
            Some(url) if api.url.starts_with("https:") && !url.starts_with("https:") => None,
            Some(url) => api.http.tail(api.http.request(Method::GET, url).await?, length).await?,
            None => {
                let body = api.accepted(&request, reply)?.body;
                Some(body[body.len().saturating_sub(length)..].to_vec())
            }
        };
        Ok(tail.map(|tail| String::from_utf8_lossy(&tail).into_owned()))
    }
}

pub(crate) fn too_long(title: &str, route: &str) -> ServiceError {
    ServiceError::rejected(format!("{title}'s list {route} has over {MOST_PAGES} pages"))
}

/// A reply's JSON, or else its text.
pub(crate) fn data(reply: &Reply) -> Value {
    let is_json = reply.header("content-type").is_none_or(|kind| {
        // A file that is asked for raw stays text, even if that text is JSON.
        kind.contains("json") && !kind.contains(".raw")
    });
    let json = is_json.then(|| serde_json::from_slice(&reply.body).ok()).flatten();
    json.unwrap_or_else(|| String::from_utf8_lossy(&reply.body).into())
}

/// A page's items, and the address of the next.
fn page_of<T: DeserializeOwned>(
    reply: &Reply,
    key: Option<&str>,
    title: &str,
) -> Result<(Vec<T>, Option<String>), ServiceError> {
    let linked = reply.header("link").and_then(|links| {
        let mut links = links.split('<').filter_map(|link| link.split_once('>'));
        Some(links.find(|(_, about)| about.contains("rel=\"next\""))?.0.to_owned())
    });
    let Some(key) = key else { return Ok((reply.json()?, linked)) };
    let body: Value = reply.json()?;
    let items = Vec::deserialize(&body[key]).map_err(|error| {
        ServiceError::rejected(format!("cannot make sense of {title}'s `{key}`: {error}"))
    })?;
    Ok((items, linked.or_else(|| body["next"].as_str().map(str::to_owned))))
}
