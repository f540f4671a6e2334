//! Tells hooks and channels' `events` what a session's log holds. They only read it, so no run
//! ever waits for them.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_bot::events::{SessionEvent, Teller};
use drover_bot::{Bot, Fault, HostError};
use drover_protocol::{AgentId, Assignment, EventBody, SessionInfo, UserId};
use drover_store::{Bell, Hearing, StoreError, outlast};
use serde_json::{Value, json};

use super::describe;
use super::scope::Scope;
use crate::automations::Inbox;
use crate::{AutomationError, Automations, lock};

const EVENT_LIMIT: Duration = Duration::from_secs(60);
const EVENTS_A_PAGE: u32 = 500;
/// For sessions whose events could not be read.
const IDLE_PAUSE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

pub(super) async fn run(inbox: Inbox) {
    let in_hand = Arc::new(Mutex::new(HashSet::new()));
    let mut added = inbox.store().bell(Bell::HearingAdded);
    loop {
        let hearings = inbox.store().hearings(None).await.unwrap_or_else(|error| {
            tracing::error!(%error, "cannot find the events that hooks are owed");
            Vec::new()
        });
        let mut seen = HashSet::new();
        for hearing in hearings {
            if !seen.insert(hearing.agent.clone()) || !lock(&in_hand).insert(hearing.agent.clone())
            {
                continue;
            }
            let (inner, in_hand) = (inbox.clone(), Arc::clone(&in_hand));
            inbox.spawn(async move {
                if let Err(error) = hear(&inner, &hearing).await {
                    tracing::error!(%error, run = %hearing.run, "cannot tell hooks of a run");
                    tokio::time::sleep(IDLE_PAUSE).await;
                }
                lock(&in_hand).remove(&hearing.agent);
                inner.store().ring(Bell::HearingAdded);
            });
        }
        let _ = tokio::time::timeout(IDLE_PAUSE, added.rung()).await;
    }
}

impl Automations {
    /// Waits until the bot's hooks have heard the session's turns to their ends.
    pub async fn hooks_done(&self, agent: &AgentId) -> Result<(), AutomationError> {
        while !self.0.store().hearings(Some(agent)).await?.is_empty() {
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

/// Returns at the run's end.
async fn hear(inbox: &Inbox, hearing: &Hearing) -> Result<(), StoreError> {
    let (store, mut progress) = (inbox.store(), inbox.engine.follow(&hearing.agent));
    // The list may have been read just before this run was heard out.
    let current = store.hearings(Some(&hearing.agent)).await?;
    let Some(hearing) = current.first() else { return Ok(()) };
    let (run, agent) = (store.run(&hearing.run).await?, store.agent(&hearing.agent).await?);
    let (Some(assignment), Some(cloud)) = (&run.options.assignment, &agent.cloud) else {
        return store.note_heard(&run.id, None).await;
    };
    let bot = Arc::new(Bot::from(store.bot_revision(&assignment.bot, assignment.revision).await?));
    let session = SessionInfo::of(&agent.id, &cloud.spec, &run.options);
    let mut teller = Teller::new(agent.id.clone(), session.session.mode);
    let audience = Audience { inbox, bot, assignment, session, owner: cloud.owner };
    let mut seen = 0;
    loop {
        let events = store.events(&agent.id, seen, EVENTS_A_PAGE).await?;
        for event in &events {
            seen = event.seq;
            for told in teller.tell(event) {
                if told.turn_id == run.id
                    && told.index >= hearing.next_index
                    && audience.wants(&told)
                {
                    while !audience.tell(&told).await? {}
                    outlast(|| store.note_heard(&run.id, Some(told.index + 1))).await?;
                }
            }
            if event.run_id == run.id && matches!(event.body, EventBody::RunEnded { .. }) {
                return store.note_heard(&run.id, None).await;
            }
        }
        if events.is_empty() {
            let grown = async { progress.wait_for(|it| it.seq > seen).await.is_ok() };
            let has_grown = tokio::time::timeout(IDLE_PAUSE, grown).await == Ok(true);
            if !has_grown && store.hearings(Some(&agent.id)).await?.is_empty() {
                return Ok(());
            }
        }
    }
}

struct Audience<'a> {
    inbox: &'a Inbox,
    bot: Arc<Bot>,
    assignment: &'a Assignment,
    session: SessionInfo,
    owner: UserId,
}

impl Audience<'_> {
    fn wants(&self, event: &SessionEvent) -> bool {
        let manifest = &self.bot.manifest;
        let own =
            manifest.channels.iter().filter(|it| it.origin.name == self.session.session.channel);
        let lists = own.map(|it| &it.events).chain(manifest.hooks.iter().map(|it| &it.events));
        lists.flatten().any(|kind| kind == "*" || *kind == event.kind)
    }

    /// False if a hook has failed for an outage of the store, and is to be told again.
    async fn tell(&self, event: &SessionEvent) -> Result<bool, StoreError> {
        let (store, agent) = (self.inbox.store(), &self.session.id);
        let mut params = json!({"event": event, "session": self.session});
        if let Some(state) = store.session_state(agent).await? {
            params["state"] = state;
        }
        let (bot, place) = (Arc::clone(&self.bot), (agent, &event.turn_id, self.owner));
        let scope = Scope::of_run(self.inbox, bot, self.assignment, place, ("hook", event.index));
        let outage = scope.outage.clone();
        let told = async {
            let host = scope.host().await?;
            host.request::<Value>("event", params, Arc::new(scope), Some(EVENT_LIMIT)).await
        };
        let has_failed = |result: &Value| result["failures"].get(0).is_some();
        match told.await {
            Err(HostError::Store(error @ StoreError::TermEnded)) => Err(error),
            told if outage.hitch().is_some() && told.as_ref().ok().is_none_or(has_failed) => {
                Ok(false)
            }
            Ok(result) => {
                let log = self.inbox.engine.runner().hosts().log(&self.bot.name);
                let failures = result["failures"].as_array().into_iter().flatten();
                for failure in failures.filter_map(Value::as_str) {
                    log.note(Fault::Failed(failure.to_owned()));
                }
                if let Some(state) = result.get("state") {
                    outlast(|| store.set_session_state(agent, state)).await?;
                }
                Ok(true)
            }
            Err(error) => {
                let text =
                    format!("a hook failed on {} of {agent}: {}", event.kind, describe(&error));
                self.inbox.log_for(&self.bot.name, text);
                Ok(true)
            }
        }
    }
}
