//! What was said before a comment, for an agent that has not seen it.

use drover_protocol::{Activity, Part};

use super::text::clip;
use crate::Background;

const MOST_COMMENTS: usize = 30;
const LONGEST_COMMENT: usize = 4_000;

pub(crate) fn thread_opening(path: &str, line: Option<u64>, hunk: &str) -> String {
    let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
    format!("A review thread on {path}{line}:\n{}", clip(hunk, LONGEST_COMMENT))
}

pub(crate) fn issue_opening(author: &str, title: &str, body: &str) -> String {
    format!("{author} opened the issue: {title}\n\n{body}")
}

/// `earlier` holds the author and text of each comment before the activity's own, oldest first.
pub(crate) fn told(
    opening: Option<String>,
    earlier: &[(&str, &str)],
    activity: &Activity,
    seen: Option<String>,
) -> Background {
    let mut blocks = Vec::from_iter(opening);
    let left_out = earlier.len().saturating_sub(MOST_COMMENTS);
    blocks.extend((left_out > 0).then(|| format!("[{left_out} earlier comments are left out]")));
    let shown = earlier[left_out..].iter();
    blocks.extend(shown.map(|(author, text)| said(author, &clip(text, LONGEST_COMMENT))));
    // The delivery's copy is the one whose author was checked. The comment may have been edited.
    if let (false, Some(_), Some(actor)) =
        (blocks.is_empty(), &activity.message_id, &activity.actor)
    {
        blocks.push(said(&actor.name, &activity.text));
    }
    let parts = (!blocks.is_empty()).then(|| Part::text(blocks.join("\n\n")));
    Background { parts: parts.into_iter().collect(), seen }
}

/// Quoted, so that a comment cannot pass part of itself off as another person's.
fn said(author: &str, text: &str) -> String {
    format!("{author} wrote:\n> {}", text.lines().collect::<Vec<_>>().join("\n> "))
}
