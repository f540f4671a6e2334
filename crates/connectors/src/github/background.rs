//! What was said before a comment, for an agent that has not seen it.

use drover_protocol::{Activity, Topic, TopicKind};

use super::client::Client;
use super::wire::{Item, Post, login};
use crate::common::address::number;
use crate::common::api::optional;
use crate::common::background::{issue_opening, thread_opening, told};
use crate::common::news::is;
use crate::common::rest::Rest;
use crate::{Background, ServiceError};

/// `seen` is the id of the last top-level comment that the agent was shown.
pub(super) async fn of(
    client: &Client<'_>,
    topic: &Topic,
    activity: &Activity,
    seen: Option<&str>,
) -> Result<Background, ServiceError> {
    let is_top_level = is(activity, "pr_comment") || is(activity, "issue_comment");
    let (item, own) = (number(&topic.id)?, activity.message_id.as_deref().map(number).transpose()?);
    let mut seen = seen.and_then(|id| id.parse::<u64>().ok());
    let mut opening = None;
    let mut earlier: Vec<Post> = Vec::new();
    if let Some(thread) = &activity.reply_to {
        let thread = number(thread)?;
        earlier =
            optional(client.list(&format!("/pulls/{item}/comments")).await)?.unwrap_or_default();
        earlier.retain(|comment| comment.thread() == thread);
        opening = earlier.first().map(|it| thread_opening(&it.path, it.line, &it.diff_hunk));
    } else if is_top_level {
        if seen.is_none() && topic.kind == TopicKind::Issue {
            let issue: Option<Item> = optional(client.get(&format!("/issues/{item}")).await)?;
            opening =
                issue.map(|it| issue_opening(login(it.user.as_ref()), &it.title, it.body().text));
        }
        earlier =
            optional(client.list(&format!("/issues/{item}/comments")).await)?.unwrap_or_default();
        earlier.retain(|comment| Some(comment.id) > seen);
        seen = seen.max(own);
    }
    earlier.retain(|comment| own.is_none_or(|own| comment.id < own));
    let said: Vec<_> = earlier.iter().map(|it| (login(it.user.as_ref()), it.body().text)).collect();
    Ok(told(opening, &said, activity, seen.map(|id| id.to_string())))
}
