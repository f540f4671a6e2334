//! One server takes mixed deliveries while it is killed, its disk fills, and its model and services
//! fail. Deliveries come in rounds, and a fault strikes during one.
//!
//! `DROVER_SOAK_SEED` repeats a choice of deliveries and faults, though not the timing of threads.
//! `DROVER_SOAK_BINARY` names another build to soak.

mod faults;
mod full_disk;
mod ledger;
mod machine;
mod model;
mod scene;
mod traffic;

use std::time::{Duration, Instant};

use fastrand::Rng;

use self::faults::Fault;
use self::scene::Scene;
use self::traffic::{ROUND, Traffic};

/// Only a test that is already failing waits this long.
const DEADLINE: Duration = Duration::from_mins(3);

/// A round begins once no more than this many runs and deliveries are unfinished.
const BACKLOG: u64 = 16;

/// Pools of connections grow to their peak, which the warm-up may not have reached.
const SPARE_DESCRIPTORS: usize = 16;
const SPARE_KIB: u64 = 32 << 10;

/// Counts of deliveries. One process lives through the last two.
struct Plan {
    with_kills: usize,
    warm_up: usize,
    measured: usize,
    /// A multiple of a round.
    to_a_fault: usize,
}

mod e2e_soak {
    #[test]
    #[ignore = "needs unshare, nsenter and mount"]
    fn a_bots_run_waits_for_room_for_its_workspace() {
        super::full_disk::outlast();
    }

    #[test]
    #[ignore = "needs unshare, nsenter and mount"]
    fn each_fault_once_loses_doubles_and_leaks_nothing() {
        super::soak(&super::Plan { with_kills: 100, warm_up: 20, measured: 40, to_a_fault: 10 });
    }
}

mod e2e_long_soak {
    #[test]
    #[ignore = "needs unshare, nsenter, mount, and some minutes"]
    fn two_thousand_deliveries_lose_double_and_leak_nothing() {
        super::soak(&super::Plan { with_kills: 1200, warm_up: 200, measured: 600, to_a_fault: 20 });
    }
}

struct Soak {
    /// First, so that nothing is sent to a server that has gone.
    traffic: Traffic,
    scene: Scene,
    rng: Rng,
    struck: Vec<Fault>,
    has_seen_a_sandbox: bool,
}

fn soak(plan: &Plan) {
    let given = std::env::var("DROVER_SOAK_SEED").ok();
    let seed = given.map_or_else(|| fastrand::u64(..), |seed| seed.parse().expect("a number"));
    println!("DROVER_SOAK_SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    let scene = Scene::start(rng.fork());
    let traffic = Traffic::to(&scene, rng.fork());
    let mut soak = Soak { traffic, scene, rng, struck: Vec::new(), has_seen_a_sandbox: false };

    soak.rounds(plan.with_kills, plan.to_a_fault, &Fault::ALL);
    let spared: Vec<_> = Fault::ALL.into_iter().filter(|fault| !fault.kills()).collect();
    soak.rounds(plan.warm_up, plan.to_a_fault, &spared);
    soak.settle();
    let before = soak.scene.footprint();
    soak.rounds(plan.measured, plan.to_a_fault, &spared);
    soak.settle();

    let mut after = soak.scene.footprint();
    let has_let_go = eventually(|| {
        after = soak.scene.footprint();
        after.processes.len() <= before.processes.len()
            && after.descriptors.len() <= before.descriptors.len() + SPARE_DESCRIPTORS
    });
    println!("after the warm-up: {before}\nat the end: {after}");
    assert!(has_let_go, "something leaks\nbefore: {before:#?}\nafter: {after:#?}");
    assert!(after.memory_kib <= before.memory_kib + SPARE_KIB, "memory grows");

    let taken_up = ledger::check(&soak.scene, &soak.traffic);
    soak.check_that_faults_struck(taken_up);
    soak.kill();
    let machine = &soak.scene.machine;
    let is_empty = eventually(|| machine.processes().is_empty());
    assert!(is_empty, "these have outlived their server: {:#?}", machine.processes());
}

impl Soak {
    /// Faults are dealt like cards, so that each comes once before any comes twice.
    fn rounds(&mut self, deliveries: usize, to_a_fault: usize, faults: &[Fault]) {
        let mut deck = Vec::new();
        for _ in 0..deliveries / to_a_fault {
            if deck.is_empty() {
                deck = faults.to_vec();
                self.rng.shuffle(&mut deck);
            }
            self.traffic.wait_until_acknowledged();
            wait_until("the backlog has shrunk", || self.scene.unfinished() <= BACKLOG);
            for _ in 1..to_a_fault / ROUND {
                self.traffic.send_round(&self.scene);
            }
            let fault = deck.pop().unwrap();
            self.round_with(fault);
            self.struck.push(fault);
        }
    }

    fn settle(&mut self) {
        self.traffic.wait_until_acknowledged();
        wait_until("all work is done", || {
            self.scene.unfinished() == 0 && self.scene.effects("waiting").is_empty()
        });
    }

    fn check_that_faults_struck(&self, taken_up: usize) {
        let count = |fault| (fault, self.struck.iter().filter(|it| **it == fault).count());
        let (faults, mishaps) = (Fault::ALL.map(count), self.scene.mishaps.counts());
        println!("{faults:?}\nthe model: {mishaps:?}\n{taken_up} runs took another attempt");
        assert!(faults.iter().all(|(_, count)| *count > 0));
        assert!(mishaps.iter().all(|(_, count)| *count > 0));
        assert!(taken_up > 0, "no kill met a run at work");
        assert!(self.has_seen_a_sandbox, "the count of processes is blind to sandboxes");
    }
}

#[track_caller]
fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "waited in vain until {what}");
}

/// More patient than other tests' waits, as a backlog may be in the way.
fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !condition() {
        if began.elapsed() > DEADLINE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}
