//! Messages for a bot's sessions. A session is an agent, a turn is a run, and a message is a
//! delivery like any other, so budgets, lineage and deduplication hold for it.

mod accepting;
mod message;
mod planning;

use std::time::Duration;

use drover_protocol::{AgentId, DeliveryId, Outcome, RunId, SessionMode};
use drover_store::{DeliveryFilter, DeliveryState, Dispatch, Fate, StoreError, outlast};

pub(crate) use self::accepting::route;
pub use self::message::{Admission, Fixture, Message};
use crate::arrivals::for_bot;
use crate::automations::Inbox;
use crate::reading::payload;
use crate::{AutomationError, Automations};

/// The service of a message's delivery, and the trigger of a turn that is work.
pub(crate) const SESSION: &str = "session";

const PATIENCE: Duration = Duration::from_secs(30);
/// Word of a run's end may be lost with the process that ended it.
const LOOK_EVERY: Duration = Duration::from_secs(5);
const FIRST_STEP: Duration = Duration::from_millis(2);
const LONGEST_STEP: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sent {
    pub delivery: DeliveryId,
    pub agent: AgentId,
    pub run: RunId,
    /// Whether it has opened its session.
    pub is_new: bool,
    /// Whether it has joined a turn that was running.
    pub coalesced: bool,
}

impl Automations {
    /// Returns once the message has a run.
    pub async fn send(&self, bot: &str, message: Message) -> Result<Sent, AutomationError> {
        self.started(bot, &self.post(bot, message).await?).await
    }

    /// Returns once the message is on disk.
    pub async fn post(&self, bot: &str, message: Message) -> Result<DeliveryId, AutomationError> {
        message.check().map_err(AutomationError::BadMessage)?;
        self.check_enabled(bot).await?;
        if let Some(agent) = &message.to {
            self.0.topic_of_session(bot, agent).await?;
        }
        let mut delivery = for_bot(bot, SESSION, "message", payload(&message));
        if let Some(id) = &message.request_id {
            delivery.source_id =
                message.own_name(&format!("{bot}:{}:{id}", message.session.channel));
        }
        self.0.take_in(SESSION, delivery).await
    }

    /// Waits until a delivery of any kind has a run of this bot.
    pub async fn started(&self, bot: &str, id: &DeliveryId) -> Result<Sent, AutomationError> {
        let only = DeliveryFilter { id: Some(id.clone()), ..DeliveryFilter::default() };
        let (store, mut step) = (self.0.store(), FIRST_STEP);
        let deadline = tokio::time::Instant::now() + PATIENCE;
        while tokio::time::Instant::now() < deadline {
            tokio::time::sleep(step).await;
            step = LONGEST_STEP.min(step * 2);
            let record = match store.deliveries(&only, None, 1).await {
                // An error would have the caller send it again.
                Err(error) if error.is_unavailable() => continue,
                records => records?.pop(),
            };
            let record = record.ok_or_else(|| StoreError::NoSuchDelivery(id.clone()))?;
            let (fate, reason) = match record.dispatches.into_iter().find(|it| it.bot == bot) {
                Some(Dispatch { agent_id: Some(agent), run_id: Some(run), fate, .. }) => {
                    let coalesced = fate == Fate::Steered;
                    let is_new = !coalesced && outlast(|| store.run(&run)).await?.first_seq <= 1;
                    return Ok(Sent { delivery: id.clone(), agent, run, is_new, coalesced });
                }
                Some(Dispatch { fate: Fate::Delayed | Fate::Waiting, .. }) => continue,
                Some(Dispatch { fate, reason, .. }) => (fate, reason),
                None => match record.state {
                    DeliveryState::New | DeliveryState::Routing => continue,
                    DeliveryState::Failed => (Fate::Failed, record.reason),
                    _ => (Fate::Ignored, record.reason),
                },
            };
            return Err(AutomationError::NotRun { fate, reason });
        }
        Err(AutomationError::StillWaiting(id.clone()))
    }

    /// Waits until the run has ended.
    pub async fn ended(&self, agent: &AgentId, run: &RunId) -> Result<Outcome, AutomationError> {
        let mut ends = self.0.engine.ended();
        loop {
            let record = outlast(|| self.0.store().run(run)).await?;
            match record.outcome {
                _ if record.agent_id != *agent => Err(StoreError::NoSuchRun(run.clone()))?,
                Some(outcome) => return Ok(outcome),
                None => {
                    let changed = tokio::time::timeout(LOOK_EVERY, ends.changed()).await;
                    changed.unwrap_or(Ok(())).map_err(|_| AutomationError::Stopped)?;
                }
            }
        }
    }

    pub(crate) async fn find_session(
        &self,
        bot: &str,
        channel: &str,
        key: &str,
    ) -> Result<Option<AgentId>, AutomationError> {
        let topic = self.0.topic_of_key(bot, channel, key).await?;
        Ok(self.0.store().agent_on_topic(bot, &topic).await?)
    }
}

impl Inbox {
    /// A service's topic if an agent attends to one of that name, and else the channel's own.
    async fn topic_of_key(
        &self,
        bot: &str,
        channel: &str,
        key: &str,
    ) -> Result<String, StoreError> {
        let of_service = format!("{channel}:{key}");
        let is_services = self.connectors().get(channel).is_some()
            && self.store().agent_on_topic(bot, &of_service).await?.is_some();
        Ok(if is_services { of_service } else { format!("{SESSION}:{of_service}") })
    }

    /// Fails unless the session is the bot's, and takes more messages.
    async fn topic_of_session(&self, bot: &str, id: &AgentId) -> Result<String, AutomationError> {
        let cloud = self.store().agent(id).await?.cloud;
        let cloud = cloud.filter(|cloud| cloud.bot.as_deref() == Some(bot));
        let cloud = cloud.ok_or_else(|| StoreError::NoSuchAgent(id.to_string()))?;
        let is_task = cloud.spec.session.is_some_and(|it| it.mode == SessionMode::Task);
        let topic = self.store().topic_of_agent(bot, id).await?;
        topic.filter(|_| !is_task && !cloud.archived).ok_or(AutomationError::SessionOver)
    }
}
