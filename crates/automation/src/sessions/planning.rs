//! What a message, and the session that it goes on with, change in the plan of a run.

use drover_protocol::{Assignment, Session, SessionMode, SessionPurpose, Source};
use drover_store::AgentRecord;

use super::SESSION;
use crate::Mode;
use crate::automations::Inbox;
use crate::hitch::Hitch;
use crate::plan::Plan;
use crate::rules::Brief;

const MAX_TITLE_CHARACTERS: usize = 60;

impl Plan {
    /// Whether a message that is about nothing new can go on with this agent. It may stand on a
    /// pull request, but not in a repository that the bot has lost.
    pub(crate) fn continues(&self, mode: Mode, brief: &Brief, agent: &AgentRecord) -> bool {
        let is_talk = brief.message.as_ref().is_some_and(|it| it.activity.is_none());
        let Some(cloud) = agent.cloud.as_ref().filter(|_| is_talk) else { return false };
        let is_bots = |url: &str| self.spec.repos.iter().any(|repo| repo.url == url);
        let has_repos = mode.is_trial() || cloud.spec.repos.iter().all(|repo| is_bots(&repo.url));
        !cloud.archived && cloud.owner == self.owner && has_repos
    }

    /// `agent` is absent if the session is new.
    pub(crate) async fn enter_session(
        &mut self,
        inbox: &Inbox,
        brief: &Brief,
        agent: Option<&AgentRecord>,
    ) -> Result<(), Hitch> {
        self.open_session(inbox.mode, brief);
        let message = brief.message.as_ref();
        if message
            .and_then(|it| it.to.as_ref())
            .is_some_and(|to| agent.is_none_or(|it| it.id != *to))
        {
            let cause = "the session is over: its bot's owner or repositories have changed";
            return Err(Hitch::Lasting(cause.to_owned()));
        }
        let cloud = agent.and_then(|agent| agent.cloud.as_ref());
        let session = cloud.map_or(&self.spec, |cloud| &cloud.spec).session.clone();
        let Session { mode, purpose, dry_run, .. } = session.unwrap_or_default();
        let last = match agent.filter(|_| message.is_some() || purpose == SessionPurpose::Eval) {
            Some(agent) => Some(inbox.store().run(&agent.latest_run_id).await?.options),
            None => None,
        };
        let Some(assignment) = &mut self.options.assignment else { return Ok(()) };

        let is_eval = purpose == SessionPurpose::Eval;
        let earlier = last.as_ref().and_then(|options| options.assignment.as_ref());
        assignment.captured = inbox.mode.captures()
            || dry_run
            || brief.is_test
            || message.is_some_and(|it| it.captured || it.session.dry_run)
            || is_eval && earlier.is_some_and(|it| it.captured);
        if is_eval {
            self.options.source = Source::Eval;
        }
        if message.is_none_or(|it| it.activity.is_some()) {
            return Ok(());
        }
        let is_work = agent.is_none() && (is_eval || mode == SessionMode::Task);
        if assignment.trigger == SESSION && !is_work {
            Assignment::CHAT.clone_into(&mut assignment.trigger);
        }
        if let Some(Assignment { topic, reply_to, refusal, .. }) = earlier.cloned() {
            (assignment.topic, assignment.reply_to, assignment.refusal) =
                (topic, reply_to, refusal);
            self.options.checkout = last.and_then(|options| options.checkout);
        }
        Ok(())
    }

    fn open_session(&mut self, mode: Mode, brief: &Brief) {
        if let Some(message) = &brief.message {
            let first_line = || message.text.trim().lines().next().map(str::to_owned);
            let title = message.session.title.clone().or_else(first_line);
            if let (Some(title), Some(assignment)) = (title, &self.options.assignment) {
                let title: String = title.chars().take(MAX_TITLE_CHARACTERS).collect();
                self.name = format!("{}: {title}", assignment.bot);
            }
            self.spec.session = Some(message.session.clone());
            self.spec.session_state.clone_from(&message.state);
            self.options.auth.clone_from(&message.session.auth);
            self.files.clone_from(&message.files);
        }
        if mode.is_trial() {
            let of_trigger = || Session { channel: Session::TRIGGER.into(), ..Session::default() };
            self.spec.session.get_or_insert_with(of_trigger).purpose = SessionPurpose::Eval;
        }
    }
}
