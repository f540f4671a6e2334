//! What GitHub must be told for Drover to work, and whether it has been.

use std::collections::BTreeMap;

use drover_config::Config;
use serde::{Deserialize, Serialize};

use super::GitHub;
use super::catch_up::{HOOK_PATH, HookConfig};
use super::read::EVENTS;
use super::wire::User;
use crate::ServiceError;
use crate::common::address::encode;
use crate::common::rest::Rest;

/// Each with its level, and what needs it.
const PERMISSIONS: [(&str, &str, &str); 7] = [
    ("actions", "read", "the logs of CI, and workflow events"),
    ("checks", "write", "showing a run as a check"),
    ("contents", "write", "cloning, pushing and resolving review threads"),
    ("issues", "write", "comments on issues"),
    ("metadata", "read", "who may write"),
    ("pull_requests", "write", "reviews, comments and opening pull requests"),
    ("statuses", "read", "commit statuses"),
];

/// One thing that was checked.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    pub level: Level,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Good,
    Warning,
    Problem,
}

/// Of an App, or of an installation, which keeps the old ones until its owner accepts new ones.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Grant {
    slug: String,
    permissions: BTreeMap<String, String>,
    events: Vec<String>,
}

/// `None` unless `[server]` has a `public_url`.
pub fn webhook_url(config: &Config) -> Option<String> {
    config.server().public_url.as_ref().map(|url| format!("{url}{HOOK_PATH}"))
}

/// GitHub's page for a new App, with all that Drover needs filled in.
pub fn registration_url(config: &Config, organization: Option<&str>) -> String {
    let (site, hook) = (&config.github().git_url, webhook_url(config));
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    query.append_pair("url", config.server().public_url.as_ref().unwrap_or(site));
    query.append_pair("public", "false");
    query.extend_pairs(PERMISSIONS.map(|(name, level, _)| (name, level)));
    query.append_pair("webhook_active", if hook.is_some() { "true" } else { "false" });
    if let Some(hook) = hook {
        query
            .append_pair("webhook_url", &hook)
            .extend_pairs(EVENTS.map(|event| ("events[]", event)));
    }
    let owner = organization.map(|name| format!("/organizations/{}", encode(name)));
    format!("{site}{}/settings/apps/new?{}", owner.unwrap_or_default(), query.finish())
}

/// Asks GitHub about the credential, the webhook and each repository. It changes nothing there.
pub async fn examine(config: &Config, repos: &[String]) -> Vec<Diagnosis> {
    let mut exam = Exam { github: &GitHub::new(config), found: Vec::new() };
    if let Err(error) = exam.credential().await {
        return vec![error.into()];
    }
    exam.news();
    for repo in repos {
        if let Err(error) = exam.repository(repo).await {
            exam.found.push(error.into());
        }
    }
    exam.found
}

struct Exam<'a> {
    github: &'a GitHub,
    found: Vec<Diagnosis>,
}

impl Exam<'_> {
    async fn credential(&mut self) -> Result<(), ServiceError> {
        let client = self.github.client();
        if !client.is_app() {
            let user: User = client.get("/user").await?;
            self.good(format!("The token is {}'s.", user.login));
            return Ok(());
        }
        let app: Grant = client.get("/app").await?;
        self.good(format!("The key is that of the App {}.", app.slug));
        self.permissions(
            "the App",
            &app,
            "Change it under \"Permissions & events\" on the App's page.",
        );
        if self.takes_webhooks() {
            let hook = client.get::<HookConfig>("/app/hook/config").await;
            self.webhook(
                "the App",
                hook.is_ok_and(|hook| hook.leads_here()).then_some(&app.events),
            );
        }
        Ok(())
    }

    fn news(&mut self) {
        let settings = self.github.settings();
        if let Some(every) = settings.poll {
            self.good(format!("GitHub is polled every {every:?}."));
        }
        match (&settings.webhook_secret_env, self.takes_webhooks()) {
            (_, true) => self.good("The webhook secret is set.".into()),
            (Some(variable), false) => self.note(
                Level::Problem,
                format!("{variable} is not set, so every webhook is refused"),
                "Set it, where the server runs, to the secret that the webhook has on GitHub.",
            ),
            (None, false) if settings.poll.is_none() => self.note(
                Level::Warning,
                "nothing brings GitHub's events, so none can wake a bot".into(),
                "Add `webhook_secret_env` to [github], or `poll = \"1m\"` if GitHub cannot reach this server.",
            ),
            (None, false) => {}
        }
    }

    async fn repository(&mut self, repo: &str) -> Result<(), ServiceError> {
        let client = self.github.client_in(repo)?;
        let about: serde_json::Value = client.get("").await?;
        self.good(format!("{repo} can be read."));
        if client.is_app() {
            let grant = self.github.client().get(&format!("/repos/{repo}/installation")).await?;
            let help =
                "Its owner must accept the App's permissions in the installation's settings.";
            self.permissions(&format!("the installation on {repo}"), &grant, help);
            return Ok(());
        }
        if about["permissions"]["push"] == false {
            let message = format!("the token's account cannot write to {repo}");
            self.note(Level::Problem, message, "Give that account write access.");
        }
        if !self.takes_webhooks() {
            return Ok(());
        }
        match self.github.hooks_to_here(&client).await {
            Ok(hooks) => {
                self.webhook(repo, hooks.iter().find(|hook| hook.active).map(|hook| &hook.events))
            }
            Err(ServiceError::Rejected { .. }) => self.note(
                Level::Warning,
                format!(
                    "the token cannot read the webhooks of {repo}, so missed ones cannot be fetched"
                ),
                "Give it read access to \"Webhooks\" (classic: read:repo_hook), or add `poll`.",
            ),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn permissions(&mut self, holder: &str, grant: &Grant, help: &str) {
        for (name, level, purpose) in PERMISSIONS {
            if !grant.permissions.get(name).is_some_and(|held| held == level || held == "write") {
                let message = format!("{holder} lacks `{name}: {level}`, which is for {purpose}");
                self.note(Level::Warning, message, help);
            }
        }
    }

    /// `events` are those of the webhook that leads here, if there is one.
    fn webhook(&mut self, holder: &str, events: Option<&Vec<String>>) {
        let Some(events) = events else {
            let url = webhook_url(&self.github.config)
                .unwrap_or(format!("https://YOUR-SERVER{HOOK_PATH}"));
            let help = format!(
                "Add one for {url}, with the secret and these events: {}.",
                EVENTS.join(", ")
            );
            return self.note(
                Level::Warning,
                format!("{holder} has no webhook that leads to Drover"),
                &help,
            );
        };
        let is_sent = |event: &&str| events.iter().any(|sent| sent == event || sent == "*");
        let missing: Vec<_> = EVENTS.into_iter().filter(|event| !is_sent(event)).collect();
        if missing.is_empty() {
            return self.good(format!("The webhook of {holder} sends every event."));
        }
        let message = format!("the webhook of {holder} does not send {}", missing.join(", "));
        self.note(Level::Warning, message, "Subscribe to those that your bots' triggers need.");
    }

    fn takes_webhooks(&self) -> bool {
        self.github.webhook_secret.is_some()
    }

    fn good(&mut self, message: String) {
        self.found.push(Diagnosis { level: Level::Good, message, help: None });
    }

    fn note(&mut self, level: Level, message: String, help: &str) {
        self.found.push(Diagnosis { level, message, help: Some(help.to_owned()) });
    }
}

impl From<ServiceError> for Diagnosis {
    fn from(error: ServiceError) -> Self {
        Self { level: Level::Problem, message: error.to_string(), help: error.help() }
    }
}
