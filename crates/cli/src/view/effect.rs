//! The wording of writes to the outside world.

use drover_protocol::{Effect, Landed, Topic, TopicKind, Verdict};

use super::units::counted;

/// One sentence on an effect that was made, or with nothing `landed`, only recorded.
pub(super) fn made(effect: &Effect, landed: Option<&Landed>) -> String {
    let what = describe_effect(effect);
    match landed.map(|landed| &landed.url) {
        None => format!("Recorded, and not sent: {what}."),
        Some(None) => format!("Sent {what}."),
        Some(Some(url)) => format!("Sent {what}: {url}"),
    }
}

pub(crate) fn describe_effect(effect: &Effect) -> String {
    match effect {
        Effect::Comment { topic, .. } if topic.kind == TopicKind::Thread => {
            format!("a reply in {}", topic.place)
        }
        Effect::Comment { topic, .. } => format!("a comment on {}", number(topic)),
        Effect::Message { channel, .. } => format!("a message to {channel}"),
        Effect::Question { channel, .. } => format!("a question to {channel}"),
        Effect::Review { topic, verdict, findings, .. } => {
            let kind = match verdict {
                Verdict::Comment => "a review",
                Verdict::Approve => "an approval",
                Verdict::RequestChanges => "a request for changes",
            };
            format!("{kind} of {} with {}", number(topic), counted(findings.len(), "line comment"))
        }
        Effect::DismissReview { topic, .. } => format!("a review's dismissal on {}", number(topic)),
        Effect::ResolveThread { topic, .. } => {
            format!("a thread's resolution on {}", number(topic))
        }
        Effect::RequestReviewers { topic, reviewers } => {
            format!("a request that {} review {}", reviewers.join(", "), number(topic))
        }
        Effect::UpdateIssue { topic, .. } => format!("an update of {}", number(topic)),
        Effect::OpenPullRequest { repo, head, .. } => {
            format!("a pull request from {head} to {repo}")
        }
        Effect::Push { repo, branch, .. } => format!("a push to {branch} of {repo}"),
        Effect::Check { repo, commit, name, .. } => {
            format!("the check {name} on {repo}@{commit:.7}")
        }
        Effect::Request { place, method, path, .. } => format!("{method} to {place}{path}"),
    }
}

fn number(topic: &Topic) -> String {
    match topic.id.strip_prefix(&topic.place) {
        // A tracker's own name for it, such as ENG-12.
        Some(rest) if rest.starts_with('-') => topic.id.clone(),
        _ => format!("{}#{}", topic.place, topic.id),
    }
}
