//! Two processes at one database, each of which believes that it writes alone.

use std::collections::BTreeSet;

use drover_protocol::{AgentId, DeliveryId, Effect, RunId, RunOptions, Spend, UserId};
use drover_store::{
    Acceptance, AgentFilter, Claim, DeliveryState, Earmark, EffectState, Expected, Fate,
    NewDelivery, NewEffect, NewKey, NewRun, NewSteer, NewUser, NoteAuthor, NoteEdit, Role, Ruling,
    RunRecord, Sender, Shelf, Sorted, Steer, Store, StoreError, UsageFilter,
};
use futures_util::future::join_all;
use jiff::Timestamp;

use crate::place::Place;
use crate::{ended, new_agent, started, used, warning};

struct Pair {
    stores: [Store; 2],
    _place: Place,
}

impl Pair {
    async fn new() -> Self {
        let place = Place::chosen();
        Self { stores: tokio::join!(place.open(), place.open()).into(), _place: place }
    }

    /// Makes `count` calls at once, in turn at either store.
    async fn race<T>(&self, count: usize, call: impl AsyncFn(&Store, usize) -> T) -> Vec<T> {
        join_all((0..count).map(|number| call(&self.stores[number % 2], number))).await
    }
}

impl std::ops::Deref for Pair {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.stores[0]
    }
}

#[track_caller]
fn assert_one_won<T>(results: &[Result<T, StoreError>], has_lost: fn(&StoreError) -> bool) {
    let errors: Vec<_> = results.iter().filter_map(|result| result.as_ref().err()).collect();
    assert!(
        errors.len() == results.len() - 1 && errors.iter().all(|it| has_lost(it)),
        "{errors:?}"
    );
}

pub(crate) async fn create(
    store: &Store,
    name: &str,
    run: NewRun,
) -> Result<RunRecord, StoreError> {
    store.create_cloud_agent(crate::searching::named(name), run).await
}

pub(crate) fn delivery(source_id: impl ToString) -> NewDelivery {
    let (service, source_id, event) = ("github".into(), source_id.to_string(), "push".into());
    NewDelivery { service, source_id, event, bot: None, payload: b"{}".to_vec() }
}

/// Stores a delivery, and has the bot `critic` accept it.
pub(crate) async fn accept(store: &Store, source_id: &str, key: &str, topic: &str) -> Fate {
    let id = store.add_deliveries(&[delivery(source_id)]).await.unwrap().remove(0).unwrap();
    let (state, summary, reason) = (DeliveryState::Routing, String::new(), String::new());
    store.note_sorted(&[Sorted { id: id.clone(), state, summary, reason }]).await.unwrap();
    let acceptance = Acceptance {
        key: key.into(),
        topic: topic.into(),
        head: None,
        needs_new_head: false,
        was_asked: false,
        may_steer: false,
        supersedes_waiting: false,
        supersedes_running: false,
        fold: None,
        caused_by: None,
        brief: serde_json::Value::Null,
    };
    let rulings = [("critic".to_owned(), Ruling::Accept(acceptance))];
    store.route_delivery(&id, DeliveryState::Ignored, "", &rulings).await.unwrap().fates[0]
}

pub(crate) async fn claim_next(store: &Store) -> NewRun {
    let waiting = store.next_waiting().await.unwrap().remove(0);
    let claim = Claim { waiting, takes_topic: true, from: None, seen: None, term: None };
    NewRun { claim: Some(claim), ..NewRun::default() }
}

pub(crate) async fn add_effect(store: &Store, tag: &str, lane: &str) {
    let (run_id, agent_id) = (RunId::generate(), AgentId::generate());
    let sender = Sender { run_id, agent_id, owner: UserId(1), origin: None };
    let effect =
        Effect::Message { service: "slack".into(), channel: "C1".into(), body: tag.into() };
    let effect = NewEffect { tag: tag.into(), lane: lane.into(), intent: effect.into() };
    store.add_effects(&sender, &[effect], EffectState::Waiting).await.unwrap();
}

#[tokio::test]
async fn a_log_has_no_gap_and_nothing_from_an_attempt_after_its_successor() {
    let pair = Pair::new().await;
    let lease = new_agent(&pair, "one", "/w").await;
    let results = pair.race(40, async |store, number| match number {
        18..24 => {
            store.resume_run(&lease.run_id, 1, &RunOptions::default(), started()).await.map(drop)
        }
        _ => store.append(&lease, None, [warning("a"), warning("b")].concat()).await.map(drop),
    });
    let results = results.await;
    assert_one_won(&results[18..24], |error| matches!(error, StoreError::LeaseLost(_)));
    assert!(results.iter().all(|it| matches!(it, Ok(()) | Err(StoreError::LeaseLost(_)))));

    let appended = results.iter().flatten().count() - 1;
    let events = pair.events(&lease.agent_id, 0, 100).await.unwrap();
    assert!(events.iter().map(|event| event.seq).eq(1..=2 + 2 * appended as u64));
    assert_eq!(events.last().unwrap().attempt, 2);
}

#[tokio::test]
async fn agents_that_live_and_die_at_once_are_all_listed_and_counted() {
    let pair = Pair::new().await;
    pair.first_key(None).await.unwrap();
    let lives = pair.race(60, async |store, number| {
        let run = create(store, "One of many", NewRun::default()).await.unwrap();
        let events = [used(10, Some(0.5)), ended()].concat();
        store.resume_run(&run.id, 0, &run.options, events).await.unwrap();
        match number % 3 {
            0 => store.delete_agent(&run.agent_id).await.unwrap(),
            1 => drop(store.begin_term().await.unwrap()),
            _ => {}
        }
    });
    lives.await;
    assert_eq!(pair.cloud_agents(&AgentFilter::default(), None, 100).await.unwrap().len(), 40);
    let ever = UsageFilter { since: Timestamp::MIN, before: Timestamp::MAX, user: None, bot: None };
    let days = pair.usage(&ever).await.unwrap();
    assert_eq!(days.iter().map(|day| day.usage.input_tokens).sum::<u64>(), 600);
}

#[tokio::test]
async fn an_idle_agent_takes_one_follow_up() {
    let pair = Pair::new().await;
    let lease = new_agent(&pair, "one", "/w").await;
    pair.append(&lease, None, ended()).await.unwrap();
    let queue = async |store: &Store, _| store.queue_run(&lease.agent_id, NewRun::default()).await;
    assert_one_won(&pair.race(8, queue).await, |error| matches!(error, StoreError::AgentBusy(_)));
}

#[tokio::test]
async fn a_message_that_meets_the_end_of_a_run_starts_the_next() {
    let pair = Pair::new().await;
    for round in 0..20 {
        let lease = new_agent(&pair, &format!("agent {round}"), "/w").await;
        let ending = async {
            let outcome = drover_protocol::Outcome::Finished { answer: String::new() };
            let end = vec![drover_protocol::EventBody::RunEnded { outcome }];
            pair.append(&lease, None, end).await.unwrap();
            pair.queue_steers(Some(&lease.agent_id)).await.unwrap().len()
        };
        let steer = NewSteer::default();
        let (queued, steered) =
            tokio::join!(ending, pair.stores[1].add_steer(&lease.agent_id, &steer));
        assert_eq!(queued + usize::from(matches!(steered.unwrap(), Steer::Queued(_))), 1);
    }
}

#[tokio::test]
async fn batches_that_overlap_in_any_order_store_each_delivery_once() {
    let pair = Pair::new().await;
    let added = pair.race(4, async |store, number| {
        let mut batch: Vec<_> = (0..600).map(delivery).collect();
        batch.rotate_left(number * 150);
        store.add_deliveries(&batch).await.unwrap()
    });
    let ids: Vec<DeliveryId> = added.await.into_iter().flatten().flatten().collect();
    assert_eq!((ids.len(), pair.count_deliveries().await.unwrap().0), (600, 600));
}

#[tokio::test]
async fn a_bot_accepts_news_once_and_starts_one_run_for_it() {
    let pair = Pair::new().await;
    let fates = pair.race(16, async |store, number| {
        accept(store, &number.to_string(), &format!("key {}", number / 4), "topic").await
    });
    assert_eq!(fates.await.iter().filter(|fate| **fate == Fate::Waiting).count(), 4);

    let run = claim_next(&pair).await;
    let created = pair.race(8, async |store, _| create(store, "Claimed", run.clone()).await).await;
    assert_one_won(&created, |error| matches!(error, StoreError::ClaimLost(_)));
    assert_eq!(pair.runnable(None).await.unwrap().len(), 1);
}

#[tokio::test]
async fn no_budget_is_overdrawn() {
    let pair = Pair::new().await;
    let lease = new_agent(&pair, "one", "/w").await;
    let granted = pair.race(30, async |store, number| {
        let mut accounts = vec!["day".to_owned(), "bot".to_owned(), "root".to_owned()];
        accounts.rotate_left(number % 3);
        let (earmark, dollar) = (
            Earmark::new(lease.clone(), accounts),
            Spend { cost_usd: Some(1.0), ..Spend::default() },
        );
        let reserving = store.reserve_spend(&earmark, |balances| {
            let fits = balances.iter().all(|balance| balance.usd < 10.0);
            (fits.then_some(dollar), fits)
        });
        reserving.await.unwrap()
    });
    assert_eq!(granted.await.into_iter().filter(|fits| *fits).count(), 10);
}

#[tokio::test]
async fn each_lane_offers_one_effect_at_a_time() {
    let pair = Pair::new().await;
    pair.race(24, async |store, n| add_effect(store, &n.to_string(), &(n % 3).to_string()).await)
        .await;
    for _ in 0..8 {
        let next = pair.next_effects(100).await.unwrap();
        let lanes: Vec<_> = next.iter().map(|it| it.tag.parse::<u32>().unwrap() % 3).collect();
        assert_eq!((lanes.len(), BTreeSet::from_iter(lanes).len()), (3, 3));
        for effect in next {
            assert!(pair.give_up_effect(&effect.tag, EffectState::Dropped, "").await.unwrap());
        }
    }
    assert!(pair.next_effects(100).await.unwrap().is_empty());
}

#[tokio::test]
async fn what_a_bot_keeps_loses_no_write() {
    let pair = Pair::new().await;
    let shelf = Shelf { bot: "critic".into(), name: "values".into(), agent: None };
    let were_first = pair.race(12, async |store, _| {
        let author =
            NoteAuthor::Call { agent: &AgentId::generate(), run: &RunId::generate(), serial: 1 };
        store.edit_note("critic", "a.md", &NoteEdit::Append("x".into()), author).await.unwrap();
        store.set_value(&shelf, "key", Some(b"x"), &Expected::Nothing).await.unwrap()
    });
    assert_eq!(were_first.await.into_iter().filter(|first| *first).count(), 1);
    assert_eq!(pair.notes("critic").await.unwrap()[0].content, "x\n".repeat(12));
}

#[tokio::test]
async fn admins_who_remove_each_other_leave_one() {
    let pair = Pair::new().await;
    let admins = pair.race(6, async |store, number| {
        let new = NewUser { name: format!("admin{number}"), email: None, role: Role::Admin };
        let user = store.add_user(None, new).await.unwrap().id;
        store
            .create_key(None, NewKey { user, name: "key".into(), expires_at: None })
            .await
            .unwrap();
        user
    });
    let admins = admins.await;
    let removals =
        pair.race(6, async |store, number| store.remove_user(None, admins[number]).await);
    let errors: Vec<_> = removals.await.into_iter().filter_map(Result::err).collect();
    assert!(matches!(errors[..], [StoreError::LastAdmin]), "{errors:?}");
}
