use drover_store::{Shared, Store, StoreError, outlast};
use drover_testkit::cluster::Tenancy;
use futures_util::future::join_all;

use crate::place::shared;
use crate::{ended, new_agent};

/// What a person is shown.
async fn refusal(shared: Shared) -> String {
    let error = Store::connect(&shared).await.unwrap_err();
    assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    format!("{error}\n{}", error.help().unwrap())
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn many_processes_may_be_the_first() {
    let tenancy = Tenancy::new();
    let shared = shared(&tenancy);
    for store in join_all((0..5).map(|_| Store::connect(&shared))).await {
        let store = store.unwrap();
        assert!(store.is_shared() && store.users().await.unwrap().is_empty());
        store.close().await;
    }
    assert_eq!(tenancy.sql("select count(*) from drover_schema").trim(), "1");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn after_an_upgrade_an_older_process_goes_on_but_none_starts() {
    let tenancy = Tenancy::new();
    let store = Store::connect(&shared(&tenancy)).await.unwrap();
    let (one, two) = (new_agent(&store, "one", "/w").await, new_agent(&store, "two", "/w").await);
    let end_and_read = async |lease: &drover_store::Lease| {
        store.append(lease, None, ended()).await.unwrap();
        // A transaction that meets an outdated plan fails once, as in an outage.
        outlast(|| store.queue_run(&lease.agent_id, Default::default())).await.unwrap();
        store.agent(&lease.agent_id).await.unwrap();
    };
    end_and_read(&one).await;
    tenancy.sql(
        "alter table runs add column novelty text; alter table agents add column novelty text;
         update drover_schema set version = 999",
    );
    end_and_read(&two).await;

    let shown = refusal(shared(&tenancy)).await;
    assert!(
        shown.contains("a newer Drover has upgraded") && shown.contains("format 999"),
        "{shown}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn every_process_needs_the_same_key() {
    let tenancy = Tenancy::new();
    let with = |key: String| Shared { secret_key: key, ..shared(&tenancy) };
    let first = Store::connect(&shared(&tenancy)).await.unwrap();
    let second = Store::connect(&with(format!("{}\n", tenancy.secret_key))).await.unwrap();
    assert_eq!(
        second.open_text("label", &first.seal_text("label", "text").unwrap()).unwrap(),
        "text"
    );
    assert_eq!(first.signing_key().unwrap(), second.signing_key().unwrap());
    assert!(!format!("{first:?}").contains(&tenancy.secret_key));

    assert!(refusal(with("A".repeat(43) + "=")).await.contains("another secret key"));
    assert!(refusal(with("hunter2".into())).await.contains("not 32 bytes in base64"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn a_wrong_address_is_explained_without_its_password() {
    let tenancy = Tenancy::new();
    let url = tenancy.database_url.replace('@', ":hunter2@");
    for (database_url, expected) in [
        (format!("{url}_not"), "does not exist"),
        (format!("{url}?sslmode=require"), "sslmode"),
        (format!("{url}?sslmode=hunter2"), "a parameter that is wrong"),
        (url.replace(":hunter2", ":1/hunter2"), "percent-encoding"),
        (url.replace(":hunter2", ":1?hunter2"), "percent-encoding"),
        (url.replace(":hunter2", ":1#hunter2"), "percent-encoding"),
        (url.replace("postgres:", "mysql:"), "postgres://"),
        ("host=db password=hunter2".into(), "not a URL"),
    ] {
        let shown = refusal(Shared { database_url, ..shared(&tenancy) }).await;
        assert!(shown.contains(expected), "{shown}");
    }
    let relayed = Tenancy::relayed();
    relayed.cut(drover_testkit::cluster::Service::Postgres);
    let away = Store::connect(&shared(&relayed)).await.unwrap_err();
    assert!(matches!(away, StoreError::Unavailable { service: "PostgreSQL", .. }), "{away}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn no_column_sorts_by_the_servers_locale() {
    let tenancy = Tenancy::new();
    Store::connect(&shared(&tenancy)).await.unwrap();
    let by_locale = tenancy.sql(
        "select table_name, column_name from information_schema.columns
         where table_schema = 'public' and data_type = 'text' and table_name <> 'drover_schema'
           and collation_name is distinct from 'C'",
    );
    assert_eq!(by_locale.trim(), "");
}
