//! Work changes hands when its holder is gone, and only then, whatever Temporal believes.

use std::time::{Duration, Instant};

use drover_testkit::cluster::{Relay, Services};
use drover_testkit::{Latch, Step};

use crate::support::{Fixture, Fleet, Server, Service, Started, wait_until};

const LEFT_ALONE: &str = "another worker still has the run";
const HOLDS_THE_DUTIES: &str = "this front now holds the duties";

fn attempts(fleet: &Fleet, started: &Started) -> u32 {
    let attempts = fleet.sql(&format!("select attempt from runs where id = '{}'", started.run));
    attempts.parse().unwrap()
}

/// A way to the service at `url` that can be cut for one process, and its URL.
fn detour(url: &str) -> (Relay, String) {
    let address = url.split(['/', '@']).find(|part| part.starts_with("127.0.0.1:")).unwrap();
    let relay = Relay::to(address.parse().unwrap());
    let url = url.replace(address, &relay.address().to_string());
    (relay, url)
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn every_run_finishes_though_temporal_loses_its_data() {
    let (mut services, answer) = (Services::start(), Latch::new());
    let steps = [Step::text("kept").held_until(&answer), Step::hang()];
    let mut fleet = Fleet::private(&services, Server::stopped(Fixture::new(steps), "max_runs = 1"));
    fleet.add(1, 1);
    let admin = fleet.admin();
    let working = admin.prompt("Go");
    fleet.model.wait_for_requests(1);
    let doomed = fleet.add_worker();
    let orphaned = admin.prompt("Go");
    fleet.model.wait_for_requests(2);
    let queued = admin.prompt("Go");
    // Time for the sweep to note all three as handed over.
    std::thread::sleep(Duration::from_secs(6));

    services.stop(Service::Temporal);
    fleet.workers[doomed].kill();
    let unheard_of = admin.prompt("Go");
    services.restart_temporal_empty();
    fleet.add_worker();

    for run in [&orphaned, &queued, &unheard_of] {
        admin.finish(run);
    }
    answer.open();
    assert_eq!(admin.finish(&working)["result"], "kept");
    let runs = [&working, &orphaned, &queued, &unheard_of];
    assert_eq!(runs.map(|run| attempts(&fleet, run)), [1, 2, 1, 1]);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn an_attempt_outlasts_temporals_outage_though_its_worker_is_the_last_to_come_back() {
    let answer = Latch::new();
    let steps = [Step::text("kept").held_until(&answer)];
    let mut fleet = Fleet::stopped(Server::stopped(Fixture::new(steps), ""));
    let common = fleet.tenancy().temporal_url.clone();
    let (own, url) = detour(&common);
    fleet.set("temporal_url", url);
    fleet.add_worker();
    fleet.set("temporal_url", common);
    fleet.add_front();
    let started = fleet.admin().prompt("Go");
    fleet.model.wait_for_requests(1);
    let other = fleet.add_worker();
    wait_until(HOLDS_THE_DUTIES, || fleet.fronts[0].log().contains(HOLDS_THE_DUTIES));

    own.cut();
    fleet.tenancy().relay(Service::Temporal).silence();
    let terms_ended = || fleet.fronts[0].log().matches("term of duty is over").count();
    let before = terms_ended();
    // Long enough for each process, too, to take its activities for timed out.
    std::thread::sleep(Duration::from_secs(20));
    assert_eq!(terms_ended(), before, "the duties stopped with Temporal");
    fleet.mend(Service::Temporal);
    wait_until("the other worker has been offered the run", || {
        assert_eq!(fleet.model.requests().len(), 1, "the run was taken over");
        fleet.workers[other].log().contains(LEFT_ALONE)
    });

    own.mend();
    answer.open();
    assert_eq!(fleet.admin().finish(&started)["result"], "kept");
    assert_eq!((attempts(&fleet, &started), fleet.worker_of(&started)), (1, Some(0)));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_worker_that_wakes_with_an_old_offer_leaves_the_run_to_the_one_that_has_it() {
    let answer = Latch::new();
    let steps = [Step::text("first"), Step::text("kept").held_until(&answer)];
    let mut fleet = Fleet::stopped(Server::stopped(Fixture::new(steps), ""));
    fleet.set("heartbeat_timeout", "5s");
    fleet.add(1, 1);
    let (admin, first) = (fleet.admin(), fleet.admin().prompt("Go"));
    admin.finish(&first);
    let other = fleet.add_worker();

    fleet.workers[0].freeze();
    let second = admin.follow_up(&first, "More");
    fleet.model.wait_for_requests(2);
    fleet.workers[0].thaw();
    // It has no offer if its polls had run out before the follow-up came.
    let thawed = Instant::now();
    wait_until("it has read the offer", || {
        fleet.workers[0].log().contains(LEFT_ALONE) || thawed.elapsed() > Duration::from_secs(15)
    });
    eprintln!("it woke with an offer: {}", fleet.workers[0].log().contains(LEFT_ALONE));

    answer.open();
    assert_eq!(admin.finish(&second)["result"], "kept");
    assert_eq!((attempts(&fleet, &second), fleet.worker_of(&second)), (1, Some(other)));
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_front_that_alone_has_lost_the_database_hands_on_the_duties() {
    let mut fleet = Fleet::stopped(Server::stopped(Fixture::new([]), ""));
    fleet.set("heartbeat_timeout", "3s");
    let (own, url) = detour(&fleet.tenancy().database_url);
    fleet.env.push(("DROVER_DATABASE_URL".to_owned(), url));
    fleet.add_front();
    fleet.env.pop();
    wait_until(HOLDS_THE_DUTIES, || fleet.fronts[0].log().contains(HOLDS_THE_DUTIES));

    own.cut();
    let other = fleet.add_front();
    wait_until("it gives up", || fleet.fronts[0].log().contains("long been without the database"));
    wait_until(HOLDS_THE_DUTIES, || fleet.fronts[other].log().contains(HOLDS_THE_DUTIES));
}
