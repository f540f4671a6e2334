//! Gitea, and Forgejo, which has the same API and sends the same webhooks.

mod checks;
mod complete;
mod effects;
mod forge;
mod pulls;
mod read;
mod replay;
mod repo;
mod reviews;
mod threads;
mod wire;

use async_trait::async_trait;
use drover_config::{Config, Secret};
use drover_protocol::{Activity, Actor, Landed};
use tokio::sync::OnceCell;

use self::repo::Repo;
use self::wire::User;
use crate::common::address::is_repo;
use crate::common::api::{Dialect, waiting_for_token};
use crate::common::catalogue::{TOOLS_WITH_DISMISSAL, events};
use crate::common::news::reading;
use crate::common::rest::Rest;
use crate::common::token::Site;
use crate::common::webhook;
use crate::{
    Answer, Arrival, Background, Connector, Envelope, Forge, Identity, Inquiry, Needs, Reading,
    Refusal, Service, ServiceError, ServiceKind, Sink, Webhook, Write,
};

pub(crate) const SERVICE: Service = Service {
    name: "gitea",
    kind: ServiceKind::Forge,
    tools: TOOLS_WITH_DISMISSAL,
    events: events!("gitea":
        draft_opened, pr_opened, pr_pushed, pr_merged, push, pr_comment, pr_label, issue_label,
        check_completed, issue_comment, review_comment, review_submitted, workflow_completed,
    ),
};

const DIALECT: Dialect = Dialect {
    title: "Gitea",
    accept: "application/json",
    headers: &[],
    page_size: "limit=50",
    help: |status| match status {
        401 => Some("Make a new token under Settings, Applications."),
        403 | 404 => Some(
            "The token needs the scopes write:repository, write:issue and read:user, and its \
             account must be an administrator of the repository.",
        ),
        _ => None,
    },
};

pub(crate) struct Gitea {
    site: Site,
    login: OnceCell<String>,
}

impl Gitea {
    /// `None` if `config.toml` has no `[gitea]`.
    pub(crate) fn new(config: &Config) -> Option<Self> {
        Some(Self { site: Site::new(config, SERVICE.name, &DIALECT)?, login: OnceCell::new() })
    }

    fn repo<'a>(&'a self, name: &'a str, identity: &'a Identity) -> Result<Repo<'a>, ServiceError> {
        if !is_repo(name) {
            let message = format!("{name:?} is not the name of a repository on Gitea");
            return Err(ServiceError::rejected(message).with_help("Write it as owner/name."));
        }
        Ok(Repo { client: self.site.client(format!("/repos/{name}")).acting_as(identity), name })
    }

    fn own_repo<'a>(&'a self, name: &'a str) -> Result<Repo<'a>, ServiceError> {
        self.repo(name, &Identity::Server)
    }

    /// Of the account through which this server writes.
    async fn login(&self) -> Result<&str, ServiceError> {
        Ok(self.login.get_or_try_init(|| self.check()).await?)
    }
}

#[async_trait]
impl Connector for Gitea {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    async fn check(&self) -> Result<String, ServiceError> {
        let User { login, .. } = self.site.client("").get("/user").await?;
        let nameless = || ServiceError::rejected("Gitea gave the token's account no name");
        Some(login).filter(|login| !login.is_empty()).ok_or_else(nameless)
    }

    fn receive(&self, webhook: Webhook<'_>) -> Result<Arrival, Refusal> {
        webhook::verify(&self.site.webhook_secret()?, webhook, "X-Hub-Signature-256")?;
        // `X-Gitea-Event` gives a review the name of a comment.
        webhook::envelope(webhook, "X-Gitea-Event-Type", "X-Gitea-Delivery").map(Arrival::Delivery)
    }

    fn read(&self, envelope: &Envelope) -> Reading {
        reading(read::activity(envelope))
    }

    async fn complete(&self, activity: &mut Activity, needs: Needs) -> Result<(), ServiceError> {
        self.complete_activity(activity, needs).await.map_err(waiting_for_token)
    }

    async fn background(
        &self,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError> {
        let Some(topic) = &activity.topic else { return Ok(Background::default()) };
        self.own_repo(&topic.place)?.background(topic, activity, seen).await
    }

    async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        self.repo(write.effect.destination().1, write.identity)?.perform(write).await
    }

    async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        let repo = self.repo(write.effect.destination().1, write.identity)?;
        repo.find(write).await.map_err(waiting_for_token)
    }

    async fn inquire(&self, inquiry: Inquiry<'_>) -> Result<Answer, ServiceError> {
        self.own_repo(inquiry.place)?.client.relay(inquiry).await
    }

    async fn own_name(&self) -> Result<Option<String>, ServiceError> {
        Ok(Some(self.login().await.map_err(waiting_for_token)?.to_owned()))
    }

    async fn identify(&self, token: &Secret) -> Result<Actor, ServiceError> {
        let identity = Identity::Person(token.clone());
        Ok(self.site.client("").acting_as(&identity).get::<User>("/user").await?.actor())
    }

    async fn listen(&self, _: &dyn Sink) {
        self.site.warn_if_deaf();
    }

    fn forge(&self) -> Option<&dyn Forge> {
        Some(self)
    }
}
