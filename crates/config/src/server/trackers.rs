//! `[linear]`, `[jira]`, `[sentry]` and `[pagerduty]`.

use super::Reading;
use super::table::site;
use crate::error::Fault;
use crate::provider::variable;
use crate::section::Section;
use crate::{Config, ConfigError};

#[derive(Clone, Debug)]
pub struct TrackerSettings {
    /// The table's name.
    pub service: &'static str,
    /// With no trailing slash.
    pub api_url: String,
    pub token_env: String,
    pub webhook_secret_env: String,
    /// The `email` of Jira and PagerDuty, or Sentry's `organization`. Empty for Linear.
    pub account: String,
}

/// How one tracker's table differs from the others'.
struct Table {
    service: &'static str,
    /// Absent where each customer has an address.
    api_url: Option<&'static str>,
    /// Its key, and an example.
    account: Option<(&'static str, &'static str)>,
}

const EMAIL: Option<(&str, &str)> = Some(("email", r#""drover@example.com""#));
const TABLES: [Table; 4] = [
    Table { service: "linear", api_url: Some("https://api.linear.app"), account: None },
    Table { service: "jira", api_url: None, account: EMAIL },
    Table {
        service: "sentry",
        api_url: Some("https://sentry.io/api/0"),
        account: Some(("organization", r#""acme""#)),
    },
    Table { service: "pagerduty", api_url: Some("https://api.pagerduty.com"), account: EMAIL },
];

impl TrackerSettings {
    pub(super) fn read_all(
        root: &mut Section<'_>,
        reading: &mut Reading<'_>,
    ) -> Result<Vec<Self>, ConfigError> {
        let mut all = Vec::new();
        for form in &TABLES {
            if let Some(mut table) = root.take_table(form.service)? {
                all.push(Self::read(form, &mut table)?);
                table.finish(reading.warnings);
            }
        }
        Ok(all)
    }

    fn read(form: &Table, table: &mut Section<'_>) -> Result<Self, ConfigError> {
        let api_url = table.take_checked("api_url", "an address", site)?;
        let api_url = api_url.or(form.api_url.map(str::to_owned));
        let api_url =
            api_url.ok_or_else(|| table.missing("api_url", r#""https://acme.atlassian.net""#))?;
        let account = match form.account {
            Some((key, example)) => {
                let written = table.take_checked(key, "text in quotes", one_word)?;
                written.ok_or_else(|| table.missing(key, example))?
            }
            None => String::new(),
        };
        let mut name = |key, usual: &str| {
            let written = table.take_checked(key, "a variable's name", variable)?;
            let usual = || format!("{}_{usual}", form.service.to_ascii_uppercase());
            Ok::<_, ConfigError>(written.unwrap_or_else(usual))
        };
        Ok(Self {
            service: form.service,
            api_url,
            token_env: name("token_env", "TOKEN")?,
            webhook_secret_env: name("webhook_secret_env", "WEBHOOK_SECRET")?,
            account,
        })
    }

    pub(crate) fn secret_vars(&self) -> [&str; 2] {
        [&self.token_env, &self.webhook_secret_env]
    }
}

/// It goes into a header, a login or a path.
fn one_word(text: String) -> Result<String, Fault> {
    let word = text.trim();
    if word.is_empty() || !word.chars().all(|c| c.is_ascii_graphic() && !":/".contains(c)) {
        let fix = "Write one word in ASCII, with no space, colon or slash.";
        return Err(Fault::new("cannot be sent to the service", fix));
    }
    Ok(word.to_owned())
}

impl Config {
    /// By its table's name.
    pub fn tracker(&self, service: &str) -> Option<&TrackerSettings> {
        self.server_tables().trackers.iter().find(|tracker| tracker.service == service)
    }
}
