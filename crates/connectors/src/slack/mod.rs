//! Slack: the Events API or Socket Mode on the way in, and the Web API on the way out.

mod api;
mod background;
mod directory;
mod history;
mod manifest;
mod message;
mod mrkdwn;
mod post;
mod read;
mod receive;
mod relay;
mod service;
mod socket;
mod split;

use async_trait::async_trait;
use drover_config::{Config, Secret, SlackSettings};
use drover_protocol::{Activity, Actor, Effect, Landed};
use jiff::Timestamp;

use self::api::Api;
pub use self::api::code_in;
use self::directory::Directory;
pub use self::manifest::{Transport, manifest};
pub use self::relay::{CHANNEL_READS, OPEN_READS, WRITES};
pub use self::service::SERVICE;
use crate::common::http::Http;
use crate::{
    Answer, Arrival, Background, Channel, Chat, ChatMessage, Connector, Envelope, Inquiry, Needs,
    Press, Reading, Refusal, Service, ServiceError, Sink, Webhook, Write,
};

pub struct Slack {
    settings: SlackSettings,
    signing_secret: Option<Secret>,
    app_token: Option<Secret>,
    api: Api,
    sockets: Http,
    directory: Directory,
}

impl Slack {
    /// `None` if `config.toml` has no `[slack]`.
    pub fn new(config: &Config) -> Option<Self> {
        let settings = config.slack()?.clone();
        Some(Self {
            signing_secret: config.secret(&settings.signing_secret_env),
            app_token: settings.app_token_env.as_ref().and_then(|name| config.secret(name)),
            api: Api::new(config, &settings),
            sockets: Http::new(config, "Slack", &settings.api_url).for_upgrades(),
            directory: Directory::default(),
            settings,
        })
    }
}

#[async_trait]
impl Connector for Slack {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    async fn check(&self) -> Result<String, ServiceError> {
        let account = self.api.ask("auth.test", &[]).await?;
        let nameless = || ServiceError::rejected("Slack gave the token's account no name");
        account["user"].as_str().map(str::to_owned).ok_or_else(nameless)
    }

    fn receive(&self, webhook: Webhook<'_>) -> Result<Arrival, Refusal> {
        let secret = self.signing_secret.as_ref().ok_or_else(|| {
            Refusal::BadSignature(format!("{} is not set", self.settings.signing_secret_env))
        })?;
        receive::verify(secret, webhook, Timestamp::now())?;
        receive::arrival(webhook.body)
    }

    fn read(&self, envelope: &Envelope) -> Reading {
        read::reading(&envelope.payload).unwrap_or_else(Reading::Ignored)
    }

    async fn complete(&self, activity: &mut Activity, _: Needs) -> Result<(), ServiceError> {
        let actor = async {
            match &activity.actor {
                Some(actor) => self.vet(actor).await.map(Some),
                None => Ok(None),
            }
        };
        let name = async {
            match activity.place.as_ref().filter(|place| place.name.is_none()) {
                Some(place) => self.channel_name(&place.id).await,
                None => Ok(None),
            }
        };
        let (actor, name, url) =
            tokio::try_join!(actor, name, self.workspace_url()).map_err(api::waiting_for_token)?;
        activity.actor = actor;
        if let Some(place) = &mut activity.place {
            place.name = place.name.take().or(name);
            let link = url.zip(activity.message_id.as_deref());
            activity.url = link.map(|(url, ts)| message::permalink(&url, &place.id, ts));
        }
        if activity.kinds.iter().any(|kind| kind == service::REACTION) {
            self.add_reacted_message(activity).await.map_err(api::waiting_for_token)?;
        }
        Ok(())
    }

    async fn background(
        &self,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError> {
        self.catch_up(activity, seen).await
    }

    async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        match write.effect {
            Effect::Request { place, method, body, .. } => {
                self.relay_write(place, method, body, write.tag).await
            }
            _ => self.post(write).await,
        }
    }

    async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        match write.effect {
            Effect::Request { place, method, body, .. } => {
                self.find_relayed(place, method, body, write).await
            }
            _ => self.find_post(write).await,
        }
    }

    async fn inquire(&self, inquiry: Inquiry<'_>) -> Result<Answer, ServiceError> {
        self.relay_read(inquiry).await
    }

    async fn identify(&self, token: &Secret) -> Result<Actor, ServiceError> {
        self.owner_of(token).await
    }

    async fn listen(&self, sink: &dyn Sink) {
        match (&self.app_token, &self.settings.app_token_env) {
            (Some(token), _) => self.keep_socket(token, sink).await,
            (None, Some(name)) => tracing::warn!("{name} is not set, so Socket Mode is off"),
            (None, None) if self.signing_secret.is_none() => {
                let name = &self.settings.signing_secret_env;
                tracing::warn!("{name} is not set, so every event from Slack is refused");
            }
            (None, None) => {}
        }
    }

    fn chat(&self) -> Option<&dyn Chat> {
        Some(self)
    }
}

#[async_trait]
impl Chat for Slack {
    fn is_member_id(&self, id: &str) -> bool {
        id.starts_with(['U', 'W'])
            && id.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit())
    }

    async fn channels(&self) -> Result<Vec<Channel>, ServiceError> {
        Ok(self.list_channels().await?)
    }

    async fn channel(&self, id_or_name: &str) -> Result<Option<Channel>, ServiceError> {
        Ok(self.find_channel(id_or_name).await?)
    }

    async fn is_open_to(&self, place: &str, member: Option<&str>) -> Result<bool, ServiceError> {
        Ok(self.admits(place, member).await?)
    }

    async fn messages(
        &self,
        channel: &str,
        thread: Option<&str>,
        since: Option<Timestamp>,
        limit: usize,
    ) -> Result<Vec<ChatMessage>, ServiceError> {
        self.latest(channel, thread, since, limit).await
    }

    async fn acknowledge(
        &self,
        press: &Press,
        counted: bool,
        text: &str,
    ) -> Result<(), ServiceError> {
        if counted {
            self.close_question(press, text).await
        } else {
            self.whisper(press, text).await
        }
    }
}
