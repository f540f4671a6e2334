//! The tools for a tracker's issues and incidents.

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Builtin, CallContext, ToolError};
use drover_bot::is_project;
use drover_connectors::{ServiceError, Tracker};
use drover_protocol::{Effect, IssueChange, ToolResult, Topic, untrusted};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kit, failed, patiently, text, unanswered};

const MAX_VALUE_BYTES: usize = 255;
const MAX_LABELS: usize = 20;

impl Kit {
    /// The one that woke the bot, or one in its `projects`.
    async fn issue(&self, wanted: Option<String>) -> Result<(&dyn Tracker, Topic), ToolError> {
        let bot = &self.duty.bot;
        let tracker = |service: &str| self.server.connectors().get(service)?.tracker();
        let own = self.duty.assignment.topic.as_ref();
        let own = own.and_then(|topic| Some((tracker(&topic.service)?, topic.clone())));
        let Some(wanted) = wanted else {
            return own.ok_or_else(|| failed("No tracker's issue woke you. Name one as `issue`."));
        };
        let (service, name) = match (wanted.trim().split_once(':'), &own) {
            (Some(parts), _) => parts,
            (None, Some((_, own))) => (own.service.as_str(), wanted.trim()),
            (None, None) => match bot.trackers().collect::<Vec<_>>()[..] {
                [only] => (only.name, wanted.trim()),
                _ => return Err(failed("Put the service first, as in `linear:ENG-12`.")),
            },
        };
        let is_own = |id: &str| {
            own.as_ref().filter(|(_, it)| it.service == service && it.id.eq_ignore_ascii_case(id))
        };
        if let Some(own) = is_own(name) {
            return Ok(own.clone());
        }
        // The same words whether or not it exists, so that nothing is learnt of other projects.
        let out_of_reach = || {
            failed(match bot.spec.projects.join(", ").as_str() {
                "" => "This bot can reach only the issue that woke it.".to_owned(),
                all => format!("There is no such issue in this bot's `projects`: {all}."),
            })
        };
        let is_known = bot.trackers().any(|it| it.name == service);
        let tracker = tracker(service).filter(|_| is_known).ok_or_else(out_of_reach)?;
        let (topic, place) = match patiently(|| tracker.locate(name)).await {
            Err(ServiceError::Rejected { help: None, .. }) => return Err(out_of_reach()),
            found => found.map_err(unanswered)?,
        };
        let is_granted = bot.projects_on(service).any(|project| is_project(project, &place));
        match is_granted || is_own(&topic.id).is_some() {
            true => Ok((tracker, topic)),
            false => Err(out_of_reach()),
        }
    }
}

pub(super) struct ReadIssue(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadArguments {
    /// Such as `ENG-12`, or with its service, `jira:OPS-3`. Default: that of the event.
    issue: Option<String>,
}

#[async_trait]
impl Builtin for ReadIssue {
    const NAME: &'static str = "read_issue";
    const DESCRIPTION: &'static str = "Read an issue or incident in Linear, Jira, Sentry or \
                                       PagerDuty, with its comments, stack trace or alerts.";
    const READ_ONLY: bool = true;
    const RESUMABLE: bool = true;
    type Arguments = ReadArguments;

    async fn run(
        &self,
        ReadArguments { issue }: ReadArguments,
        _: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let (tracker, topic) = self.0.issue(issue).await?;
        let text = patiently(|| tracker.describe(&topic)).await.map_err(unanswered)?;
        Ok(ToolResult::succeeded(untrusted(&format!("{}:{}", topic.service, topic.id), &text)))
    }
}

pub(super) struct CommentOnIssue(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CommentArguments {
    /// Markdown.
    body: String,
    /// Such as `ENG-12`, or with its service, `jira:OPS-3`. Default: that of the event.
    issue: Option<String>,
}

#[async_trait]
impl Builtin for CommentOnIssue {
    const NAME: &'static str = "comment_on_issue";
    const DESCRIPTION: &'static str =
        "Post a comment on an issue or incident in Linear, Jira, Sentry or PagerDuty.";
    const RESUMABLE: bool = true;
    type Arguments = CommentArguments;

    async fn run(
        &self,
        CommentArguments { body, issue }: CommentArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let draft = async {
            let (assignment, (_, topic)) = (&self.0.duty.assignment, self.0.issue(issue).await?);
            let is_own = assignment.topic.as_ref() == Some(&topic);
            let reply_to = assignment.reply_to.clone().filter(|_| is_own);
            Ok(Effect::Comment { topic, body: text("body", body)?, reply_to })
        };
        self.0.write(Self::NAME, context, draft).await
    }
}

pub(super) struct UpdateIssue(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct UpdateArguments {
    /// By name.
    status: Option<String>,
    /// A person's email address or whole name.
    assignee: Option<String>,
    /// By name.
    priority: Option<String>,
    #[serde(default)]
    add_labels: Vec<String>,
    #[serde(default)]
    remove_labels: Vec<String>,
    /// Such as `ENG-12`, or with its service, `jira:OPS-3`. Default: that of the event.
    issue: Option<String>,
}

#[async_trait]
impl Builtin for UpdateIssue {
    const NAME: &'static str = "update_issue";
    const DESCRIPTION: &'static str = "Change an issue or incident in Linear, Jira, Sentry or \
                                       PagerDuty. What you leave out stays as it is.";
    const RESUMABLE: bool = true;
    type Arguments = UpdateArguments;

    async fn run(
        &self,
        arguments: UpdateArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let draft = async {
            let UpdateArguments { status, assignee, priority, add_labels, remove_labels, issue } =
                arguments;
            let change = IssueChange {
                status: value("status", status)?,
                assignee: value("assignee", assignee)?,
                priority: value("priority", priority)?,
                add_labels: labels("add_labels", add_labels)?,
                remove_labels: labels("remove_labels", remove_labels)?,
            };
            if change == IssueChange::default() {
                return Err(failed("Say what to change."));
            }
            if change.add_labels.iter().any(|label| change.remove_labels.contains(label)) {
                return Err(failed("A label cannot be both added and removed."));
            }
            let (tracker, topic) = self.0.issue(issue).await?;
            match tracker.objection(&change) {
                Some(objection) => Err(failed(objection)),
                None => Ok(Effect::UpdateIssue { topic, change }),
            }
        };
        self.0.write(Self::NAME, context, draft).await
    }
}

/// Models write an empty text for what they mean to leave out.
fn value(name: &str, value: Option<String>) -> Result<Option<String>, ToolError> {
    let value = value.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
    if value.as_ref().is_some_and(|it| it.len() > MAX_VALUE_BYTES || it.contains('\n')) {
        return Err(failed(format!("`{name}` takes one line of up to {MAX_VALUE_BYTES} bytes.")));
    }
    Ok(value)
}

fn labels(name: &str, labels: Vec<String>) -> Result<Vec<String>, ToolError> {
    if labels.len() > MAX_LABELS {
        return Err(failed(format!("`{name}` takes up to {MAX_LABELS} labels.")));
    }
    labels.into_iter().filter_map(|label| value(name, Some(label)).transpose()).collect()
}
