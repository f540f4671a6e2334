//! `read_pr`

use std::sync::Arc;

use async_trait::async_trait;
use drover_agent::{Builtin, CallContext, ToolError};
use drover_connectors::{ChangedFile, CheckLog, Remark, ReviewThread, ServiceError};
use drover_protocol::{PullRequest, ToolResult, TopicKind, untrusted};
use schemars::JsonSchema;
use serde::Deserialize;

use super::reach::{Target, patiently};
use super::{Kit, failed, unanswered};

pub(super) struct ReadPr(pub(super) Arc<Kit>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadArguments {
    /// `diff` (the default; with its description), `threads` (comments and reviews) or `checks`
    /// (with the logs of those that failed).
    part: Option<String>,
    /// For `diff`: only the files whose paths start with this.
    path: Option<String>,
    /// `owner/name`. Default: that of the event.
    repo: Option<String>,
    /// Default: the event's pull request or issue.
    number: Option<u64>,
}

#[async_trait]
impl Builtin for ReadPr {
    const NAME: &'static str = "read_pr";
    const DESCRIPTION: &'static str =
        "Read a pull request's diff, its discussion or its CI results; or an issue's comments.";
    const READ_ONLY: bool = true;
    const RESUMABLE: bool = true;
    type Arguments = ReadArguments;

    async fn run(
        &self,
        ReadArguments { part, path, repo, number }: ReadArguments,
        _: &CallContext<'_>,
    ) -> Result<ToolResult, ToolError> {
        let target = &self.0.target(repo, number).await?;
        let is_issue = target.topic.kind == TopicKind::Issue;
        let read = match part.as_deref().unwrap_or(if is_issue { "threads" } else { "diff" }) {
            "diff" => diff(target, path.as_deref().unwrap_or_default()).await,
            "threads" => discussion(target).await,
            "checks" => checks(target).await,
            _ => return Err(failed("`part` is `diff`, `threads` or `checks`.")),
        };
        let text = Some(read.map_err(unanswered)?).filter(|text| !text.is_empty());
        let source = format!("{}#{}", target.topic.place, target.topic.id);
        let text = text.map_or_else(|| "There are none.".into(), |it| untrusted(&source, &it));
        Ok(ToolResult::succeeded(text))
    }
}

async fn diff(
    Target { forge, topic, .. }: &Target<'_>,
    below: &str,
) -> Result<String, ServiceError> {
    let (pull, files) = tokio::join!(
        patiently(|| forge.pull_request(topic)),
        patiently(|| forge.changed_files(topic))
    );
    let files = files?;
    // The list comes first, so that it survives when a long diff is cut.
    let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
    let about = pull.as_ref().map(describe).unwrap_or_default();
    let patches = files.iter().filter(|file| file.path.starts_with(below)).map(patch);
    Ok(format!("{about}Files: {}\n\n{}", paths.join(", "), patches.collect::<String>()))
}

fn describe(pull: &PullRequest) -> String {
    let PullRequest { title, author, head_branch, base_branch, head_commit, body, .. } = pull;
    let state = match (pull.is_open, pull.is_draft, &pull.merge_commit) {
        (true, true, _) => "a draft",
        (true, false, _) => "open",
        (false, _, Some(_)) => "merged",
        (false, _, None) => "closed",
    };
    format!(
        "{title}\nBy {author}, {state}, from {head_branch} at {head_commit} into {base_branch}.\n\n\
         {body}\n\n"
    )
}

fn patch(ChangedFile { path, previous_path, patch }: &ChangedFile) -> String {
    let hunks =
        patch.as_deref().unwrap_or("[No diff: the file is binary, too large or only moved.]");
    format!("--- {}\n+++ {path}\n{hunks}\n", previous_path.as_ref().unwrap_or(path))
}

async fn discussion(Target { forge, topic, .. }: &Target<'_>) -> Result<String, ServiceError> {
    let mut entries: Vec<_> =
        patiently(|| forge.remarks(topic)).await?.iter().map(remark).collect();
    if topic.kind == TopicKind::PullRequest {
        match patiently(|| forge.review_threads(topic)).await {
            Ok(threads) => entries.extend(threads.iter().map(thread)),
            Err(error) => entries.push(format!("[The review threads cannot be read: {error}]")),
        }
    }
    Ok(entries.join("\n\n"))
}

fn remark(Remark { id, author, body, review_state, at, .. }: &Remark) -> String {
    let review = review_state.as_ref().map(|state| format!(", in review {id} ({state})"));
    format!("{author} at {at}{}:\n{body}", review.unwrap_or_default())
}

fn thread(ReviewThread { path, line, is_resolved, remarks, .. }: &ReviewThread) -> String {
    let line = line.map_or_else(|| " (outdated)".to_owned(), |line| format!(":{line}"));
    let state = if *is_resolved { "Resolved" } else { "Open" };
    let first = remarks.first().map(|first| first.id.as_str()).unwrap_or_default();
    let remarks: Vec<_> = remarks.iter().map(remark).collect();
    format!("## {state} thread on {path}{line}, reply_to {first}\n{}", remarks.join("\n\n"))
}

async fn checks(Target { forge, topic, .. }: &Target<'_>) -> Result<String, ServiceError> {
    let head = patiently(|| forge.pull_request(topic)).await?.head_commit;
    let checks = patiently(|| forge.check_logs(&topic.place, &head)).await?;
    let entry = |CheckLog { name, state, url, log, .. }: CheckLog| {
        format!("## {name}: {state} {}\n{}", url.unwrap_or_default(), log.unwrap_or_default())
    };
    Ok(checks.into_iter().map(entry).collect::<Vec<_>>().join("\n"))
}
