//! Many sandboxed agents at once on one server.

use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use drover_protocol::Api;
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::Figure;
use super::server::Server;

const RUNS: usize = 5;
const AGENTS: usize = 200;
const CLIENTS: usize = 8;
const STEPS: usize = 5;
const REPLY_TIME: Duration = Duration::from_secs(1);

/// All that grows with processes, but for the cache of files that they share.
const MEMORY_KINDS: [&str; 7] =
    ["AnonPages:", "Shmem:", "Slab:", "KernelStack:", "PageTables:", "Percpu:", "SecPageTables:"];

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let runs = (0..RUNS).map(|run| measure_once(binary, &scratch.join(run.to_string())));
    let headings = [
        ("200 agents of 5 steps, first to last", "s", Some(6.5)),
        ("Memory for each, the kernel's included", "MiB", Some(3.0)),
    ];
    Ok(Figure::all(headings, &runs.collect::<Result<Vec<_>>>()?))
}

fn measure_once(binary: &Path, home: &Path) -> Result<[f64; 2]> {
    let (passed, steps_passed) = mpsc::channel();
    let model = ScriptedModel::lean(Api::Responses, move |request| {
        let results = request.matches("function_call_output").count();
        if results > 0 {
            let _ = passed.send(request.matches("[No output.]").count() == results);
        }
        match results {
            ..STEPS => Step::shell("true").with_delay(REPLY_TIME),
            _ => Step::text("done"),
        }
    });
    let wait_for_steps = |count| {
        let passed = |_| steps_passed.recv_timeout(Duration::from_secs(60)) == Ok(true);
        (0..count).all(passed).then_some(()).ok_or(anyhow!("a step failed"))
    };
    let server = Server::start(binary, home, &model, "")?;
    // The kernel takes a while to free the last run's namespaces.
    std::thread::sleep(Duration::from_secs(3));
    let idle_kib = memory_kib()?;

    let began = Instant::now();
    let create =
        || (0..AGENTS / CLIENTS).map(|_| server.create(&json!({"prompt": {"text": "go"}})));
    let runs = std::thread::scope(|scope| {
        let clients: Vec<_> =
            (0..CLIENTS).map(|_| scope.spawn(|| Vec::from_iter(create()))).collect();
        clients.into_iter().map(|client| client.join()).collect::<Result<Vec<_>, _>>()
    });
    let runs = runs.map_err(|_| anyhow!("a client failed"))?;
    let runs = runs.into_iter().flatten().collect::<Result<Vec<_>>>()?;
    wait_for_steps(AGENTS * 2)?;
    let busy_kib = memory_kib()?;
    wait_for_steps(AGENTS * (STEPS - 2))?;
    server.wait_until_idle()?;
    let took = began.elapsed();

    runs.iter().try_for_each(|run| server.wait_until_finished(run))?;
    Ok([took.as_secs_f64(), (busy_kib - idle_kib) / 1024.0 / AGENTS as f64])
}

/// The whole machine's, so the scripted model's threads count against Drover too.
fn memory_kib() -> Result<f64> {
    let info = fs::read_to_string("/proc/meminfo")?;
    let sizes = info.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|kind| MEMORY_KINDS.contains(kind))?;
        words.next()?.parse::<f64>().ok()
    });
    Ok(sizes.sum())
}
