//! `review_pr`

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Builtin, CallContext, ToolError};
use drover_connectors::ServiceError;
use drover_protocol::{Effect, Finding, Part, PullRequest, ToolResult, TopicKind, Verdict};
use drover_store::Intent;
use schemars::JsonSchema;
use serde::Deserialize;

use super::reach::{Target, patiently};
use super::{Kit, failed, halt, key_of, text};
use crate::attempt::warning;
use crate::bots::review::{Plan, Scene, place, with_findings};
use crate::outbox::lane_of_topic;

const MAX_COMMENTS: usize = 100;

pub(super) struct ReviewPr(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReviewArguments {
    /// A summary, in Markdown.
    #[serde(default)]
    body: String,
    /// One for each finding. Empty if you found nothing.
    #[serde(default)]
    comments: Vec<Comment>,
    /// `comment` (the default), `approve` or `request_changes`.
    verdict: Option<String>,
    /// `owner/name`. Default: that of the event.
    repo: Option<String>,
    /// Default: the event's pull request.
    number: Option<u64>,
    /// For another pull request than the event's: the head commit that you read.
    commit: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Comment {
    /// From the repository's root.
    path: String,
    /// The last line, if it is about several.
    line: u64,
    start_line: Option<u64>,
    /// `old` for a deleted line, numbered as it was before the change. Default: `new`.
    side: Option<String>,
    body: String,
}

#[async_trait]
impl Builtin for ReviewPr {
    const NAME: &'static str = "review_pr";
    const DESCRIPTION: &'static str = "Post your review of a pull request, in one call, also if you \
        found nothing. List every finding that holds now, those of your earlier reviews too: these \
        are recognised and not posted again, and any that you leave out is resolved as fixed.";
    const RESUMABLE: bool = true;
    type Arguments = ReviewArguments;

    async fn run(
        &self,
        arguments: ReviewArguments,
        context: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let (kit, key) = (&self.0, key_of(context));
        if let Some(told) = kit.tell(&key, context).await? {
            return Ok(told);
        }
        let ReviewArguments { body, comments, verdict, repo, number, commit } = arguments;
        if comments.len() > MAX_COMMENTS {
            return Err(failed(format!("Keep to the {MAX_COMMENTS} findings that matter most.")));
        }
        let findings = comments.into_iter().map(finding).collect::<Result<_, _>>()?;
        let asked_for = parse_verdict(verdict.as_deref())?;
        let verdict = if kit.duty.bot.spec.allow_approvals { asked_for } else { Verdict::Comment };
        let target = kit.target(repo, number).await?;
        if target.topic.kind != TopicKind::PullRequest {
            return Err(failed("That is an issue. Name a pull request as `number`."));
        }
        let (commit, plan) = self.plan(&target, commit, findings, context).await?;

        let mut notes = notes(&plan);
        if verdict != asked_for {
            notes.push("It is a comment: this bot may not approve or request changes.".into());
        }
        let topic = target.topic;
        let resolutions = plan.fixed.iter().enumerate().map(|(index, thread)| {
            let effect = Effect::ResolveThread { topic: topic.clone(), thread_id: thread.clone() };
            (format!("{key}-resolve-{index}"), effect.into())
        });
        let body = self.0.with_links(body).await?;
        let body = with_findings(&opening(body, &plan), &plan.loose);
        let findings = plan.anchored;
        let review = Effect::Review { topic: topic.clone(), commit, verdict, body, findings };
        let review =
            Intent { tool: Some(Self::NAME.into()), reported: plan.reported, ..review.into() };
        let intents = [(key.clone(), review)].into_iter().chain(resolutions).collect();

        let mut result = kit.store_and_tell(intents, context).await?;
        if !result.is_error() {
            result.content.extend(notes.into_iter().map(Part::text));
        }
        Ok(result)
    }
}

impl ReviewPr {
    /// Returns the commit that was reviewed. A review is worth more than any one of these looks.
    async fn plan(
        &self,
        Target { forge, topic, is_own }: &Target<'_>,
        commit: Option<String>,
        findings: Vec<Finding>,
        context: &CallContext<'_>,
    ) -> Result<(String, Plan), ToolError> {
        let (pull, files, threads) = tokio::join!(
            patiently(|| forge.pull_request(topic)),
            patiently(|| forge.changed_files(topic)),
            patiently(|| forge.review_threads(topic)),
        );
        let read = match &self.0.job.run.options.checkout {
            Some(checkout) if *is_own => Some(checkout.commit.clone()),
            _ => commit,
        };
        let commit = match (read, pull) {
            (Some(read), Ok(pull)) if self.stands_for(&read, &pull).await? => pull.head_commit,
            // The outbox holds it back if the head is another.
            (Some(read), _) => read,
            (None, pull) => pull.map_err(super::unanswered)?.head_commit,
        };
        let warn =
            |loss: &str, error: &ServiceError| context.attach(warning(format!("{loss}: {error}")));
        let files = files.inspect_err(|it| warn("Findings are not checked against the diff", it));
        let threads = threads.inspect_err(|it| warn("No earlier finding is resolved", it));

        let (store, bot) = (self.0.server.store(), &self.0.duty.bot.name);
        let earlier = &store.effects_in_lane(bot, &lane_of_topic(topic)).await.map_err(halt)?;
        let (files, threads) = (files.as_deref().ok(), threads.as_deref().unwrap_or_default());
        // A dry run stands apart from live work, and so shows all that it finds.
        let is_dry = self.0.job.cloud.spec.session.as_ref().is_some_and(|it| it.dry_run);
        let (threads, earlier) = if is_dry { Default::default() } else { (threads, &earlier[..]) };
        let plan = Scene { bot, commit: &commit, files, threads, earlier }.plan(findings);
        Ok((commit, plan))
    }

    /// Whether whoever has read `commit` knows the pull request as it is now.
    async fn stands_for(&self, commit: &str, pull: &PullRequest) -> Result<bool, ToolError> {
        if commit.len() >= 7 && pull.head_commit.starts_with(commit)
            || pull.merge_commit.as_deref() == Some(commit)
        {
            return Ok(true);
        }
        let agent = self.0.server.store().agent(&self.0.job.run.agent_id).await.map_err(halt)?;
        let mut pushed = agent.cloud.into_iter().flat_map(|cloud| cloud.branches);
        Ok(pushed.any(|branch| branch.commit == pull.head_commit))
    }
}

fn finding(Comment { path, line, start_line, side, body }: Comment) -> Result<Finding, ToolError> {
    let on_old_side = match side.map(|side| side.to_ascii_lowercase()).as_deref() {
        None | Some("new" | "right") => false,
        Some("old" | "left") => true,
        Some(_) => return Err(failed("A comment's `side` is `old` or `new`.")),
    };
    let other = start_line.unwrap_or(line);
    Ok(Finding {
        path: text("path", path)?.trim_start_matches("./").to_owned(),
        start_line: (other != line).then_some(other.min(line)),
        line: other.max(line),
        on_old_side,
        body: text("body", body)?,
        fingerprint: String::new(),
    })
}

fn parse_verdict(verdict: Option<&str>) -> Result<Verdict, ToolError> {
    match verdict.map(str::to_ascii_lowercase).as_deref() {
        None | Some("comment") => Ok(Verdict::Comment),
        Some("approve") => Ok(Verdict::Approve),
        Some("request_changes") => Ok(Verdict::RequestChanges),
        Some(_) => Err(failed("`verdict` is `comment`, `approve` or `request_changes`.")),
    }
}

/// Silence could be a fault, so a review always says something.
fn opening(body: String, plan: &Plan) -> String {
    match (body.trim(), plan.anchored.len() + plan.loose.len()) {
        ("", 0) if plan.repeated.is_empty() => "Reviewed: nothing found.".to_owned(),
        ("", 0) => "Reviewed: nothing new found.".to_owned(),
        ("", _) => "Reviewed.".to_owned(),
        _ => body,
    }
}

/// What became of the findings, for the model.
fn notes(plan: &Plan) -> Vec<String> {
    let listed = |findings: &[Finding], what: &str| {
        let places: Vec<_> = findings.iter().map(place).collect();
        (!places.is_empty()).then(|| format!("{what}: {}.", places.join(", ")))
    };
    let fixed = plan.fixed.len();
    let notes = [
        listed(&plan.loose, "In its body, as the diff has no place for them"),
        listed(&plan.repeated, "Reported before, and not posted again"),
        (fixed > 0).then(|| format!("Earlier findings resolved as fixed: {fixed}.")),
    ];
    notes.into_iter().flatten().collect()
}
