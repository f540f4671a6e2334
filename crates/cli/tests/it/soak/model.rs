//! A careful model behind a bad provider. It runs a command that leaves a process behind, writes
//! its job's answer with the tool that its bot has, and ends with that answer.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use drover_testkit::{Received, ScriptedModel, Step};
use fastrand::Rng;
use serde_json::{Value, json};

/// The provider refuses for good a job whose prompt holds this, and says the same.
pub(super) const DOOMED: &str = "this job is doomed";

const MISHAPS: [&str; 5] = ["500", "429", "hang-up", "half a reply", "slow"];

/// How often each has happened.
#[derive(Clone, Default)]
pub(super) struct Mishaps(Arc<Mutex<[usize; MISHAPS.len()]>>);

impl Mishaps {
    pub(super) fn counts(&self) -> Vec<(&'static str, usize)> {
        MISHAPS.into_iter().zip(*self.0.lock().unwrap()).collect()
    }

    /// They take turns, so that a short soak has them all.
    fn spoil(&self, step: Step) -> Step {
        let mut counts = self.0.lock().unwrap();
        let turn = counts.iter().sum::<usize>() % MISHAPS.len();
        counts[turn] += 1;
        match MISHAPS[turn] {
            "500" => error(500, "Something broke."),
            "429" => error(429, "Slow down.").with_header("retry-after-ms", "100"),
            "hang-up" => Step::hang_up(),
            "half a reply" => step.dropped(),
            _ => step.with_delay(Duration::from_secs(1)),
        }
    }
}

pub(super) fn name(job: usize) -> String {
    format!("job-{job:04}")
}

pub(super) fn answer(name: &str) -> String {
    format!("The answer to {name}")
}

pub(super) fn start(rng: Rng, mishaps: Mishaps) -> ScriptedModel {
    let rng = Mutex::new(rng);
    ScriptedModel::respond_with(move |request| {
        let is_prompt = |it: &Value| it["role"] == "user" && it.to_string().contains("job-");
        let turn = &request.history()[request.history().iter().rposition(is_prompt).unwrap()..];
        // A prompt that got no reply is joined to the next one.
        let prompts = turn[0].to_string();
        let prompt = &prompts[prompts.rfind("job-").unwrap()..];
        if prompt.contains(DOOMED) {
            return error(400, DOOMED);
        }
        let answer = answer(&prompt[..name(0).len()]);
        let step = next_step(request, turn, answer);
        let is_spoilt = rng.lock().unwrap().u8(..100) < 6;
        if is_spoilt { mishaps.spoil(step) } else { step }
    })
}

/// It writes again only if it was told that nothing was written.
fn next_step(request: &Received, turn: &[Value], answer: String) -> Step {
    let calls = turn.iter().filter(|it| it["role"] == "tool").count();
    if calls == 0 {
        return Step::shell("date >> diary; sleep 600 > /dev/null 2>&1 &");
    }
    let told = request.tool_results().pop().unwrap();
    let has_written = told.starts_with("Done.") || told.contains("do not send it again");
    let mut writes = [
        ("review_pr", json!({"body": answer, "comments": []})),
        ("comment_on_pr", json!({"body": answer})),
        ("comment_on_issue", json!({"body": answer})),
        ("send_to_slack", json!({"text": answer})),
    ]
    .into_iter();
    match writes.find(|(tool, _)| request.tool_names().iter().any(|it| it == tool)) {
        Some((tool, arguments)) if !has_written => {
            Step::call(tool, arguments).with_delay(Duration::from_millis(100) * (calls as u32 - 1))
        }
        _ => Step::text(answer),
    }
}

fn error(status: u16, message: &str) -> Step {
    Step::error(status, json!({"error": {"message": message}}))
}
