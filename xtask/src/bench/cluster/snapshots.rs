//! Saving a workspace at the end of a run, and restoring it on another worker.

use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use drover_protocol::Api;
use drover_testkit::cluster::Services;
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::fleet::Fleet;
use crate::bench::{Figure, millis};

const RUNS: usize = 5;
const FILL: &str = "head -c 10000000 /dev/urandom | split -b 10000 -a 3";
const CHECK: &str = "echo bytes-$(cat x* | wc -c)";

pub(super) fn measure(binary: &Path, scratch: &Path, services: &Services) -> Result<Vec<Figure>> {
    let (answered, answers) = mpsc::channel();
    let model = ScriptedModel::lean(Api::Responses, move |request| {
        let is_follow_up = request.contains("count them");
        match (request.matches("function_call_output").count(), is_follow_up) {
            (0, _) if request.contains("fill it") => Step::shell(FILL),
            (0, _) => Step::shell("echo little > file"),
            (1, true) => Step::shell(CHECK),
            (_, true) if !request.contains("bytes-10000000") => Step::text("files are missing"),
            _ => {
                let _ = answered.send(Instant::now());
                Step::text("done")
            }
        }
    });
    let mut fleet = Fleet::start(binary, scratch, services, &model, 1, 1)?;
    // Returns when the model was last asked, and when the run had ended.
    let finish = |fleet: &Fleet<'_>, path: &str| -> Result<(Instant, Instant)> {
        let run = fleet.front.wait_for_end(path, Duration::from_millis(5))?;
        let ended = Instant::now();
        ensure!(run["result"] == "done", "the run did not finish well: {run}");
        Ok((answers.try_recv()?, ended))
    };

    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let stored = || fleet.tenancy.objects().iter().map(|(_, size)| size).sum::<u64>();
        let (asked, ended) = finish(&fleet, &fleet.create(1, "go")?[0])?;
        let (little, before) = (ended - asked, stored());
        let path = fleet.create(1, "fill it")?.remove(0);
        let (asked, ended) = finish(&fleet, &path)?;
        ensure!(stored() - before > 10_000_000, "the run ended before its files were stored");

        fleet.workers.remove(0).stop()?;
        fleet.add_worker()?;
        let (runs_path, _) = path.rsplit_once('/').context("no run")?;
        let began = Instant::now();
        let reply = fleet.front.post(runs_path, &json!({"prompt": {"text": "count them"}}))?;
        let id = reply["run"]["id"].as_str().context("no run")?;
        let (restored, _) = finish(&fleet, &format!("{runs_path}/{id}"))?;
        runs.push([little, ended - asked, restored - began].map(millis));
    }
    let headings = [
        ("Last reply to the run's end, one small file", "ms", None),
        ("The same, with 1,000 files of 10 kB", "ms", None),
        ("A follow-up reads those on a new worker", "ms", None),
    ];
    Ok(Figure::all(headings, &runs))
}
