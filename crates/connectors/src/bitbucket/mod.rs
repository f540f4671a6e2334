//! Bitbucket Cloud, with an access token or a person's API token.

mod catalogue;
mod checks;
mod complete;
mod conversation;
mod effects;
mod forge;
mod read;
mod replay;
mod repository;
mod wire;

use async_trait::async_trait;
use drover_config::{Config, Secret};
use drover_protocol::{Activity, Actor, Landed, Topic, TopicKind};
use tokio::sync::OnceCell;

pub(crate) use self::catalogue::SERVICE;
use self::conversation::Pull;
use self::repository::Repository;
use self::wire::User;
use crate::common::address::{is_repo, number};
use crate::common::api::{Dialect, optional, status_in};
use crate::common::piecemeal;
use crate::common::posts::Account;
use crate::common::rest::Rest;
use crate::common::token::Site;
use crate::common::{news, webhook};
use crate::{
    Answer, Arrival, Background, Connector, Envelope, Forge, Identity, Inquiry, Needs, Reading,
    Refusal, Service, ServiceError, Sink, Webhook, Write,
};

const NAME: &str = "bitbucket";
/// Those that name a webhook's event, name its delivery and sign it.
const HEADERS: [&str; 3] = ["X-Event-Key", "X-Request-UUID", "X-Hub-Signature"];

const DIALECT: Dialect = Dialect {
    title: "Bitbucket",
    // Diffs and logs are not JSON.
    accept: "*/*",
    headers: &[],
    // The lists of pull requests take no more.
    page_size: "pagelen=50",
    help: |status| match status {
        401 => Some("The token may have expired. An API token needs `username` under [bitbucket]."),
        403 | 404 => {
            Some("See that the token reaches the repository, and has the scopes for this.")
        }
        _ => None,
    },
};

pub(crate) struct Bitbucket {
    site: Site,
    own: OnceCell<Option<Actor>>,
}

impl Bitbucket {
    pub(crate) fn new(config: &Config) -> Option<Self> {
        Some(Self { site: Site::new(config, NAME, &DIALECT)?, own: OnceCell::new() })
    }

    fn repository<'a>(
        &'a self,
        name: &'a str,
        identity: &'a Identity,
    ) -> Result<Repository<'a>, ServiceError> {
        let Some((workspace, slug)) = name.split_once('/').filter(|_| is_repo(name)) else {
            let message = format!("{name:?} is not the name of a repository on Bitbucket");
            return Err(ServiceError::rejected(message).with_help("Write it as workspace/name."));
        };
        Ok(Repository {
            client: self.site.client(format!("/repositories/{name}")).acting_as(identity),
            workspace: self.site.client(format!("/workspaces/{workspace}")).acting_as(identity),
            name,
            slug,
        })
    }

    fn pull<'a>(
        &'a self,
        topic: &'a Topic,
        identity: &'a Identity,
    ) -> Result<Pull<'a>, ServiceError> {
        if topic.kind != TopicKind::PullRequest {
            return Err(ServiceError::rejected("on Bitbucket, only pull requests are attended to"));
        }
        Ok(Pull {
            repository: self.repository(&topic.place, identity)?,
            number: number(&topic.id)?,
        })
    }

    async fn account(&self) -> Result<Account<'_>, ServiceError> {
        Ok(Account(self.own.get_or_try_init(|| self.own_account()).await?.as_ref()))
    }

    /// An access token is a program's, and Bitbucket may not say which.
    async fn own_account(&self) -> Result<Option<Actor>, ServiceError> {
        let is_access_token = self.site.settings.username.is_none();
        match self.whoami(&Identity::Server).await {
            Err(error) if is_access_token && status_in(&error.to_string()) == Some(403) => Ok(None),
            other => other.map(Some),
        }
    }

    async fn whoami(&self, identity: &Identity) -> Result<Actor, ServiceError> {
        Ok(self.site.client("").acting_as(identity).get::<User>("/user").await?.actor())
    }
}

#[async_trait]
impl Connector for Bitbucket {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    async fn check(&self) -> Result<String, ServiceError> {
        Ok(self.own_account().await?.map_or_else(|| "an access token".to_owned(), |own| own.name))
    }

    fn receive(&self, request: Webhook<'_>) -> Result<Arrival, Refusal> {
        let [event, id, signature] = HEADERS;
        webhook::verify(&self.site.webhook_secret()?, request, signature)?;
        webhook::envelope(request, event, id).map(Arrival::Delivery)
    }

    fn read(&self, envelope: &Envelope) -> Reading {
        news::reading(read::activity(envelope))
    }

    async fn complete(&self, activity: &mut Activity, needs: Needs) -> Result<(), ServiceError> {
        complete::complete(self, activity, needs).await
    }

    async fn background(
        &self,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError> {
        let topic = activity.topic.as_ref().filter(|_| activity.message_id.is_some());
        let pull = topic.map(|topic| self.pull(topic, &Identity::Server)).transpose()?;
        piecemeal::background(pull, activity, seen).await
    }

    async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        effects::perform(self, write).await
    }

    async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        effects::find(self, write).await
    }

    async fn inquire(&self, inquiry: Inquiry<'_>) -> Result<Answer, ServiceError> {
        self.repository(inquiry.place, &Identity::Server)?.client.relay(inquiry).await
    }

    async fn own_name(&self) -> Result<Option<String>, ServiceError> {
        Ok(optional(self.account().await)?.and_then(|it| it.0).map(|own| own.name.clone()))
    }

    async fn identify(&self, token: &Secret) -> Result<Actor, ServiceError> {
        let help = "Write an API token after its account's email address and a colon.";
        self.whoami(&Identity::Person(token.clone())).await.map_err(|it| it.with_help(help))
    }

    async fn listen(&self, _: &dyn Sink) {
        self.site.warn_if_deaf();
    }

    fn forge(&self) -> Option<&dyn Forge> {
        Some(self)
    }
}
