use drover_protocol::{Effect, RunOptions, Spend, Usage, UserId};
use drover_store::{
    Balance, DeliveryState, Earmark, EffectState, Expected, Lease, NewDelivery, NewEffect,
    NoteAuthor, NoteEdit, Sender, Shelf, Store, StoreError,
};
use jiff::Timestamp;

use crate::{empty_store, new_agent, started};

async fn add_effect(store: &Store, lease: &Lease, tag: &str) -> Result<(), StoreError> {
    let Lease { agent_id, run_id, .. } = lease.clone();
    let sender = Sender { run_id, agent_id, owner: UserId(1), origin: None };
    let message =
        Effect::Message { service: "slack".into(), channel: "C".into(), body: "Hi".into() };
    let effect = NewEffect { tag: tag.into(), lane: tag.into(), intent: message.into() };
    store.add_effects(&sender, &[effect], EffectState::Waiting).await
}

async fn next_attempt(store: &Store, lease: &Lease) -> Lease {
    let options = RunOptions::default();
    store.resume_run(&lease.run_id, lease.attempt, &options, started()).await.unwrap().0
}

fn tokens(input_tokens: u64) -> Spend {
    Spend { usage: Usage { input_tokens, ..Usage::default() }, cost_usd: None }
}

fn earmark(lease: &Lease) -> Earmark {
    Earmark::new(lease.clone(), vec!["day".into(), "team".into()])
}

/// Its tokens, and whether any of them are worth waiting for.
async fn team(store: &Store, lease: &Lease) -> (u64, bool) {
    let look = |all: &[Balance]| (None, (all[1].tokens, all[1].is_busy));
    store.reserve_spend(&earmark(lease), look).await.unwrap()
}

#[tokio::test]
async fn a_term_that_has_ended_begins_no_effect_and_routes_no_delivery() {
    let (_place, store) = empty_store().await;
    add_effect(&store, &new_agent(&store, "one", "/w").await, "tag").await.unwrap();
    let [service, source_id, event] = ["github", "1", "push"].map(String::from);
    let delivery = NewDelivery { service, source_id, event, bot: None, payload: Vec::new() };
    let id = store.add_deliveries(&[delivery]).await.unwrap().remove(0).unwrap();
    let first = store.begin_term().await.unwrap();
    let (old, now) = (store.fenced(first), Timestamp::now());
    old.check_fence().await.unwrap();

    let new = store.fenced(store.begin_term().await.unwrap());
    store.term_ended(first).await;
    assert!(new.begin_effect("tag", now).await.unwrap());
    for refusal in [
        old.begin_effect("tag", now).await.unwrap_err(),
        old.delay_effect("tag", "it is down", false, now).await.unwrap_err(),
        old.give_up_effect("tag", EffectState::Rejected, "no").await.unwrap_err(),
        old.route_delivery(&id, DeliveryState::Ignored, "", &[]).await.unwrap_err(),
        old.reopen_deliveries().await.unwrap_err(),
        old.set_bookmark("cron", "name", Some("now")).await.unwrap_err(),
    ] {
        assert!(matches!(refusal, StoreError::TermEnded), "{refusal}");
    }
    let effect = store.effect("tag").await.unwrap().unwrap();
    assert_eq!((effect.state, effect.in_doubt), (EffectState::Waiting, true));
}

#[tokio::test]
async fn an_attempt_that_has_lapsed_asks_for_nothing_and_keeps_nothing() {
    let (_place, store) = empty_store().await;
    let lease = new_agent(&store, "one", "/w").await;
    let old = store.fenced(lease.clone());
    add_effect(&old, &lease, "early").await.unwrap();

    next_attempt(&store, &lease).await;
    let shelf = Shelf { bot: "triage".into(), name: "kv".into(), agent: None };
    let author = NoteAuthor::Call { agent: &lease.agent_id, run: &lease.run_id, serial: 1 };
    for refusal in [
        add_effect(&old, &lease, "late").await.unwrap_err(),
        old.reserve_spend(&earmark(&lease), |_| (Some(tokens(1)), ())).await.unwrap_err(),
        old.edit_note("triage", "a.md", &NoteEdit::Append("a".into()), author).await.unwrap_err(),
        old.set_value(&shelf, "key", Some(b"1"), &Expected::Anything).await.unwrap_err(),
        old.cancel_reminder("triage", "any").await.unwrap_err(),
    ] {
        assert!(matches!(refusal, StoreError::LeaseLost(_)), "{refusal}");
    }
    assert_eq!(store.effects_of_run(&lease.run_id).await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_lapsed_attempts_reservation_is_not_waited_for_and_can_be_settled_once() {
    let (_place, store) = empty_store().await;
    let lease = new_agent(&store, "one", "/w").await;
    let (old, call) = (store.fenced(lease.clone()), earmark(&lease));
    old.reserve_spend(&call, |_| (Some(tokens(100)), ())).await.unwrap();
    assert_eq!(team(&store, &lease).await, (100, true));

    let next = next_attempt(&store, &lease).await;
    assert_eq!(team(&store, &next).await, (100, false));
    for _ in 0..2 {
        old.settle_spend(&call, tokens(30)).await.unwrap();
        assert_eq!(team(&store, &next).await, (30, false));
    }
}
