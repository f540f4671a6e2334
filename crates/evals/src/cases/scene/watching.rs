//! Waits until a case's server has nothing left to do, and gathers what it did.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use drover_automation::AutomationError;
use drover_bot::events::Teller;
use drover_protocol::{AgentId, Effect};
use drover_store::{
    ArtifactFilter, DeliveryFilter, DeliveryRecord, DeliveryState, Dispatch, EffectState, Fate,
    RunStatus, StoreError,
};
use serde_json::{Value, json};

use super::Scene;
use crate::cases::turn::Turn;
use crate::cases::{lock, text_of};

const STEP: Duration = Duration::from_millis(15);
const MOST: u32 = 10_000;

/// What earlier turns have taken.
#[derive(Default)]
pub(super) struct Seen {
    deliveries: usize,
    events: HashMap<AgentId, usize>,
    logged: HashMap<AgentId, usize>,
    effects: HashSet<String>,
    artifacts: Vec<Value>,
}

impl Scene {
    /// A handler or a hook may send another message, which belongs to the same turn.
    pub(super) async fn settle(&self) -> Result<(), AutomationError> {
        loop {
            let deliveries = self.deliveries().await?;
            if deliveries.iter().all(is_settled) {
                for agent in agents(&deliveries) {
                    self.stage.automations.hooks_done(agent).await?;
                }
                if self.deliveries().await? == deliveries {
                    return Ok(());
                }
            }
            tokio::time::sleep(STEP).await;
        }
    }

    pub(super) async fn gather(&self, seen: &mut Seen) -> Result<Turn, StoreError> {
        let (store, deliveries) = (self.stage.engine.store(), self.deliveries().await?);
        let (index, waiting) = {
            let turns = &lock(&self.findings).turns;
            let calls = turns.last().into_iter().flat_map(|turn| &turn.tool_calls);
            (turns.len(), calls.filter(|call| call.is_pending()).cloned().collect())
        };
        let mut turn = Turn { index, ..Turn::default() };
        let new = &deliveries[std::mem::replace(&mut seen.deliveries, deliveries.len())..];
        turn.ignored = new.first().and_then(|it| reason(it, Fate::Ignored, DeliveryState::Ignored));
        turn.error = new.iter().find_map(|it| reason(it, Fate::Failed, DeliveryState::Failed));

        for agent in agents(&deliveries) {
            let mode = store.session_info(agent).await?.session.mode;
            let (mut teller, log) =
                (Teller::new(agent.clone(), mode), store.events(agent, 0, u32::MAX).await?);
            let events: Vec<_> = log.iter().flat_map(|event| teller.tell(event)).collect();
            let logged = seen.logged.insert(agent.clone(), log.len()).unwrap_or_default();
            turn.log.extend(log.into_iter().skip(logged));
            let told = seen.events.insert(agent.clone(), events.len()).unwrap_or_default();
            if told < events.len() {
                turn.session_id = Some(agent.to_string());
                turn.events.extend(events[told..].iter().map(|event| json!(event)));
            }
        }

        let mut effects = Vec::new();
        for state in [EffectState::Recorded, EffectState::Landed, EffectState::Waiting] {
            effects.extend(store.effects(Some(state), None, None, MOST).await?);
        }
        // Ties are broken by something that is the same in every run.
        effects.sort_by_key(|it| (it.created_at, text_of(&json!(it.intent.effect))));
        effects.retain(|it| seen.effects.insert(it.tag.clone()));
        // A run's status and its requests for approval are Drover's own to write.
        let effects = effects.iter().map(|record| &record.intent.effect);
        turn.writes.extend(
            effects
                .filter(|it| !matches!(it, Effect::Check { .. } | Effect::Question { .. }))
                .map(|it| json!(it)),
        );

        let all = ArtifactFilter { kind: None, session: None, limit: MOST };
        let artifacts = store.bot_artifacts(&self.stage.bot, &all).await?;
        let artifacts = artifacts.iter().rev().map(|artifact| json!(artifact));
        turn.artifacts.extend(artifacts.filter(|artifact| !seen.artifacts.contains(artifact)));
        seen.artifacts.extend(turn.artifacts.iter().cloned());

        turn.read_events(waiting);
        Ok(turn)
    }

    /// The oldest first.
    async fn deliveries(&self) -> Result<Vec<DeliveryRecord>, StoreError> {
        let store = self.stage.engine.store();
        let mut all = store.deliveries(&DeliveryFilter::default(), None, MOST).await?;
        all.reverse();
        Ok(all)
    }
}

fn is_settled(delivery: &DeliveryRecord) -> bool {
    let is_at_work = |it: &Dispatch| {
        matches!(it.fate, Fate::Delayed | Fate::Waiting)
            || matches!(it.run_status, Some(RunStatus::Queued | RunStatus::Running))
    };
    !matches!(delivery.state, DeliveryState::New | DeliveryState::Routing)
        && !delivery.dispatches.iter().any(is_at_work)
}

/// Each once, in the order in which they began.
fn agents(deliveries: &[DeliveryRecord]) -> Vec<&AgentId> {
    let mut known = HashSet::new();
    let dispatches = deliveries.iter().flat_map(|delivery| &delivery.dispatches);
    dispatches.filter_map(|it| it.agent_id.as_ref()).filter(|it| known.insert(*it)).collect()
}

/// Why the delivery came to that end, if it did.
fn reason(delivery: &DeliveryRecord, fate: Fate, state: DeliveryState) -> Option<String> {
    match delivery.dispatches.first() {
        Some(dispatch) => (dispatch.fate == fate).then(|| dispatch.reason.clone()),
        None => (delivery.state == state).then(|| delivery.reason.clone()),
    }
}
