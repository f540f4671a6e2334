//! Keeps a fleet busy while a test does it harm, and then checks all that came of the work.
//!
//! Of each seven jobs, three are an agent that writes a file and a follow-up that reads it. Four
//! are a call of a bot's webhook, whose run sends two messages to Slack. That makes ten runs.

mod caller;
mod model;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use drover_protocol::{Event, EventBody};
use drover_testkit::Slack;
use serde_json::json;

use self::caller::{Caller, Troubles};
pub(super) use self::model::report;
use crate::automations::{Team, run_of};
use crate::support::{ADMIN_KEY, Fleet, Started};

const CALLERS: usize = 24;

/// Only a test that is already failing lasts this long.
const DEADLINE: Duration = Duration::from_mins(10);

pub(super) struct Load {
    pub troubles: Troubles,
    fronts: Mutex<Vec<String>>,
    hook_key: String,
    began: Instant,
    /// Counts of jobs.
    released: AtomicUsize,
    taken: AtomicUsize,
    is_over: AtomicBool,
    has_failed: AtomicBool,
    finished: Mutex<Vec<Job>>,
}

struct Job {
    number: usize,
    /// Its agent's runs, and what the streams of each gave.
    runs: Vec<(Started, Vec<Event>)>,
}

/// What a fleet for a [`Load`] is made of.
pub(super) fn team(slots: usize) -> Team {
    Team::idle(model::start(), &format!("max_runs = {slots}"))
}

impl Load {
    /// It goes to all of the fleet's fronts in turn.
    pub(super) fn on(fleet: &Fleet<Team>) -> Self {
        let bot = json!({
            "extra_tools": ["send_to_slack"],
            "channels": [Slack::CHANNEL],
            "triggers": [{"on": "webhook"}],
        });
        Self {
            troubles: Troubles::default(),
            fronts: Mutex::new(fleet.fronts.iter().map(|front| front.url.clone()).collect()),
            hook_key: fleet.bot("crier", bot)["webhook"]["key"].as_str().unwrap().to_owned(),
            began: Instant::now(),
            released: 0.into(),
            taken: 0.into(),
            is_over: false.into(),
            has_failed: false.into(),
            finished: Mutex::default(),
        }
    }

    /// Does the jobs that `harm` releases, while it runs and until they have all finished.
    pub(super) fn during<T>(&self, harm: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            for turn in 0..CALLERS {
                scope.spawn(move || self.work(Caller { load: self, turn }));
            }
            let _alarm = Alarm(&self.has_failed);
            let result = harm();
            self.is_over.store(true, SeqCst);
            result
        })
    }

    pub(super) fn release(&self, jobs: usize) {
        self.released.fetch_add(jobs, SeqCst);
    }

    /// Any process may be given the port of a front that has died, so nothing more may go there.
    pub(super) fn forget_front(&self, url: &str) {
        self.fronts.lock().unwrap().retain(|front| front != url);
    }

    pub(super) fn unfinished(&self) -> usize {
        self.released.load(SeqCst) - self.finished.lock().unwrap().len()
    }

    #[track_caller]
    pub(super) fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        while !condition() {
            assert!(!self.is_hopeless(), "waited in vain until {what}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    fn is_hopeless(&self) -> bool {
        self.has_failed.load(SeqCst) || self.began.elapsed() > DEADLINE
    }

    /// Only the first failure gets a message.
    fn check_time(&self) {
        if self.has_failed.load(SeqCst) {
            std::panic::resume_unwind(Box::new(()));
        }
        assert!(!self.is_hopeless(), "{} jobs did not finish", self.unfinished());
    }

    fn work(&self, mut caller: Caller<'_>) {
        let _alarm = Alarm(&self.has_failed);
        loop {
            let is_over = self.is_over.load(SeqCst);
            let next = |taken| (taken < self.released.load(SeqCst)).then_some(taken + 1);
            let Ok(number) = self.taken.fetch_update(SeqCst, SeqCst, next) else {
                if is_over || self.is_hopeless() {
                    return;
                }
                caller.pause();
                continue;
            };
            let name = model::name(number);
            let runs = match is_for_bot(number) {
                true => vec![self.call_bot(&mut caller, &name)],
                false => keep_note(&mut caller, &name),
            };
            self.finished.lock().unwrap().push(Job { number, runs });
        }
    }

    fn call_bot(&self, caller: &mut Caller<'_>, name: &str) -> (Started, Vec<Event>) {
        let delivery = caller.post(&self.hook_key, "/hooks/bots/crier", name, &json!(name)).is(202);
        let path = format!("/v1/deliveries/{}", delivery["id"].as_str().unwrap());
        let started = loop {
            let outcome = caller.get(&path)["bots"][0].clone();
            if outcome["runId"].is_string() {
                break run_of(&outcome);
            }
            assert!(outcome["outcome"] != "failed" && outcome["outcome"] != "ignored", "{outcome}");
            caller.pause();
        };
        let events = caller.watch(&started);
        (started, events)
    }

    /// Every run has finished once with the right answer, every stream gave its run's log, and
    /// every message was sent once. Returns the log of each agent.
    #[track_caller]
    pub(super) fn check(&self, fleet: &Fleet<Team>) -> Vec<Vec<Event>> {
        assert_eq!(self.unfinished(), 0);
        let (admin, jobs) = (fleet.admin(), self.finished.lock().unwrap());
        let logs = jobs.iter().map(|Job { number, runs }| {
            let (name, log) = (model::name(*number), admin.events(&runs[0].0));
            assert!(log.iter().map(|event| event.seq).eq(1..=log.len() as u64), "{log:#?}");
            for (started, streamed) in runs {
                let run = admin.get(&started.run_path()).is(200);
                assert!(run["status"] == "FINISHED" && run["result"] == name, "{run:#}\n{log:#?}");
                let own = log.iter().filter(|event| event.run_id.to_string() == started.run);
                assert_eq!(streamed, &own.cloned().collect::<Vec<_>>(), "the stream of {name}");
                check_run(streamed);
            }
            log
        });
        let logs: Vec<_> = logs.collect();
        let runs: usize = jobs.iter().map(|job| job.runs.len()).sum();
        assert_eq!(fleet.sql("select count(*) from runs"), runs.to_string());

        let for_bot = (0..jobs.len()).filter(|&number| is_for_bot(number));
        let wanted: Vec<_> = for_bot.flat_map(|it| model::messages(&model::name(it))).collect();
        assert_eq!(fleet.sql("select count(*) from effects"), wanted.len().to_string());
        self.wait_until("no effect waits", || {
            admin.get("/v1/effects?state=waiting").is(200)["items"] == json!([])
        });
        let mut posted: Vec<_> = fleet.slack.posted().into_iter().map(|it| it.text).collect();
        // By job alone, so that each job's stay in the order in which they came.
        posted.sort_by_key(|text| text.split(' ').next().map(str::to_owned));
        assert_eq!(posted, wanted);
        assert_eq!(fleet.model.rejected(), [] as [String; 0]);
        logs
    }
}

fn is_for_bot(job: usize) -> bool {
    (job % 7).is_multiple_of(2)
}

fn keep_note(caller: &mut Caller<'_>, name: &str) -> Vec<(Started, Vec<Event>)> {
    let mut path = "/v1/agents".to_owned();
    let runs = [format!("{}: {name}", model::WRITE), model::READ.to_owned()].map(|text| {
        let (once, body) = (format!("{name} {text}"), json!({"prompt": {"text": text}}));
        let once = once.replace(' ', "-");
        let started = Started::of(&caller.post(ADMIN_KEY, &path, &once, &body).is(201));
        path = format!("{}/runs", started.path());
        let events = caller.watch(&started);
        (started, events)
    });
    runs.into()
}

/// No attempt wrote after a later one had, and neither the run nor any call ended twice or never.
#[track_caller]
fn check_run(events: &[Event]) {
    assert!(events.is_sorted_by_key(|event| event.attempt), "{events:#?}");
    let (mut requested, mut finished, mut ends) = (Vec::new(), Vec::new(), 0);
    for event in events {
        match &event.body {
            EventBody::CallRequested { call_id, .. } => requested.push(call_id),
            EventBody::CallFinished { call_id, .. } => finished.push(call_id),
            EventBody::RunEnded { .. } => ends += 1,
            _ => {}
        }
    }
    assert!(requested == finished && ends == 1, "{events:#?}");
}

/// Tells the other threads when its own panics.
struct Alarm<'a>(&'a AtomicBool);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        self.0.fetch_or(std::thread::panicking(), SeqCst);
    }
}
