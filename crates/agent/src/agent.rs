//! The loop. It keeps no state of its own, so resuming from the log is the ordinary path.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use drover_model::Model;
use drover_protocol::{
    AgentMode, EventBody, FailureCode, MessageOrigin, Outcome, Part, Reply, StopReason,
};
use drover_sandbox::Sandbox;
use tokio_util::sync::CancellationToken;

use crate::compaction::Window;
use crate::hooks::{self, SessionVariables};
use crate::subagents::{Background, Delegation};
use crate::toolbox::Shelf;
use crate::tools::Jobs;
use crate::{Halt, Harness, Journal, LogError, Steering, gate, prompt};

const CUT_OFF: &str = "Your reply was cut off at the output limit. Give it again, shorter.";
const EMPTY: &str = "Your reply was empty. Go on with the task, or say what you did.";

/// One conversation at work: the user's, or a subagent's.
pub struct Agent {
    pub(crate) harness: Arc<Harness>,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) read_only: bool,
    pub(crate) journal: Journal,
    pub(crate) steering: Steering,
    pub(crate) cancel: CancellationToken,
    /// Set for a subagent.
    pub(crate) delegation: Option<Delegation>,
    pub(crate) hook_variables: SessionVariables,
    pub(crate) shelf: Shelf,
    pub(crate) jobs: Jobs,
    pub(crate) background: Background,
    /// How many of the times that a person had the desktop need no more mention.
    pub(crate) handovers_told: AtomicUsize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every requested call has a result.
    Ended(Outcome),
    /// Another attempt will go on from the log.
    Suspended,
}

impl Agent {
    pub fn new(
        harness: Arc<Harness>,
        journal: Journal,
        steering: Steering,
        cancel: CancellationToken,
    ) -> Self {
        Self {
            model: Arc::clone(&harness.models.main),
            sandbox: Arc::clone(harness.sandboxes.agent()),
            read_only: harness.mode != AgentMode::Agent,
            handovers_told: harness.control.handovers().into(),
            harness,
            journal,
            steering,
            cancel,
            delegation: None,
            hook_variables: SessionVariables::default(),
            shelf: Shelf::default(),
            jobs: Jobs::default(),
            background: Background::default(),
        }
    }

    pub async fn work(&self) -> Result<Ending, LogError> {
        let began = Instant::now();
        let ending = self.take_steps(began).await;
        self.steering.close();
        self.background.stop().await;
        let outcome = match ending {
            Ok(answer) => Outcome::Finished { answer },
            Err(Halt::Suspended) => return Ok(Ending::Suspended),
            Err(Halt::Cancelled) if self.harness.suspend.is_cancelled() => {
                return Ok(Ending::Suspended);
            }
            Err(Halt::Cancelled) => Outcome::Cancelled,
            Err(Halt::Failed(failure)) => Outcome::Error(failure),
            Err(Halt::Log(error)) => return Err(error),
        };
        let unfinished = self.journal.conversation().abandon_calls();
        self.journal.record(unfinished).await?;
        hooks::at_end(self, &outcome, began).await?;
        Ok(Ending::Ended(outcome))
    }

    pub(crate) fn may_leave_sandbox(&self) -> bool {
        self.harness.latitude.may_leave_sandbox && !self.read_only
    }

    async fn take_steps(&self, began: Instant) -> Result<String, Halt> {
        let context = hooks::at_start(self).await?;
        prompt::instruct(self, context).await?;
        let mut window = Window::of(self.model.info());
        loop {
            gate::settle_calls(self).await?;
            self.journal.conversation().repetition().check()?;
            self.wait_for_control().await?;
            self.take_in_messages().await?;

            let last_word = self.journal.conversation().last_word().cloned();
            if let Some(reply) = last_word {
                match self.conclude(&reply, began).await? {
                    Some(answer) if self.steering.close_if_empty() => return Ok(answer),
                    _ => continue,
                }
            }

            let stepped = match window.make_room(self).await {
                Ok(()) => self.step().await,
                Err(halt) => Err(halt),
            };
            window.learn_from(stepped, self)?;
        }
    }

    async fn take_in_messages(&self) -> Result<(), Halt> {
        self.tell_of_handovers().await?;
        let origin = MessageOrigin::Steering;
        let steers = self.steering.take_unread().into_iter();
        let steers = steers.map(|content| EventBody::UserMessage { content, origin });
        self.journal.record(steers.collect()).await?;
        hooks::screen_messages(self).await?;
        self.background.take_in_reports(self).await
    }

    /// The answer in a reply that called no tool, unless there is a reason to go on.
    async fn conclude(&self, reply: &Reply, began: Instant) -> Result<Option<String>, Halt> {
        let text = reply.text();
        let (origin, message) = match reply.stop {
            StopReason::Refusal => {
                let message = format!("the model declined the task. {text}");
                let help = "Reword the prompt, or choose another model.";
                return Err(Halt::failed(FailureCode::Refused, message.trim_end(), help));
            }
            StopReason::OutputLimit => (MessageOrigin::System, CUT_OFF.to_owned()),
            _ if text.trim().is_empty() => (MessageOrigin::System, EMPTY.to_owned()),
            _ if self.background.wait_for_one().await => return Ok(None),
            StopReason::Complete => match hooks::follow_up(self, &text, began).await? {
                Some(message) => (MessageOrigin::FollowUp, message),
                None => return Ok(Some(text)),
            },
        };
        let content = vec![Part::text(message)];
        self.journal.record(vec![EventBody::UserMessage { content, origin }]).await?;
        Ok(None)
    }
}
