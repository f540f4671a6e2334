//! A tracker's API, reached with the token of its table.

use drover_config::{Config, Secret, TrackerSettings};
use serde_json::Value;

use super::items;
use crate::ServiceError;
use crate::common::api::{Api, Dialect, Request};
use crate::common::http::Reply;
use crate::common::rest::{MOST_PAGES, Rest, too_long};

/// The headers that say who asks, from the table's account and the token.
pub(super) type Login = fn(&str, &str) -> Vec<(&'static str, Secret)>;

pub(super) struct Link {
    pub settings: TrackerSettings,
    pub webhook_secret: Option<Secret>,
    token: Option<Secret>,
    login: Login,
    api: Api,
}

impl Link {
    pub(super) fn new(
        config: &Config,
        service: &str,
        dialect: &'static Dialect,
        login: Login,
    ) -> Option<Self> {
        let settings = config.tracker(service)?.clone();
        Some(Self {
            webhook_secret: config.secret(&settings.webhook_secret_env),
            token: config.secret(&settings.token_env),
            api: Api::new(config, dialect, &settings.api_url),
            login,
            settings,
        })
    }

    pub(super) fn title(&self) -> &'static str {
        self.api.dialect.title
    }

    /// A list that is paged by position. `path` ends in the name of the parameter that takes it.
    pub(super) async fn list_from(
        &self,
        path: &str,
        key: &str,
        has_more: impl Fn(&Value, usize) -> bool,
    ) -> Result<Vec<Value>, ServiceError> {
        let mut all = Vec::new();
        for _ in 0..MOST_PAGES {
            let size = self.api.dialect.page_size;
            let page: Value = self.get(&format!("{path}={}&{size}", all.len())).await?;
            let found = self.part(&page, key)?;
            all.extend_from_slice(items(found));
            if items(found).is_empty() || !has_more(&page, all.len()) {
                return Ok(all);
            }
        }
        Err(too_long(self.title(), key))
    }

    /// A reply without it must not pass for one that says there is nothing.
    pub(super) fn part<'a>(&self, reply: &'a Value, key: &str) -> Result<&'a Value, ServiceError> {
        let missing = || ServiceError::rejected(format!("{}'s reply has no `{key}`", self.title()));
        reply.get(key).filter(|part| !part.is_null()).ok_or_else(missing)
    }
}

impl Rest for Link {
    fn api(&self) -> &Api {
        &self.api
    }

    fn request(&self, path: &str) -> Request {
        let token = self.token.iter().map(Secret::expose);
        let login = token.flat_map(|token| (self.login)(&self.settings.account, token)).collect();
        Request { login, ..self.api.get(path) }
    }

    async fn send(&self, request: &Request) -> Result<Reply, ServiceError> {
        let token = self.token.as_ref().ok_or_else(|| {
            let variable = &self.settings.token_env;
            ServiceError::rejected(format!("{variable} is not set, or is not one line"))
                .with_help(format!("Set it to a {} token where the server runs.", self.title()))
        })?;
        self.api.exchange(request, token, "").await
    }
}

pub(super) fn help(status: u16) -> Option<&'static str> {
    match status {
        401 => Some("The token is wrong or has expired. Set a new one, and restart the server."),
        403 => Some("Give the token's account access to the project, with leave to write."),
        _ => None,
    }
}
