//! The events of GitHub that can wake a bot.

use crate::common::catalogue::{TOOLS_WITH_DISMISSAL, events};
use crate::{Service, ServiceKind};

pub const SERVICE: Service = Service {
    name: "github",
    kind: ServiceKind::Forge,
    tools: TOOLS_WITH_DISMISSAL,
    events: events!("github":
        draft_opened, pr_opened, pr_pushed, pr_merged, push, pr_comment, pr_label, issue_label,
        check_completed, issue_comment, review_comment, review_submitted, thread_resolved,
        thread_unresolved, workflow_completed,
    ),
};
