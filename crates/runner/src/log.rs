//! The loop's log: the store first, then whoever is watching.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use drover_agent::{Conversation, Log, LogError};
use drover_protocol::{AgentId, CallId, Delta, Event, EventBody, Update};
use drover_store::{Lease, Store, StoreError};

use crate::cloud::Pacer;
use crate::redact::Redactor;

const EVENTS_A_PAGE: u32 = 500;

pub(crate) struct RunLog {
    store: Store,
    pub(crate) lease: Lease,
    watch: Arc<dyn Fn(Update) + Send + Sync>,
    model_ms: AtomicU64,
    redactor: Arc<Redactor>,
    /// Set in a cluster, once the run has its workspace.
    pub(crate) pacer: OnceLock<Pacer>,
}

impl RunLog {
    pub(crate) fn new(
        store: Store,
        lease: Lease,
        watch: Arc<dyn Fn(Update) + Send + Sync>,
    ) -> Self {
        let (model_ms, redactor, pacer) = Default::default();
        Self { store, lease, watch, model_ms, redactor, pacer }
    }

    pub(crate) fn redacting(self, redactor: Arc<Redactor>) -> Self {
        Self { redactor, ..self }
    }

    /// Passes on events that have been stored.
    pub(crate) fn announce(&self, events: Vec<Event>) -> Vec<Arc<Event>> {
        let events: Vec<_> = events.into_iter().map(Arc::new).collect();
        for event in &events {
            if let EventBody::ModelUsed { duration_ms, .. } = event.body {
                self.model_ms.fetch_add(duration_ms, Ordering::Relaxed);
            }
            (self.watch)(Update::Event(Arc::clone(event)));
        }
        events
    }

    pub(crate) fn model_time(&self) -> Duration {
        Duration::from_millis(self.model_ms.load(Ordering::Relaxed))
    }
}

#[async_trait]
impl Log for RunLog {
    async fn append(
        &self,
        parent_call: Option<&CallId>,
        bodies: Vec<EventBody>,
    ) -> Result<Vec<Arc<Event>>, LogError> {
        let ends_reply = |body: &EventBody| matches!(body, EventBody::ModelReplied { .. });
        if bodies.iter().any(ends_reply) {
            self.redactor.end_reply(parent_call);
        }
        let bodies = self.redactor.whole(bodies).map_err(|error| LogError(error.into()))?;
        let stored = self.store.append(&self.lease, parent_call, bodies).await;
        let events = self.announce(stored.map_err(|error| LogError(error.into()))?);
        if let Some(pacer) = self.pacer.get() {
            Box::pin(pacer.after(&events)).await;
        }
        Ok(events)
    }

    async fn replay(&self, parent_call: &CallId, seq: u64) -> Result<Conversation, LogError> {
        let replayed = replay(&self.store, &self.lease.agent_id, Some(parent_call), seq).await;
        replayed.map_err(|error| LogError(error.into()))
    }

    fn stream(&self, parent_call: Option<&CallId>, delta: Delta) {
        let delta = self.redactor.delta(parent_call, delta);
        (self.watch)(Update::Delta { parent_call: parent_call.cloned(), delta });
    }
}

/// The conversation of an agent, or of one of its subagents, from the events after `seen`.
pub(crate) async fn replay(
    store: &Store,
    agent: &AgentId,
    parent_call: Option<&CallId>,
    seen: u64,
) -> Result<Conversation, StoreError> {
    let mut conversation = Conversation::default();
    let take_in = |event: &Event| {
        if event.parent_call.as_ref() == parent_call {
            conversation.apply(event);
        }
    };
    each_event(store, agent, seen, take_in).await?;
    Ok(conversation)
}

/// Goes through the events after `seen`, subagents' too.
pub(crate) async fn each_event(
    store: &Store,
    agent: &AgentId,
    mut seen: u64,
    mut visit: impl FnMut(&Event),
) -> Result<(), StoreError> {
    loop {
        let events = store.events(agent, seen, EVENTS_A_PAGE).await?;
        events.iter().for_each(&mut visit);
        match events.get(EVENTS_A_PAGE as usize - 1) {
            Some(last) => seen = last.seq,
            None => return Ok(()),
        }
    }
}
