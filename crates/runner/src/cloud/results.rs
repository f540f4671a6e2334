//! Commits and pushes what a run has left in its workspace.

use drover_connectors::commit_mark;
use drover_protocol::{AgentMode, Branch, EventBody, Failure, FailureCode, Outcome};
use drover_store::{StoreError, outlast};
use drover_workspace::{BeforePush, CloudError, Save, Saved, Workspace};
use futures_util::FutureExt;

use super::outage::may_pass;
use super::{CloudRunner, Job};
use crate::RunError;
use crate::attempt::warning;

#[derive(Default)]
pub(crate) struct Pushed {
    /// All that hold the agent's work, whenever they were pushed.
    pub(crate) branches: Vec<Branch>,
    /// For the caller to store.
    pub(crate) events: Vec<EventBody>,
    pub(crate) failures: Vec<Failure>,
}

impl CloudRunner {
    /// A run whose work cannot be delivered has not finished, so this may change `outcome`.
    pub(super) async fn save(
        &self,
        job: &Job,
        workspace: &Workspace,
        outcome: &mut Outcome,
    ) -> Result<Vec<EventBody>, RunError> {
        // Unfinished work may go to a branch of its own, but not to one that others use.
        let spec = &job.cloud.spec;
        let has_own_branch = !spec.work_on_current_branch && spec.branch.starts_with("drover/");
        let body = match &*outcome {
            _ if !job.pushes_at_end() => None,
            Outcome::Finished { answer } => Some(answer.clone()),
            Outcome::Error(it) => has_own_branch.then(|| format!("Unfinished: {}", it.message)),
            Outcome::Cancelled => None,
        };
        let Pushed { branches, mut events, failures } = match body {
            Some(body) => {
                self.push(job, workspace, &format!("{}\n\n{}", job.name, body.trim()), None).await?
            }
            None => self.keep_artifacts(job, workspace).await?,
        };
        for failure in failures {
            match outcome {
                Outcome::Finished { .. } => *outcome = Outcome::Error(failure),
                _ => events.push(warning(failure.message)),
            }
        }
        match outcome {
            Outcome::Finished { answer } if spec.auto_create_pr => {
                self.propose(job, workspace, &branches, answer, events).await
            }
            _ => Ok(events),
        }
    }

    /// Commits and pushes one repository, or all.
    pub(crate) async fn push(
        &self,
        job: &Job,
        workspace: &Workspace,
        message: &str,
        only: Option<&str>,
    ) -> Result<Pushed, StoreError> {
        self.store().check_fence().await?;
        match self.check_grants(job).await {
            Ok(()) => {}
            Err(RunError::Store(error)) => return Err(error),
            Err(refusal) => {
                let mut kept = self.keep_artifacts(job, workspace).await?;
                kept.failures.insert(0, failure(refusal.to_string(), refusal.help()));
                return Ok(kept);
            }
        }
        let message = format!("{}\n\nDrover-Run: {}", message.trim(), job.run.id).replace('\0', "");
        let owner = self.store().user(job.cloud.owner).await?;
        let marking = self.marking(job);
        let save = Save {
            message: &job.redactor.text(&message),
            author: owner.as_ref().and_then(|it| Some((it.name.as_str(), it.email.as_deref()?))),
            secrets: &job.secrets.hidden(),
            push: true,
            only,
            before_push: marking.as_deref(),
        };
        self.save_in_time(job, workspace, save).await
    }

    /// The forge may tell of a push before git has returned, so a bot's commit is marked first.
    fn marking(&self, job: &Job) -> Option<Box<BeforePush>> {
        let (store, origin) = (self.store().clone(), job.mailbox.sender.origin.clone()?);
        Some(Box::new(move |commit: String| {
            let (store, origin, marks) = (store.clone(), origin.clone(), [commit_mark(&commit)]);
            async move {
                outlast(|| store.add_marks(&origin, &marks)).await.map_err(|it| it.to_string())
            }
            .boxed()
        }))
    }

    pub(super) async fn keep_artifacts(
        &self,
        job: &Job,
        workspace: &Workspace,
    ) -> Result<Pushed, StoreError> {
        let save = Save { secrets: &job.secrets.hidden(), ..Save::default() };
        self.save_in_time(job, workspace, save).await
    }

    async fn save_in_time(
        &self,
        job: &Job,
        workspace: &Workspace,
        save: Save<'_>,
    ) -> Result<Pushed, StoreError> {
        let (limit, mut vigil) = (self.config().server().setup_timeout, self.vigil(job));
        let saved = loop {
            let saving = self.save_patiently(job, workspace, save);
            let Ok(mut saved) = tokio::time::timeout(limit, saving).await else {
                let failures = vec![failure(format!("saving the work took over {limit:?}"), None)];
                return Ok(Pushed { failures, ..Pushed::default() });
            };
            let of_store =
                saved.errors.extract_if(.., |it| matches!(it, CloudError::Store(_))).next();
            match of_store {
                Some(CloudError::Store(error)) => vigil.outlast(error).await?,
                _ => break saved,
            }
        };
        drop(vigil);
        // What was pushed or kept is known to every machine before anybody is told of it.
        self.store_files(job, workspace, false).await?;
        let new = saved.branches.iter().filter(|branch| job.as_known(branch).is_none());
        let pushed = new.map(|branch| EventBody::BranchPushed { branch: branch.clone() });
        Ok(Pushed {
            events: pushed.chain(saved.warnings.into_iter().map(warning)).collect(),
            failures: saved.errors.iter().map(|it| failure(it.to_string(), it.help())).collect(),
            branches: saved.branches,
        })
    }

    async fn save_patiently(&self, job: &Job, workspace: &Workspace, save: Save<'_>) -> Saved {
        let mut patience = self.patience(job);
        loop {
            let saved = workspace.save(save).await;
            match saved.errors.iter().find(|error| may_pass(error)) {
                Some(error) if patience.outlasts(error).await => {}
                _ => return saved,
            }
        }
    }
}

impl Job {
    /// A bot pushes only through its tools.
    pub(super) fn pushes_at_end(&self) -> bool {
        !self.cloud.spec.repos.is_empty()
            && self.cloud.bot.is_none()
            && self.run.options.mode == AgentMode::Agent
    }

    /// The agent's record of this very push, if it had one when the attempt began.
    pub(super) fn as_known(&self, pushed: &Branch) -> Option<&Branch> {
        self.cloud.branches.iter().find(|known| {
            (&known.repo_url, &known.name, &known.commit)
                == (&pushed.repo_url, &pushed.name, &pushed.commit)
        })
    }
}

fn failure(message: String, help: Option<String>) -> Failure {
    Failure { code: FailureCode::Push, message, help }
}
