//! The object store is away, or is not the one that the config means.

use drover_testkit::Step;
use serde_json::json;

use super::{
    WAITING, fleet_of, follow_up, keys, last_result, notices, replace_worker, turns, wait_for_step,
};
use crate::support::{Fixture, Fleet, Launch, Server, Service, assert_contains, wait_until};

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn runs_wait_to_store_and_to_restore_for_longer_than_their_time_to_set_up() {
    let fixture = turns(["mkdir artifacts; echo kept > artifacts/a", "cat artifacts/a"]);
    let mut fleet = fleet_of(fixture, "0s", "setup_timeout = \"8s\"");
    let admin = fleet.admin();
    fleet.cut(Service::Storage);
    let first = admin.prompt("Go");
    wait_for_step(&fleet, &first, WAITING);
    assert_eq!(admin.get(&first.run_path()).is(200)["status"], "RUNNING");
    fleet.mend(Service::Storage);
    admin.finish(&first);

    replace_worker(&mut fleet);
    fleet.cut(Service::Storage);
    let second = admin.follow_up(&first, "More");
    wait_until("it waits again", || super::count_steps(&fleet, &first, WAITING) == 2);
    let link = admin.get(&format!("{}/artifacts/download?path=artifacts/a", first.path())).is(200);
    let link = link["url"].as_str().unwrap().strip_prefix(&fleet.url).unwrap();
    let began = std::time::Instant::now();
    wait_until("the time to set up has passed", || {
        assert_eq!(admin.get(link).status, 503);
        began.elapsed().as_secs() > 8
    });
    assert_eq!(admin.send("POST", "/v1/transfers", "a transfer").status, 503);
    fleet.mend(Service::Storage);
    admin.finish(&second);
    assert_contains(&last_result(&fleet), "kept");
    assert_eq!(admin.get(link).text, "kept\n");
    assert_eq!(super::count_steps(&fleet, &first, super::RESTORING), 1);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_run_that_waits_can_be_cancelled_and_its_files_are_stored_later() {
    let mut fleet = fleet_of(turns(["touch kept", "ls"]), "1m", "snapshot_after = \"1s\"");
    let admin = fleet.admin();
    fleet.cut(Service::Storage);
    let started = admin.prompt("Go");
    wait_for_step(&fleet, &started, WAITING);
    admin.post(&format!("{}/cancel", started.run_path()), json!({})).is(200);
    assert_eq!(admin.wait(&started)["status"], "CANCELLED");
    fleet.mend(Service::Storage);
    wait_until("the copy is evicted", || !super::copy_on(&fleet, 0, &started).exists());
    assert_eq!(keys(&fleet, "").len(), 1);

    replace_worker(&mut fleet);
    follow_up(&fleet, &started);
    assert_contains(&last_result(&fleet), "kept");
    assert_eq!(notices(&fleet), [""; 0]);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_worker_can_be_drained_meanwhile_and_goes_on_with_its_own_files() {
    let fixture = Fixture::new([Step::shell("touch kept"), Step::hang(), Step::shell("ls")]);
    let mut fleet = fleet_of(fixture, "1m", "drain_timeout = \"1s\"");
    let started = fleet.admin().prompt("Go");
    fleet.model.wait_for_requests(2);
    fleet.cut(Service::Storage);
    fleet.workers[0].stop().exits(0);
    let last = fleet.admin().events(&started).pop().unwrap();
    assert_eq!(last.body, drover_protocol::EventBody::RunSuspended);
    fleet.mend(Service::Storage);
    fleet.workers[0].restart();
    fleet.admin().finish(&started);
    assert_contains(&last_result(&fleet), "kept");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_missing_bucket_or_wrong_keys_stop_a_process_as_it_starts() {
    let mut fleet = Fleet::stopped(Server::stopped(Fixture::new([]), ""));
    let worker = ["worker", "--listen", "127.0.0.1:0"];
    let refused = fleet.command(&worker).env("AWS_SECRET_ACCESS_KEY", "wrong").finish();
    assert_contains(&refused.stderr, "it refuses these keys");
    assert_contains(&refused.stderr, "AWS_ACCESS_KEY_ID");
    assert_ne!(refused.code, Some(0));
    fleet.set("storage_url", "s3://no-such-bucket/prefix");
    let refused = fleet.command(&worker).finish();
    assert_contains(&refused.stderr, "there is no such bucket");
    assert_ne!(refused.code, Some(0));
}
