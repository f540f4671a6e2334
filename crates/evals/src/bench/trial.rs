//! One model's try at one task: the agent's work, and then the check on a tree that it never had.

use std::fs;
use std::time::Duration;

use drover_protocol::AgentId;
use drover_runner::{Check, RunError};
use drover_workspace::{Sample, WorkspaceError};

use super::error::at;
use super::ledger::{Record, Status};
use super::outputs::PATCH;
use super::protection::words;
use super::session::{Session, Slot};
use super::{BenchError, Progress};

const SETUP_TIME: Duration = Duration::from_secs(30 * 60);
/// In the check's tree, where no patch can reach it.
const TEST_NAMES: &str = ".git/drover-tests";

pub(super) struct Trial<'a> {
    pub session: &'a Session<'a>,
    pub slot: Slot<'a>,
    pub record: Record,
}

/// Why a trial has no verdict. Resuming tries it again.
pub(super) enum Setback {
    Infrastructure(String),
    Interrupted,
    Broke,
    /// Results cannot be kept, so nothing more should be paid for.
    Fatal(BenchError),
}

impl<'a> Trial<'a> {
    pub(super) async fn complete(
        session: &'a Session<'a>,
        slot: Slot<'a>,
    ) -> Result<(), BenchError> {
        let earlier = session.record_of(slot);
        let is_resumed = earlier.is_some();
        let mut record = earlier.unwrap_or_else(|| session.new_record(slot));
        (record.status, record.reason, record.output) = (Status::Unfinished, None, String::new());
        record.state.check_digest = None;
        let mut trial = Self { session, slot, record };
        let done = trial.advance(is_resumed).await;

        let mut record = trial.record;
        let unfinished = |reason: &str| (Status::Unfinished, Some(reason.to_owned()));
        (record.status, record.reason) = match done {
            Ok(()) => (record.status, record.reason),
            Err(Setback::Fatal(error)) => return Err(error),
            Err(Setback::Broke) => unfinished("the bench reached --max-cost"),
            // A terminal's Ctrl-C reaches git too.
            Err(Setback::Infrastructure(cause)) if !session.cancel.is_cancelled() => {
                (Status::Error, Some(cause))
            }
            Err(_) => unfinished("interrupted"),
        };
        session.ledger.write(&record)?;
        (session.bench.watch)(Progress::Ended { record: &record, spent: session.ledger.spent() });
        Ok(())
    }

    async fn advance(&mut self, is_resumed: bool) -> Result<(), Setback> {
        if !self.record.state.has_patch {
            self.work(is_resumed).await?;
        }
        self.record.status = match &self.slot.prepared.task.check {
            Some(command) => {
                let name = AgentId::generate();
                let checked = self.check(command, &self.sample(&name)).await;
                self.discard(self.sample(&name)).await;
                let Check { failure, output } = checked?;
                let is_127 = failure.as_ref().is_some_and(|how| how.ends_with("status 127"));
                if let Some(program) = missing(command, &output).filter(|_| is_127) {
                    let cause = format!("the check needs `{program}`, which is not installed");
                    self.record.output = output;
                    return Err(cause.into());
                }
                self.record.reason = failure.map(|how| format!("the check {how}"));
                self.record.output = output;
                if self.record.reason.is_none() { Status::Passed } else { Status::Failed }
            }
            None => Status::Unchecked,
        };
        self.record.state.check_digest = Some(self.slot.prepared.check_digest.clone());
        Ok(())
    }

    async fn check(&mut self, command: &str, sample: &Sample<'_>) -> Result<Check, Setback> {
        let (session, prepared, tree) = (self.session, self.slot.prepared, sample.tree());
        let file = session.out.join(self.record.folder()).join(PATCH);
        let patch = fs::read_to_string(&file).map_err(|cause| at(&file)(cause).to_string())?;
        self.check_out(sample, true).await?;
        self.tell("checking");
        let sealed = session.bench.runner.seal(&tree)?;
        let applying = sample.apply(session.shelf, &prepared.specimen, &patch, &prepared.protected);
        let set_aside = applying.await?;
        self.record.set_aside = set_aside.iter().map(|path| path.display().to_string()).collect();

        let variables = [
            ("DROVER_TASK_ID", prepared.task.id.as_str().into()),
            ("DROVER_TASKS_DIR", session.bench.tasks.folder.to_string_lossy()),
            ("DROVER_TESTS", tree.join(TEST_NAMES).to_string_lossy().into_owned().into()),
        ];
        let export = |(name, value): (&str, std::borrow::Cow<'_, str>)| {
            format!("export {name}='{}'; ", value.replace('\'', r"'\''"))
        };
        let script = variables.map(export).concat() + command;
        let running = sealed.run(&script, &session.secrecy.check, session.bench.check_timeout);
        Ok(session.cancel.run_until_cancelled(running).await.ok_or(Setback::Interrupted)??)
    }

    pub(super) async fn check_out(
        &mut self,
        sample: &Sample<'_>,
        sets_up: bool,
    ) -> Result<(), Setback> {
        let (session, prepared, tree) = (self.session, self.slot.prepared, sample.tree());
        self.tell("setting up");
        sample.create(session.shelf, &prepared.specimen).await?;
        if self.record.state.has_patch {
            let names: String = prepared.task.tests.iter().map(|it| format!("{it}\n")).collect();
            let file = tree.join(TEST_NAMES);
            fs::write(&file, names).map_err(|cause| at(&file)(cause).to_string())?;
        }
        let sealed = session.bench.runner.seal(&tree)?;
        if let Some(command) = prepared.task.setup.as_deref().filter(|_| sets_up) {
            let running = sealed.run(command, &session.secrecy.agent, SETUP_TIME);
            let ran = session.cancel.run_until_cancelled(running).await;
            if let Check { failure: Some(how), output } = ran.ok_or(Setback::Interrupted)?? {
                self.record.output = output;
                return Err(format!("the set-up {how}").into());
            }
        }
        Ok(sample.mark_start().await?)
    }

    /// The agent's.
    pub(super) fn own_sample(&self) -> Sample<'a> {
        self.sample(&self.record.agent)
    }

    fn sample(&self, name: &AgentId) -> Sample<'a> {
        let session = self.session;
        Sample { confinement: session.confinement, folder: session.trees.join(name.as_str()) }
    }

    pub(super) async fn discard(&self, sample: Sample<'_>) {
        self.session.discard(sample).await;
    }

    pub(super) fn tell(&self, doing: &'static str) {
        (self.session.bench.watch)(Progress::Doing { record: &self.record, doing });
    }
}

/// A program that the check names and its shell did not find. No patch could have supplied it.
fn missing<'a>(command: &'a str, output: &str) -> Option<&'a str> {
    let was_said = |end: String| output.lines().any(|line| line.ends_with(&end));
    words(command).into_iter().filter(|word| !word.contains('/')).find(|word| {
        ["command not found", "not found"].iter().any(|it| was_said(format!(": {word}: {it}")))
    })
}

impl From<String> for Setback {
    fn from(cause: String) -> Self {
        Self::Infrastructure(cause)
    }
}

impl From<RunError> for Setback {
    fn from(error: RunError) -> Self {
        error.to_string().into()
    }
}

impl From<WorkspaceError> for Setback {
    fn from(error: WorkspaceError) -> Self {
        error.to_string().into()
    }
}

impl From<BenchError> for Setback {
    fn from(error: BenchError) -> Self {
        Self::Fatal(error)
    }
}
