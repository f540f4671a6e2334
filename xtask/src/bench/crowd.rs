//! Many sandboxed agents at once on one server.

use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use drover_protocol::Api;
use drover_testkit::{ScriptedModel, Step};
use serde_json::json;

use super::Target::AtMost;
use super::server::Server;
use super::warm::commit_all;
use super::{Figure, memory};

const CLIENTS: usize = 8;
const STEPS: usize = 5;

struct Crowd {
    agents: usize,
    reply_time: Duration,
    /// The URL of the repository that each works in.
    repository: Option<String>,
}

pub(super) fn measure(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let crowd = Crowd { agents: 200, reply_time: Duration::from_secs(1), repository: None };
    let runs = (0..5).map(|run| {
        let (took, memory) = crowd.measure(binary, scratch, run)?;
        Ok([took.as_secs_f64(), memory / crowd.agents as f64])
    });
    let headings = [
        ("200 agents of 5 steps, first to last", "s", Some(AtMost(6.5))),
        ("Memory for each, the kernel's included", "MiB", Some(AtMost(3.0))),
    ];
    Ok(Figure::all(headings, &runs.collect::<Result<Vec<_>>>()?))
}

pub(super) fn measure_thousand(binary: &Path, scratch: &Path) -> Result<Vec<Figure>> {
    let source = scratch.join("source");
    fs::create_dir(&source)?;
    fs::write(source.join("README.md"), "A tiny repository.\n")?;
    commit_all(&source)?;
    let repository = Some(format!("file://{}", source.display()));
    let crowd = Crowd { agents: 1_000, reply_time: Duration::from_secs(5), repository };
    let runs = (0..3).map(|run| {
        let (took, memory) = crowd.measure(binary, scratch, run)?;
        Ok([took.as_secs_f64(), took.div_duration_f64(crowd.ideal_time()), memory / 1024.0])
    });
    let headings = [
        ("1,000 agents of 5 steps, first to last", "s", None),
        ("1,000 agents, to the ideal time", "times", Some(AtMost(1.3))),
        ("Memory for all, the kernel's included", "GiB", Some(AtMost(3.0))),
    ];
    Ok(Figure::all(headings, &runs.collect::<Result<Vec<_>>>()?))
}

impl Crowd {
    fn ideal_time(&self) -> Duration {
        self.reply_time * STEPS as u32
    }

    /// How long they took, and the most MiB by which the machine's memory grew.
    fn measure(&self, binary: &Path, scratch: &Path, run: usize) -> Result<(Duration, f64)> {
        let ((passed, steps_passed), reply_time) = (mpsc::channel(), self.reply_time);
        let model = ScriptedModel::lean(Api::Responses, move |request| {
            let results = request.matches("function_call_output").count();
            if results > 0 {
                let _ = passed.send(request.matches("[No output.]").count() == results);
            }
            match results {
                ..STEPS => Step::shell("true").with_delay(reply_time),
                _ => Step::text("done"),
            }
        });
        // The kernel takes a while to free the last run's namespaces.
        std::thread::sleep(Duration::from_secs(3));
        let before = memory::of_machine()?;
        let settings = format!("max_runs = {}\nfile_repos = [{scratch:?}]", self.agents);
        let server = Server::start(binary, &scratch.join(run.to_string()), &model, &settings)?;
        let repos = Vec::from_iter(self.repository.iter().map(|url| json!({"url": url})));
        let request = json!({"prompt": {"text": "go"}, "repos": repos});

        let began = Instant::now();
        let create = || (0..self.agents / CLIENTS).map(|_| server.create(&request));
        let runs = std::thread::scope(|scope| {
            let clients: Vec<_> =
                (0..CLIENTS).map(|_| scope.spawn(|| Vec::from_iter(create()))).collect();
            clients.into_iter().map(|client| client.join()).collect::<Result<Vec<_>, _>>()
        });
        let runs = runs.map_err(|_| anyhow!("a client failed"))?;
        let runs = runs.into_iter().flatten().collect::<Result<Vec<_>>>()?;
        let mut most = before;
        for step in 0..self.agents * STEPS {
            let has_passed = steps_passed.recv_timeout(Duration::from_secs(120)) == Ok(true);
            ensure!(has_passed, "a step failed");
            if step % 50 == 0 {
                most = most.max(memory::of_machine()?);
            }
        }
        server.wait_until_idle()?;
        let took = began.elapsed();

        runs.iter().try_for_each(|run| server.wait_until_finished(run))?;
        Ok((took, most - before))
    }
}
