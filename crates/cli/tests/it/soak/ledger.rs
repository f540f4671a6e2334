//! Holds what the server and the services have against what was acknowledged.

use std::collections::{BTreeMap, BTreeSet};

use drover_protocol::{Event, EventBody};
use serde_json::Value;

use super::scene::Scene;
use super::traffic::{Job, Kind, Traffic};
use super::{eventually, model, wait_until};
use crate::automations::run_of;
use crate::support::Started;

/// Returns how many runs took more than one attempt.
pub(super) fn check(scene: &Scene, traffic: &Traffic) -> usize {
    let deliveries = scene.list("/v1/deliveries?limit=100");
    assert_eq!(deliveries.len(), traffic.distinct, "deliveries stored, and acknowledged");
    let outcomes = deliveries.iter().flat_map(|it| it["bots"].as_array().unwrap());
    let (started, rest): (Vec<&Value>, Vec<&Value>) =
        outcomes.partition(|it| it["outcome"] == "started");
    let unexpected: Vec<_> = rest.into_iter().filter(|it| it["outcome"] != "ignored").collect();
    assert!(unexpected.is_empty(), "{unexpected:#?}");
    assert_eq!(started.len(), traffic.jobs.len(), "runs, and jobs");

    let runs: Vec<_> = started.into_iter().map(run_of).collect();
    check_results(scene, &runs, &traffic.jobs);
    check_effects(scene, &traffic.jobs);
    assert_eq!(scene.team.model.rejected(), [""; 0]);
    println!("{} deliveries stored, {} runs", deliveries.len(), runs.len());
    let agents: BTreeMap<_, _> = runs.iter().map(|run| (&run.agent, run)).collect();
    agents.into_values().map(|run| check_log(&scene.team.admin().events(run))).sum()
}

/// Only the doomed have failed.
fn check_results(scene: &Scene, runs: &[Started], jobs: &[Job]) {
    let runs = runs.iter().map(|run| scene.team.admin().wait(run));
    let (finished, failed): (Vec<_>, Vec<_>) = runs.partition(|run| run["status"] == "FINISHED");
    let is_doomed = |run: &&Value| run["error"].to_string().contains(model::DOOMED);
    let unexpected: Vec<_> = failed.iter().filter(|run| !is_doomed(run)).collect();
    assert!(unexpected.is_empty(), "{unexpected:#?}");
    let mut results: Vec<_> = finished.iter().map(|run| run["result"].as_str().unwrap()).collect();
    results.sort_unstable();
    let wanted = jobs.iter().filter(|job| !job.is_doomed).map(|job| model::answer(&job.name));
    let wanted: Vec<_> = wanted.collect();
    let unlike = results.iter().zip(&wanted).find(|(result, wanted)| **result != wanted.as_str());
    assert_eq!((unlike, results.len()), (None, wanted.len()), "results, and those wanted");
}

fn check_effects(scene: &Scene, jobs: &[Job]) {
    let mut wrong: Vec<(&String, Kind, usize)> = Vec::new();
    // A reply and a check are owed only once their run has ended.
    eventually(|| {
        let posted: Vec<_> = scene.team.slack.posted().into_iter().map(|it| it.text).collect();
        let counts = jobs.iter().map(|job| (job, answers(scene, &posted, job)));
        let unlike = counts.filter(|(job, count)| *count != usize::from(!job.is_doomed));
        wrong = unlike.map(|(job, count)| (&job.name, job.kind, count)).collect();
        wrong.iter().all(|(.., count)| *count > 0)
    });
    assert!(wrong.is_empty(), "these were answered so many times: {wrong:?}");
    let repo = &scene.team.repo;
    wait_until("every check is complete", || {
        repo.checks().iter().all(|check| check["status"] == "completed")
    });
    let reviews = jobs.iter().filter(|job| job.kind == Kind::Review).count();
    let heads: BTreeSet<_> = repo.checks().iter().map(|it| it["head_sha"].to_string()).collect();
    assert_eq!((repo.checks().len(), heads.len()), (reviews, reviews), "checks, and their commits");
    wait_until("no effect waits", || scene.effects("waiting").is_empty());
    let stuck = [scene.effects("unknown"), scene.effects("rejected")].concat();
    assert!(stuck.is_empty(), "{stuck:#?}");
}

/// How many times people can see the job's answer.
fn answers(scene: &Scene, in_slack: &[String], job: &Job) -> usize {
    let bodies = |all: Vec<Value>| all.iter().map(|it| it["body"].to_string()).collect::<Vec<_>>();
    let answer = model::answer(&job.name);
    let count = |texts: &[String]| texts.iter().filter(|text| text.contains(&answer)).count();
    match job.kind {
        Kind::Review => count(&bodies(scene.team.repo.reviews(job.number))),
        Kind::Comment => count(&bodies(scene.team.repo.comments(job.number))),
        Kind::Issue => {
            let comments = scene.jira.issue(job.number as usize).comments;
            count(&comments.into_iter().map(|it| it.text).collect::<Vec<_>>())
        }
        Kind::Mention | Kind::Call => count(in_slack),
    }
}

/// An agent's log has no gap, and each run ended once. Returns how many took another attempt.
fn check_log(log: &[Event]) -> usize {
    assert!(log.iter().map(|event| event.seq).eq(1..=log.len() as u64), "{log:#?}");
    let runs = log.chunk_by(|one, next| one.run_id == next.run_id);
    let taken_up = runs.filter(|run| {
        let ends = run.iter().filter(|it| matches!(it.body, EventBody::RunEnded { .. })).count();
        assert!(ends == 1 && run.is_sorted_by_key(|event| event.attempt), "{run:#?}");
        run.iter().any(|event| event.attempt > 1)
    });
    taken_up.count()
}
