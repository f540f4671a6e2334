//! The server that one case has to itself. No case finds another's KV, memory or repository.

mod faults;
mod judging;
mod watching;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use drover_automation::{Message, Mode, Stage};
use drover_bot::{CRON, WEBHOOK};
use drover_config::Home;
use drover_protocol::{AgentId, Session, SessionMode, SessionPurpose, Spend};
use drover_runner::Runner;
use tempfile::TempDir;

use self::watching::Seen;
use super::error::Stop;
use super::fixture::{Delivery, World};
use super::recording::Tape;
use super::results::Check;
use super::turn::Turn;
use super::{Case, Suite, lock, scratch_folder};

const CHANNEL: &str = "eval";
const TICK: &str = "The schedule is due.\n\nDo what your instructions say.";
/// The failures that say nothing of the bot, so that no assertion about the turn would.
const BREAKDOWNS: [&str; 3] = ["model", "sandbox", "setup"];

pub(crate) struct Scene {
    stage: Stage,
    world: World,
    tape: Arc<Tape>,
    project: PathBuf,
    judge: Option<String>,
    only_schedule: Option<String>,
    real_writes: bool,
    /// Held for the whole of a turn.
    seen: tokio::sync::Mutex<Seen>,
    findings: Mutex<Findings>,
    _scratch: TempDir,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub checks: Vec<Check>,
    pub turns: Vec<Turn>,
    pub logs: Vec<String>,
    pub spend: Spend,
    /// It counts even if the test has caught it.
    pub stop: Option<Stop>,
}

impl Scene {
    pub(crate) async fn open(suite: &Suite, case: &Case) -> Result<Self, Stop> {
        let (mut bot, mut config) = (suite.bot.clone(), suite.config.clone());
        let (project, scratch) = (suite.project.clone(), scratch_folder()?);
        let tape = Tape::open(&project, &case.id, suite.replies, bot.spec.model.as_deref())?;
        let folders = [&project, scratch.path()];
        let world = World::serve(&case.fixture, folders, !case.real_writes, &mut bot, &mut config);
        let world = world.await?;
        let only_schedule = match &bot.manifest.schedules[..] {
            [only] => Some(only.origin.name.clone()),
            _ => None,
        };

        let models = Arc::clone(&tape);
        let runner = Runner::open(Home::at(scratch.path().join("home")), config).await?;
        let runner = runner.with_models(Arc::new(move |entry| models.model(entry)));
        let mode = Mode::Trial { captured: !case.real_writes };
        let stage = Stage::start(runner, bot, &project, mode).await;
        Ok(Self {
            stage: stage.map_err(|error| Stop::with_help(&error, error.help()))?,
            world,
            tape,
            project,
            judge: case.judge.clone().or_else(|| suite.settings.judge.clone()),
            only_schedule,
            real_writes: case.real_writes,
            seen: Default::default(),
            findings: Mutex::default(),
            _scratch: scratch,
        })
    }

    pub(crate) fn project(&self) -> &Path {
        &self.project
    }

    pub(crate) fn note(&self, check: Check) {
        lock(&self.findings).checks.push(check);
    }

    /// Goes on in the session of the turn before, if there was one.
    pub(crate) async fn send(
        &self,
        text: String,
        files: BTreeMap<String, String>,
    ) -> Result<Turn, Stop> {
        self.take_turn(async {
            let last = lock(&self.findings).turns.iter().rev().find_map(|it| it.session_id.clone());
            let message = Message { text, files, to: last.map(AgentId::new), ..self.message() };
            self.stage.automations.post(&self.stage.bot, message).await?;
            Ok(())
        })
        .await
    }

    pub(crate) async fn deliver(&self, delivery: &Delivery) -> Result<Turn, Stop> {
        let Stage { automations, bot, .. } = &self.stage;
        let text = delivery.text.clone();
        self.take_turn(async {
            match (delivery.on.as_str(), text.as_ref().or(self.only_schedule.as_ref())) {
                (WEBHOOK, _) => automations.call(bot, text.unwrap_or_default(), None, None).await?,
                (CRON, Some(name)) => automations.fire_schedule(bot, name).await?,
                (CRON, None) => {
                    let mut message = Message { text: TICK.to_owned(), ..self.message() };
                    message.session.mode = SessionMode::Task;
                    automations.post(bot, message).await?
                }
                _ => {
                    let (service, envelope) = self.world.stage(delivery, &self.project)?;
                    automations.deliver(service, envelope).await?
                }
            };
            Ok(())
        })
        .await
    }

    /// Answers every call that waits for approval.
    pub(crate) async fn respond(&self, approved: bool) -> Result<Turn, Stop> {
        self.take_turn(async {
            let open = self.stage.engine.store().open_approvals(None).await?;
            if open.is_empty() {
                return Err("no call waits for approval".into());
            }
            for approval in open {
                self.stage.engine.answer(&approval.question.id, approved, CHANNEL).await?;
            }
            Ok(())
        })
        .await
    }

    /// `is_whole` is whether the case ran to its end, so that its recording is complete.
    pub(crate) async fn close(&self, is_whole: bool) -> Findings {
        if !is_whole {
            // For the transcript of the turn that was cut short.
            let turn = self.gather(&mut *self.seen.lock().await).await.ok();
            lock(&self.findings).turns.extend(turn.filter(|turn| !turn.events.is_empty()));
        }
        self.stage.stop().await;
        let mut findings = std::mem::take(&mut *lock(&self.findings));
        findings.spend = self.stage.engine.spend();
        let log = self.stage.runner.hosts().log(&self.stage.bot).after(0);
        findings.logs = log.into_iter().map(|line| line.text).collect();
        if is_whole && findings.stop.is_none() {
            findings.stop = self.tape.save().err().map(Stop::Failed);
        }
        findings
    }

    fn message(&self) -> Message {
        let (channel, purpose) = (CHANNEL.to_owned(), SessionPurpose::Eval);
        let session = Session { channel, purpose, ..Session::default() };
        Message { session, captured: !self.real_writes, ..Message::default() }
    }

    async fn take_turn(&self, begin: impl Future<Output = Result<(), Stop>>) -> Result<Turn, Stop> {
        let mut seen = self.seen.lock().await;
        begin.await?;
        self.settle().await?;
        let turn = self.gather(&mut seen).await?;
        let mut findings = lock(&self.findings);
        findings.turns.push(turn.clone());
        findings.checks.extend(self.faults(&turn));
        drop(findings);
        let is_breakdown =
            |data: &serde_json::Value| BREAKDOWNS.iter().any(|it| data["code"] == *it);
        let error = turn.error.as_ref().filter(|_| turn.data_of("turn.failed").any(is_breakdown));
        match self.tape.staleness().or(error.map(|it| format!("the turn could not be run: {it}"))) {
            Some(cause) => Err(self.abandon(Stop::Failed(cause))),
            None => Ok(turn),
        }
    }

    fn abandon(&self, stop: Stop) -> Stop {
        lock(&self.findings).stop.get_or_insert(stop).clone()
    }
}
