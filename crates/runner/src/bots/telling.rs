//! What Drover itself says on a bot's behalf, and where: checks, replies, questions and notices.

use drover_bot::event_kind;
use drover_protocol::{
    CheckState, Effect, Failure, FailureCode, Question, Subject, Topic, TopicKind, fenced,
};
use drover_store::StoreError;

use super::{Duty, shorten};
use crate::CloudRunner;

/// GitHub takes 65,536, and a tag is added.
pub(crate) const MAX_BODY_CHARACTERS: usize = 60_000;
const MAX_CAUSE_CHARACTERS: usize = 1_000;
const MAX_SUBJECT_CHARACTERS: usize = 2_000;

/// A chat's channel, or one of its users.
pub(super) struct Listener {
    pub(super) service: String,
    pub(super) channel: String,
}

impl Duty {
    pub(super) fn reply(&self, topic: &Topic, body: &str) -> Effect {
        let (body, reply_to) =
            (shorten(body, MAX_BODY_CHARACTERS), self.assignment.reply_to.clone());
        Effect::Comment { topic: topic.clone(), body, reply_to }
    }

    pub(super) fn topic_of_kind(&self, kind: TopicKind) -> Option<&Topic> {
        self.assignment.topic.as_ref().filter(|topic| topic.kind == kind)
    }
}

impl CloudRunner {
    /// Where somebody waits for this run's answer.
    pub(super) async fn asked_in<'a>(
        &self,
        duty: &'a Duty,
    ) -> Result<Option<&'a Topic>, StoreError> {
        let Some(topic) = &duty.assignment.topic else { return Ok(None) };
        let was_asked =
            duty.assignment.was_asked || self.store().was_asked_meanwhile(&duty.run.run_id).await?;
        Ok(was_asked.then_some(topic))
    }

    /// For a run that a delivery about a pull request started.
    pub(super) fn check(&self, duty: &Duty, state: CheckState, summary: String) -> Option<Effect> {
        let is_verdict = duty.run.was_delivered && duty.run.options.autofix.is_none();
        let topic = duty.topic_of_kind(TopicKind::PullRequest).filter(|_| is_verdict)?;
        // An answer to a comment must not turn a failed review's check green.
        let is_message = event_kind(&duty.assignment.trigger).is_none_or(|(_, it)| it.is_message);
        let suffix = if duty.assignment.was_asked && is_message { " (reply)" } else { "" };
        Some(Effect::Check {
            service: topic.service.clone(),
            repo: topic.place.clone(),
            commit: duty.run.options.checkout.as_ref()?.commit.clone(),
            name: format!("drover/{}{suffix}", duty.bot.name),
            key: duty.run.run_id.to_string(),
            state,
            summary,
            url: self.transcript_url(&duty.run.agent_id),
        })
    }

    /// Strangers may read it, so the advice for operators stays in the transcript.
    pub(super) fn explanation(&self, duty: &Duty, failure: &Failure) -> String {
        let opening = match failure.code {
            FailureCode::OverBudget => "I had to stop",
            _ => "I could not finish",
        };
        let url = self.transcript_url(&duty.run.agent_id);
        format!("{opening}: {}\n\n[Transcript]({url})", cause(failure))
    }

    /// In the thread that woke the bot, else in its first channel, else to its owner.
    pub(crate) async fn question(
        &self,
        duty: &Duty,
        question: &Question,
    ) -> Result<Option<Effect>, StoreError> {
        let thread = duty.topic_of_kind(TopicKind::Thread);
        let in_thread =
            thread.map(|it| Listener { service: it.service.clone(), channel: it.place.clone() });
        let listener = match in_thread.or_else(|| self.first_channel(duty)) {
            Some(listener) => Some(listener),
            None => self.owner_in_chat(duty).await?,
        };
        let (wish, detail) = match &question.subject {
            Subject::Command { command, .. } => ("run a command".to_owned(), command.clone()),
            Subject::Call { tool, arguments } => {
                (format!("call `{tool}`"), format!("{arguments:#}"))
            }
            Subject::Connection { host, port } => ("connect".to_owned(), format!("{host}:{port}")),
        };
        let shown = shorten(&detail, MAX_SUBJECT_CHARACTERS);
        let rest = match shown == detail {
            true => "",
            false => "**That is only the start.** `drover approval list` shows all of it. ",
        };
        let body = format!(
            "**{}** wants to {wish}:\n\n{}\n\n{rest}{} [Transcript]({})",
            duty.bot.name,
            fenced(&shown),
            question.reason,
            self.transcript_url(&duty.run.agent_id),
        );
        Ok(listener.map(|Listener { service, channel }| Effect::Question {
            thread: thread.map(|it| it.id.clone()).filter(|id| *id != channel),
            service,
            channel,
            approval_id: question.id.clone(),
            body,
        }))
    }

    pub(super) fn first_channel(&self, duty: &Duty) -> Option<Listener> {
        let channel = duty.bot.spec.channels.iter().find(|it| *it != "*")?.clone();
        Some(Listener { service: self.chats().next()?.to_owned(), channel })
    }

    /// Through the first chat account that the bot's creator has linked.
    pub(super) async fn owner_in_chat(&self, duty: &Duty) -> Result<Option<Listener>, StoreError> {
        for service in self.chats().collect::<Vec<_>>() {
            if let Some(account) = self.store().account(duty.creator, service).await? {
                return Ok(Some(Listener { service: service.to_owned(), channel: account.id }));
            }
        }
        Ok(None)
    }

    fn chats(&self) -> impl Iterator<Item = &'static str> {
        self.connectors().iter().filter(|it| it.chat().is_some()).map(|it| it.service().name)
    }
}

pub(super) fn cause(failure: &Failure) -> String {
    shorten(&failure.message, MAX_CAUSE_CHARACTERS)
}
