//! The events of Bitbucket that can wake a bot. It has no labels, so none has that filter.

use crate::Filter::{Authors, Base, Branches, Paths, Text};
use crate::common::catalogue::{
    TOOLS, check_completed, draft_opened, pr_comment, pr_merged, pr_opened, pr_pushed, push,
    review_comment, review_submitted,
};
use crate::{EventKind, Service, ServiceKind};

pub(crate) const SERVICE: Service = Service {
    name: super::NAME,
    kind: ServiceKind::Forge,
    tools: TOOLS,
    events: &[
        of_pull_request("bitbucket.draft_opened", draft_opened()),
        of_pull_request("bitbucket.pr_opened", pr_opened()),
        of_pull_request("bitbucket.pr_pushed", pr_pushed()),
        of_pull_request("bitbucket.pr_merged", pr_merged()),
        EventKind { name: "bitbucket.push", ..push() },
        of_pull_request("bitbucket.pr_comment", pr_comment()),
        EventKind {
            name: "bitbucket.check_completed",
            filters: &[Branches, Authors, Text],
            ..check_completed()
        },
        of_pull_request("bitbucket.review_comment", review_comment()),
        EventKind {
            description: "A pull request was approved, or changes were asked for",
            facts: &[("state", &["approved", "changes_requested"])],
            ..of_pull_request("bitbucket.review_submitted", review_submitted())
        },
    ],
};

const fn of_pull_request(name: &'static str, kind: EventKind) -> EventKind {
    EventKind { name, filters: &[Paths, Base, Branches, Authors, Text], ..kind }
}
