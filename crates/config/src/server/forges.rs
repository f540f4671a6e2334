//! The tables of outside services: the forges', `[slack]` and `[git."https://host"]`.

use std::collections::BTreeMap;

use url::Url;

use super::Reading;
use super::forge::{ForgeSettings, KINDS};
use super::table::site;
use crate::error::Fault;
use crate::provider::{header_value, variable};
use crate::section::Section;
use crate::{ConfigError, Environment, GitHubSettings, Secret, SlackSettings};

/// GitHub asks for this name beside an app's token. The other forges accept any.
const TOKEN_USER: &str = "x-access-token";
const GIT_TABLE: &str = r#"Write [git."https://git.example.com"], with the quotes."#;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitCredential {
    pub username: String,
    pub token: Secret,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Forges {
    pub github: GitHubSettings,
    /// The other forges, by name.
    pub others: BTreeMap<&'static str, ForgeSettings>,
    pub slack: Option<SlackSettings>,
    /// Of two that are equally close to a repository, the later one counts.
    hosts: Vec<GitHost>,
    pub secret_vars: Vec<String>,
}

#[derive(Clone, Debug)]
struct GitHost {
    /// With no trailing slash.
    prefix: String,
    username: String,
    token_env: String,
}

impl Forges {
    pub(super) fn read(
        root: &mut Section<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Self, ConfigError> {
        let mut forges = Self::default();
        if let Some(mut table) = root.take_table("github")? {
            forges.add_github(GitHubSettings::read(&mut table, reading)?);
            table.finish(reading.warnings);
        }
        for kind in &KINDS {
            let Some(mut table) = root.take_table(kind.name)? else { continue };
            let forge = kind.read(&mut table)?;
            forges.secret_vars.extend([forge.token_env.clone(), forge.webhook_secret_env.clone()]);
            forges.hosts.push(GitHost {
                prefix: forge.git_url.clone(),
                username: kind.git_user(&forge).into(),
                token_env: forge.token_env.clone(),
            });
            forges.others.insert(kind.name, forge);
            table.finish(reading.warnings);
        }
        if let Some(mut table) = root.take_table("slack")? {
            let slack = SlackSettings::read(&mut table)?;
            forges.secret_vars.extend(slack.secret_vars().cloned());
            forges.slack = Some(slack);
            table.finish(reading.warnings);
        }
        for (name, mut table) in root.take_named_tables("git")? {
            let prefix = site(name).map_err(|fault| {
                table.name_error("git", Fault { fix: GIT_TABLE.into(), ..fault })
            })?;
            let token_env = forges.secret_var(&mut table, "token_env")?;
            let token_env = token_env.ok_or_else(|| table.missing("token_env", r#""MY_TOKEN""#))?;
            let username = table.take_checked("username", "a name", username)?;
            let username = username.unwrap_or_else(|| TOKEN_USER.into());
            forges.hosts.push(GitHost { prefix, username, token_env });
            table.finish(reading.warnings);
        }
        Ok(forges)
    }

    pub(super) fn credential(&self, url: &str, variables: &Environment) -> Option<GitCredential> {
        let mut url = Url::parse(url).ok()?;
        url.set_username("").and(url.set_password(None)).ok()?;
        let covers = |host: &&GitHost| {
            let rest = url.as_str().strip_prefix(&host.prefix);
            rest.is_some_and(|rest| matches!(rest, "" | ".git") || rest.starts_with('/'))
        };
        let host = self.hosts.iter().filter(covers).max_by_key(|host| host.prefix.len())?;
        Some(GitCredential { username: host.username.clone(), token: host.token(variables)? })
    }

    /// A line for each token that is of no use.
    pub(super) fn unset(&self, variables: &Environment) -> Vec<String> {
        let without = self.hosts.iter().filter(|host| host.token(variables).is_none());
        let line = |GitHost { prefix, token_env, .. }: &GitHost| {
            format!("{token_env} is not set, or is not one line, so git sends {prefix} no token")
        };
        without.map(line).collect()
    }

    fn add_github(&mut self, github: GitHubSettings) {
        self.secret_vars.extend(github.token_env.iter().chain(&github.webhook_secret_env).cloned());
        self.hosts.extend(github.token_env.clone().map(|token_env| GitHost {
            prefix: github.git_url.clone(),
            username: TOKEN_USER.into(),
            token_env,
        }));
        self.github = github;
    }

    fn secret_var(
        &mut self,
        table: &mut Section<'_>,
        key: &'static str,
    ) -> Result<Option<String>, ConfigError> {
        let name = table.take_checked(key, "a variable's name", variable)?;
        self.secret_vars.extend(name.clone());
        Ok(name)
    }
}

impl GitHost {
    fn token(&self, variables: &Environment) -> Option<Secret> {
        header_value(variables.text(&self.token_env)?).ok()
    }
}

pub(super) fn username(name: String) -> Result<String, Fault> {
    if name.trim().is_empty() || name.contains(|c: char| c.is_control() || c == ':') {
        return Err(Fault::new("cannot be sent as a user name", "Write one line, with no colon."));
    }
    Ok(name.trim().to_owned())
}
