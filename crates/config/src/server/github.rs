//! The table `[github]`.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::Reading;
use super::table::site;
use crate::ConfigError;
use crate::error::Fault;
use crate::provider::variable;
use crate::section::Section;
use crate::units::{DURATION, or_unlimited, time_limit};

#[derive(Clone, Debug)]
pub struct GitHubSettings {
    /// Whether `config.toml` has the table at all.
    pub is_configured: bool,
    /// These two have no trailing slash.
    pub api_url: String,
    pub git_url: String,
    pub token_env: Option<String>,
    pub app: Option<GitHubApp>,
    pub webhook_secret_env: Option<String>,
    /// How often to ask for news, on a server that webhooks cannot reach.
    pub poll: Option<Duration>,
    /// How often to look for webhooks that GitHub could not deliver.
    pub catch_up: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct GitHubApp {
    pub id: u64,
    pub private_key_file: PathBuf,
}

impl Default for GitHubSettings {
    fn default() -> Self {
        Self {
            is_configured: false,
            api_url: "https://api.github.com".into(),
            git_url: "https://github.com".into(),
            token_env: None,
            app: None,
            webhook_secret_env: None,
            poll: None,
            catch_up: Some(Duration::from_mins(5)),
        }
    }
}

impl GitHubSettings {
    pub(super) fn read(
        table: &mut Section<'_>,
        reading: &Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let usual = Self::default();
        let api_url = table.take_checked("api_url", "an address", site)?;
        let git_url = table.take_checked("git_url", "an address", site_or_folder)?;
        if api_url.is_none() && git_url.as_ref().is_some_and(|url| url.starts_with("file:")) {
            return Err(table.missing("api_url", r#""https://api.github.com""#));
        }
        // The token of a company's own GitHub must not go to the public one.
        let git_url = git_url.or_else(|| {
            let own = Url::parse(api_url.as_ref().filter(|url| **url != usual.api_url)?).ok()?;
            Some(own.origin().ascii_serialization().replacen(
                "://api.",
                "://",
                is_cloud(&own).into(),
            ))
        });
        let own_api = git_url.as_deref().filter(|url| *url != usual.git_url).map(api_of);
        let mut every = |key| table.take_checked(key, DURATION, or_unlimited(time_limit));
        let (poll, catch_up) = (every("poll")?.flatten(), every("catch_up")?);
        let mut secret = |key| table.take_checked(key, "a variable's name", variable);
        let (token_env, webhook_secret_env) = (secret("token_env")?, secret("webhook_secret_env")?);
        let app = GitHubApp::read(table, reading)?;
        if app.is_some() && token_env.is_some() {
            let fix =
                "Remove `token_env` to act as the app, or the app's two keys to use the token.";
            return Err(table.error(Fault::new("names both a token and an app", fix)));
        }
        Ok(Self {
            is_configured: true,
            api_url: api_url.or(own_api).unwrap_or(usual.api_url),
            git_url: git_url.unwrap_or(usual.git_url),
            token_env,
            app,
            webhook_secret_env,
            poll,
            catch_up: catch_up.unwrap_or(usual.catch_up),
        })
    }
}

impl GitHubApp {
    fn read(table: &mut Section<'_>, reading: &Reading<'_>) -> Result<Option<Self>, ConfigError> {
        let id: Option<NonZeroU64> = table.take("app_id", "the app's number")?;
        let file: Option<PathBuf> = table.take("private_key_file", "the path of a PEM file")?;
        match (id, file) {
            (Some(id), Some(file)) => {
                Ok(Some(Self { id: id.get(), private_key_file: reading.path(&file) }))
            }
            (Some(_), None) => Err(table.missing("private_key_file", r#""github-app.pem""#)),
            (None, Some(_)) => Err(table.missing("app_id", "123456")),
            (None, None) => Ok(None),
        }
    }
}

/// A folder holds each repository as `owner/name`.
fn site_or_folder(text: String) -> Result<String, Fault> {
    match Url::parse(text.trim()) {
        Ok(url) if url.scheme() == "file" => Ok(url.as_str().trim_end_matches('/').to_owned()),
        _ => site(text),
    }
}

/// Enterprise Cloud has a host for its API, where Enterprise Server has a path.
fn is_cloud(url: &Url) -> bool {
    url.host_str().is_some_and(|host| host.ends_with(".ghe.com"))
}

fn api_of(git_url: &str) -> String {
    if Url::parse(git_url).is_ok_and(|url| is_cloud(&url)) {
        return git_url.replacen("://", "://api.", 1);
    }
    format!("{git_url}/api/v3")
}
