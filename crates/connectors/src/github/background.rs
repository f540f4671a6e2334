//! What was said before a comment, for an agent that has not seen it.

use drover_protocol::{Activity, Part, Topic, TopicKind};

use super::api::optional;
use super::client::Client;
use super::text::clip;
use super::wire::{Item, Post, login, number};
use crate::{Background, ServiceError};

const MOST_COMMENTS: usize = 30;
const LONGEST_COMMENT: usize = 4_000;

/// `seen` is the id of the last top-level comment that the agent was shown.
pub(super) async fn of(
    client: &Client<'_>,
    topic: &Topic,
    activity: &Activity,
    seen: Option<&str>,
) -> Result<Background, ServiceError> {
    let is_top_level = activity
        .kinds
        .iter()
        .any(|kind| matches!(kind.as_str(), "github.pr_comment" | "github.issue_comment"));
    let (item, own) = (number(&topic.id)?, activity.message_id.as_deref().map(number).transpose()?);
    let mut seen = seen.and_then(|id| id.parse::<u64>().ok());
    let mut blocks = Vec::new();
    let mut earlier: Vec<Post> = Vec::new();
    if let Some(thread) = &activity.reply_to {
        let thread = number(thread)?;
        earlier =
            optional(client.list(&format!("/pulls/{item}/comments")).await)?.unwrap_or_default();
        earlier.retain(|comment| comment.thread() == thread);
        blocks.extend(earlier.first().map(|first| {
            let line = first.line.map(|line| format!(", line {line}")).unwrap_or_default();
            let hunk = clip(&first.diff_hunk, LONGEST_COMMENT);
            format!("A review thread on {}{line}:\n{hunk}", first.path)
        }));
    } else if is_top_level {
        if seen.is_none() && topic.kind == TopicKind::Issue {
            let issue: Option<Item> = optional(client.get(&format!("/issues/{item}")).await)?;
            blocks.extend(issue.map(|issue| {
                let (author, body) = (login(issue.user.as_ref()), issue.body().text);
                format!("{author} opened the issue: {}\n\n{body}", issue.title)
            }));
        }
        earlier =
            optional(client.list(&format!("/issues/{item}/comments")).await)?.unwrap_or_default();
        earlier.retain(|comment| Some(comment.id) > seen);
        seen = seen.max(own);
    }
    earlier.retain(|comment| own.is_none_or(|own| comment.id < own));
    let left_out = earlier.len().saturating_sub(MOST_COMMENTS);
    blocks.extend((left_out > 0).then(|| format!("[{left_out} earlier comments are left out]")));
    blocks.extend(earlier[left_out..].iter().map(|comment| {
        said(login(comment.user.as_ref()), &clip(comment.body().text, LONGEST_COMMENT))
    }));
    // The delivery's copy is the one whose author was checked. The comment may have been edited.
    if let (false, Some(_), Some(actor)) = (blocks.is_empty(), own, &activity.actor) {
        blocks.push(said(&actor.name, &activity.text));
    }
    let parts = (!blocks.is_empty()).then(|| Part::text(blocks.join("\n\n")));
    Ok(Background { parts: parts.into_iter().collect(), seen: seen.map(|id| id.to_string()) })
}

/// Quoted, so that a comment cannot pass part of itself off as another person's.
fn said(author: &str, text: &str) -> String {
    format!("{author} wrote:\n> {}", text.lines().collect::<Vec<_>>().join("\n> "))
}
