//! The ways in: a service's webhook, a bot's own, a person's request, and a delivery sent again.

use drover_bot::WEBHOOK;
use drover_connectors::{Arrival, Envelope, Refusal, Webhook};
use drover_protocol::DeliveryId;
use drover_store::{NewDelivery, StoreError, UserRecord};

use crate::automations::Inbox;
use crate::reading::{Call, MANUAL, Request, payload};
use crate::{AutomationError, Automations, is_test, lock};

/// For what a sender calls a delivery and its event. Both are indexed or listed.
const MAX_NAME_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Received {
    /// It is on disk, from this request or from an earlier one.
    Stored(DeliveryId),
    /// The service is testing the address, and wants this text back.
    Handshake(String),
}

impl Automations {
    pub async fn receive(
        &self,
        service: &str,
        webhook: Webhook<'_>,
    ) -> Result<Received, AutomationError> {
        let connector = self.0.connectors().get(service).ok_or(AutomationError::NoSuchService)?;
        let service = connector.service().name;
        match connector.receive(webhook) {
            Ok(Arrival::Handshake(text)) => Ok(Received::Handshake(text)),
            Ok(Arrival::Delivery(it)) => Ok(Received::Stored(self.0.deliver(service, it).await?)),
            Err(refusal) => {
                lock(&self.0.stats).arrived(service, "refused");
                tracing::warn!(service, cause = %refusal, "refused a delivery");
                Err(refusal.into())
            }
        }
    }

    /// Takes in what a service might have sent. The caller vouches for it.
    pub async fn deliver(
        &self,
        service: &str,
        it: Envelope,
    ) -> Result<DeliveryId, AutomationError> {
        let connector = self.0.connectors().get(service).ok_or(AutomationError::NoSuchService)?;
        self.0.deliver(connector.service().name, it).await
    }

    /// A call of a bot's own webhook, by a caller who has its key. Calls with one `topic` share an
    /// agent, and a repeat of `idempotency_key` starts nothing.
    pub async fn call(
        &self,
        bot: &str,
        text: String,
        topic: Option<String>,
        idempotency_key: Option<&str>,
    ) -> Result<DeliveryId, AutomationError> {
        let mut delivery = for_bot(bot, WEBHOOK, "call", payload(&Call { text, topic }));
        let Some(key) = idempotency_key else {
            return self.0.take_in(WEBHOOK, delivery).await;
        };
        delivery.source_id = format!("{bot}:{key}");
        let id = self.0.take_in(WEBHOOK, delivery.clone()).await?;
        let first = self.0.store().stored_delivery(&id).await?;
        (first.content == delivery).then_some(id).ok_or(AutomationError::KeyReused)
    }

    /// The caller has checked that `user` may.
    pub async fn run_now(
        &self,
        bot: &str,
        user: &UserRecord,
        text: &str,
    ) -> Result<DeliveryId, AutomationError> {
        self.check_enabled(bot).await?;
        let request = payload(&Request { by: user.name.clone(), text: text.to_owned() });
        self.0.take_in(MANUAL, for_bot(bot, MANUAL, "run", request)).await
    }

    /// Stores a copy for one bot, which holds it against its triggers as if it were new.
    pub async fn redeliver(
        &self,
        id: &DeliveryId,
        bot: &str,
    ) -> Result<DeliveryId, AutomationError> {
        self.check_enabled(bot).await?;
        if is_test(&self.0.store().stored_delivery(id).await?.content.source_id) {
            let (cause, fix) = (format!("{id} was a test"), "Test with it again.".to_owned());
            return Err(StoreError::Invalid { cause, fix }.into());
        }
        self.0.take_in(MANUAL, self.copy_for(id, bot).await?).await
    }

    pub(crate) async fn copy_for(
        &self,
        id: &DeliveryId,
        bot: &str,
    ) -> Result<NewDelivery, AutomationError> {
        let first = self.0.store().stored_delivery(id).await?.content;
        let is_internal = self.0.connectors().get(&first.service).is_none();
        if is_internal && first.bot.as_ref().is_some_and(|other| other != bot) {
            let (cause, fix) = (format!("{id} was for another bot"), "Name that one.".to_owned());
            return Err(StoreError::Invalid { cause, fix }.into());
        }
        Ok(for_bot(bot, &first.service, &first.event, first.payload))
    }

    pub(crate) async fn check_enabled(&self, name: &str) -> Result<(), AutomationError> {
        let bot = self.0.store().bot(name).await?;
        let bot = bot.ok_or_else(|| AutomationError::NoSuchBot(name.to_owned()))?;
        bot.enabled.then_some(()).ok_or(AutomationError::Disabled(bot.name))
    }
}

impl Inbox {
    pub(crate) async fn deliver(
        &self,
        service: &'static str,
        Envelope { id, event, payload }: Envelope,
    ) -> Result<DeliveryId, AutomationError> {
        if id.len().max(event.len()) > MAX_NAME_BYTES {
            let cause = format!("its id or its event's name is over {MAX_NAME_BYTES} bytes");
            return Err(Refusal::Malformed(cause).into());
        }
        let (name, payload) = (service.to_owned(), payload.into());
        let delivery = NewDelivery { service: name, source_id: id, event, bot: None, payload };
        self.take_in(service, delivery).await
    }

    /// Gives a repeat the id of the first.
    pub(crate) async fn take_in(
        &self,
        counted_under: &'static str,
        delivery: NewDelivery,
    ) -> Result<DeliveryId, AutomationError> {
        let (service, source_id) = (delivery.service.clone(), delivery.source_id.clone());
        let added = self.intake.add(delivery).await?;
        lock(&self.stats).arrived(counted_under, added.as_ref().map_or("repeated", |_| "stored"));
        match added {
            Some(id) => Ok(id),
            // Only if the first has just been deleted for its age is there none.
            None => (self.store().delivery_from(&service, &source_id).await?)
                .ok_or(AutomationError::Stopped),
        }
    }
}

/// One that repeats nothing.
pub(crate) fn for_bot(bot: &str, service: &str, event: &str, payload: Vec<u8>) -> NewDelivery {
    NewDelivery {
        service: service.to_owned(),
        source_id: DeliveryId::generate().as_str().replacen("delivery", "once", 1),
        event: event.to_owned(),
        bot: Some(bot.to_owned()),
        payload,
    }
}
