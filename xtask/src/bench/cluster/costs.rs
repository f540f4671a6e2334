//! What a run, a step and a minute's wait cost each part of a cluster.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use drover_protocol::Api;
use drover_testkit::cluster::{Service, Services};
use drover_testkit::{Latch, ScriptedModel, Step};

use super::fleet::Fleet;
use super::meter::{cpu_ms, memory_mib};
use crate::bench::Figure;

const AGENTS: usize = 100;
/// A long run has this many steps more than a short one, which has one.
const MORE_STEPS: usize = 20;
const OUTPUT_BYTES: usize = 1000;
const REPLY_TIME: Duration = Duration::from_secs(1);
/// For what follows a run's end, such as the end of its workflow.
const SETTLING: Duration = Duration::from_secs(3);
const QUIET: Duration = Duration::from_mins(1);

const PARTS: [&str; 5] = ["worker", "front", "PostgreSQL", "Temporal", "SeaweedFS"];

/// Totals since the start. CPU time for each of [`PARTS`], then the sizes of [`STORED`].
type Reading = [f64; 7];

const STORED: [(&str, &str); 2] = [
    ("Database growth", "select pg_database_size(current_database())"),
    ("Write-ahead log", "select pg_current_wal_lsn() - '0/0'"),
];

pub(super) fn measure(binary: &Path, scratch: &Path, services: &Services) -> Result<Vec<Figure>> {
    let (release, (waiting, waits)) = (Latch::new(), mpsc::channel());
    let model = model(release.clone(), waiting);
    let fleet = Fleet::start(binary, scratch, services, &model, AGENTS, 1)?;
    let of_services = [Service::Postgres, Service::Temporal, Service::Storage];
    let [postgres, temporal, storage] = of_services.map(|service| services.process_id(service));
    let processes = [fleet.workers[0].id(), fleet.front.id(), postgres, temporal, storage];
    let read = || -> Result<Reading> {
        let [database, log] = STORED.map(|(_, sql)| fleet.number(sql));
        let [worker, front, postgres, temporal, storage] = processes.map(cpu_ms);
        Ok([worker, front, postgres, temporal, storage, database? / 1e3, log? / 1e3])
    };
    // What `work` spent, and how many minutes it took.
    let spent_on = |work: &dyn Fn() -> Result<()>| -> Result<(Reading, f64)> {
        let (before, began) = (read()?, Instant::now());
        work()?;
        let (minutes, after) = (began.elapsed().as_secs_f64() / 60.0, read()?);
        Ok((std::array::from_fn(|part| after[part] - before[part]), minutes))
    };
    let run_all = |prompt| {
        fleet.finish(&fleet.create(AGENTS, prompt)?)?;
        pause(SETTLING)
    };

    let memory_at_rest = processes.map(memory_mib);
    // The first runs also open connections, and make each table's first pages.
    run_all("a short one")?;
    let (idle, idle_minutes) = spent_on(&|| pause(QUIET))?;
    let for_each_agent = |(spent, minutes): (Reading, f64)| -> Reading {
        std::array::from_fn(|it| (spent[it] - idle[it] * minutes / idle_minutes) / AGENTS as f64)
    };
    let short = for_each_agent(spent_on(&|| run_all("a short one"))?);
    let long = for_each_agent(spent_on(&|| run_all("a long one"))?);
    let step: Reading = std::array::from_fn(|it| (long[it] - short[it]) / MORE_STEPS as f64);
    let run: Reading = std::array::from_fn(|it| short[it] - step[it]);

    let held = fleet.create(AGENTS, "a waiting one")?;
    for _ in 0..AGENTS {
        waits.recv_timeout(Duration::from_mins(2)).context("a run never began to wait")?;
    }
    pause(SETTLING)?;
    let wait = for_each_agent(spent_on(&|| pause(QUIET))?);
    let memory_at_work = processes.map(memory_mib);
    release.open();
    fleet.finish(&held)?;

    let mut figures = Vec::new();
    for (what, unit, values) in [
        ("CPU for a step", "ms", &step[..]),
        ("CPU for a run, but for its steps", "ms", &run),
        ("CPU for a minute of a run", "ms", &wait),
        ("CPU for an idle minute", "ms", &idle),
        ("Memory at rest", "MiB", &memory_at_rest),
        ("Memory with 100 runs", "MiB", &memory_at_work),
    ] {
        let parts = PARTS.iter().zip(values);
        figures.extend(parts.map(|(part, &it)| Figure::of(format!("{what}: {part}"), unit, it)));
    }
    for (what, values) in [("a step", step), ("a run, but for its steps", run)] {
        for ((kind, _), &value) in STORED.iter().zip(&values[PARTS.len()..]) {
            figures.push(Figure::of(format!("{kind} for {what}"), "kB", value));
        }
    }
    Ok(figures)
}

/// Each step changes a file and prints text that does not compress well, as real output does not.
fn model(release: Latch, waiting: mpsc::Sender<()>) -> ScriptedModel {
    ScriptedModel::lean(Api::Responses, move |request| {
        let steps = if request.contains("a long one") { 1 + MORE_STEPS } else { 1 };
        let step = match request.matches("function_call_output").count() {
            done if done < steps => {
                let random = format!("head -c {} /dev/urandom | base64", OUTPUT_BYTES * 3 / 4);
                Step::shell(format!("{random} | tee output && echo step-$((1 + 1))-{done}"))
            }
            _ if request.matches("step-2-").count() < steps => Step::text("a step failed"),
            _ if request.contains("a waiting one") => {
                let _ = waiting.send(());
                Step::text("done").held_until(&release)
            }
            _ => Step::text("done"),
        };
        step.with_delay(REPLY_TIME)
    })
}

fn pause(time: Duration) -> Result<()> {
    std::thread::sleep(time);
    Ok(())
}
