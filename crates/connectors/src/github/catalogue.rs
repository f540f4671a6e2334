//! The events of GitHub that can wake a bot.

use crate::Filter::{Authors, Base, Branches, Labels, Paths, Text};
use crate::{EventKind, Filter, Service, ServiceKind};

type Facts = &'static [(&'static str, &'static [&'static str])];

const OF_PULL_REQUEST: &[Filter] = &[Paths, Base, Branches, Authors, Labels, Text];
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

pub const SERVICE: Service = Service {
    name: "github",
    kind: ServiceKind::Forge,
    tools: &[
        "comment_on_pr",
        "review_pr",
        "dismiss_review",
        "request_reviewers",
        "create_pr",
        "push_to_pr",
        "read_pr",
    ],
    events: &[
        event("github.draft_opened", "A draft pull request was opened", OF_PULL_REQUEST),
        event(
            "github.pr_opened",
            "A pull request was opened, reopened or marked ready for review",
            OF_PULL_REQUEST,
        ),
        EventKind {
            supersedes: true,
            ..event("github.pr_pushed", "A pull request got new commits", OF_PULL_REQUEST)
        },
        event("github.pr_merged", "A pull request was merged", OF_PULL_REQUEST),
        event(
            "github.push",
            "A branch with no open pull request got new commits",
            &[Paths, Branches, Authors, Text],
        ),
        message("github.pr_comment", "A top-level comment on a pull request", OF_PULL_REQUEST),
        EventKind {
            facts: CHANGE,
            ..event("github.pr_label", "A pull request got or lost a label", OF_PULL_REQUEST)
        },
        EventKind {
            facts: CHANGE,
            ..event("github.issue_label", "An issue got or lost a label", OF_ISSUE)
        },
        EventKind {
            facts: OUTCOME,
            ..event("github.check_completed", "A check or a commit status ended", OF_CHECK)
        },
        message("github.issue_comment", "A comment on an issue", OF_ISSUE),
        message("github.review_comment", "A comment on lines of a diff", OF_PULL_REQUEST),
        EventKind {
            facts: VERDICT,
            ..message("github.review_submitted", "A review was submitted", OF_PULL_REQUEST)
        },
        event("github.thread_resolved", "A review thread was resolved", OF_PULL_REQUEST),
        event("github.thread_unresolved", "A review thread was reopened", OF_PULL_REQUEST),
        EventKind {
            facts: OUTCOME,
            ..event("github.workflow_completed", "An Actions workflow run ended", OF_CHECK)
        },
    ],
};

const fn event(
    name: &'static str,
    description: &'static str,
    filters: &'static [Filter],
) -> EventKind {
    EventKind { name, description, filters, facts: &[], is_message: false, supersedes: false }
}

const fn message(
    name: &'static str,
    description: &'static str,
    filters: &'static [Filter],
) -> EventKind {
    EventKind { is_message: true, ..event(name, description, filters) }
}
