//! Each service is away for a minute, while runs are under way and more are asked for.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drover_testkit::cluster::Services;

use super::load::{self, Load};
use crate::automations::Team;
use crate::support::{Fleet, Service};

const OUTAGE: Duration = Duration::from_mins(1);

/// Jobs before the outage, and as many in it.
const JOBS: usize = 14;

/// A request may get 503 or wait, and a stream may end. Returns how many got 503.
fn ride_out(mut fleet: Fleet<Team>, mut set_away: impl FnMut(&Fleet<Team>, bool)) -> usize {
    fleet.add(1, 2);
    let load = Load::on(&fleet);
    load.during(|| {
        load.release(JOBS);
        load.wait_until("the first job has finished", || load.unfinished() < JOBS);
        set_away(&fleet, true);
        assert_ne!(load.unfinished(), 0, "the work ran out first");
        load.release(JOBS);
        std::thread::sleep(OUTAGE);
        assert_ne!(load.unfinished(), 0, "the outage held nothing up");
        set_away(&fleet, false);
    });
    load.check(&fleet);
    assert_eq!(load.troubles.broken_requests.load(Relaxed), 0);
    for node in fleet.workers.iter_mut().chain(&mut fleet.fronts) {
        node.stop().exits(0);
    }
    load.troubles.refusals.load(Relaxed)
}

fn ride_out_a_crash(service: Service) -> usize {
    let mut services = Services::start();
    ride_out(Fleet::private(&services, load::team(3)), |_, is_away| match is_away {
        true => services.stop(service),
        false => services.restart(service),
    })
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn postgres_crashes() {
    assert_ne!(ride_out_a_crash(Service::Postgres), 0);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn the_object_store_crashes() {
    ride_out_a_crash(Service::Storage);
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn temporal_crashes() {
    ride_out_a_crash(Service::Temporal);
}

/// No connection fails, so only time can tell.
#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn the_network_to_all_three_goes_silent() {
    ride_out(Fleet::stopped(load::team(3)), |fleet, is_away| {
        for relay in Service::ALL.map(|service| fleet.tenancy().relay(service)) {
            if is_away { relay.silence() } else { relay.mend() }
        }
    });
}
