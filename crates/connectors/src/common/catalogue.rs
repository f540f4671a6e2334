//! The events and tools of forges. An event has one name, and the same filters, on every forge
//! that has it.

use crate::Filter::{Authors, Base, Branches, Labels, Paths, Text};
use crate::{EventKind, Filter};

type Facts = &'static [(&'static str, &'static [&'static str])];

pub(crate) const TOOLS: &[&str] =
    &["comment_on_pr", "review_pr", "request_reviewers", "create_pr", "push_to_pr", "read_pr"];
pub(crate) const TOOLS_WITH_DISMISSAL: &[&str] = &[
    "comment_on_pr",
    "review_pr",
    "dismiss_review",
    "request_reviewers",
    "create_pr",
    "push_to_pr",
    "read_pr",
];

pub(crate) const OF_PULL_REQUEST: &[Filter] = &[Paths, Base, Branches, Authors, Labels, Text];
const OF_ISSUE: &[Filter] = &[Authors, Labels, Text];
const OF_CHECK: &[Filter] = &[Branches, Authors, Labels, Text];

const CHANGE: Facts = &[("change", &["added", "removed"])];
const VERDICT: Facts = &[("state", &["approved", "changes_requested", "commented"])];
const OUTCOME: Facts = &[("name", &[]), ("conclusion", CONCLUSIONS)];
const CONCLUSIONS: &[&str] = &[
    "success",
    "failure",
    "neutral",
    "cancelled",
    "skipped",
    "timed_out",
    "action_required",
    "stale",
    "startup_failure",
];

/// A service's list of events: those of this module by name, and after `;` any of its own.
macro_rules! events {
    ($service:literal: $($name:ident),+ $(,)? $(; $($own:expr),+ $(,)?)?) => {
        &[
            $($crate::EventKind {
                name: concat!($service, ".", stringify!($name)),
                ..$crate::common::catalogue::$name()
            },)+
            $($($own,)+)?
        ]
    };
}
pub(crate) use events;

pub(crate) const fn event(
    name: &'static str,
    description: &'static str,
    filters: &'static [Filter],
) -> EventKind {
    EventKind { name, description, filters, facts: &[], is_message: false, supersedes: false }
}

pub(crate) const fn message(
    name: &'static str,
    description: &'static str,
    filters: &'static [Filter],
) -> EventKind {
    EventKind { is_message: true, ..event(name, description, filters) }
}

pub(crate) const fn draft_opened() -> EventKind {
    event("", "A draft pull request was opened", OF_PULL_REQUEST)
}

pub(crate) const fn pr_opened() -> EventKind {
    event("", "A pull request was opened, reopened or marked ready for review", OF_PULL_REQUEST)
}

pub(crate) const fn pr_pushed() -> EventKind {
    EventKind { supersedes: true, ..event("", "A pull request got new commits", OF_PULL_REQUEST) }
}

pub(crate) const fn pr_merged() -> EventKind {
    event("", "A pull request was merged", OF_PULL_REQUEST)
}

pub(crate) const fn push() -> EventKind {
    event(
        "",
        "A branch with no open pull request got new commits",
        &[Paths, Branches, Authors, Text],
    )
}

pub(crate) const fn pr_comment() -> EventKind {
    message("", "A top-level comment on a pull request", OF_PULL_REQUEST)
}

pub(crate) const fn pr_label() -> EventKind {
    EventKind { facts: CHANGE, ..event("", "A pull request got or lost a label", OF_PULL_REQUEST) }
}

pub(crate) const fn issue_label() -> EventKind {
    EventKind { facts: CHANGE, ..event("", "An issue got or lost a label", OF_ISSUE) }
}

pub(crate) const fn check_completed() -> EventKind {
    EventKind { facts: OUTCOME, ..event("", "A check or a commit status ended", OF_CHECK) }
}

pub(crate) const fn issue_comment() -> EventKind {
    message("", "A comment on an issue", OF_ISSUE)
}

pub(crate) const fn review_comment() -> EventKind {
    message("", "A comment on lines of a diff", OF_PULL_REQUEST)
}

pub(crate) const fn review_submitted() -> EventKind {
    EventKind { facts: VERDICT, ..message("", "A review was submitted", OF_PULL_REQUEST) }
}

pub(crate) const fn thread_resolved() -> EventKind {
    event("", "A review thread was resolved", OF_PULL_REQUEST)
}

pub(crate) const fn thread_unresolved() -> EventKind {
    event("", "A review thread was reopened", OF_PULL_REQUEST)
}

pub(crate) const fn workflow_completed() -> EventKind {
    EventKind { facts: OUTCOME, ..event("", "An Actions workflow run ended", OF_CHECK) }
}
