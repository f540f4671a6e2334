//! `/automate`: makes an automation out of what a conversation has done.

use drover_runner::Target;

use super::conversation::Conversation;
use crate::commands::EVENTS_A_PAGE;
use crate::commands::automate::{Draft, QUESTION, Wish};
use crate::error::CliError;
use crate::terminal::Typed;
use crate::view::{Entry, Replay};

/// How much of the conversation's end the server is sent.
const CONTEXT_BYTES: usize = 20_000;

impl Conversation<'_> {
    pub(super) async fn automate(&mut self, description: &str) -> Result<(), CliError> {
        if description.is_empty() {
            let help = "Say what and when, as in: /automate do this every weekday at 9";
            return Err(CliError::usage("/automate needs a description", help));
        }
        let said = self.said().await?;
        let wish = Wish {
            description,
            workspace: &self.workspace,
            conversation: &said
                [said.ceil_char_boundary(said.len().saturating_sub(CONTEXT_BYTES))..],
            model: None,
            scope: Default::default(),
        };
        let (reporter, signals) = (&mut *self.driver.reporter, &self.driver.signals);
        let draft = signals.begin_turn().run_until_cancelled(Draft::show(reporter, wish)).await;
        signals.end_turn();
        let Some(draft) = draft.transpose()? else { return Ok(()) };
        reporter.note(QUESTION);
        let typed =
            signals.leaving().run_until_cancelled(reporter.console.read(&self.history_file));
        match typed.await.transpose().map_err(|error| CliError::io("read the terminal", &error))? {
            Some(Typed::Message(reply)) => draft.settle(reporter, &reply).await.map(drop),
            Some(_) => draft.settle(reporter, "").await.map(drop),
            None => {
                crate::terminal::restore();
                Ok(())
            }
        }
    }

    /// The prompts and answers so far. A server's agent has none on this machine.
    async fn said(&self) -> Result<String, CliError> {
        let (mut said, mut replay, mut seen) = (String::new(), Replay::default(), 0);
        let Target::Existing(id) = &self.driver.target else { return Ok(said) };
        loop {
            let events = self.driver.runner.store().events(id, seen, EVENTS_A_PAGE).await?;
            let Some(last) = events.last() else { return Ok(said) };
            seen = last.seq;
            for entry in events.iter().flat_map(|event| replay.entries(event)) {
                match entry {
                    Entry::Prompt(text) | Entry::Steering(text) => {
                        said += &format!("User: {text}\n")
                    }
                    Entry::Said(text) => said += &format!("Agent: {text}\n"),
                    _ => {}
                }
            }
        }
    }
}
