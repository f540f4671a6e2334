//! The parts of an agent's page that change with its state, beside the transcript.

use askama::Template;
use drover_protocol::{Branch, text_of};
use drover_store::{ApprovalRecord, RunStatus};

use super::question::Asked;
use super::{repository_name, source_label, status_badge};
use crate::app::{App, CloudAgent};
use crate::auth::Caller;
use crate::dashboard::{Html, Viewer, show};
use crate::error::ApiError;

/// A page that has a live transcript gets new markup for whichever of these it holds, in elements
/// with the ids of [`Status::parts`].
pub(crate) struct Status {
    pub may_control: bool,
    pub badge: Html,
    /// Archiving, and its undoing.
    pub actions: Html,
    /// Open questions, and the messages that the model has yet to read.
    pub pending: Html,
    /// Those of the form that sends a message.
    pub buttons: Html,
    pub facts: Html,
}

#[derive(Template)]
#[template(path = "agents/status.html")]
struct Part<'a> {
    name: &'static str,
    viewer: &'a Viewer,
    agent: &'a CloudAgent,
    may_control: bool,
    owner: &'a str,
    questions: &'a [Asked],
    unread: &'a [String],
}

impl Status {
    pub(crate) async fn of(
        app: &App,
        viewer: &Viewer,
        agent: &CloudAgent,
    ) -> Result<Self, ApiError> {
        let CloudAgent { record, cloud } = agent;
        let may_control = viewer.may_see(cloud.owner);
        let owner = &app.store().user(cloud.owner).await?.map(|user| user.name).unwrap_or_default();
        let (mut questions, mut unread) = (Vec::new(), Vec::new());
        if may_control && !record.status.has_ended() {
            questions.extend(open_questions(app, viewer, agent).await?.into_iter().map(Asked::of));
            unread.extend(app.store().steers(&record.id).await?.iter().map(|it| text_of(&it.1)));
        }
        let (questions, unread) = (&questions[..], &unread[..]);
        let part =
            |name| Html::of(&Part { name, viewer, agent, may_control, owner, questions, unread });
        Ok(Self {
            may_control,
            badge: status_badge(record.status),
            actions: part("actions")?,
            pending: part("pending")?,
            buttons: part("buttons")?,
            facts: part("facts")?,
        })
    }

    pub(crate) fn parts(self) -> [(&'static str, Html); 5] {
        [
            ("agent-badge", self.badge),
            ("agent-actions", self.actions),
            ("agent-pending", self.pending),
            ("agent-buttons", self.buttons),
            ("agent-facts", self.facts),
        ]
    }
}

async fn open_questions(
    app: &App,
    caller: &Caller,
    agent: &CloudAgent,
) -> Result<Vec<ApprovalRecord>, ApiError> {
    let mut open = app.store().open_approvals(caller.owner_filter()).await?;
    open.retain(|approval| approval.agent_id == agent.record.id);
    Ok(open)
}

impl Part<'_> {
    fn address(&self, path: &str) -> String {
        format!("/agents/{}{path}", self.agent.record.id)
    }

    fn is_active(&self) -> bool {
        !self.agent.record.status.has_ended()
    }

    fn is_waiting(&self) -> bool {
        self.agent.record.status == RunStatus::Waiting
    }

    fn source(&self) -> &'static str {
        source_label(self.agent.record.source)
    }

    /// Each one's name, and its address if that is a page.
    fn repositories(&self) -> Vec<(&str, Option<&str>)> {
        let repos = self.agent.cloud.spec.repos.iter();
        repos.map(|repo| (repository_name(&repo.url), show::link(&repo.url))).collect()
    }

    /// Those that it has opened and those that it works on, each with its number.
    fn pull_requests(&self) -> Vec<(&str, &str)> {
        let cloud = &self.agent.cloud;
        let opened = cloud.branches.iter().map(|Branch { pr_url, .. }| pr_url);
        let all = opened.chain(cloud.spec.repos.iter().map(|repo| &repo.pr_url)).flatten();
        let mut links: Vec<_> = all.filter_map(|url| show::link(url)).collect();
        links.dedup();
        links.into_iter().map(|url| (url.rsplit('/').next().unwrap_or(url), url)).collect()
    }
}
