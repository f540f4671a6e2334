//! Requests made as somebody, and lists that come in pages.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use drover_config::Secret;
use http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Request, limited, reasons};
use super::{GitHub, app, is_repo};
use crate::http::{Intent, Reply};
use crate::{Identity, ServiceError};

/// 10,000 items. A longer list is an error, since the part not seen might hold what is sought.
const MOST_PAGES: usize = 100;

/// Its paths begin below its repository, if it has one.
pub(super) struct Client<'a> {
    github: &'a GitHub,
    /// Without one, an App acts as itself and not as an installation.
    pub repo: Option<&'a str>,
    person: Option<&'a Secret>,
}

/// A list's path, and the key under which the reply holds it, if it is not the whole reply.
#[derive(Clone, Copy)]
pub(super) struct Listing<'a>(pub &'a str, pub Option<&'a str>);

impl GitHub {
    pub(super) fn client(&self) -> Client<'_> {
        Client { github: self, repo: None, person: None }
    }

    pub(super) fn client_in<'a>(&'a self, repo: &'a str) -> Result<Client<'a>, ServiceError> {
        if !is_repo(repo) {
            let message = format!("{repo:?} is not the name of a repository on GitHub");
            return Err(ServiceError::rejected(message).with_help("Write it as owner/name."));
        }
        Ok(Client { repo: Some(repo), ..self.client() })
    }
}

impl<'a> Client<'a> {
    pub(super) fn acting_as(self, identity: &'a Identity) -> Self {
        match identity {
            Identity::Server => self,
            Identity::Person(token) => Self { person: Some(token), ..self },
        }
    }

    pub(super) fn is_app(&self) -> bool {
        self.person.is_none() && self.github.app.is_some()
    }

    pub(super) fn owner(&self) -> &str {
        self.repo.and_then(|repo| repo.split('/').next()).unwrap_or_default()
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ServiceError> {
        self.succeed(&self.request(path)).await?.json()
    }

    pub(super) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Result<T, ServiceError> {
        self.change(method, path, Some(body)).await?.json()
    }

    pub(super) async fn change(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Reply, ServiceError> {
        self.succeed(&Request { method, body, intent: Intent::Write, ..self.request(path) }).await
    }

    /// Whatever GitHub answers. This path begins at the API's root.
    pub(super) async fn fetch(
        &self,
        path: &str,
        accept: Option<&str>,
    ) -> Result<Reply, ServiceError> {
        self.send(&Request { accept: accept.map(str::to_owned), ..self.github.api.get(path) }).await
    }

    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Vec<T>, ServiceError> {
        self.list_while(Listing(path, None), &mut None, |_| true).await
    }

    /// The items before the first that is not `wanted`. With the `etag` of an unchanged first
    /// page there are none, and the request costs nothing of the hour's allowance.
    pub(super) async fn list_while<T: DeserializeOwned>(
        &self,
        Listing(path, key): Listing<'_>,
        etag: &mut Option<String>,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<Vec<T>, ServiceError> {
        let (route, query) = path.split_once('?').unwrap_or((path, ""));
        let first =
            format!("{route}?{query}{}per_page=100", if query.is_empty() { "" } else { "&" });
        let mut request = Request { etag: etag.clone(), ..self.request(&first) };
        let mut all = Vec::new();
        for page in 0..MOST_PAGES {
            let reply = self.send(&request).await?;
            if reply.status == StatusCode::NOT_MODIFIED {
                return Ok(all);
            }
            let reply = self.github.api.accepted(&request, reply)?;
            if page == 0 {
                *etag = reply.header("etag").map(str::to_owned);
            }
            for item in items(&reply, key)? {
                if !wanted(&item) {
                    return Ok(all);
                }
                all.push(item);
            }
            // Only the query is taken from the link, so that the token goes to no other address.
            let Some(query) = reply.header("link").and_then(next_query) else { return Ok(all) };
            request = self.request(&format!("{route}?{query}"));
        }
        Err(ServiceError::rejected(format!("GitHub's list {route} has over {MOST_PAGES} pages")))
    }

    /// The `data` of the reply.
    pub(super) async fn graphql(
        &self,
        query: &str,
        variables: Value,
        intent: Intent,
    ) -> Result<Value, ServiceError> {
        let (api, body) = (&self.github.api, json!({"query": query, "variables": variables}));
        let url = format!("{}/graphql", api.url.strip_suffix("/v3").unwrap_or(&api.url));
        let reply = self.succeed(&Request { url, ..api.post("", body, intent) }).await?;
        let mut body: Value = reply.json()?;
        match body["errors"].as_array().filter(|errors| !errors.is_empty()) {
            Some(errors) if errors.iter().any(|error| error["type"] == "RATE_LIMITED") => {
                Err(limited(reply.retry_after().unwrap_or(Duration::from_mins(1))))
            }
            Some(_) => Err(ServiceError::rejected(format!(
                "GitHub refused: {}",
                reasons(&reply).join("; ")
            ))),
            None => Ok(body.get_mut("data").map(Value::take).unwrap_or_default()),
        }
    }

    /// The end of a file that GitHub keeps elsewhere, at an address that needs no credential.
    pub(super) async fn tail(
        &self,
        path: &str,
        length: usize,
    ) -> Result<Option<Vec<u8>>, ServiceError> {
        let (api, request) = (&self.github.api, self.request(path));
        let reply = self.send(&request).await?;
        let Some(url) = reply.header("location").filter(|_| reply.status.is_redirection()) else {
            let body = api.accepted(&request, reply)?.body;
            return Ok(Some(body[body.len().saturating_sub(length)..].to_vec()));
        };
        if api.url.starts_with("https:") && !url.starts_with("https:") {
            return Ok(None);
        }
        api.http.tail(api.http.request(Method::GET, url).await?, length).await
    }

    fn request(&self, path: &str) -> Request {
        match self.repo {
            Some(repo) => self.github.api.get(&format!("/repos/{repo}{path}")),
            None => self.github.api.get(path),
        }
    }

    async fn succeed(&self, request: &Request) -> Result<Reply, ServiceError> {
        self.github.api.accepted(request, self.send(request).await?)
    }

    async fn send(&self, request: &Request) -> Result<Reply, ServiceError> {
        let (api, allowance) = (&self.github.api, self.allowance());
        let token = self.token(None).await?;
        let reply = api.exchange(request, &token, &allowance).await?;
        // An installation's token can be revoked before its time.
        if reply.status == StatusCode::UNAUTHORIZED && self.is_app() && self.repo.is_some() {
            return api.exchange(request, &self.token(Some(&token)).await?, &allowance).await;
        }
        Ok(reply)
    }

    async fn token(&self, refused: Option<&Secret>) -> Result<Secret, ServiceError> {
        match (self.person, &self.github.app, self.repo) {
            (Some(token), ..) => Ok(token.clone()),
            (None, None, _) => self.github.personal_token(),
            (None, Some(app), None) => app.jwt().await,
            (None, Some(app), Some(repo)) => {
                app.token(&self.github.api, repo, refused).await?.ok_or_else(|| {
                    ServiceError::rejected(format!("the GitHub App is not installed on {repo}"))
                        .with_help("Add the repository under \"Install App\" on the App's page.")
                })
            }
        }
    }

    /// A person has one allowance, and an App has one for each owner that installed it.
    fn allowance(&self) -> String {
        match (self.person, self.repo) {
            (Some(token), _) => {
                let mut hasher = DefaultHasher::new();
                token.expose().hash(&mut hasher);
                format!("/{}", hasher.finish())
            }
            (None, Some(_)) if self.is_app() => self.owner().to_ascii_lowercase(),
            (None, _) => app::ALLOWANCE.to_owned(),
        }
    }
}

fn items<T: DeserializeOwned>(reply: &Reply, key: Option<&str>) -> Result<Vec<T>, ServiceError> {
    let Some(key) = key else { return reply.json() };
    Vec::deserialize(&reply.json::<Value>()?[key]).map_err(|error| {
        ServiceError::rejected(format!("cannot make sense of GitHub's `{key}`: {error}"))
    })
}

fn next_query(links: &str) -> Option<&str> {
    let mut links = links.split('<').filter_map(|link| link.split_once('>'));
    let (url, _) = links.find(|(_, about)| about.contains("rel=\"next\""))?;
    Some(url.split_once('?')?.1)
}
