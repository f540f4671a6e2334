#![cfg(test)]

mod backup;
#[cfg(feature = "cluster")]
mod e2e_cluster;
mod memory;
mod people;
mod place;
mod races;
mod searching;
mod sharing;
mod terms;
mod texts;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use drover_protocol::{
    AgentId, EventBody, Outcome, Purpose, RunMode, RunOptions, SandboxLevel, Spend, Usage,
};
use drover_store::{Lease, LocalRun, NewAgent, RunStatus, Store, StoreError};
use tempfile::TempDir;

use self::place::Place;

/// In the database that the tests have been told to use.
async fn empty_store() -> (Place, Store) {
    let place = Place::chosen();
    let store = place.open().await;
    (place, store)
}

async fn sqlite_store() -> (TempDir, Store) {
    let dir = TempDir::new().unwrap();
    let store = Store::open(dir.path()).await.unwrap();
    (dir, store)
}

fn started() -> Vec<EventBody> {
    vec![EventBody::RunStarted {
        model: "lab/coder".into(),
        workspace: "/w".into(),
        run_mode: RunMode::Allowlist,
        sandbox: SandboxLevel::Full,
    }]
}

fn warning(text: &str) -> Vec<EventBody> {
    vec![EventBody::Warning { text: text.into() }]
}

fn used(input_tokens: u64, cost_usd: Option<f64>) -> Vec<EventBody> {
    let spend = Spend { usage: Usage { input_tokens, ..Usage::default() }, cost_usd };
    vec![EventBody::ModelUsed { model: "m".into(), purpose: Purpose::Step, spend, duration_ms: 1 }]
}

fn ended() -> Vec<EventBody> {
    vec![EventBody::RunEnded { outcome: Outcome::Cancelled }]
}

fn next_run(id: &str) -> LocalRun {
    LocalRun { agent_id: AgentId::new(id), new_agent: None, options: RunOptions::default() }
}

async fn new_agent(store: &Store, id: &str, workspace: &str) -> Lease {
    let new_agent = Some(NewAgent { name: "name".into(), workspace: workspace.into() });
    store.begin_run(LocalRun { new_agent, ..next_run(id) }, started()).await.unwrap().0
}

#[tokio::test]
async fn events_come_back_as_they_were_appended() {
    let (place, store) = empty_store().await;
    let lease = new_agent(&store, "one", "/w").await;
    let text = "'); DROP TABLE events; -- \0 \u{1F402}";
    let appended = store.append(&lease, None, [warning(text), ended()].concat()).await.unwrap();
    store.close().await;

    let store = place.open().await;
    assert_eq!(store.events(&lease.agent_id, 1, 10).await.unwrap(), appended);
    assert_eq!(appended.iter().map(|event| event.seq).collect::<Vec<_>>(), [2, 3]);
}

#[tokio::test]
async fn an_attempt_that_lost_its_run_cannot_write() {
    let (_place, store) = empty_store().await;
    let first = new_agent(&store, "one", "/w").await;
    let options = RunOptions::default();
    let (second, _) = store.resume_run(&first.run_id, 1, &options, started()).await.unwrap();

    let late = store.append(&first, None, warning("late")).await;
    assert!(matches!(late, Err(StoreError::LeaseLost(_))));
    let events = store.append(&second, None, ended()).await.unwrap();
    assert_eq!((events[0].seq, events[0].attempt), (3, 2));

    let after_the_end = store.append(&second, None, warning("late")).await;
    assert!(matches!(after_the_end, Err(StoreError::LeaseLost(_))));
    let again = store.resume_run(&first.run_id, 2, &options, started()).await;
    assert!(matches!(again, Err(StoreError::LeaseLost(_))));
}

#[tokio::test]
async fn an_agent_has_one_active_run() {
    let (_place, store) = empty_store().await;
    let lease = new_agent(&store, "one", "/w").await;
    let second = store.begin_run(next_run("one"), started()).await;
    assert!(matches!(second, Err(StoreError::AgentBusy(_))));

    store.append(&lease, None, ended()).await.unwrap();
    assert_eq!(store.agent(&lease.agent_id).await.unwrap().status, RunStatus::Cancelled);
    store.begin_run(next_run("one"), started()).await.unwrap();
    assert_eq!(store.agent(&lease.agent_id).await.unwrap().status, RunStatus::Running);
}

#[tokio::test]
async fn spend_adds_up_and_one_unpriced_call_makes_the_cost_unknown() {
    let (_place, store) = empty_store().await;
    let first = new_agent(&store, "one", "/w").await;
    let events = [used(10, Some(0.25)), used(5, Some(0.5)), ended()].concat();
    store.append(&first, None, events).await.unwrap();
    let (second, _) = store.begin_run(next_run("one"), started()).await.unwrap();
    store.append(&second, None, used(1, None)).await.unwrap();

    assert_eq!(store.run(&first.run_id).await.unwrap().spend.cost_usd, Some(0.75));
    let spend = store.agent(&first.agent_id).await.unwrap().spend;
    assert_eq!((spend.usage.input_tokens, spend.cost_usd), (16, None));
}

#[tokio::test]
async fn an_agent_is_found_by_the_start_of_its_id() {
    let (_place, store) = empty_store().await;
    for id in ["agent-a1", "agent-b1", "agent-b12", "agent-b2"] {
        new_agent(&store, id, "/w").await;
    }
    for (typed, id) in [("a", "agent-a1"), ("agent-b2", "agent-b2"), ("b1", "agent-b1")] {
        assert_eq!(store.find_agent(typed).await.unwrap().id.as_str(), id);
    }
    assert!(matches!(store.find_agent("b").await, Err(StoreError::AmbiguousAgent(_))));
    for typed in ["", "%", "_1", "c"] {
        assert!(matches!(store.find_agent(typed).await, Err(StoreError::NoSuchAgent(_))));
    }
}

#[tokio::test]
async fn agents_are_listed_by_last_use() {
    let (_place, store) = empty_store().await;
    let oldest = new_agent(&store, "one", "/w").await;
    new_agent(&store, "two", "/other").await;
    new_agent(&store, "three", "/w").await;
    store.append(&oldest, None, ended()).await.unwrap();

    let ids = async |workspace, limit| {
        let agents = store.agents(workspace, limit).await.unwrap();
        agents.into_iter().map(|agent| agent.id.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(ids(None, 2).await, ["one", "three"]);
    assert_eq!(ids(Some(Path::new("/other")), 9).await, ["two"]);
}

#[tokio::test]
async fn only_the_owner_can_read_the_database() {
    let (dir, store) = sqlite_store().await;
    new_agent(&store, "one", "/w").await;
    for name in ["drover.db", "drover.db-wal"] {
        let mode = dir.path().join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}

#[tokio::test]
async fn a_newer_or_damaged_database_is_refused_and_left_alone() {
    let (dir, store) = sqlite_store().await;
    store.close().await;
    let path = dir.path().join("drover.db");
    let mut bytes = std::fs::read(&path).unwrap();
    // SQLite's header keeps `user_version` in these bytes.
    bytes[60..64].copy_from_slice(&999_u32.to_be_bytes());
    std::fs::write(&path, &bytes).unwrap();
    assert!(matches!(Store::open(dir.path()).await, Err(StoreError::Newer { found: 999, .. })));
    let lazy = Store::open_lazily(dir.path()).unwrap();
    assert!(matches!(lazy.agents(None, 1).await, Err(StoreError::Newer { .. })));
    assert!(matches!(lazy.warm_up().await, Err(StoreError::Newer { .. })));
    lazy.close().await;
    assert_eq!(std::fs::read(&path).unwrap(), bytes);

    let dir = TempDir::new().unwrap();
    let path = dir.path().join("drover.db");
    std::fs::write(&path, "not a database").unwrap();
    assert!(matches!(Store::open(dir.path()).await, Err(StoreError::Open { .. })));
    assert_eq!(std::fs::read(&path).unwrap(), b"not a database");
}

#[tokio::test]
async fn warming_up_makes_the_schema_and_no_record() {
    let dir = TempDir::new().unwrap();
    let store = Store::open_lazily(dir.path()).unwrap();
    store.warm_up().await.unwrap();
    assert!(store.agents(None, 1).await.unwrap().is_empty());
}
