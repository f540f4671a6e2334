//! Writes to a pull request on a forge that has no request for a whole review.
//!
//! A review is its findings, then its verdict, and last its summary. So it has landed once the
//! summary is there, and until then another try leaves out what an earlier one has made.

use drover_protocol::{Activity, Effect, Finding, Landed, Verdict};

use super::address::number;
use super::api::{optional, status_in};
use super::posts::{self, Post, with_tag};
use crate::{Background, ServiceError, Write};

/// One pull request.
pub(crate) trait Conversation {
    /// The service, as people write it.
    const TITLE: &'static str;
    /// What it takes to place findings.
    type Diff;

    /// Oldest first.
    async fn posts(&self) -> Result<Vec<Post>, ServiceError>;

    async fn say(&self, text: &str, tag: &str, thread: Option<&str>) -> Result<Post, ServiceError>;

    async fn diff(&self, commit: &str, write: Write<'_>) -> Result<Self::Diff, ServiceError>;

    /// `None` if the diff has no place for it.
    async fn place(
        &self,
        diff: &Self::Diff,
        finding: &Finding,
        tag: &str,
    ) -> Result<Option<Post>, ServiceError>;

    /// Approves, or else asks for changes. To do so twice does no harm, as with the next two.
    async fn judge(&self, commit: &str, approves: bool) -> Result<(), ServiceError>;

    async fn resolve(&self, thread: &str) -> Result<(), ServiceError>;

    async fn request_reviewers(&self, names: &[&str]) -> Result<(), ServiceError>;
}

/// For the effects that are about a topic.
pub(crate) async fn perform<C: Conversation>(
    pull: &C,
    write: Write<'_>,
) -> Result<Landed, ServiceError> {
    let named = |id: &String| Landed { id: id.clone(), ..Landed::default() };
    match write.effect {
        Effect::Comment { body, reply_to, .. } => {
            Ok(pull.say(body, write.tag, reply_to.as_deref()).await?.landed())
        }
        Effect::Review { commit, verdict, body, findings, .. } => {
            let mut made = with_tag(pull.posts().await?, write.tag);
            if let Some(landed) = landed(&made) {
                return Ok(landed);
            }
            let loose = place_all(pull, commit, findings, &mut made, write).await?;
            let caveat = judge(pull, commit, *verdict).await?.unwrap_or_default();
            let summary = pull.say(&format!("{caveat}{body}{loose}"), write.tag, None).await?;
            Ok(with_marks(&summary, &made))
        }
        Effect::ResolveThread { thread_id, .. } => {
            pull.resolve(thread_id).await.map(|()| named(thread_id))
        }
        Effect::RequestReviewers { topic, reviewers } => {
            let mut names = Vec::new();
            for name in reviewers {
                names.push(name.trim().trim_start_matches('@'));
            }
            pull.request_reviewers(&names).await.map(|()| named(&topic.id))
        }
        _ => Err(ServiceError::rejected(format!("{} has no such write", C::TITLE))),
    }
}

pub(crate) async fn find(
    pull: &impl Conversation,
    write: Write<'_>,
) -> Result<Option<Landed>, ServiceError> {
    match write.effect {
        Effect::Comment { .. } | Effect::Review { .. } => {
            Ok(landed(&with_tag(pull.posts().await?, write.tag)))
        }
        _ => Ok(None),
    }
}

/// What was said on `pull` before the activity's own comment.
pub(crate) async fn background(
    pull: Option<impl Conversation>,
    activity: &Activity,
    seen: Option<&str>,
) -> Result<Background, ServiceError> {
    let (Some(pull), Some(own)) = (pull, &activity.message_id) else {
        return Ok(Background { seen: seen.map(str::to_owned), ..Background::default() });
    };
    let all = optional(pull.posts().await)?.unwrap_or_default();
    Ok(posts::background(&all, number(own)?, activity, seen))
}

/// Returns the findings that have no place, worded for the summary.
async fn place_all(
    pull: &impl Conversation,
    commit: &str,
    findings: &[Finding],
    made: &mut Vec<Post>,
    write: Write<'_>,
) -> Result<String, ServiceError> {
    let mut loose = String::new();
    if findings.is_empty() {
        return Ok(loose);
    }
    let mut placed: Vec<_> = made.iter().filter_map(|post| post.body().fingerprint).collect();
    let diff = pull.diff(commit, write).await?;
    for finding in findings {
        if let Some(index) = placed.iter().position(|it| *it == finding.fingerprint) {
            placed.swap_remove(index);
            continue;
        }
        match pull.place(&diff, finding, write.tag).await {
            Ok(Some(post)) => made.push(post),
            Ok(None) => loose += &unplaced(finding),
            Err(error) if matches!(status_in(&error.to_string()), Some(400 | 422)) => {
                loose += &unplaced(finding);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(loose)
}

fn unplaced(Finding { path, start_line, line, on_old_side, body, .. }: &Finding) -> String {
    let start = start_line.map(|start| format!("{start}-")).unwrap_or_default();
    let side = if *on_old_side { " (before the change)" } else { "" };
    format!("\n\n**`{path}:{start}{line}{side}`**\n\n{body}")
}

/// Returns what the summary must say in place of a verdict that was refused.
async fn judge<C: Conversation>(
    pull: &C,
    commit: &str,
    verdict: Verdict,
) -> Result<Option<String>, ServiceError> {
    let what = match verdict {
        Verdict::Comment => return Ok(None),
        Verdict::Approve => "an approval",
        Verdict::RequestChanges => "a request for changes",
    };
    match pull.judge(commit, verdict == Verdict::Approve).await {
        Err(ServiceError::Rejected { message, .. }) => {
            tracing::warn!("{message}; the review is a comment");
            Ok(Some(format!("This would be {what}, but {} did not take it.\n\n", C::TITLE)))
        }
        other => other.map(|()| None),
    }
}

/// Only a finding has a fingerprint.
fn landed(made: &[Post]) -> Option<Landed> {
    Some(with_marks(made.iter().find(|post| post.body().fingerprint.is_none())?, made))
}

fn with_marks(last: &Post, made: &[Post]) -> Landed {
    let mut landed = last.landed();
    landed.marks.extend(made.iter().filter(|it| it.id != last.id).map(|it| it.mark.clone()));
    landed
}
