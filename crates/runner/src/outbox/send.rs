//! One try at one effect. What may have landed is looked for, and never sent again blindly.

use std::time::Duration;

use drover_config::Secret;
use drover_connectors::{Connector, Identity, ServiceError, Write};
use drover_protocol::{Effect, Landed, Topic, TopicKind};
use drover_store::{EffectRecord, EffectState, NewEffect, StoreError, outlast};
use jiff::Timestamp;

use super::permit::Permit;
use super::{Outbox, lane_of};
use crate::bots::{Visitor, without_anchors};

/// Also how long a service is given to finish a write whose reply was lost.
pub(super) const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Why a try did not land.
enum Miss {
    Service(ServiceError),
    /// No try will follow.
    Final(EffectState, String),
    Store(StoreError),
}

impl From<StoreError> for Miss {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<ServiceError> for Miss {
    fn from(error: ServiceError) -> Self {
        Self::Service(error)
    }
}

impl Outbox {
    pub(super) async fn send(&self, record: &EffectRecord) -> Result<(), StoreError> {
        let (store, tag) = (&self.store, record.tag.as_str());
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * (1 << record.tries.min(8)));
        let (state, cause) = match self.deliver(record).await {
            Ok(landed) => return outlast(|| self.land(record, &landed)).await,
            Err(Miss::Store(error)) => return Err(error),
            Err(Miss::Final(state, cause)) => (state, cause),
            Err(Miss::Service(ServiceError::Rejected { message, help })) => {
                let help = help.map(|help| format!(". {help}")).unwrap_or_default();
                (EffectState::Rejected, format!("{message}{help}"))
            }
            Err(Miss::Service(ServiceError::Unavailable { cause, retry_after })) => {
                tracing::warn!(effect = tag, cause, "an effect is delayed");
                let due_at = after(pause.max(retry_after.unwrap_or_default()));
                return store.delay_effect(tag, &cause, record.in_doubt, due_at).await;
            }
            Err(Miss::Service(ServiceError::Uncertain(cause))) => {
                tracing::warn!(effect = tag, cause, "an effect may have landed; it is looked for");
                return store.delay_effect(tag, &cause, true, after(pause)).await;
            }
        };
        tracing::warn!(effect = tag, state = state.as_str(), cause, "an effect was given up");
        store.give_up_effect(tag, state, &cause).await.map(drop)
    }

    async fn deliver(&self, record: &EffectRecord) -> Result<Landed, Miss> {
        let effect = &record.intent.effect;
        let (service, _) = effect.destination();
        let connector = self.connectors.get(service).ok_or_else(|| ServiceError::Unavailable {
            cause: format!("config.toml has no [{service}] table"),
            retry_after: Some(LONGEST_PAUSE),
        })?;
        let identity = &self.identity(record).await?;
        let write = Write { effect, tag: &record.tag, identity, since: record.created_at };

        if record.in_doubt {
            match connector.find(write).await {
                Ok(Some(landed)) => return Ok(landed),
                Ok(None) => {}
                Err(ServiceError::Rejected { message, .. }) => {
                    let cause = format!("it may have landed, and cannot be looked for: {message}");
                    return Err(Miss::Final(EffectState::Unknown, cause));
                }
                Err(error) => return Err(error.into()),
            }
        }
        let (store, (_, place)) = (&self.store, effect.destination());
        // A message to one person shows the bot nothing.
        if let Some(origin) = &record.sender.origin
            && connector.chat().is_some_and(|chat| !chat.is_member_id(place))
        {
            let visitor = Visitor { store, bot: &origin.bot, user: record.sender.owner };
            visitor.enter(&**connector, place).await?;
        }
        if let Some(landed) = self.look_ahead(&**connector, write).await? {
            return Ok(landed);
        }
        let permit = Permit::from_now();
        if !store.begin_effect(&record.tag, after(FIRST_PAUSE)).await? {
            return Err(Miss::Final(EffectState::Dropped, "it was dropped".into()));
        }
        Ok(permit.cover(store, Self::perform(&**connector, write)).await??)
    }

    async fn perform(connector: &dyn Connector, write: Write<'_>) -> Result<Landed, ServiceError> {
        match (connector.perform(write).await, without_anchors(write.effect)) {
            // A forge refuses a whole review for one comment that it cannot place.
            (Err(ServiceError::Rejected { .. }), Some(plain)) => {
                match connector.find(write).await {
                    Ok(Some(landed)) => Ok(landed),
                    Ok(None) | Err(ServiceError::Rejected { .. }) => {
                        connector.perform(Write { effect: &plain, ..write }).await
                    }
                    Err(error) => Err(ServiceError::Uncertain(error.to_string())),
                }
            }
            (performed, _) => performed,
        }
    }

    /// The world may have moved since the effect was stored. Returns what makes it needless.
    async fn look_ahead(
        &self,
        connector: &dyn Connector,
        write: Write<'_>,
    ) -> Result<Option<Landed>, Miss> {
        match (write.effect, connector.forge()) {
            (Effect::Review { topic, commit, .. }, Some(forge)) => {
                let head = optional(forge.pull_request(topic).await)?.map(|it| it.head_commit);
                if let Some(head) = head.filter(|head| head != commit && !head.is_empty()) {
                    let cause = format!("the pull request has moved from {commit:.7} to {head:.7}");
                    return Err(Miss::Final(EffectState::Outdated, cause));
                }
            }
            (Effect::OpenPullRequest { repo, head, .. }, Some(forge)) => {
                let open = optional(forge.pull_request_from(repo, head, write.identity).await)?;
                return Ok(open.flatten().map(|open| Landed {
                    id: open.number.to_string(),
                    url: Some(open.url),
                    ..Landed::default()
                }));
            }
            (Effect::Question { approval_id, .. }, _) => {
                let is_open = match self.store.approval(approval_id).await {
                    Err(StoreError::NoSuchApproval(_)) => false,
                    approval => approval?.decision.is_none(),
                };
                if !is_open {
                    return Err(Miss::Final(EffectState::Outdated, "it has been decided".into()));
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// The token is read now, so that none is ever stored with an effect.
    async fn identity(&self, record: &EffectRecord) -> Result<Identity, StoreError> {
        let Some(author) = record.intent.author else { return Ok(Identity::Server) };
        let account = self.store.account(author, record.intent.effect.destination().0).await?;
        let token = account.and_then(|account| account.token);
        Ok(token.map_or(Identity::Server, |token| Identity::Person(Secret::new(token))))
    }

    async fn land(&self, record: &EffectRecord, landed: &Landed) -> Result<(), StoreError> {
        let (store, intent) = (&self.store, &record.intent);
        // This comes first: after a crash in between, the pull request is found and lands again.
        if !intent.reviewers.is_empty() {
            let (service, repo) = intent.effect.destination();
            let (service, place, id) = (service.to_owned(), repo.to_owned(), landed.id.clone());
            let topic = Topic { service, kind: TopicKind::PullRequest, place, id };
            let effect = Effect::RequestReviewers { topic, reviewers: intent.reviewers.clone() };
            let (tag, lane) = (format!("{}-reviewers", record.tag), lane_of(&effect));
            let request = NewEffect { tag, lane, intent: effect.into() };
            store.add_effects(&record.sender, &[request], EffectState::Waiting).await?;
        }
        store.land_effect(record, landed).await
    }
}

/// A look that the service will never grant must not keep the write from being made.
fn optional<T>(answer: Result<T, ServiceError>) -> Result<Option<T>, ServiceError> {
    match answer {
        Err(ServiceError::Rejected { message, .. }) => {
            tracing::warn!(cause = message, "an effect is sent without a look at its destination");
            Ok(None)
        }
        answer => answer.map(Some),
    }
}

fn after(pause: Duration) -> Timestamp {
    Timestamp::now().checked_add(pause).unwrap_or(Timestamp::MAX)
}
