//! `[slack]`.

use super::table::site;
use crate::provider::variable;
use crate::section::Section;
use crate::{Config, ConfigError};

#[derive(Clone, Debug)]
pub struct SlackSettings {
    /// With no trailing slash.
    pub api_url: String,
    pub bot_token_env: String,
    pub signing_secret_env: String,
    /// Naming it turns Socket Mode on.
    pub app_token_env: Option<String>,
}

impl SlackSettings {
    pub(super) fn read(table: &mut Section<'_>) -> Result<Self, ConfigError> {
        let api_url = table.take_checked("api_url", "an address", site)?;
        let mut name = |key| table.take_checked(key, "a variable's name", variable);
        Ok(Self {
            api_url: api_url.unwrap_or_else(|| "https://slack.com/api".into()),
            bot_token_env: name("bot_token_env")?.unwrap_or_else(|| "SLACK_BOT_TOKEN".into()),
            signing_secret_env: name("signing_secret_env")?
                .unwrap_or_else(|| "SLACK_SIGNING_SECRET".into()),
            app_token_env: name("app_token_env")?,
        })
    }

    pub(super) fn secret_vars(&self) -> impl Iterator<Item = &String> {
        [&self.bot_token_env, &self.signing_secret_env].into_iter().chain(&self.app_token_env)
    }
}

impl Config {
    pub fn slack(&self) -> Option<&SlackSettings> {
        self.server_tables().forges.slack.as_ref()
    }
}
