//! Finding a server's agents.

use drover_protocol::{
    AgentId, CloudSpec, Confidential, EventBody, Outcome, RepoSpec, RunOptions, Source, UserId,
};
use drover_store::{AgentFilter, Cursor, NewCloudAgent, NewRun, RunRecord, RunStatus, Store};

use super::empty_store;

pub(crate) fn named(name: &str) -> NewCloudAgent {
    NewCloudAgent {
        id: AgentId::generate_for_cloud(),
        name: name.to_owned(),
        owner: UserId(1),
        bot: None,
        spec: CloudSpec::default(),
        confidential: Confidential::default(),
    }
}

async fn create(store: &Store, name: &str, owner: i64, url: &str) -> RunRecord {
    let repos = vec![RepoSpec { url: url.to_owned(), ..RepoSpec::default() }];
    let spec = CloudSpec { repos, ..CloudSpec::default() };
    let agent = NewCloudAgent { owner: UserId(owner), spec, ..named(name) };
    store.create_cloud_agent(agent, NewRun::default()).await.unwrap()
}

async fn names(store: &Store, filter: AgentFilter) -> Vec<String> {
    let agents = store.cloud_agents(&filter, None, 10).await.unwrap();
    agents.into_iter().map(|agent| agent.name).collect()
}

#[tokio::test]
async fn a_search_takes_the_beginnings_of_words_and_no_syntax() {
    let (_place, store) = empty_store().await;
    let (login, menu) = ("Fix the authentication of #12", "Café menu o2 NOT");
    let first = create(&store, login, 1, "https://github.com/Acme/shop.git").await;
    create(&store, menu, 1, "https://github.com/acme/shop-api").await;
    let id = first.agent_id.as_str();
    for (typed, found) in [
        ("AUTH fix", &[login][..]),
        ("authenticat", &[login]),
        ("#12", &[login]),
        ("cafe", &[menu]),
        ("shop", &[menu, login]),
        (id, &[login]),
        (&id[..11], &[login]),
        ("NOT", &[menu]),
        ("fix OR menu", &[]),
        ("\"fix\" * ( ^\0", &[login]),
        ("facets:o1", &[]),
        (" - ", &[menu, login]),
    ] {
        let filter = AgentFilter { search: Some(typed.to_owned()), ..AgentFilter::default() };
        assert_eq!(names(&store, filter).await, found, "{typed}");
    }
    for typed in ["shop", "acme/shop", "github.com/acme/shop", "https://github.com/acme/shop.git/"]
    {
        let filter = AgentFilter { repository: Some(typed.to_owned()), ..AgentFilter::default() };
        assert_eq!(names(&store, filter).await, [login], "{typed}");
    }
    // A name cannot pass for a facet.
    let others = AgentFilter { owners: vec![UserId(2)], ..AgentFilter::default() };
    assert!(names(&store, others).await.is_empty());
}

#[tokio::test]
async fn filters_follow_an_agent_through_its_life() {
    let (_place, store) = empty_store().await;
    let (run, all) = (create(&store, "One", 1, "").await, AgentFilter::default);
    let with = |status| AgentFilter { status: Some(status), ..all() };
    assert_eq!(names(&store, with(RunStatus::Queued)).await, ["One"]);
    assert!(names(&store, with(RunStatus::Running)).await.is_empty());

    let end = vec![EventBody::RunEnded { outcome: Outcome::Cancelled }];
    store.resume_run(&run.id, 0, &run.options, end).await.unwrap();
    assert_eq!(names(&store, with(RunStatus::Cancelled)).await, ["One"]);

    let options = RunOptions { source: Source::Dashboard, ..RunOptions::default() };
    store.queue_run(&run.agent_id, NewRun { options, ..NewRun::default() }).await.unwrap();
    assert!(names(&store, with(RunStatus::Cancelled)).await.is_empty());
    assert_eq!(
        names(&store, AgentFilter { source: Some(Source::Dashboard), ..all() }).await,
        ["One"]
    );

    create(&store, "Two", 2, "").await;
    store.set_archived(&run.agent_id, true).await.unwrap();
    assert_eq!(names(&store, AgentFilter { archived: Some(true), ..all() }).await, ["One"]);
    assert_eq!(names(&store, AgentFilter { archived: Some(false), ..all() }).await, ["Two"]);

    let newest = store.cloud_agents(&all(), None, 1).await.unwrap().remove(0);
    let after = Cursor::after(newest.created_at, newest.id.as_str());
    assert_eq!(store.cloud_agents(&all(), Some(&after), 9).await.unwrap()[0].name, "One");
    store.delete_agent(&newest.id).await.unwrap();
    assert_eq!(store.cloud_agents(&all(), None, 1).await.unwrap()[0].name, "One");
}

#[tokio::test]
async fn an_agent_is_found_by_its_pull_request() {
    let (_place, store) = empty_store().await;
    let pr_url = Some("https://github.com/acme/shop/pull/1".to_owned());
    let repos = vec![RepoSpec { pr_url: pr_url.clone(), ..RepoSpec::default() }];
    let agent = NewCloudAgent { spec: CloudSpec { repos, ..CloudSpec::default() }, ..named("One") };
    store.create_cloud_agent(agent, NewRun::default()).await.unwrap();
    create(&store, "Two", 1, "").await;
    assert_eq!(names(&store, AgentFilter { pr_url, ..AgentFilter::default() }).await, ["One"]);
}
