//! Works through the trials that have no verdict yet.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use drover_protocol::Spend;
use drover_runner::{RunError, worktrees};
use drover_workspace::{Confinement, Sample, Shelf};
use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::error::at;
use super::ledger::{Ledger, Record, State, Status};
use super::names::digest;
use super::outputs::{self, PATCH};
use super::prepare::{Prepared, prepare};
use super::purse::Purse;
use super::secrecy::{Secrecy, can_hide};
use super::trial::Trial;
use super::{Bench, BenchError, Progress, Results, work};

pub(super) struct Session<'a> {
    pub bench: &'a Bench<'a>,
    /// With symlinks resolved.
    pub out: PathBuf,
    /// Holds the checkouts. It is among Drover's own folders, so each agent sees only its own.
    pub trees: PathBuf,
    pub shelf: &'a Shelf,
    pub confinement: &'a Confinement,
    pub ledger: Ledger,
    pub purse: Purse,
    pub secrecy: Secrecy,
    pub cancel: CancellationToken,
}

/// A place in the matrix.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    pub prepared: &'a Prepared<'a>,
    pub model: &'a str,
    pub trial: u32,
}

impl Bench<'_> {
    /// Writes the results so far even if it is cancelled.
    pub async fn run(&self, cancel: &CancellationToken) -> Result<Results, BenchError> {
        let (home, config) = (self.runner.home(), self.runner.config());
        drover_sandbox::probe().await.map_err(RunError::from)?;
        let out = real_folder(self.out)?;
        if !can_hide(&out) {
            return Err(BenchError::Exposed(out));
        }
        let ledger = Ledger::open(&out, &self.terms)?;
        let own = home.cache_dir().join("bench").join(digest(out.as_os_str().as_encoded_bytes()));
        let trees = real_folder(&own.join("trees"))?;
        let shelf = Shelf::open(trees.with_file_name("shelf.git")).await.map_err(RunError::from)?;
        let prepared = cancel.run_until_cancelled(prepare(self, &shelf, &out)).await;
        let prepared =
            prepared.filter(|_| !cancel.is_cancelled()).ok_or(RunError::Interrupted)??;
        self.settle(&ledger, cancel).await?;

        let worktrees = worktrees(home, config);
        let mut session = Session {
            bench: self,
            secrecy: Secrecy::of(self.tasks, &out).await,
            purse: Purse::new(None, 1),
            confinement: worktrees.confinement(),
            cancel: cancel.child_token(),
            shelf: &shelf,
            out,
            trees,
            ledger,
        };
        let slots = self.slots(&prepared);
        let pending = session.survey(&slots);
        let left = self.max_cost.map(|limit| limit - session.ledger.spent());
        session.purse = Purse::new(left, self.jobs.min(pending.len()));
        let worked = session.work_through(pending).await;
        session.tidy().await;

        let current = |slot: &Slot<'_>| match session.record_of(*slot) {
            Some(record) if !is_outdated(&record, slot) => record,
            Some(record) => Record { status: Status::Unfinished, reason: None, ..record },
            None => session.new_record(*slot),
        };
        let records = slots.iter().map(current).collect();
        let results = Results::new(self, records, session.ledger.spent());
        worked.and(outputs::write(&session.out, &results)).map(|()| results)
    }

    /// Every task's first trials come first, so that a bench that is cut short is still even.
    fn slots<'a>(&'a self, prepared: &'a [Prepared<'a>]) -> Vec<Slot<'a>> {
        let round = |trial| {
            prepared.iter().flat_map(move |prepared| {
                self.models.iter().map(move |model| Slot { prepared, model, trial })
            })
        };
        (1..=self.trials).flat_map(round).collect()
    }

    /// Learns what the runs of a killed bench spent, before any more money is handed out.
    async fn settle(&self, ledger: &Ledger, cancel: &CancellationToken) -> Result<(), BenchError> {
        for mut record in ledger.all().into_iter().filter(|record| record.state.is_running) {
            (self.watch)(Progress::Doing { record: &record, doing: "catching up" });
            let log = self.arena.log(&record.agent, cancel).await;
            work::account(&mut record, &log.map_err(BenchError::Unaccounted)?);
            ledger.write(&record)?;
        }
        Ok(())
    }
}

impl Session<'_> {
    /// Unless it was made for an earlier form of the task.
    pub(super) fn record_of(&self, Slot { prepared, model, trial }: Slot<'_>) -> Option<Record> {
        let record = self.ledger.latest(&prepared.task.id, model, trial)?;
        let is_lost =
            record.state.has_patch && !self.out.join(record.folder()).join(PATCH).exists();
        (record.state.work_digest == prepared.work_digest && !is_lost).then_some(record)
    }

    pub(super) fn new_record(&self, Slot { prepared, model, trial }: Slot<'_>) -> Record {
        Record {
            task: prepared.task.id.clone(),
            model: model.to_owned(),
            trial,
            status: Status::Unfinished,
            reason: None,
            stopped: None,
            agent: self.bench.arena.new_agent(),
            commit: prepared.commit.clone(),
            spend: Spend::default(),
            duration_ms: 0,
            set_aside: Vec::new(),
            output: String::new(),
            state: State { work_digest: prepared.work_digest.clone(), ..State::default() },
        }
    }

    /// Says what earlier results are worth, and returns the slots that lack a verdict.
    fn survey<'a>(&self, slots: &[Slot<'a>]) -> Vec<Slot<'a>> {
        let (mut pending, mut redone, mut rechecked) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for slot in slots {
            let id = slot.prepared.task.id.as_str();
            match self.record_of(*slot) {
                Some(record) if is_outdated(&record, slot) => drop(rechecked.insert(id)),
                Some(record) if record.state.check_digest.is_some() => continue,
                Some(_) => {}
                None => redone.extend(self.ledger.latest(id, slot.model, slot.trial).map(|_| id)),
            }
            pending.push(*slot);
        }
        let warn = |what: &str, ids: BTreeSet<&str>| {
            let more = (ids.len() > 10).then(|| format!("and {} more", ids.len() - 10));
            let named: Vec<_> = ids.into_iter().take(10).chain(more.as_deref()).collect();
            if !named.is_empty() {
                (self.bench.watch)(Progress::Warning(format!("{what}: {}", named.join(", "))));
            }
        };
        warn("these tasks have changed, so their trials start afresh", redone);
        warn("these tasks' checks have changed, so the saved patches are checked again", rechecked);
        let (total, spent) = (slots.len(), self.ledger.spent());
        (self.bench.watch)(Progress::Planned { done: total - pending.len(), total, spent });
        pending
    }

    async fn work_through(&self, pending: Vec<Slot<'_>>) -> Result<(), BenchError> {
        let wanted = stream::iter(pending).take_until(self.cancel.cancelled());
        let trials = wanted.map(|slot| Trial::complete(self, slot));
        let mut trials = std::pin::pin!(trials.buffer_unordered(self.bench.jobs));
        let mut failure = None;
        while let Some(kept) = trials.next().await {
            if let Err(error) = kept {
                self.cancel.cancel();
                failure.get_or_insert(error);
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Keeps only the checkouts in which an agent may go on.
    async fn tidy(&self) {
        let mut seen = HashSet::new();
        let latest = self.ledger.all().into_iter().rev();
        let latest = latest.filter(|record| seen.insert(record.folder()));
        let open = latest.filter(|it| !it.state.has_patch && it.duration_ms > 0);
        let kept: HashSet<_> = open.map(|it| self.trees.join(it.agent.as_str())).collect();
        let folders = fs::read_dir(&self.trees).into_iter().flatten().flatten();
        for folder in folders.map(|entry| entry.path()).filter(|it| !kept.contains(it)) {
            self.discard(Sample { confinement: self.confinement, folder }).await;
        }
    }

    /// What cannot be removed stays.
    pub(super) async fn discard(&self, sample: Sample<'_>) {
        self.bench.runner.drop_caches(&sample.tree());
        let _ = tokio::fs::remove_dir_all(&sample.folder).await;
    }
}

/// Whether its verdict came from an earlier form of the check.
fn is_outdated(record: &Record, slot: &Slot<'_>) -> bool {
    record.state.check_digest.as_ref().is_some_and(|it| *it != slot.prepared.check_digest)
}

fn real_folder(path: &Path) -> Result<PathBuf, BenchError> {
    fs::create_dir_all(path).and_then(|()| path.canonicalize()).map_err(at(path))
}
