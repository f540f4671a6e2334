//! Requests made as somebody.

use std::time::Duration;

use drover_config::Secret;
use http::StatusCode;
use serde_json::{Value, json};

use super::{GitHub, app};
use crate::common::address::is_repo;
use crate::common::api::{Api, Request, allowance_of, reasons};
use crate::common::http::{Intent, Reply};
use crate::common::rest::Rest;
use crate::{Identity, ServiceError};

/// Its paths begin below its repository, if it has one.
pub(super) struct Client<'a> {
    github: &'a GitHub,
    /// Without one, an App acts as itself and not as an installation.
    pub repo: Option<&'a str>,
    person: Option<&'a Secret>,
}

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
                Err(api.limited(reply.retry_after().unwrap_or(Duration::from_mins(1))))
            }
            Some(_) => Err(ServiceError::rejected(format!(
                "GitHub refused: {}",
                reasons(&reply).join("; ")
            ))),
            None => Ok(body.get_mut("data").map(Value::take).unwrap_or_default()),
        }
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
            (Some(token), _) => allowance_of(token),
            (None, Some(_)) if self.is_app() => self.owner().to_ascii_lowercase(),
            (None, _) => app::ALLOWANCE.to_owned(),
        }
    }
}

impl Rest for Client<'_> {
    fn api(&self) -> &Api {
        &self.github.api
    }

    fn request(&self, path: &str) -> Request {
        match self.repo {
            Some(repo) => self.github.api.get(&format!("/repos/{repo}{path}")),
            None => self.github.api.get(path),
        }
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
}
