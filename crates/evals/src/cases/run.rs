//! Runs the cases of both forms, and reports on them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::case::{Body, Reporter};
use super::error::Stop;
use super::results::{CaseResult, Results, Summary, Verdict};
use super::scene::{Findings, Scene};
use super::scripts::Outcome;
use super::{Case, EvalError, Suite, lock, mentions, report, write_file, written};

const USUAL_CONCURRENCY: usize = 4;
const USUAL_TIMEOUT: Duration = Duration::from_mins(10);
const USUAL_ARTIFACTS: &str = ".drover/evals";
const NO_CHECKS: &str = "it asserts nothing. Add an assertion, such as t.succeeded() or t.check()";

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// For the cases that have none of their own.
    pub timeout: Option<Duration>,
    pub max_concurrency: Option<usize>,
    /// Whether a case that is only scored fails the run.
    pub strict: bool,
    pub allow_skipped: bool,
    pub junit: Option<PathBuf>,
    pub artifacts: Artifacts,
    /// Leaves out the reporters that the eval files name.
    pub skip_reporters: bool,
}

/// Where the files of results go.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Artifacts {
    /// `.drover/evals` in the project.
    #[default]
    Usual,
    In(PathBuf),
    Nowhere,
}

struct Run<'a> {
    suite: &'a Suite,
    options: &'a Options,
    watch: &'a (dyn Fn(&CaseResult) + Sync),
    cancel: &'a CancellationToken,
    room: Semaphore,
    errors: Mutex<Vec<String>>,
}

impl Suite {
    /// `watch` is told of each case as it ends. After `cancel`, the results are of those that had.
    pub async fn run(
        &self,
        cases: &[Case],
        options: &Options,
        watch: &(dyn Fn(&CaseResult) + Sync),
        cancel: &CancellationToken,
    ) -> Result<Results, EvalError> {
        self.config.model(self.bot.spec.model.as_deref())?;
        let at_once = options.max_concurrency.or(self.settings.max_concurrency);
        let room = Semaphore::new(at_once.unwrap_or(USUAL_CONCURRENCY));
        let run = Run { suite: self, options, watch, cancel, room, errors: Mutex::default() };
        let (began, all) = (Instant::now(), Vec::from_iter(cases));
        run.report("onRunStart", &all, json!(cases)).await;

        let mut results = Vec::new();
        for are_summaries in [false, true] {
            let batch = cases.iter().filter(|case| case.is_summary() == are_summaries);
            let batch: Vec<_> = batch.map(|case| run.case(case)).collect();
            results.extend(join_all(batch).await.into_iter().flatten());
        }
        let mut summary = Summary::of(&self.bot.name, self.replies, &results, cases.len());
        summary.duration_ms = millis_since(began);
        let mut results = Results { summary, results, errors: Vec::new(), printed: Vec::new() };
        run.report("onRunComplete", &all, json!(results)).await;

        results.errors = std::mem::take(&mut lock(&run.errors));
        results.summary.ok &= results.errors.is_empty();
        let printed = self.hosts.log(&self.bot.name).after(0);
        results.printed = printed.into_iter().map(|line| line.text).collect();
        run.write_files(&results)?;
        Ok(results)
    }
}

impl Run<'_> {
    async fn case(&self, case: &Case) -> Option<CaseResult> {
        let _turn = self.room.acquire().await.ok().filter(|_| !self.cancel.is_cancelled())?;
        let began = Instant::now();
        let (Findings { mut checks, turns, mut logs, spend, stop }, outcome) =
            self.play(case).await?;
        checks.extend(outcome.checks);
        logs.extend(outcome.logs);
        mentions::verify(&mut checks, &self.suite.bot);
        let (verdict, reason) = match (stop, Verdict::of(&checks)) {
            (Some(Stop::Failed(reason)), _) | (Some(Stop::Skipped(reason)), Verdict::Failed) => {
                (Verdict::Failed, Some(reason))
            }
            (Some(Stop::Skipped(reason)), _) => (Verdict::Skipped, Some(reason)),
            (None, _) if checks.is_empty() => (Verdict::Failed, Some(NO_CHECKS.to_owned())),
            (None, verdict) => (verdict, None),
        };
        let is_fatal = match verdict {
            Verdict::Passed => false,
            Verdict::Scored => self.options.strict,
            Verdict::Skipped => !self.options.allow_skipped && !self.suite.settings.allow_skipped,
            Verdict::Failed => true,
        };
        let result = CaseResult {
            case: case.clone(),
            verdict,
            is_fatal,
            reason,
            checks,
            metrics: outcome.metrics,
            logs,
            turns,
            spend,
            duration_ms: millis_since(began),
        };
        (self.watch)(&result);
        self.report("onEvalComplete", &[case], json!(result)).await;
        Some(result)
    }

    /// `None` if it was interrupted.
    async fn play(&self, case: &Case) -> Option<(Findings, Outcome)> {
        let scene = match &case.body {
            Body::Skipped(reason) => Err(Stop::Skipped(reason.clone())),
            _ => Box::pin(Scene::open(self.suite, case)).await.map(Arc::new),
        };
        let scene = match scene {
            Ok(scene) => scene,
            Err(stop) => {
                return Some((
                    Findings { stop: Some(stop), ..Default::default() },
                    Outcome::default(),
                ));
            }
        };
        let configured = self.suite.settings.timeout_ms.map(|it| Duration::from_millis(it.get()));
        let limit = case.timeout.or(self.options.timeout).or(configured).unwrap_or(USUAL_TIMEOUT);
        let test = Box::pin(async {
            match (&case.body, &self.suite.scripts) {
                (Body::Script(id), Some(scripts)) => scripts.run(id, case, &scene).await,
                (Body::Steps(steps), _) => {
                    written::take(steps, &scene).await.map(|()| Outcome::default())
                }
                _ => Err("it has no test".into()),
            }
        });
        let ended = self.cancel.run_until_cancelled(tokio::time::timeout(limit, test)).await;
        if let (Some(Err(_)), Body::Script(_), Some(scripts)) =
            (&ended, &case.body, &self.suite.scripts)
        {
            scripts.renew();
        }
        let ended = ended
            .map(|it| it.unwrap_or_else(|_| Err(format!("it timed out after {limit:?}").into())));
        let mut findings = scene.close(matches!(ended, Some(Ok(_)))).await;
        let (stop, outcome) = match ended? {
            Ok(outcome) => (outcome.stop(), outcome),
            Err(stop) => (Some(stop), Outcome::default()),
        };
        findings.stop = findings.stop.or(stop);
        Some((findings, outcome))
    }

    async fn report(&self, hook: &str, cases: &[&Case], payload: Value) {
        if let Some(scripts) = self.suite.scripts.as_ref().filter(|_| !self.options.skip_reporters)
            && let Err(error) = scripts.report(hook, cases, payload).await
        {
            lock(&self.errors).push(error);
        }
    }

    fn write_files(&self, Results { summary, results, .. }: &Results) -> Result<(), EvalError> {
        let (suite, all) = (self.suite, Vec::from_iter(results));
        if let Some(file) = &self.options.junit {
            report::write_junit(file, &summary.bot, &all)?;
        }
        match &self.options.artifacts {
            Artifacts::Usual => {
                let dir = below(&suite.project, Path::new(USUAL_ARTIFACTS))?;
                // The cases of an earlier run would pass for this one's.
                let _ = std::fs::remove_dir_all(&dir);
                // A checkout that cannot be written to must still be able to pass.
                if write_file(&dir.join(".gitignore"), "*\n").is_ok() {
                    report::write_artifacts(&dir, summary, &all)?;
                }
            }
            Artifacts::In(dir) => report::write_artifacts(dir, summary, &all)?,
            Artifacts::Nowhere => {}
        }
        let own = results.iter().flat_map(|result| &result.case.reporters);
        let named: Vec<_> = suite.settings.reporters.iter().chain(own).collect();
        for (at, reporter) in named.iter().enumerate() {
            if self.options.skip_reporters || named[..at].contains(reporter) {
                continue;
            }
            let is_of_all = suite.settings.reporters.contains(reporter);
            let its = results.iter().filter(|it| is_of_all || it.case.reporters.contains(reporter));
            let its: Vec<_> = its.collect();
            match reporter {
                Reporter::Junit { file_path, suite_name } => {
                    let name = suite_name.as_ref().unwrap_or(&summary.bot);
                    report::write_junit(&below(&suite.project, file_path)?, name, &its)?;
                }
                Reporter::Artifacts { dir } => {
                    report::write_artifacts(&below(&suite.project, dir)?, summary, &its)?;
                }
            }
        }
        Ok(())
    }
}

/// A reporter's path comes from a sandbox, and must not be a way out of it.
fn below(project: &Path, path: &Path) -> Result<PathBuf, EvalError> {
    let whole = project.join(path);
    let existing = whole.ancestors().find(|it| it.symlink_metadata().is_ok());
    let existing = existing.and_then(|it| it.canonicalize().ok());
    let is_odd = path.iter().any(|part| part == ".." || part == ".git");
    if !is_odd && existing.is_some_and(|it| it.starts_with(project)) {
        return Ok(whole);
    }
    let cause = "a reporter writes only in the project; --junit and --artifacts write anywhere";
    Err(EvalError::Unwritable { file: path.to_owned(), cause: std::io::Error::other(cause) })
}

fn millis_since(began: Instant) -> u64 {
    began.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
