//! GitLab, hosted or self-managed. Outside this module a merge request is a pull request.

mod checks;
mod complete;
mod conversation;
mod effects;
mod forge;
mod position;
mod quick_actions;
mod read;
mod replay;
mod webhook;
mod wire;

use async_trait::async_trait;
use drover_config::{Config, Secret};
use drover_protocol::{Activity, Actor, Landed, Topic, TopicKind};
use tokio::sync::OnceCell;

use self::conversation::MergeRequest;
use self::wire::User;
use crate::common::address::{encode, is_nested_repo, number};
use crate::common::api::{Dialect, optional};
use crate::common::catalogue::{self, events};
use crate::common::news;
use crate::common::piecemeal;
use crate::common::posts::Account;
use crate::common::rest::Rest;
use crate::common::token::{Client, Site};
use crate::{
    Answer, Arrival, Background, Connector, Envelope, EventKind, Forge, Identity, Inquiry, Needs,
    Reading, Refusal, Service, ServiceError, ServiceKind, Sink, Webhook, Write,
};

const NAME: &str = "gitlab";

pub(crate) const SERVICE: Service = Service {
    name: NAME,
    kind: ServiceKind::Forge,
    tools: catalogue::TOOLS,
    events: events!(
        "gitlab": draft_opened, pr_opened, pr_pushed, pr_merged, push, pr_comment, pr_label,
        check_completed, review_comment;
        EventKind {
            name: "gitlab.review_submitted",
            description: "A pull request was approved",
            facts: &[("state", &["approved"])],
            ..catalogue::review_submitted()
        }
    ),
};

const DIALECT: Dialect = Dialect {
    title: "GitLab",
    accept: "application/json",
    headers: &[],
    page_size: "per_page=100",
    help: |status| match status {
        401 => Some("The token may have expired. Make a new one, with the scope `api`."),
        403 | 404 => {
            Some("The token needs the scope `api`, and the role Developer in the project.")
        }
        _ => None,
    },
};

pub(crate) struct GitLab {
    site: Site,
    own: OnceCell<Actor>,
}

impl GitLab {
    pub(crate) fn new(config: &Config) -> Option<Self> {
        Some(Self { site: Site::new(config, NAME, &DIALECT)?, own: OnceCell::new() })
    }

    fn project(&self, repo: &str) -> Result<Client<'_>, ServiceError> {
        if !is_nested_repo(repo) {
            let message = format!("{repo:?} is not the path of a project on GitLab");
            return Err(ServiceError::rejected(message).with_help("Write it as group/name."));
        }
        Ok(self.site.client(format!("/projects/{}", encode(repo))))
    }

    fn merge_request<'a>(
        &'a self,
        topic: &'a Topic,
        identity: &'a Identity,
    ) -> Result<MergeRequest<'a>, ServiceError> {
        if topic.kind != TopicKind::PullRequest {
            return Err(ServiceError::rejected("on GitLab, only merge requests are attended to"));
        }
        let project = self.project(&topic.place)?.acting_as(identity);
        let root = self.site.client("").acting_as(identity);
        let (site, repo) = (&self.site, &topic.place);
        Ok(MergeRequest { site, root, project, repo, number: number(&topic.id)? })
    }

    async fn account(&self) -> Result<Account<'_>, ServiceError> {
        let own = self.own.get_or_try_init(|| self.whoami(&Identity::Server)).await?;
        Ok(Account(Some(own)))
    }

    async fn whoami(&self, identity: &Identity) -> Result<Actor, ServiceError> {
        Ok(self.site.client("").acting_as(identity).get::<User>("/user").await?.actor())
    }
}

#[async_trait]
impl Connector for GitLab {
    fn service(&self) -> &'static Service {
        &SERVICE
    }

    async fn check(&self) -> Result<String, ServiceError> {
        Ok(self.whoami(&Identity::Server).await?.name)
    }

    fn receive(&self, webhook: Webhook<'_>) -> Result<Arrival, Refusal> {
        webhook::open(&self.site.webhook_secret()?, webhook).map(Arrival::Delivery)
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
        let pull = topic.map(|topic| self.merge_request(topic, &Identity::Server)).transpose()?;
        piecemeal::background(pull, activity, seen).await
    }

    async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        effects::perform(self, write).await
    }

    async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        effects::find(self, write).await
    }

    async fn inquire(&self, inquiry: Inquiry<'_>) -> Result<Answer, ServiceError> {
        self.project(inquiry.place)?.relay(inquiry).await
    }

    async fn own_name(&self) -> Result<Option<String>, ServiceError> {
        Ok(optional(self.account().await)?.and_then(|it| it.0).map(|own| own.name.clone()))
    }

    async fn identify(&self, token: &Secret) -> Result<Actor, ServiceError> {
        self.whoami(&Identity::Person(token.clone())).await
    }

    async fn listen(&self, _: &dyn Sink) {
        self.site.warn_if_deaf();
    }

    fn forge(&self) -> Option<&dyn Forge> {
        Some(self)
    }
}
