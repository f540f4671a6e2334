//! Makes a connector of a tracker's backend.

use async_trait::async_trait;
use drover_config::Secret;
use drover_protocol::{
    Activity, Actor, Effect, IssueChange, Landed, Place, Standing, Topic, TopicKind, text_of,
};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::hook::{is_safe, mark};
use super::issue::{Comment, Issue, Person, one_line};
use super::{Backend, Draft};
use crate::common::api::{optional, waiting_for_token};
use crate::common::background::told;
use crate::common::news::{parse, reading};
use crate::{
    Answer, Arrival, Background, Connector, Envelope, Inquiry, Needs, Reading, Refusal, Service,
    ServiceError, Sink, Tracker, Webhook, Write,
};

pub(super) struct Adapter {
    backend: Box<dyn Backend>,
    me: OnceCell<Person>,
}

impl Adapter {
    pub(super) fn new(backend: Box<dyn Backend>) -> Self {
        Self { backend, me: OnceCell::new() }
    }

    async fn me(&self) -> Result<&Person, ServiceError> {
        self.me.get_or_try_init(|| self.backend.me()).await
    }

    fn lacks(&self, what: &str) -> ServiceError {
        ServiceError::rejected(format!("{} {what}", self.backend.link().title()))
    }

    async fn standing(&self, actor: &Actor) -> Result<Standing, ServiceError> {
        let me = self.me().await?;
        Ok(match actor.standing {
            _ if actor.id == me.id => Standing::Ourselves,
            // An app of Linear's has one id as an actor, and another as a user.
            Standing::Bot if actor.name == me.name => Standing::Ourselves,
            Standing::Unknown => {
                let standing = self.backend.standing(actor).await.map_err(waiting_for_token);
                optional(standing)?.unwrap_or(Standing::Unknown)
            }
            known => known,
        })
    }

    /// A program's event that names its project costs no request, since those come in storms.
    async fn fill_in(&self, activity: &mut Activity) -> Result<(), ServiceError> {
        if let Some(actor) = &mut activity.actor {
            actor.standing = self.standing(actor).await?;
        }
        let is_ours = activity.actor.as_ref().is_some_and(|it| it.standing == Standing::Ourselves);
        if let (true, Some(id), None) = (is_ours, &activity.message_id, &activity.tag) {
            activity.tag = optional(self.backend.stamp_on(id).await)?.flatten();
        }
        match &mut activity.topic {
            Some(topic) if activity.place.is_none() => {
                let place = self.backend.issue(safe(&topic.id)?).await?.place;
                topic.place.clone_from(&place.id);
                activity.place = Some(place);
            }
            Some(_) => {}
            None => self.backend.complete(activity).await?,
        }
        Ok(())
    }

    /// The issue, and its comments after `seen`, up to the activity's own.
    async fn tell(
        &self,
        id: &str,
        activity: &Activity,
        seen: Option<Timestamp>,
    ) -> Result<Background, ServiceError> {
        let issue = self.backend.issue(id).await?;
        let mut opening = vec![issue.heading()];
        if seen.is_none() || activity.message_id.is_none() {
            opening.extend(issue.body());
            opening.extend(optional(self.backend.evidence(id).await)?.filter(|it| !it.is_empty()));
        }
        let mut comments = optional(self.backend.comments(id).await)?.unwrap_or_default();
        comments.sort_by_key(|comment| comment.at);
        let own = comments.iter().position(|it| Some(&it.id) == activity.message_id.as_ref());
        let last = own.map_or(comments.last(), |own| comments.get(own)).map(|it| it.at);
        comments.truncate(own.unwrap_or(usize::MAX));
        comments.retain(|comment| Some(comment.at) > seen);
        let authors: Vec<_> = comments.iter().map(|it| one_line(&it.author)).collect();
        let said = authors.iter().zip(&comments).map(|(by, it)| (by.as_str(), it.text.as_str()));
        let seen = last.max(seen).unwrap_or_default().to_string();
        Ok(told(Some(opening.join("\n\n")), &said.collect::<Vec<_>>(), activity, Some(seen)))
    }

    fn landed(&self, comment: Comment) -> Landed {
        let marks = vec![mark(self.service().name, &comment.id)];
        Landed { id: comment.id, url: comment.url, marks, reply: None }
    }

    async fn find_comment(&self, id: &str, tag: &str) -> Result<Option<Landed>, ServiceError> {
        let (stamp, me) = (Some(self.backend.stamp(tag)), self.me().await?);
        for comment in self.backend.comments(id).await?.into_iter().rev() {
            // Nobody knows a tag before its comment is there, so even a copy shows that it landed.
            if comment.stamp == stamp
                || comment.author_id == me.id && self.backend.stamp_on(&comment.id).await? == stamp
            {
                return Ok(Some(self.landed(comment)));
            }
        }
        Ok(None)
    }

    /// The issue, and what is still to be done to it.
    async fn pending(
        &self,
        id: &str,
        change: &IssueChange,
    ) -> Result<(Issue, IssueChange), ServiceError> {
        let mut change = self.backend.canonical(change).map_err(ServiceError::rejected)?;
        let issue = self.backend.issue(id).await?;
        if let Some(wanted) = &mut change.assignee {
            *wanted = self.backend.assignee(&issue, wanted).await?;
        }
        let change = issue.lacks(change);
        Ok((issue, change))
    }

    /// Setting a field twice does no harm, unless somebody has set it otherwise in between.
    async fn find_update(
        &self,
        id: &str,
        change: &IssueChange,
        since: Timestamp,
    ) -> Result<Option<Landed>, ServiceError> {
        let (issue, pending) = self.pending(id, change).await?;
        if pending == IssueChange::default() {
            return Ok(Some(updated(issue)));
        }
        let history = self.backend.history(id, since).await?;
        match history.iter().find(|(field, at)| *at >= since && field.is_in(&pending)) {
            Some((field, _)) => Err(ServiceError::rejected(format!(
                "somebody has changed the issue's {} since",
                field.name()
            ))),
            None => Ok(None),
        }
    }
}

#[async_trait]
impl Connector for Adapter {
    fn service(&self) -> &'static Service {
        self.backend.service()
    }

    async fn check(&self) -> Result<String, ServiceError> {
        Ok(self.backend.me().await?.name)
    }

    fn receive(&self, webhook: Webhook<'_>) -> Result<Arrival, Refusal> {
        let link = self.backend.link();
        let unset =
            || Refusal::BadSignature(format!("{} is not set", link.settings.webhook_secret_env));
        let secret = link.webhook_secret.as_ref().ok_or_else(unset)?;
        self.backend.receive(secret, webhook).map(Arrival::Delivery)
    }

    fn read(&self, envelope: &Envelope) -> Reading {
        reading(parse::<Value>(envelope).and_then(|it| self.backend.read(&envelope.event, &it)))
    }

    async fn complete(&self, activity: &mut Activity, _: Needs) -> Result<(), ServiceError> {
        self.fill_in(activity).await.map_err(waiting_for_token)
    }

    async fn background(
        &self,
        activity: &Activity,
        seen: Option<&str>,
    ) -> Result<Background, ServiceError> {
        let Some(topic) = &activity.topic else { return Ok(Background::default()) };
        let seen = seen.and_then(|seen| seen.parse().ok());
        self.tell(safe(&topic.id)?, activity, seen).await.map_err(waiting_for_token)
    }

    async fn perform(&self, write: Write<'_>) -> Result<Landed, ServiceError> {
        match write.effect {
            Effect::Comment { topic, body, reply_to } => {
                let (id, reply_to, tag) = (safe(&topic.id)?, reply_to.as_deref(), write.tag);
                match self.backend.comment(Draft { topic, markdown: body, reply_to, tag }).await {
                    Ok(comment) => Ok(self.landed(comment)),
                    // Linear and Sentry refuse a repeat, which a slow first try would make this.
                    Err(error @ ServiceError::Rejected { .. }) => {
                        self.find_comment(id, tag).await.ok().flatten().ok_or(error)
                    }
                    Err(error) => Err(error),
                }
            }
            Effect::UpdateIssue { topic, change } => {
                let (issue, pending) = self.pending(safe(&topic.id)?, change).await?;
                if pending != IssueChange::default() {
                    self.backend.update(&issue, &pending).await?;
                }
                Ok(updated(issue))
            }
            _ => Err(self.lacks("takes only comments and updates")),
        }
    }

    async fn find(&self, write: Write<'_>) -> Result<Option<Landed>, ServiceError> {
        let found = match write.effect {
            Effect::Comment { topic, .. } => self.find_comment(safe(&topic.id)?, write.tag).await,
            Effect::UpdateIssue { topic, change } => {
                self.find_update(safe(&topic.id)?, change, write.since).await
            }
            _ => Ok(None),
        };
        found.map_err(waiting_for_token)
    }

    async fn inquire(&self, _: Inquiry<'_>) -> Result<Answer, ServiceError> {
        Err(self.lacks("cannot be called from a bot's code"))
    }

    async fn identify(&self, _: &Secret) -> Result<Actor, ServiceError> {
        Err(self.lacks("accounts cannot be linked: bots write there as the server"))
    }

    async fn listen(&self, _: &dyn Sink) {
        let link = self.backend.link();
        if link.webhook_secret.is_none() {
            let (variable, title) = (&link.settings.webhook_secret_env, link.title());
            tracing::warn!("{variable} is not set, so every webhook from {title} is refused");
        }
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        Some(self)
    }
}

#[async_trait]
impl Tracker for Adapter {
    async fn locate(&self, name: &str) -> Result<(Topic, Place), ServiceError> {
        let Issue { id, place, .. } = self.backend.issue(safe(name)?).await?;
        let service = self.service().name.to_owned();
        Ok((Topic { service, kind: TopicKind::Issue, place: place.id.clone(), id }, place))
    }

    async fn describe(&self, topic: &Topic) -> Result<String, ServiceError> {
        let parts = self.tell(safe(&topic.id)?, &Activity::default(), None).await?.parts;
        Ok(text_of(&parts))
    }

    fn objection(&self, change: &IssueChange) -> Option<String> {
        self.backend.canonical(change).err()
    }
}

fn safe(id: &str) -> Result<&str, ServiceError> {
    let unusable = || ServiceError::rejected(format!("{id:?} is no name of an issue"));
    is_safe(id).then_some(id).ok_or_else(unusable)
}

fn updated(issue: Issue) -> Landed {
    Landed { id: issue.id, url: issue.url, ..Landed::default() }
}
