//! Settings in which something local takes the place of an outside service, for evals.

use std::path::Path;

use drover_protocol::Api;
use url::Url;

use crate::{Config, GitHubSettings, ModelEntry, ModelSettings, Price, Provider, SlackSettings};

/// The real tokens must not be sent to a stand-in, which asks for none.
const TOKEN_VARIABLE: &str = "DROVER_STAND_IN_TOKEN";

impl Config {
    /// GitHub's API is at `api_url`, and `owner/name` is a bare repository below `repos`.
    #[must_use]
    pub fn with_github_at(mut self, api_url: &str, repos: &Path) -> Self {
        self.environment.set(TOKEN_VARIABLE, "stand-in");
        self.server_tables.server.file_repos.push(repos.to_owned());
        self.server_tables.forges.github = GitHubSettings {
            is_configured: true,
            api_url: api_url.to_owned(),
            git_url: Url::from_file_path(repos).map(String::from).unwrap_or_default(),
            token_env: Some(TOKEN_VARIABLE.into()),
            catch_up: None,
            ..GitHubSettings::default()
        };
        self
    }

    #[must_use]
    pub fn with_slack_at(mut self, api_url: &str) -> Self {
        self.environment.set(TOKEN_VARIABLE, "stand-in");
        self.server_tables.forges.slack = Some(SlackSettings {
            api_url: api_url.to_owned(),
            bot_token_env: TOKEN_VARIABLE.into(),
            signing_secret_env: TOKEN_VARIABLE.into(),
            app_token_env: None,
        });
        self
    }

    #[must_use]
    pub fn with_tracker_at(mut self, service: &'static str, api_url: &str) -> Self {
        self.environment.set(TOKEN_VARIABLE, "stand-in");
        self.server_tables.trackers.retain(|tracker| tracker.service != service);
        self.server_tables.trackers.push(crate::TrackerSettings {
            service,
            api_url: api_url.to_owned(),
            token_env: TOKEN_VARIABLE.into(),
            webhook_secret_env: TOKEN_VARIABLE.into(),
            account: "drover".into(),
        });
        self
    }

    /// Every name is that of a model which is free and cannot be reached: the replies come from
    /// elsewhere.
    #[must_use]
    pub fn without_models(self) -> Self {
        Self { has_models: false, ..self }
    }
}

pub(crate) fn absent_model(name: Option<&str>) -> ModelEntry {
    let name = name.unwrap_or("default");
    let (provider, id) = name.split_once('/').unwrap_or(("recorded", name));
    let provider = Provider {
        name: provider.to_owned(),
        api: Api::Chat,
        base_url: String::new(),
        api_key: None,
        api_key_env: None,
        api_key_header: None,
        headers: Vec::new(),
        query: Vec::new(),
        proxy: None,
        ca_file: None,
        max_retries: None,
        idle_timeout: None,
    };
    let price = Some(Price { input: 0.0, output: 0.0, cache_read: None, cache_write: None });
    let settings = ModelSettings { price, ..ModelSettings::default() };
    ModelEntry { provider, id: id.to_owned(), settings }
}
