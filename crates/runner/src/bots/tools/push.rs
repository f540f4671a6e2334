//! The two ways in which a bot's commits leave its workspace.
//!
//! Pushing a commit twice changes nothing, so a call that was interrupted simply pushes again.

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Builtin, CallContext, Halt, Log, ToolError};
use drover_connectors::commit_mark;
use drover_protocol::{Branch, Effect, Part, ToolResult, Topic};
use drover_store::Intent;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kit, failed, halt, key_of, text};
use crate::attempt::warning;
use crate::cloud::Proposal;

const NO_CHANGES: &str = "There is nothing to push: you have changed no file.";

impl Kit {
    /// Returns the branches that hold the agent's work.
    async fn push(&self, message: &str, only: Option<&str>) -> Result<Vec<Branch>, ToolError> {
        let _alone = self.pushing.lock().await;
        let pushed = self.server.push(&self.job, &self.workspace, message, only).await;
        let pushed = pushed.map_err(halt)?;
        if !pushed.events.is_empty() {
            self.job.log.append(None, pushed.events).await.map_err(Halt::Log)?;
        }
        let errors: Vec<_> = pushed.failures.into_iter().map(|failure| failure.message).collect();
        match errors.is_empty() {
            true => Ok(pushed.branches),
            false => Err(failed(errors.join("\n"))),
        }
    }

    /// What a captured run would have pushed.
    fn imagined_branches(&self) -> Vec<Branch> {
        let spec = &self.job.cloud.spec;
        let branch = spec.repos.first().map(|repo| Branch {
            repo_url: repo.url.clone(),
            name: spec.branch.clone(),
            commit: String::new(),
            pr_url: None,
        });
        Vec::from_iter(branch)
    }
}

pub(super) struct CreatePr(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateArguments {
    /// Also the message of the commit, if you left changes uncommitted.
    title: String,
    /// Markdown: what changed, why, and how you checked it.
    #[serde(default)]
    body: String,
    draft: Option<bool>,
}

#[async_trait]
impl Builtin for CreatePr {
    const NAME: &'static str = "create_pr";
    const DESCRIPTION: &'static str = "Commit and push your changes, and open a pull request in \
        each repository that changed. Call it again to push more to the same pull request.";
    const RESUMABLE: bool = true;
    type Arguments = CreateArguments;

    async fn run(
        &self,
        CreateArguments { title, body, draft }: CreateArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let Kit { server, job, workspace, .. } = &*self.0;
        if job.cloud.spec.work_on_current_branch {
            return Err(failed("You work on a pull request's own branch. Use `push_to_pr`."));
        }
        let title = text("title", title)?;
        let branches = match job.mailbox.captured {
            true => self.0.imagined_branches(),
            false => self.0.push(&title, None).await?,
        };
        if branches.is_empty() {
            return Err(failed(NO_CHANGES));
        }
        let proposal = Proposal { title: &title, body: &body, draft: draft == Some(true) };
        let mut results = Vec::new();
        for branch in &branches {
            let result = match server.pull_request(job, workspace, branch, proposal).await {
                Ok(intent) => self.open(branch, intent, context).await?,
                Err(why) => ToolResult::failed(why),
            };
            results.push(result);
        }
        let status = results.iter().find(|it| it.is_error()).unwrap_or(&results[0]).status;
        let content: Vec<Part> = results.into_iter().flat_map(|result| result.content).collect();
        Ok(ToolResult { status, content, detail: None })
    }
}

impl CreatePr {
    /// A team's bot opens it as the server, and anybody's own as that person.
    async fn open(
        &self,
        branch: &Branch,
        intent: Intent,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let (store, owner) = (self.0.server.store(), self.0.job.cloud.owner);
        let author = (!self.0.duty.is_teams).then_some(owner);
        let (service, _) = intent.effect.destination();
        if author.is_some()
            && store
                .account(owner, service)
                .await
                .map_err(halt)?
                .is_none_or(|it| it.token.is_none())
        {
            context.attach(warning(format!(
                "The server's account opens the pull request, as the bot's owner has linked no \
                 token for {service}. `drover account link` does that."
            )));
        }
        let key = format!("{}-{}", key_of(context), branch.repo_url);
        let intent = Intent { tool: Some(Self::NAME.into()), author, ..intent };
        self.0.store_and_tell(vec![(key, intent)], context).await
    }
}

pub(super) struct PushToPr(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PushArguments {
    /// For the commit of the changes that you left uncommitted.
    message: String,
}

#[async_trait]
impl Builtin for PushToPr {
    const NAME: &'static str = "push_to_pr";
    const DESCRIPTION: &'static str =
        "Commit your changes and push them to the branch of the pull request that woke you.";
    const RESUMABLE: bool = true;
    type Arguments = PushArguments;

    async fn run(
        &self,
        PushArguments { message }: PushArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let job = &self.0.job;
        let Some(repo) =
            job.cloud.spec.repos.first().filter(|_| job.cloud.spec.work_on_current_branch)
        else {
            return Err(failed("This run is not on the branch of an open pull request."));
        };
        let message = text("message", message)?;
        if job.mailbox.captured {
            let draft = async {
                let Topic { service, place, .. } = self.0.target(None, None).await?.topic;
                let branch = repo.starting_ref.clone().unwrap_or_default();
                Ok(Effect::Push { service, repo: place, branch, message })
            };
            return self.0.write(Self::NAME, context, draft).await;
        }
        let branch = self.0.push(&message, Some(&repo.url)).await?.pop();
        let Branch { name, commit, .. } = branch.ok_or_else(|| failed(NO_CHANGES))?;
        let marks = [commit_mark(&commit)];
        let origin = self.0.server.store().origin_of(&marks, None).await.map_err(halt)?;
        match origin.is_some_and(|origin| origin.run_id == job.run.id) {
            true => Ok(ToolResult::succeeded(format!("Pushed {commit} to {name}."))),
            false => Err(failed(NO_CHANGES)),
        }
    }
}
