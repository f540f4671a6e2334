//! Sets several models to one task at once, each in its own worktree, and measures the results.

use std::sync::Arc;

use drover_protocol::{AgentId, Limits, Outcome, Part, RunOptions, Spend, Update};
use drover_workspace::{Changes, Worktree};
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use crate::budget::Budget;
use crate::errand::{Done, Errand};
use crate::{
    Attendant, Ready, RunError, RunReport, RunRequest, Runner, Target, load_settings, worktree,
};

pub struct Contest {
    pub prompt: Vec<Part>,
    /// Its limits on dollars and tokens are for all candidates together.
    pub options: RunOptions,
    /// A shell command that succeeds if a candidate's work is good.
    pub check: Option<String>,
}

pub struct Candidate {
    pub model: String,
    pub agent_id: AgentId,
    pub ready: Ready,
}

/// What a candidate is doing.
pub enum Stage {
    Working(Update),
    Checking,
    Warning(String),
    Done,
}

pub struct Standing {
    pub model: String,
    pub worktree: Worktree,
    pub run: Result<RunReport, RunError>,
    /// `None` if there is no check, the run did not finish, or the check was interrupted.
    pub check: Option<Check>,
    pub changes: Result<Changes, RunError>,
    /// Whether it finished, and passed the check if there is one.
    pub passed: bool,
}

pub struct Check {
    /// How it ended, unless it passed.
    pub failure: Option<String>,
    /// The end of what it printed.
    pub output: String,
}

/// Is told of each candidate, by its place in the list. It must not block for long.
type Watch = Arc<dyn Fn(usize, Stage) + Send + Sync>;

impl Runner {
    /// The full name of a model, if a run could start on it with these limits and this prompt.
    pub fn vet_model(
        &self,
        name: Option<&str>,
        limits: Limits,
        prompt: &[Part],
    ) -> Result<String, RunError> {
        let model = drover_model::connect(self.config().model(name)?)?;
        let (info, name) = (model.info(), model.info().name.clone());
        if limits.max_cost_usd.is_some() && info.price.is_none() {
            Err(RunError::Unpriced(name))
        } else if !info.images && prompt.iter().any(|part| matches!(part, Part::Image(_))) {
            Err(RunError::NoImages(name))
        } else {
            Ok(name)
        }
    }

    /// Nobody is asked anything, and nothing is merged.
    pub async fn best_of(
        &self,
        contest: &Contest,
        candidates: Vec<Candidate>,
        watch: Watch,
        cancel: &CancellationToken,
    ) -> Vec<Standing> {
        let pool = Arc::new(Budget::new(contest.options.limits, Spend::default()));
        let each = candidates.into_iter().enumerate().map(|(index, candidate)| {
            let watch = Arc::clone(&watch);
            let tell = Arc::new(move |stage| watch(index, stage));
            self.compete(contest, candidate, Arc::clone(&pool), tell, cancel)
        });
        join_all(each).await
    }

    async fn compete(
        &self,
        contest: &Contest,
        Candidate { model, agent_id, ready }: Candidate,
        pool: Arc<Budget>,
        tell: Arc<dyn Fn(Stage) + Send + Sync>,
        cancel: &CancellationToken,
    ) -> Standing {
        let request = RunRequest::new(
            Target::New { id: agent_id, workspace: ready.workspace.clone() },
            Some(contest.prompt.clone()),
            RunOptions { model: Some(model.clone()), ..contest.options.clone() },
        );
        let relay = Arc::clone(&tell);
        let watch = Arc::new(move |update| relay(Stage::Working(update)));
        let attendant = Attendant { watch, cancel: cancel.clone(), ..Attendant::default() };
        let run = self.run_from(Some(pool), request, attendant).await;
        let finished = run.as_ref().is_ok_and(|it| matches!(it.outcome, Outcome::Finished { .. }));

        let mut check = None;
        if let Some(command) = contest.check.as_deref().filter(|_| finished) {
            tell(Stage::Checking);
            let checked = cancel.run_until_cancelled(self.check(command, contest, &ready)).await;
            check = checked.map(|checked| match checked {
                Ok(Done { failure, output, warnings }) => {
                    warnings.into_iter().for_each(|text| tell(Stage::Warning(text)));
                    Check { failure, output }
                }
                Err(error) => {
                    Check { failure: Some("could not be run".into()), output: error.to_string() }
                }
            });
        }
        let is_good = check.as_ref().map_or(contest.check.is_none(), |it| it.failure.is_none());
        let worktrees = worktree::worktrees(self.home(), self.config());
        let changes = worktrees.changes(&ready.worktree).await.map_err(RunError::from);
        tell(Stage::Done);
        let worktree = ready.worktree.clone();
        Standing { model, worktree, run, check, changes, passed: finished && is_good }
    }

    /// It runs the candidate's code, so it can do no more than the candidate could.
    async fn check(
        &self,
        command: &str,
        contest: &Contest,
        Ready { workspace, .. }: &Ready,
    ) -> Result<Done, RunError> {
        let (home, config) = (self.home(), self.config());
        let settings =
            &load_settings(home, config, workspace, false, &Attendant::default()).await?;
        Errand { runner: self, settings, workspace, run_mode: contest.options.run_mode }
            .run(command, |spec| worktree::view(spec, home, config, workspace), &|_| {})
            .await
    }
}
