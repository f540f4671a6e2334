//! Pull requests for the branches that an agent has pushed.

use drover_agent::Log;
use drover_protocol::{Branch, Effect, EventBody};
use drover_store::{EffectState, Intent};
use drover_workspace::Workspace;

use super::{CloudRunner, Job};
use crate::RunError;
use crate::attempt::warning;
use crate::bots::{MAX_BODY_CHARACTERS, shorten};

const MAX_TITLE_CHARACTERS: usize = 200;

#[derive(Clone, Copy)]
pub(crate) struct Proposal<'a> {
    pub(crate) title: &'a str,
    pub(crate) body: &'a str,
    pub(crate) draft: bool,
}

impl CloudRunner {
    /// `autoCreatePR`. It stores the `pushes` first, and returns the events that follow them.
    pub(super) async fn propose(
        &self,
        job: &Job,
        workspace: &Workspace,
        branches: &[Branch],
        answer: &str,
        pushes: Vec<EventBody>,
    ) -> Result<Vec<EventBody>, RunError> {
        // A pull request is noted on its branch whenever it lands, so that has to be there.
        if !pushes.is_empty() {
            job.log.append(None, pushes).await.map_err(RunError::Log)?;
        }
        let mut events = Vec::new();
        let has_one = |branch: &&Branch| job.as_known(branch).is_some_and(|it| it.pr_url.is_some());
        for branch in branches.iter().filter(|branch| !has_one(branch)).collect::<Vec<_>>() {
            let proposal = Proposal { title: &job.name, body: answer, draft: false };
            events.extend(match self.pull_request(job, workspace, branch, proposal).await {
                Ok(intent) => self.open(job, branch, intent).await?,
                Err(why) => Some(warning(why)),
            });
        }
        Ok(events)
    }

    /// The server's account opens it, so that the agent's owner can be the one who approves it.
    async fn open(
        &self,
        job: &Job,
        branch: &Branch,
        mut intent: Intent,
    ) -> Result<Option<EventBody>, RunError> {
        let known = job.cloud.branches.iter().find(|it| it.repo_url == branch.repo_url);
        let earlier = known.and_then(|known| known.pr_url.as_ref());
        let is_new = earlier.is_none() && !job.cloud.spec.work_on_current_branch;
        if is_new && !job.cloud.spec.skip_reviewer_request {
            let (service, _) = intent.effect.destination();
            let account = self.store().account(job.cloud.owner, service).await?;
            intent.reviewers.extend(account.map(|account| account.name));
        }
        let key = format!("pull-request-{}", branch.repo_url);
        job.mailbox.put(&key, intent).await?;
        let Some(record) = job.mailbox.outcome(&key).await? else { return Ok(None) };
        let cause = record.cause.as_deref().unwrap_or("the forge is slow");
        Ok(match (record.state, record.landed) {
            (_, Some(landed)) if landed.url.as_ref() == earlier => None,
            (_, landed @ Some(_)) => {
                let effect = Box::new(record.intent.effect);
                Some(EventBody::EffectMade { call_id: None, effect, landed })
            }
            (EffectState::Waiting, None) => {
                Some(warning(format!("The pull request will be opened later: {cause}")))
            }
            (_, None) => Some(warning(format!("No pull request was opened: {cause}"))),
        })
    }

    /// Into the branch from which the agent started. The error says why there can be none.
    pub(crate) async fn pull_request(
        &self,
        job: &Job,
        workspace: &Workspace,
        Branch { repo_url, name, .. }: &Branch,
        Proposal { title, body, draft }: Proposal<'_>,
    ) -> Result<Intent, String> {
        let Some((service, _, repo)) = self.connectors().forge_of(repo_url) else {
            return Err(format!(
                "{name} is pushed, and has no pull request: config.toml sets up no forge for \
                 {repo_url}."
            ));
        };
        let spec = job.cloud.spec.repos.iter().position(|it| it.url == *repo_url);
        let started_from = spec.and_then(|index| job.cloud.spec.repos[index].starting_ref.clone());
        let checkout = job.run.options.checkout.as_ref().filter(|_| spec == Some(0));
        let mut base = None;
        for start in [started_from, checkout.and_then(|it| it.base_branch.clone())] {
            // It may be a tag or a commit.
            if let Some(start) = start.filter(|start| base.is_none() && start != name)
                && workspace.has_branch(repo_url, &start).await
            {
                base = Some(start);
            }
        }
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        let body = self.with_artifacts(job, body.trim().to_owned()).await;
        let body = shorten(&body.map_err(|error| error.to_string())?, MAX_BODY_CHARACTERS);
        let effect = Effect::OpenPullRequest {
            service: service.to_owned(),
            repo,
            head: name.clone(),
            base,
            title: shorten(&title, MAX_TITLE_CHARACTERS),
            body: format!("{body}\n\n[Transcript]({})", self.transcript_url(&job.run.agent_id)),
            draft,
        };
        Ok(Intent { repo_url: Some(repo_url.clone()), ..effect.into() })
    }
}
