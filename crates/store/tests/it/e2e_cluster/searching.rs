use drover_store::{AgentFilter, NewRun, Store};
use drover_testkit::cluster::Tenancy;

use crate::place::shared;
use crate::races::create;

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn a_search_reaches_past_thousands_of_newer_agents() {
    let tenancy = Tenancy::new();
    let store = Store::connect(&shared(&tenancy)).await.unwrap();
    create(&store, "An old needle", NewRun::default()).await.unwrap();
    tenancy.sql(
        "insert into agent_index select rowid + n from agent_index, generate_series(1, 5000) n",
    );
    create(&store, "A new needle", NewRun::default()).await.unwrap();

    let filter = AgentFilter { search: Some("needle".into()), ..AgentFilter::default() };
    let found = store.cloud_agents(&filter, None, 2).await.unwrap();
    assert_eq!(
        found.iter().map(|it| &it.name).collect::<Vec<_>>(),
        ["A new needle", "An old needle"]
    );
}
