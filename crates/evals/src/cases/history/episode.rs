//! A stored delivery, with what one bot did about it. A server gathers it, and a client reads it.

use drover_bot::Bot;
use drover_bot::events::Teller;
use drover_connectors::{Envelope, Needs, Reading};
use drover_engine::Engine;
use drover_protocol::{Activity, DeliveryId, Effect, Outcome, RunId, SessionMode};
use drover_runner::lane_of_topic;
use drover_store::{DeliveryRecord, Dispatch, EffectState, Fate, RunRecord, Store, StoreError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::conduct::{Conduct, Remark};
use crate::cases::turn::Turn;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Episode {
    pub delivery: DeliveryId,
    pub received_at: Timestamp,
    pub summary: String,
    pub run_id: Option<RunId>,
    pub conduct: Conduct,
    pub(super) service: String,
    pub(super) event: String,
    pub(super) payload: Value,
    /// Empty if no service sent it. What the payload leaves out is as the service has it today.
    pub(super) activity: Activity,
    /// The repository in which it happened, or else the bot's first.
    pub(super) repo_url: Option<String>,
    /// The branch on which the bot starts if nothing names another.
    pub(super) branch: Option<String>,
    /// The commit that it was about, if that was noted at the time.
    pub(super) commit: Option<String>,
}

impl Episode {
    pub async fn gather(
        engine: &Engine,
        bot: &Bot,
        record: &DeliveryRecord,
        dispatch: &Dispatch,
    ) -> Result<Self, StoreError> {
        let store = engine.store();
        let payload = store.stored_delivery(&record.id).await?.content.payload;
        let parsed = serde_json::from_slice(&payload).unwrap_or_default();
        // A steered message has only a share in another delivery's run.
        let has_run = dispatch.fate == Fate::Started && dispatch.run_status.is_some();
        let run = match dispatch.run_id.as_ref().filter(|_| has_run) {
            Some(id) => Some(store.run(id).await?),
            None => None,
        };
        let checkout = run.as_ref().and_then(|run| run.options.checkout.as_ref());
        let (mut activity, mut repo_url) = (Activity::default(), None);
        let mut commit = checkout.map(|it| it.commit.clone());
        let (id, event) = (record.source_id.clone(), record.event.clone());
        if let Some(connector) = engine.connectors().get(&record.service)
            && let Reading::Activity(then) =
                connector.read(&Envelope { id, event, payload: payload.into() })
        {
            activity.clone_from(&then);
            // Without the service, the payload is all that is known.
            let _ = connector.complete(&mut activity, Needs::default()).await;
            let head = then.pull_request.as_ref().map(|it| it.head_commit.clone());
            commit = head.or(commit).or(then.commit);
            activity.kinds = then.kinds;
            if then.pull_request.is_some() {
                (activity.pull_request, activity.labels) = (then.pull_request, then.labels);
            }
            repo_url = connector.forge().zip(then.place).map(|(it, place)| it.clone_url(&place.id));
        }
        Ok(Self {
            delivery: record.id.clone(),
            received_at: record.received_at,
            summary: record.summary.clone(),
            conduct: conduct(store, record, dispatch, run.as_ref()).await?,
            run_id: run.map(|run| run.id),
            service: record.service.clone(),
            event: record.event.clone(),
            payload: parsed,
            activity,
            repo_url: repo_url.or_else(|| bot.repo_urls(engine.config()).into_iter().next()),
            branch: bot.spec.branch.clone(),
            commit,
        })
    }
}

async fn conduct(
    store: &Store,
    record: &DeliveryRecord,
    dispatch: &Dispatch,
    run: Option<&RunRecord>,
) -> Result<Conduct, StoreError> {
    let (outcome, reason) = match (run.map(|run| &run.outcome), dispatch.fate) {
        (Some(Some(Outcome::Finished { .. })), _) | (None, Fate::Handled) => ("finished", ""),
        (Some(Some(Outcome::Error(failure))), _) => ("error", failure.message.as_str()),
        (Some(Some(Outcome::Cancelled)), _) => ("cancelled", ""),
        (Some(None), _) => ("waiting", ""),
        (None, Fate::Started) => ("deleted", ""),
        (None, Fate::Failed) => ("error", dispatch.reason.as_str()),
        (None, fate) => (fate.as_str(), dispatch.reason.as_str()),
    };
    let spend = run.map(|run| run.spend).unwrap_or_default();
    let mut conduct = Conduct::new(outcome, reason, spend);

    // What a channel's handler writes is filed under the delivery.
    let mut effects = store.effects_of_run(&RunId::new(record.id.as_str())).await?;
    if let Some(run) = run {
        effects.extend(store.effects_of_run(&run.id).await?);
        let mut teller = Teller::new(run.agent_id.clone(), SessionMode::Chat);
        let log = store.events(&run.agent_id, 0, u32::MAX).await?;
        let events = log.iter().flat_map(|event| teller.tell(event)).map(|event| json!(event));
        let events = events.filter(|event| event["turnId"] == run.id.as_str()).collect();
        let mut turn = Turn { events, ..Turn::default() };
        turn.read_events(Vec::new());
        conduct.note_turn(&turn);
    }
    effects.retain(|it| it.state != EffectState::Rejected);
    effects.retain(|it| it.sender.origin.as_ref().is_none_or(|by| by.bot == dispatch.bot));
    for record in effects {
        conduct.note_effect(&record.intent.effect);
        let Effect::Review { topic, findings, .. } = &record.intent.effect else { continue };
        // A finding that still holds is not posted again, and is one of this review's all the same.
        let mut repeated = record.intent.reported.clone();
        repeated.retain(|it| findings.iter().all(|posted| posted.fingerprint != *it));
        for earlier in store.effects_in_lane(&dispatch.bot, &lane_of_topic(topic)).await? {
            let Effect::Review { findings, .. } = &earlier.intent.effect else { continue };
            for finding in findings {
                if let Some(at) = repeated.iter().position(|it| *it == finding.fingerprint) {
                    repeated.remove(at);
                    conduct.findings.push(Remark::from(finding));
                }
            }
        }
    }
    Ok(conduct)
}
