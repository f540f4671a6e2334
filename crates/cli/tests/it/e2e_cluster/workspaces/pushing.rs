//! Two workers never make two pushes of one piece of work.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use drover_testkit::{Latch, Step};

use super::{
    WAITING, branch, fleet_of, follow_up, last_result, replace_worker, start_in, turns,
    wait_for_step,
};
use crate::support::{Fixture, Service, assert_contains, wait_until};

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn the_heir_of_a_worker_that_died_as_it_pushed_has_the_same_commit() {
    let mut fleet = fleet_of(turns(["echo work > work"]), "1h", "");
    let remote = fleet.remote("shop");
    let (hook, held) = (remote.path.join("hooks/post-receive"), remote.path.join("held"));
    fleet.write(&hook, "#!/bin/sh\ntouch held\nwhile test -e held; do sleep 0.05; done\n");
    set_permissions(&hook, Permissions::from_mode(0o755)).unwrap();
    let started = start_in(&fleet, &remote);
    fleet.wait_for_file(&held);
    let refs = fleet.git_in(&remote, &["for-each-ref"]);
    replace_worker(&mut fleet);
    [hook, held].into_iter().try_for_each(std::fs::remove_file).unwrap();

    let run = fleet.admin().finish(&started);
    assert_contains(&refs, branch(&run));
    assert_eq!(fleet.git_in(&remote, &["for-each-ref"]), refs);
    assert_eq!(fleet.model.requests().len(), 2);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_worker_that_froze_before_its_push_neither_pushes_nor_stores_when_it_wakes() {
    let latch = Latch::new();
    let fixture = Fixture::new([
        Step::shell("echo one > work"),
        Step::text("Done.").held_until(&latch),
        Step::shell("echo two >> work"),
        Step::text("Done."),
        Step::shell("cat work"),
    ]);
    let mut fleet = fleet_of(fixture, "0s", "");
    let remote = fleet.remote("shop");
    let started = start_in(&fleet, &remote);
    fleet.model.wait_for_requests(2);
    // It makes its own commit, and gets no further.
    fleet.cut(Service::Storage);
    latch.open();
    wait_for_step(&fleet, &started, WAITING);
    fleet.workers[0].freeze();
    fleet.mend(Service::Storage);
    let heir = fleet.add_worker();
    fleet.admin().finish(&started);
    follow_up(&fleet, &started);
    let state = |fleet: &crate::support::Fleet| {
        (fleet.git_in(&remote, &["for-each-ref"]), fleet.sql("select * from snapshots"))
    };
    let before = state(&fleet);
    assert_eq!(before.0.lines().count(), 2);

    fleet.workers[0].thaw();
    wait_until("it has given up", || fleet.workers[0].metric("runs_running") == 0.0);
    assert_eq!(state(&fleet), before);
    fleet.workers[heir].kill();
    follow_up(&fleet, &started);
    assert_contains(&last_result(&fleet), "one\ntwo");
}
