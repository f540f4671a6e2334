//! Processes die and freeze while a fleet is at work.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drover_protocol::{Api, Event};
use drover_testkit::cluster::Services;
use drover_testkit::{Latch, ScriptedModel, Step};
use jiff::Timestamp;

use super::load::{self, Load};
use crate::automations::Team;
use crate::support::{Fixture, Fleet, Server, Service, wait_until};

/// Jobs for each of the four faults, which make 50 runs.
const WAVE: usize = 35;

#[derive(Debug)]
struct Attempt {
    run: String,
    number: u32,
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn two_hundred_runs_outlast_a_front_two_workers_and_temporal() {
    let mut services = Services::start();
    let mut fleet = Fleet::private(&services, load::team(6));
    fleet.add_front();
    wait_until("the first front holds the duties", || term(&fleet) > 0);
    fleet.add(1, 3);
    let load = Load::on(&fleet);

    let (killed, frozen, thawed_at) = load.during(|| {
        next_wave(&load);
        kill_the_front_with_the_duties(&mut fleet, &load);

        next_wave(&load);
        let killed = freeze_at_work(&fleet, &load, 0);
        fleet.workers[0].kill();

        next_wave(&load);
        let frozen = freeze_at_work(&fleet, &load, 1);
        load.wait_until("its runs have been taken over", || on_worker(&fleet, 1).is_empty());
        let thawed_at = Timestamp::now();
        fleet.workers[1].thaw();

        next_wave(&load);
        load.wait_until("the thawed worker has new runs", || !on_worker(&fleet, 1).is_empty());
        services.stop(Service::Temporal);
        let open = fleet.sql("select count(*) from runs where ended_at is null");
        assert_ne!(open, "0", "Temporal died with no run under way");
        services.restart(Service::Temporal);
        (killed, frozen, thawed_at)
    });

    // Once they have left, nothing that they had under way can still arrive.
    for worker in &mut fleet.workers[1..] {
        worker.stop().exits(0);
    }
    let events = load.check(&fleet).concat();
    assert_eq!(fleet.sql("select count(*) from runs"), "200");
    let taken_over = [&killed, &frozen].map(|attempts| {
        let has_later = |it: &&Attempt| of(&events, it).any(|event| event.attempt > it.number);
        attempts.iter().filter(has_later).count()
    });
    assert!(!taken_over.contains(&0), "a fault hit no run: {killed:?} {frozen:?}");
    for attempt in &frozen {
        let mut own = of(&events, attempt).filter(|event| event.attempt == attempt.number);
        assert_eq!(own.find(|event| event.at >= thawed_at), None);
    }
    eprintln!("taken over from the killed and the frozen: {taken_over:?}; {:?}", load.troubles);
}

/// Returns once the wave is well under way.
fn next_wave(load: &Load) {
    load.release(WAVE);
    load.wait_until("some of the wave has finished", || load.unfinished() <= WAVE - 5);
}

/// It dies with streams open, and with a message that Slack has taken and not yet answered for.
fn kill_the_front_with_the_duties(fleet: &mut Fleet<Team>, load: &Load) {
    let (before, held) = (term(fleet), fleet.slack.hold_after("chat.postMessage"));
    held.wait_reached();
    fleet.fronts[0].kill();
    load.forget_front(&fleet.fronts[0].url);
    held.abandon();
    fleet.prefer(1);
    load.wait_until("the other front holds the duties", || term(fleet) > before);
    assert_ne!(load.troubles.broken_streams.load(Relaxed), 0, "the front had no stream");
}

/// Freezes it at a moment when it has several runs, and returns their attempts.
fn freeze_at_work(fleet: &Fleet<Team>, load: &Load, worker: usize) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    load.wait_until("the worker is caught at work", || {
        assert_ne!(load.unfinished(), 0, "the work ran out first");
        fleet.workers[worker].freeze();
        attempts = on_worker(fleet, worker);
        if attempts.len() < 3 {
            fleet.workers[worker].thaw();
        }
        attempts.len() >= 3
    });
    attempts
}

fn on_worker(fleet: &Fleet<Team>, worker: usize) -> Vec<Attempt> {
    let rows = fleet.sql(&format!(
        "select runs.id, runs.attempt from runs
         join agents on agents.id = runs.agent_id
         where runs.status = 'running' and agents.worker = '{}'",
        fleet.workers[worker].worker_id()
    ));
    let rows = rows.lines().map(|row| row.split_once('|').unwrap());
    rows.map(|(run, number)| Attempt { run: run.into(), number: number.parse().unwrap() }).collect()
}

fn of<'a>(events: &'a [Event], attempt: &Attempt) -> impl Iterator<Item = &'a Event> {
    events.iter().filter(|event| event.run_id.to_string() == attempt.run)
}

fn term(fleet: &Fleet<Team>) -> u64 {
    fleet.sql("select coalesce(max(number), 0) from counters where name = 'term'").parse().unwrap()
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_worker_that_freezes_inside_a_transaction_does_not_keep_its_run_locked() {
    let caught = Latch::new();
    let model = ScriptedModel::respond_with({
        let caught = caught.clone();
        move |request| match caught.wait(Duration::ZERO) {
            true => Step::text("done"),
            // Each differs from the last, so that the run is not stopped as a loop.
            false => Step::shell(format!("echo {}", request.tool_results().len())),
        }
    });
    let mut fleet = Fleet::start(Server::stopped(Fixture::with_model(model, Api::Chat), ""), 1, 1);
    let started = fleet.admin().prompt("Go");
    fleet.model.wait_for_requests(2);
    // A transaction that the frozen worker has left open, and that has written or locked the run.
    let holders = "select count(*) from pg_stat_activity join pg_locks using (pid)
        where datname = current_database() and state = 'idle in transaction'
        and backend_xid is not null and relation = 'runs'::regclass";
    wait_until("the worker is caught with the lock", || {
        fleet.workers[0].freeze();
        let is_caught = fleet.sql(holders) != "0" && fleet.sql(holders) != "0";
        if !is_caught {
            fleet.workers[0].thaw();
        }
        is_caught
    });
    caught.open();
    let other = fleet.add_worker();
    fleet.admin().finish(&started);
    assert_eq!(fleet.worker_of(&started), Some(other));

    let log = fleet.admin().events(&started);
    fleet.workers[0].thaw();
    fleet.workers[0].stop().exits(0);
    assert_eq!(fleet.admin().events(&started), log);
}
