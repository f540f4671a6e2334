//! The tools with which a bot reads and writes beyond its workspace.

mod chat;
mod comment;
mod issue;
mod push;
mod reach;
mod read_pr;
mod review;

use std::sync::Arc;

use drover_agent::{CallContext, Halt, LogError, Tool, ToolError, ToolSource};
use drover_connectors::ServiceError;
use drover_protocol::{Effect, EventBody, ToolResult};
use drover_store::{EffectRecord, EffectState, Intent, StoreError};
use drover_workspace::Workspace;

pub(super) use self::reach::{is_among, patiently};
use super::Duty;
use super::telling::MAX_BODY_CHARACTERS;
use crate::CloudRunner;
use crate::cloud::Job;

const NO_PUSH: &str = "Nothing that you change in the workspace is pushed";

/// What the tools of one attempt share.
pub(super) struct Kit {
    server: CloudRunner,
    job: Arc<Job>,
    duty: Arc<Duty>,
    workspace: Arc<Workspace>,
    /// A subagent in the background may push too.
    pushing: tokio::sync::Mutex<()>,
}

struct Toolset {
    tools: Arc<[Arc<dyn Tool>]>,
    instructions: String,
}

impl ToolSource for Toolset {
    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        Arc::clone(&self.tools)
    }

    fn instructions(&self) -> Option<String> {
        Some(self.instructions.clone())
    }
}

impl Kit {
    pub(super) fn new(
        server: CloudRunner,
        job: Arc<Job>,
        duty: Arc<Duty>,
        workspace: Arc<Workspace>,
    ) -> Self {
        Self { server, job, duty, workspace, pushing: tokio::sync::Mutex::default() }
    }

    pub(super) fn into_source(self) -> Arc<dyn ToolSource> {
        let (instructions, names) = (self.instructions(), self.duty.bot.tools());
        let kit = Arc::new(self);
        let tool = |name| -> Option<Arc<dyn Tool>> {
            let kit = Arc::clone(&kit);
            Some(match name {
                "comment_on_issue" => Arc::new(issue::CommentOnIssue(kit)),
                "comment_on_pr" => Arc::new(comment::CommentOnPr(kit)),
                "create_pr" => Arc::new(push::CreatePr(kit)),
                "dismiss_review" => Arc::new(comment::DismissReview(kit)),
                "push_to_pr" => Arc::new(push::PushToPr(kit)),
                "read_issue" => Arc::new(issue::ReadIssue(kit)),
                "read_pr" => Arc::new(read_pr::ReadPr(kit)),
                "read_slack" => Arc::new(chat::ReadSlack(kit)),
                "request_reviewers" => Arc::new(comment::RequestReviewers(kit)),
                "review_pr" => Arc::new(review::ReviewPr(kit)),
                "send_to_slack" => Arc::new(chat::SendToSlack(kit)),
                "update_issue" => Arc::new(issue::UpdateIssue(kit)),
                _ => return None,
            })
        };
        Arc::new(Toolset { tools: names.into_iter().filter_map(tool).collect(), instructions })
    }

    fn instructions(&self) -> String {
        let bot = &self.duty.bot;
        let mut facts = vec![format!("You work as the bot `{}`.", bot.name)];
        if !self.job.cloud.spec.repos.is_empty() {
            let ways: Vec<_> = ["create_pr", "push_to_pr"]
                .into_iter()
                .filter(|it| bot.tools().contains(it))
                .collect();
            facts.push(match ways.is_empty() {
                true => format!("{NO_PUSH}."),
                false => format!("{NO_PUSH} unless you call `{}`.", ways.join("` or `")),
            });
        }
        facts.push(
            "If somebody wrote to you and you have not answered them with a tool, your last \
             message is posted as your answer."
                .into(),
        );
        if !bot.spec.require.is_empty() {
            let tools = bot.spec.require.join("` and `");
            facts.push(format!("Work on an event counts only once `{tools}` has succeeded."));
        }
        format!("{} Your instructions:\n\n{}", facts.join(" "), bot.instructions.trim())
    }

    async fn with_links(&self, markdown: String) -> Result<String, ToolError> {
        let _alone = self.pushing.lock().await;
        self.server.with_links(&self.job, &self.workspace, markdown).await.map_err(halt)
    }

    /// Makes the call's effect, unless an earlier attempt stored it, and tells what came of it.
    async fn write(
        &self,
        tool: &str,
        context: &CallContext<'_>,
        draft: impl Future<Output = Result<Effect, ToolError>>,
    ) -> Result<ToolResult, ToolError> {
        let key = &key_of(context);
        if let Some(told) = self.tell(key, context).await? {
            return Ok(told);
        }
        let intent = Intent { tool: Some(tool.to_owned()), ..draft.await?.into() };
        self.store_and_tell(vec![(key.clone(), intent)], context).await
    }

    /// Tells of the first of `intents`. The others follow from it.
    async fn store_and_tell(
        &self,
        intents: Vec<(String, Intent)>,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let key = intents.first().map(|(key, _)| key.clone()).unwrap_or_default();
        self.job.mailbox.put_all(intents).await.map_err(halt)?;
        self.tell(&key, context).await?.ok_or_else(|| failed("It could not be stored."))
    }

    /// `None` if no such effect was ever stored.
    async fn tell(
        &self,
        key: &str,
        context: &CallContext<'_>,
    ) -> Result<Option<ToolResult>, ToolError> {
        let Some(record) = self.job.mailbox.outcome(key).await.map_err(halt)? else {
            return Ok(None);
        };
        if let Some(failure) = self.duty.superseded_by(&record) {
            return Err(Halt::Failed(failure).into());
        }
        let result = result_of(&record);
        if record.state.is_made() {
            let (call_id, effect) = (Some(context.id().clone()), Box::new(record.intent.effect));
            context.attach(EventBody::EffectMade { call_id, effect, landed: record.landed });
        }
        Ok(Some(result))
    }
}

fn key_of(context: &CallContext<'_>) -> String {
    format!("call-{}", context.serial())
}

fn result_of(record: &EffectRecord) -> ToolResult {
    let cause = record.cause.as_deref().unwrap_or("the service is slow");
    match (record.state, &record.landed) {
        (_, Some(landed)) => {
            let url = landed.url.as_ref().map(|url| format!(", at {url}")).unwrap_or_default();
            let id = Some(&landed.id).filter(|id| !id.is_empty());
            let id = id.map(|id| format!(" Its id is {id}{url}")).unwrap_or_default();
            ToolResult::succeeded(format!("Done.{id}"))
        }
        (EffectState::Landed | EffectState::Recorded, None) => ToolResult::succeeded("Done."),
        (EffectState::Waiting, None) => ToolResult::succeeded(format!(
            "Stored, and not delivered yet: {cause}. It will be, so do not send it again."
        )),
        (EffectState::Unknown, None) => {
            ToolResult::failed(format!("Outcome unknown: {cause}. Do not send it again."))
        }
        (EffectState::Rejected | EffectState::Outdated | EffectState::Dropped, None) => {
            ToolResult::failed(format!("Not done: {cause}"))
        }
    }
}

/// Text that a service will take.
fn text(name: &str, text: String) -> Result<String, ToolError> {
    match text.trim().chars().count() {
        0 => Err(failed(format!("`{name}` is empty."))),
        1..=MAX_BODY_CHARACTERS => Ok(text),
        _ => Err(failed(format!("`{name}` is longer than {MAX_BODY_CHARACTERS} characters."))),
    }
}

fn failed(text: impl Into<String>) -> ToolError {
    ToolError::Failed(text.into())
}

fn unanswered(error: ServiceError) -> ToolError {
    failed(format!("The service did not answer that: {error}"))
}

/// The attempt stops, and the next takes the call up again.
fn halt(error: StoreError) -> ToolError {
    Halt::Log(LogError(error.into())).into()
}
