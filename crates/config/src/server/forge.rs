//! The tables `[gitlab]`, `[bitbucket]` and `[gitea]`, which have the same keys.

use super::forges::username;
use super::table::site;
use crate::provider::variable;
use crate::section::Section;
use crate::{Config, ConfigError};

#[derive(Clone, Debug)]
pub struct ForgeSettings {
    /// These two have no trailing slash.
    pub api_url: String,
    pub git_url: String,
    pub token_env: String,
    pub webhook_secret_env: String,
    /// Only Bitbucket's: the email address that goes with a person's API token.
    pub username: Option<String>,
}

/// What sets one forge's table apart.
pub(super) struct Kind {
    pub name: &'static str,
    /// Where the API is, below the site.
    api_path: &'static str,
    /// The API and the site of its makers' own service.
    hosted: Option<(&'static str, &'static str)>,
    /// The name that git sends beside a token.
    git_user: &'static str,
    /// The same, for a token that goes with a `username`.
    personal_git_user: Option<&'static str>,
}

pub(super) const KINDS: [Kind; 3] = [
    Kind {
        name: "gitlab",
        api_path: "/api/v4",
        hosted: Some(("https://gitlab.com/api/v4", "https://gitlab.com")),
        git_user: "oauth2",
        personal_git_user: None,
    },
    Kind {
        name: "bitbucket",
        api_path: "/2.0",
        hosted: Some(("https://api.bitbucket.org/2.0", "https://bitbucket.org")),
        git_user: "x-token-auth",
        personal_git_user: Some("x-bitbucket-api-token-auth"),
    },
    Kind {
        name: "gitea",
        api_path: "/api/v1",
        hosted: None,
        git_user: "oauth2",
        personal_git_user: None,
    },
];

impl Kind {
    pub(super) fn read(&self, table: &mut Section<'_>) -> Result<ForgeSettings, ConfigError> {
        let api_url = table.take_checked("api_url", "an address", site)?;
        let git_url = table.take_checked("git_url", "an address", site)?;
        let (api_url, git_url) = self
            .addresses(api_url, git_url)
            .ok_or_else(|| table.missing("git_url", r#""https://git.example.com""#))?;
        let mut secret = |key, usual: &str| {
            let written = table.take_checked(key, "a variable's name", variable)?;
            let usual = || format!("{}_{usual}", self.name.to_ascii_uppercase());
            Ok::<_, ConfigError>(written.unwrap_or_else(usual))
        };
        Ok(ForgeSettings {
            api_url,
            git_url,
            token_env: secret("token_env", "TOKEN")?,
            webhook_secret_env: secret("webhook_secret_env", "WEBHOOK_SECRET")?,
            username: match self.personal_git_user {
                Some(_) => table.take_checked("username", "an email address", username)?,
                None => None,
            },
        })
    }

    pub(super) fn git_user(&self, settings: &ForgeSettings) -> &'static str {
        settings.username.as_ref().and(self.personal_git_user).unwrap_or(self.git_user)
    }

    /// Either follows from the other, so that a company's token never goes to the hosted service.
    fn addresses(&self, api: Option<String>, git: Option<String>) -> Option<(String, String)> {
        let hosted = self.hosted.filter(|(hosted_api, hosted_git)| {
            api.as_deref().is_none_or(|api| api == *hosted_api)
                && git.as_deref().is_none_or(|git| git == *hosted_git)
        });
        if let Some((api, git)) = hosted {
            return Some((api.into(), git.into()));
        }
        let git = git.or_else(|| Some(api.as_ref()?.strip_suffix(self.api_path)?.to_owned()))?;
        Some((api.unwrap_or_else(|| format!("{git}{}", self.api_path)), git))
    }
}

impl Config {
    /// The table of `gitlab`, `bitbucket` or `gitea`, if `config.toml` has it.
    pub fn forge(&self, name: &str) -> Option<&ForgeSettings> {
        self.server_tables().forges.others.get(name)
    }

    /// Of any forge, GitHub included.
    pub fn has_forge(&self, name: &str) -> bool {
        self.forge(name).is_some() || name == "github" && self.github().is_configured
    }

    /// The forge below whose address `url` is. One forge may lie below another's.
    pub fn forge_at(&self, url: &str) -> Option<&'static str> {
        let holds = |name: &&str| {
            url.strip_prefix(self.forge_url(name)).is_some_and(|it| it.starts_with('/'))
        };
        let names = KINDS.iter().map(|kind| kind.name).chain(["github"]);
        names.filter(holds).max_by_key(|name| (self.forge_url(name).len(), self.has_forge(name)))
    }

    /// Where a forge's repositories are. Without its table that is its makers' own service, or an
    /// address that leads nowhere.
    pub fn forge_url(&self, name: &str) -> &str {
        match (self.forge(name), KINDS.iter().find(|kind| kind.name == name)) {
            (Some(settings), _) => &settings.git_url,
            (None, Some(kind)) => kind.hosted.map_or("https://git.invalid", |(_, site)| site),
            (None, None) => &self.github().git_url,
        }
    }
}
