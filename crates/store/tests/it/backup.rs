use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use drover_protocol::{AgentId, EventBody, Outcome, RunId};
use drover_store::{RunStatus, SecretScope, Store, StoreError};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, SqliteConnection};

use crate::people::secret;
use crate::sqlite_store;

async fn connect(file: &Path) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(file).create_if_missing(true);
    SqliteConnection::connect_with(&options).await.unwrap()
}

#[tokio::test]
async fn the_first_schema_is_copied_and_then_opens_whole() {
    let dir = tempfile::tempdir().unwrap();
    let mut old = connect(&dir.path().join("drover.db")).await;
    sqlx::raw_sql(concat!(
        include_str!("../../migrations/0001_agents.sql"),
        r#"INSERT INTO agents VALUES ('bc-1', 'Old', '/w', 'lab/coder', 'run-1', 1, 5, 6);
        INSERT INTO runs (id, agent_id, status, attempt, options, output_tokens, created_at, ended_at)
            VALUES ('run-1', 'bc-1', 'finished', 1, '{}', 7, 5, 6);
        INSERT INTO events VALUES ('bc-1', 1, 1, 'run-1', 1, NULL, 6,
            '{"type":"run_ended","outcome":{"status":"finished","answer":"done"}}');
        PRAGMA user_version = 1;"#
    ))
    .execute(&mut old)
    .await
    .unwrap();
    old.close().await.unwrap();

    let store = Store::open(dir.path()).await.unwrap();
    store.check().await.unwrap();
    let agent = store.agent(&AgentId::new("bc-1")).await.unwrap();
    assert_eq!((agent.status, agent.spend.usage.output_tokens), (RunStatus::Finished, 7));
    let outcome = Outcome::Finished { answer: "done".into() };
    assert_eq!(store.run(&RunId::new("run-1")).await.unwrap().outcome, Some(outcome));
    let events = store.events(&agent.id, 0, 10).await.unwrap();
    assert!(matches!(events[0].body, EventBody::RunEnded { .. }));

    let copy = dir.path().join("drover.db.v1.bak");
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let query = "SELECT user_version, (SELECT COUNT(*) FROM events) FROM pragma_user_version";
    let found: (i64, i64) =
        sqlx::query_as(query).fetch_one(&mut connect(&copy).await).await.unwrap();
    assert_eq!(found, (1, 1));
}

#[tokio::test]
async fn a_copy_of_an_open_store_holds_its_secrets_and_needs_its_key() {
    let (dir, store) = sqlite_store().await;
    store.set_secret(None, secret("TOKEN", "long enough", SecretScope::Team)).await.unwrap();
    let into = tempfile::tempdir().unwrap();
    Store::back_up(dir.path(), into.path()).await.unwrap();

    let mut raw = connect(&into.path().join("drover.db")).await;
    let mode: String = sqlx::query_scalar("PRAGMA journal_mode").fetch_one(&mut raw).await.unwrap();
    assert_eq!(mode, "wal");
    let copy = Store::open(into.path()).await.unwrap();
    assert_eq!(
        copy.secrets_for(drover_protocol::UserId(1), "default").await.unwrap().shared[0].value,
        "long enough"
    );

    fs::remove_file(into.path().join("secret.key")).unwrap();
    let checked = Store::open(into.path()).await.unwrap().check().await;
    assert!(matches!(checked, Err(StoreError::Key { .. })), "{checked:?}");
}
