//! A forge that is reached with one token, from a table such as `[gitea]`.

use drover_config::{Config, ForgeSettings, GitCredential, Secret};

use super::api::{Api, Dialect, Request, allowance_of};
use super::http::Reply;
use super::rest::Rest;
use crate::{Identity, Refusal, ServiceError};

pub(crate) struct Site {
    pub settings: ForgeSettings,
    config: Config,
    api: Api,
}

pub(crate) struct Client<'a> {
    site: &'a Site,
    /// What its paths begin with.
    prefix: String,
    person: Option<&'a Secret>,
}

impl Site {
    /// `None` if `config.toml` has no table of that name.
    pub(crate) fn new(config: &Config, name: &str, dialect: &'static Dialect) -> Option<Self> {
        let settings = config.forge(name)?.clone();
        let api = Api::new(config, dialect, &settings.api_url);
        Some(Self { settings, config: config.clone(), api })
    }

    /// `prefix` is empty, or a repository's path such as `/repos/owner/name`.
    pub(crate) fn client(&self, prefix: impl Into<String>) -> Client<'_> {
        Client { site: self, prefix: prefix.into(), person: None }
    }

    pub(crate) fn clone_url(&self, repo: &str) -> String {
        format!("{}/{repo}", self.settings.git_url)
    }

    pub(crate) fn git_credential(&self, repo: &str) -> Option<GitCredential> {
        self.config.git_credential(&self.clone_url(repo))
    }

    pub(crate) fn webhook_secret(&self) -> Result<Secret, Refusal> {
        let variable = &self.settings.webhook_secret_env;
        let unset = || Refusal::BadSignature(format!("{variable} is not set"));
        self.config.secret(variable).ok_or_else(unset)
    }

    /// All that there is to do for a forge that only webhooks bring news of.
    pub(crate) fn warn_if_deaf(&self) {
        if let Err(unset) = self.webhook_secret() {
            tracing::warn!("{unset}, so every webhook from {} is refused", self.api.dialect.title);
        }
    }

    fn token(&self) -> Result<Secret, ServiceError> {
        let (variable, title) = (&self.settings.token_env, self.api.dialect.title);
        let token = self.config.secret(variable).ok_or_else(|| {
            ServiceError::rejected(format!("{variable} is not set, or is not one line"))
                .with_help(format!("Set it to a {title} token where the server runs."))
        })?;
        Ok(match &self.settings.username {
            Some(name) => Secret::new(format!("{name}:{}", token.expose())),
            None => token,
        })
    }
}

impl<'a> Client<'a> {
    pub(crate) fn acting_as(self, identity: &'a Identity) -> Self {
        match identity {
            Identity::Server => self,
            Identity::Person(token) => Self { person: Some(token), ..self },
        }
    }
}

impl Rest for Client<'_> {
    fn api(&self) -> &Api {
        &self.site.api
    }

    fn request(&self, path: &str) -> Request {
        self.site.api.get(&format!("{}{path}", self.prefix))
    }

    async fn send(&self, request: &Request) -> Result<Reply, ServiceError> {
        let token = self.person.cloned().map_or_else(|| self.site.token(), Ok)?;
        self.site.api.exchange(request, &token, &allowance_of(&token)).await
    }
}
