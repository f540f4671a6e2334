//! GitHub, as an App or with a personal token.

mod app;
mod background;
mod catalogue;
mod catch_up;
mod checks;
mod client;
mod complete;
mod effects;
mod forge;
mod listen;
mod mark;
mod poll;
mod pulls;
mod read;
mod relay;
mod replay;
mod reviews;
pub mod setup;
mod wire;

use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use drover_config::{Config, GitHubSettings, Secret};
use drover_protocol::{Activity, Actor, Landed};
use tokio::sync::OnceCell;

use self::app::App;
pub use self::catalogue::SERVICE;
use self::wire::{Slug, User};
use crate::common::api::{Api, Dialect, optional};
use crate::common::rest::Rest;
use crate::common::webhook;
use crate::{
    Answer, Arrival, Background, Connector, Envelope, Forge, Identity, Inquiry, Needs, Reading,
    Refusal, Service, ServiceError, Sink, Webhook, Write,
};

const DIALECT: Dialect = Dialect {
    title: "GitHub",
    accept: "application/vnd.github+json",
    headers: &[("x-github-api-version", "2022-11-28")],
    page_size: "per_page=100",
    help: |status| match status {
        401 => Some("Renew the token or the App's key; `drover github setup` checks it."),
        403 | 404 => Some("`drover github setup OWNER/NAME` checks the access to a repository."),
        _ => None,
    },
};

pub(crate) struct GitHub {
    config: Config,
    api: Api,
    app: Option<App>,
    webhook_secret: Option<Secret>,
    login: OnceCell<String>,
    /// Whether it has ever said what access somebody has.
    tells_permissions: AtomicBool,
}

/// The account through which this server writes, if GitHub will say which that is.
#[derive(Clone, Copy)]
struct Account<'a>(Option<&'a str>);

impl Account<'_> {
    fn is(self, login: &str) -> bool {
        self.0.is_some_and(|own| own.eq_ignore_ascii_case(login))
    }

    /// In doubt a tag is believed, since to take our own words for a person's would start a loop.
    fn may_be(self, login: &str) -> bool {
        self.0.is_none() || self.is(login)
    }
}

impl GitHub {
    pub(crate) fn new(config: &Config) -> Self {
        let settings = config.github();
        Self {
            config: config.clone(),
            api: Api::new(config, &DIALECT, &settings.api_url),
            app: settings.app.clone().map(App::new),
            webhook_secret: settings.webhook_secret_env.as_ref().and_then(|it| config.secret(it)),
            login: OnceCell::new(),
            tells_permissions: AtomicBool::new(false),
        }
    }

    fn settings(&self) -> &GitHubSettings {
        self.config.github()
    }

    fn personal_token(&self) -> Result<Secret, ServiceError> {
        let Some(variable) = &self.settings().token_env else {
            return Err(ServiceError::rejected("[github] in config.toml names no credential")
                .with_help("Add `token_env`, or `app_id` and `private_key_file`."));
        };
        self.config.secret(variable).ok_or_else(|| {
            ServiceError::rejected(format!("{variable} is not set, or is not one line"))
                .with_help("Set it to a GitHub token where the server runs.")
        })
    }

    async fn account(&self) -> Result<Account<'_>, ServiceError> {
        let login = self.login.get_or_try_init(|| self.check()).await;
        Ok(Account(optional(login)?.map(String::as_str)))
    }
}

#[async_trait]
impl Connector for GitHub {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    async fn check(&self) -> Result<String, ServiceError> {
        let client = self.client();
        let login = match &self.app {
            Some(_) => format!("{}[bot]", client.get::<Slug>("/app").await?.slug),
            None => client.get::<User>("/user").await?.login,
        };
        let nameless = || ServiceError::rejected("GitHub gave the credential's account no name");
        Some(login).filter(|login| !login.is_empty()).ok_or_else(nameless)
    }

    fn receive(&self, webhook: Webhook<'_>) -> Result<Arrival, Refusal> {
        let unset =
            || Refusal::BadSignature("[github] has no webhook secret to check it with".into());
        let secret = self.webhook_secret.as_ref().ok_or_else(unset)?;
        webhook::verify(secret, webhook, "X-Hub-Signature-256")?;
        webhook::envelope(webhook, "X-GitHub-Event", "X-GitHub-Delivery").map(Arrival::Delivery)
    }

    fn read(&self, envelope: &Envelope) -> Reading {
        read::read(envelope)
    }

    async fn complete(&self, activity: &mut Activity, needs: Needs) -> Result<(), ServiceError> {
        self.complete_activity(activity, needs).await
    }

    async fn background(
        &self,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError> {
        let Some(topic) = &activity.topic else { return Ok(Background::default()) };
        background::of(&self.client_in(&topic.place)?, topic, activity, seen).await
    }

    async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        let client = self.client_in(write.effect.destination().1)?.acting_as(write.identity);
        effects::perform(&client, write).await
    }

    async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        let client = self.client_in(write.effect.destination().1)?.acting_as(write.identity);
        effects::find(&client, write).await
    }

    async fn inquire(&self, inquiry: Inquiry<'_>) -> Result<Answer, ServiceError> {
        self.client_in(inquiry.place)?.relay(inquiry).await
    }

    async fn own_name(&self) -> Result<Option<String>, ServiceError> {
        Ok(self.account().await?.0.map(|login| login.trim_end_matches("[bot]").to_owned()))
    }

    async fn identify(&self, token: &Secret) -> Result<Actor, ServiceError> {
        let identity = Identity::Person(token.clone());
        Ok(read::actor(&self.client().acting_as(&identity).get("/user").await?))
    }

    async fn listen(&self, sink: &dyn Sink) {
        tokio::join!(self.keep_catching_up(sink), self.keep_polling(sink));
    }

    fn forge(&self) -> Option<&dyn Forge> {
        Some(self)
    }
}
