use std::time::Duration;

use drover_protocol::{Event, RunOptions};
use drover_store::{Lease, Shared, Store, StoreError};
use drover_testkit::cluster::{Relay, Tenancy};
use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tokio::task::JoinHandle;

use crate::place::shared;
use crate::{ended, new_agent, started, warning};

/// A store that reaches PostgreSQL through a relay, with a run, and one that needs no relay.
struct Scene {
    relay: Relay,
    relayed: Store,
    direct: Store,
    lease: Lease,
    admin: PgConnection,
    _tenancy: Tenancy,
}

impl Scene {
    async fn new() -> Self {
        let tenancy = Tenancy::new();
        let url = &tenancy.database_url;
        let address = url.split(['@', '/']).find(|it| it.starts_with("127.0.0.1:")).unwrap();
        let relay = Relay::to(address.parse().unwrap());
        let database_url = url.replace(address, &relay.address().to_string());
        let relayed = Store::connect(&Shared { database_url, ..shared(&tenancy) }).await.unwrap();
        // Fills its pool.
        join_all((0..8).map(|_| relayed.users())).await;
        Self {
            lease: new_agent(&relayed, "one", "/w").await,
            direct: Store::connect(&shared(&tenancy)).await.unwrap(),
            admin: PgConnection::connect(url).await.unwrap(),
            relay,
            relayed,
            _tenancy: tenancy,
        }
    }

    /// Appends the run's end through the relay, and holds it in the server until `let_go`: at its
    /// insert if `timing` is `IMMEDIATE`, and at its commit if it is `DEFERRED`.
    async fn hold_an_append(&mut self, timing: &str) -> JoinHandle<Result<Vec<Event>, StoreError>> {
        let trap = format!(
            "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
                 BEGIN PERFORM pg_advisory_xact_lock_shared(1, 1); RETURN NULL; END $$;
             CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON events DEFERRABLE INITIALLY {timing}
                 FOR EACH ROW WHEN (NEW.agent_id = 'one') EXECUTE FUNCTION hold();
             SELECT pg_advisory_lock(1, 1)"
        );
        self.admin.execute(AssertSqlSafe(trap)).await.unwrap();
        let appending = self.append();
        let held = "SELECT 1 FROM pg_stat_activity
                    WHERE wait_event = 'advisory' AND datname = current_database()";
        while self.admin.fetch_optional(held).await.unwrap().is_none() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        appending
    }

    async fn let_go(&mut self) {
        self.admin.execute("SELECT pg_advisory_unlock(1, 1)").await.unwrap();
    }

    fn append(&self) -> JoinHandle<Result<Vec<Event>, StoreError>> {
        let (store, lease) = (self.relayed.clone(), self.lease.clone());
        tokio::spawn(
            async move { store.append(&lease, None, [warning("a"), ended()].concat()).await },
        )
    }

    async fn assert_stored_once(&self, appending: JoinHandle<Result<Vec<Event>, StoreError>>) {
        let appended = appending.await.unwrap().unwrap();
        assert_eq!(self.direct.events(&self.lease.agent_id, 1, 9).await.unwrap(), appended);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn calls_fail_while_it_is_away_and_an_append_waits() {
    for take_away in [Relay::cut, Relay::silence] {
        let scene = Scene::new().await;
        take_away(&scene.relay);
        let appending = scene.append();
        // Far more than it has connections.
        let calls = (0..200).map(async |number| match number % 2 {
            0 => scene.relayed.users().await.map(drop),
            _ => scene.relayed.set_paused(None, true).await,
        });
        for result in join_all(calls).await {
            assert!(result.as_ref().is_err_and(StoreError::is_unavailable), "{result:?}");
        }
        scene.relay.mend();
        scene.assert_stored_once(appending).await;
        assert!(scene.relayed.pauses().await.unwrap().is_empty());
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn connections_that_died_while_idle_cost_no_call() {
    let scene = Scene::new().await;
    scene.relay.cut();
    scene.relay.mend();
    scene.relayed.users().await.unwrap();
    scene.relay.cut();
    scene.relay.mend();
    scene.relayed.set_paused(None, true).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn an_append_is_stored_once_wherever_its_connection_breaks() {
    for timing in ["IMMEDIATE", "DEFERRED"] {
        let mut scene = Scene::new().await;
        let appending = scene.hold_an_append(timing).await;
        scene.relay.cut();
        scene.relay.mend();
        scene.let_go().await;
        scene.assert_stored_once(appending).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn a_slow_write_holds_up_only_its_own_agent_and_is_waited_for() {
    let mut scene = Scene::new().await;
    let appending = scene.hold_an_append("IMMEDIATE").await;
    let other = new_agent(&scene.direct, "two", "/w").await;
    scene.direct.append(&other, None, ended()).await.unwrap();

    // This waits for the lock until it gives up, which is longer than silence is borne.
    let archiving = scene.direct.set_archived(&scene.lease.agent_id, true).await;
    assert!(archiving.as_ref().is_err_and(StoreError::is_unavailable), "{archiving:?}");
    let released = jiff::Timestamp::now();
    scene.let_go().await;
    assert!(appending.await.unwrap().unwrap()[0].at < released - Duration::from_secs(9));
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn a_process_that_falls_silent_loses_its_locks_and_then_its_run() {
    let mut scene = Scene::new().await;
    let appending = scene.hold_an_append("IMMEDIATE").await;
    scene.relay.silence();
    scene.let_go().await;

    let options = RunOptions::default();
    let resumed = scene.direct.resume_run(&scene.lease.run_id, 1, &options, started()).await;
    assert_eq!(resumed.unwrap().1[0].seq, 2);
    scene.relay.mend();
    assert!(matches!(appending.await.unwrap(), Err(StoreError::LeaseLost(_))));
    assert_eq!(scene.direct.last_seq(&scene.lease.agent_id).await.unwrap(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
async fn a_call_that_is_dropped_at_any_point_leaves_no_lock_and_no_answer_behind() {
    let scene = Scene::new().await;
    let (store, lease) = (&scene.relayed, &scene.lease);
    for polls in (0..12).cycle().take(120) {
        let mut append = Box::pin(store.append(lease, None, [warning("a"), warning("b")].concat()));
        let mut read = Box::pin(store.run(&lease.run_id));
        let mut both = Box::pin(futures_util::future::join(&mut append, &mut read));
        for _ in 0..polls {
            if futures_util::FutureExt::now_or_never(&mut both).is_some() {
                break;
            }
            tokio::time::sleep(Duration::from_micros(200)).await;
        }
    }
    let last = store.append(lease, None, warning("last")).await.unwrap()[0].seq;
    let events = store.events(&lease.agent_id, 0, 1000).await.unwrap();
    assert!(last % 2 == 0 && events.iter().map(|event| event.seq).eq(1..=last));
}
