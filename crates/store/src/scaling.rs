//! Holds each list to its index, by counting the steps of SQLite's machine rather than time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use drover_protocol::{
    AgentId, CloudSpec, Confidential, EventBody, Outcome, RepoSpec, RunOptions, Source, UserId,
};
use jiff::Timestamp;

use crate::sql;
use crate::{
    AgentFilter, DeliveryFilter, DeliveryState, Fate, NewCloudAgent, NewDelivery, NewRun, Ruling,
    RunStatus, Store, UsageFilter,
};

const PAGE: u32 = 5;

/// A finished agent and a delivery that `bot` has ignored.
async fn add(store: &Store, name: &str, owner: i64, bot: &str) {
    let repo = RepoSpec { url: format!("https://example.com/acme/{bot}"), ..RepoSpec::default() };
    let agent = NewCloudAgent {
        id: AgentId::generate_for_cloud(),
        name: name.to_owned(),
        owner: UserId(owner),
        bot: Some(bot.to_owned()),
        spec: CloudSpec { repos: vec![repo], ..CloudSpec::default() },
        confidential: Confidential::default(),
    };
    let options = RunOptions { source: Source::Automation, ..RunOptions::default() };
    let run = NewRun { options: options.clone(), ..NewRun::default() };
    let run = store.create_cloud_agent(agent, run).await.unwrap();
    let end = EventBody::RunEnded { outcome: Outcome::Finished { answer: String::new() } };
    store.resume_run(&run.id, 0, &options, vec![end]).await.unwrap();

    // Copied, since the inbox's own way in waits for the disk each time.
    let id = drover_protocol::DeliveryId::generate();
    sql::query(
        "INSERT INTO deliveries (id, service, source_id, event, size, received_at, state)
         SELECT $1, service, $1, event, size, MAX(received_at) + 1, 'routing' FROM deliveries",
    )
    .bind(id.as_str())
    .execute(&store.pool)
    .await
    .unwrap();
    let ruling = (bot.to_owned(), Ruling::Close(Fate::Ignored, String::new()));
    store.route_delivery(&id, DeliveryState::Ignored, "", &[ruling]).await.unwrap();
}

async fn steps_of<T>(
    store: &Store,
    read: impl Future<Output = Result<T, crate::StoreError>>,
) -> u64 {
    let steps = Arc::new(AtomicU64::new(0));
    let (counter, mut connection) =
        (steps.clone(), store.pool.sqlite().unwrap().acquire().await.unwrap());
    connection.lock_handle().await.unwrap().set_progress_handler(1, move || {
        counter.fetch_add(1, Ordering::Relaxed);
        true
    });
    drop(connection);
    read.await.unwrap();
    store
        .pool
        .sqlite()
        .unwrap()
        .acquire()
        .await
        .unwrap()
        .lock_handle()
        .await
        .unwrap()
        .remove_progress_handler();
    steps.load(Ordering::Relaxed)
}

async fn steps_of_lists(store: &Store) -> Vec<(String, u64)> {
    let (mut steps, text) = (Vec::new(), |text: &str| Some(text.to_owned()));
    let all = AgentFilter::default;
    for filter in [
        all(),
        AgentFilter { archived: Some(true), ..all() },
        AgentFilter { owners: vec![UserId(2)], ..all() },
        AgentFilter { owners: vec![UserId(1), UserId(2)], bot: text("busy"), ..all() },
        AgentFilter { status: Some(RunStatus::Waiting), ..all() },
        AgentFilter { status: Some(RunStatus::Error), bot: text("busy"), ..all() },
        AgentFilter { source: Some(Source::Sdk), ..all() },
        AgentFilter { repository: text("acme/rare"), ..all() },
        AgentFilter { pr_url: text("https://example.com/acme/busy/pull/1"), ..all() },
        AgentFilter { search: text("upgr dependencies"), ..all() },
        AgentFilter { search: text("needle"), archived: Some(false), ..all() },
    ] {
        let read = store.cloud_agents(&filter, None, PAGE);
        steps.push((format!("{filter:?}"), steps_of(store, read).await));
    }
    for bots in [None, Some(vec!["busy".to_owned(), "rare".to_owned()]), Some(vec!["rare".into()])]
    {
        for service in [None, text("github"), text("slack")] {
            for fate in [None, Some(Fate::Ignored), Some(Fate::Failed), Some(Fate::Started)] {
                let (bots, service) = (bots.clone(), service.clone());
                let filter = DeliveryFilter { bots, service, fate, ..DeliveryFilter::default() };
                let read = store.deliveries(&filter, None, PAGE);
                steps.push((format!("{filter:?}"), steps_of(store, read).await));
            }
        }
    }
    let history = store.runs_of_bot("busy", Some([UserId(1), UserId(2)]), None, PAGE);
    steps.push(("history".into(), steps_of(store, history).await));
    steps.push(("active".into(), steps_of(store, store.active_runs_of_bot("busy")).await));
    steps.push(("approvals".into(), steps_of(store, store.open_approvals(Some(UserId(1)))).await));
    let ever = UsageFilter { since: Timestamp::MIN, before: Timestamp::MAX, user: None, bot: None };
    steps.push(("usage".into(), steps_of(store, store.usage(&ever)).await));
    steps
}

#[tokio::test]
async fn no_list_reads_more_when_more_is_stored() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(dir.path()).await.unwrap();
    let (service, source_id, event) = ("github".into(), "first".into(), "push".into());
    let first = NewDelivery { service, source_id, event, bot: None, payload: Vec::new() };
    store.add_deliveries(&[first]).await.unwrap();
    add(&store, "A needle", 2, "rare").await;
    let mut sizes = Vec::new();
    for more in [20, 600] {
        for _ in 0..more {
            add(&store, "Upgrade the dependencies", 1, "busy").await;
        }
        // The index is read piece by piece, and how many it has goes up and down as they merge.
        let merge = sql::query("INSERT INTO agent_index (agent_index) VALUES ('optimize')");
        merge.execute(&store.pool).await.unwrap();
        steps_of_lists(&store).await;
        sizes.push(steps_of_lists(&store).await);
    }
    let pairs = sizes[0].iter().zip(&sizes[1]);
    let grown: Vec<_> = pairs.filter(|((_, few), (_, many))| *many > few * 3 / 2 + 200).collect();
    assert!(grown.is_empty(), "{grown:#?}");
    assert!(sizes[0].iter().all(|(_, steps)| *steps > 0));
}
