//! Replacing every process of a fleet, and starting one that is too old.

use std::time::Duration;

use drover_protocol::{Api, CallStatus, EventBody};
use drover_testkit::{Latch, ScriptedModel, Step};

use super::load::report;
use crate::support::{Fixture, Fleet, Launch, Server, wait_until};

/// "Count" adds a number to a file at each step until `enough` opens. Then, as any other prompt
/// does at once, it answers with the file.
fn counter(enough: &Latch) -> Fixture {
    let enough = enough.clone();
    let model = ScriptedModel::respond_with(move |request| {
        let (results, prompts) = (request.tool_results(), request.user_texts());
        let is_first = results.is_empty();
        let is_reading = results.last().is_some_and(|result| result.starts_with('0'));
        if is_first || !is_reading && prompts == ["Count"] && !enough.wait(Duration::ZERO) {
            let step = Step::shell(format!("echo {} >> steps", results.len()));
            step.with_delay(Duration::from_millis(400))
        } else if is_reading {
            report(request, "cat steps".to_owned())
        } else {
            Step::shell("cat steps")
        }
    });
    Fixture::with_model(model, Api::Chat)
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_rolling_upgrade_loses_no_step_and_no_file() {
    let enough = Latch::new();
    let settings = "max_runs = 3\ndrain_timeout = \"1s\"";
    let mut fleet = Fleet::stopped(Server::stopped(counter(&enough), settings));
    // So only leaving can have saved the files.
    fleet.set("snapshot_every", "1h");
    fleet.add(2, 2);
    let idle = fleet.admin().prompt("Once");
    assert_eq!(fleet.admin().finish(&idle)["result"], "0");
    let runs: Vec<_> = (0..5).map(|_| fleet.admin().prompt("Count")).collect();
    let wait_until_all_go_on = |fleet: &Fleet| {
        for run in &runs {
            let before = fleet.admin().events(run).len();
            wait_until("the run makes another step", || {
                std::thread::sleep(Duration::from_millis(100));
                let events = fleet.admin().events(run);
                events[before..].iter().any(|it| matches!(it.body, EventBody::CallFinished { .. }))
            });
        }
    };

    for old in 0..2 {
        wait_until_all_go_on(&fleet);
        let front = fleet.add_front();
        fleet.prefer(front);
        fleet.fronts[old].stop().exits(0);
        fleet.add_worker();
        fleet.workers[old].stop().exits(0);
    }
    wait_until_all_go_on(&fleet);
    enough.open();

    let admin = fleet.admin();
    for run in &runs {
        let (result, events) = (admin.finish(run)["result"].take(), admin.events(run));
        let count = |is_counted: fn(&EventBody) -> bool| {
            events.iter().filter(|event| is_counted(&event.body)).count()
        };
        let ends = events.iter().filter_map(|event| match &event.body {
            EventBody::CallFinished { result, .. } => Some(result.status),
            _ => None,
        });
        let mut steps: Vec<_> = (0..).map(|step: u32| step.to_string()).zip(ends).collect();
        steps.pop();
        // A suspension interrupts the command that runs, before or after it has written.
        let written: Vec<_> = result.as_str().unwrap().lines().collect();
        steps.retain(|(step, end)| *end != CallStatus::Interrupted || written.contains(&&**step));
        assert_eq!(written, Vec::from_iter(steps.iter().map(|it| &*it.0)), "{events:#?}");
        assert_eq!(count(|it| matches!(it, EventBody::UserMessage { .. })), 1, "{events:#?}");
        // Each move was a suspension, and none waited for a heartbeat to be missed.
        let moves = events.last().unwrap().attempt as usize - 1;
        assert!(moves > 0 && count(|it| *it == EventBody::RunSuspended) == moves, "{events:#?}");
        assert!(fleet.worker_of(run).unwrap() >= 2);
    }
    assert_eq!(admin.finish(&admin.follow_up(&idle, "Again"))["result"], "0");
}

#[test]
#[ignore = "needs Temporal, PostgreSQL and SeaweedFS"]
fn a_binary_older_than_the_database_refuses_to_start_and_says_why() {
    let mut fleet = Fleet::start(Server::stopped(Fixture::new([]), ""), 1, 0);
    fleet.fronts[0].stop().exits(0);
    let raise = "update drover_schema set version = version + 1 returning version";
    let newer: u32 = fleet.sql(raise).parse().unwrap();

    let why = format!("format {newer}; this one reads up to {}", newer - 1);
    for role in ["serve", "worker"] {
        let refused = fleet.command(&[role, "--listen", "127.0.0.1:0"]).finish().exits(1);
        let refused = refused.says("a newer Drover").says(&why).says("Run the same version");
        assert_eq!(refused.stdout, "");
    }
    assert_eq!(fleet.sql("select version from drover_schema"), newer.to_string());
    assert_eq!(fleet.sql("select count(*) from workers"), "0");
}
