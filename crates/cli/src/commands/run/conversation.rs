//! `drover run` with no prompt, on a terminal.

use std::path::PathBuf;

use drover_protocol::{AgentId, AgentMode, Outcome, Part};
use drover_runner::Target;
use drover_store::AgentRecord;

use crate::cloud::{Cloud, GO_ON, Wish};
use crate::commands::EVENTS_A_PAGE;
use crate::driver::Driver;
use crate::error::{CliError, Exit};
use crate::terminal::{self, Typed};
use crate::view::{Entry, Replay, units};

const HELP: &str = "\
Enter        send; during a turn, steer it
Alt-Enter    start a new line
Up, Ctrl-R   earlier messages
Ctrl-C, Esc  interrupt the turn
/model NAME  go on with another model
/mode NAME   agent, or plan or ask, which change nothing
/automate …  have a server do this on a schedule or an event
/NAME        use one of the project's commands or skills
/new         start a new agent in this folder
/exit        leave (also Ctrl-D)";

const CAN_GO_ON: &str = "Press Enter to let it go on, or say what to do instead.";

pub(super) struct Conversation<'a> {
    pub driver: Driver<'a>,
    pub workspace: PathBuf,
    pub history_file: PathBuf,
    /// They go with the first message.
    pub images: Vec<Part>,
    /// Whether the last run stopped short, so that an empty message takes it up again.
    pub unfinished: bool,
}

impl Conversation<'_> {
    pub(super) async fn hold(mut self, resumed: Option<&AgentRecord>) -> Result<Exit, CliError> {
        self.greet(resumed).await?;
        let leaving = self.driver.signals.leaving().clone();
        while !leaving.is_cancelled() {
            self.driver.reporter.gap();
            let reading = self.driver.reporter.console.read(&self.history_file);
            let Some(typed) = leaving.run_until_cancelled(reading).await else {
                // The editor is still reading, with the cursor on its line.
                terminal::restore();
                self.driver.reporter.gap();
                break;
            };
            match typed.map_err(|error| CliError::io("read the terminal", &error))? {
                Typed::End => break,
                Typed::Dropped => self.driver.reporter.note("Ctrl-D leaves."),
                Typed::Message(text) if matches!(text.trim(), "/exit" | "/quit") => break,
                Typed::Message(text) => {
                    if let Err(error) = self.obey(text.trim()).await {
                        self.driver.reporter.error(&error);
                    }
                }
            }
        }
        self.driver.show_how_to_resume();
        Ok(if leaving.is_cancelled() { Exit::Interrupted } else { Exit::Done })
    }

    /// Fails if there is no usable model, which is better learnt before typing than after.
    async fn greet(&mut self, resumed: Option<&AgentRecord>) -> Result<(), CliError> {
        let chosen = self.driver.options.model.clone();
        match (self.driver.cloud, &self.driver.target) {
            (Some(_), Target::Existing(_)) => {
                self.unfinished =
                    !matches!(self.driver.work(None).await?, Outcome::Finished { .. });
            }
            _ => self.announce(chosen.or_else(|| Some(resumed?.model.clone())).as_deref()).await?,
        }
        if let Some(agent) = resumed {
            self.recall(agent).await?;
        }
        let usual = "Say what you want done. /help lists the keys; Ctrl-D leaves.";
        self.driver.reporter.note(if self.unfinished { CAN_GO_ON } else { usual });
        Ok(())
    }

    /// Shows the last prompt and the last thing that was said after it.
    async fn recall(&mut self, agent: &AgentRecord) -> Result<(), CliError> {
        let (mut replay, mut seen) = (Replay::default(), 0);
        let (mut prompt, mut said) = (None, None);
        loop {
            let events = self.driver.runner.store().events(&agent.id, seen, EVENTS_A_PAGE).await?;
            let Some(last) = events.last() else { break };
            seen = last.seq;
            for entry in events.iter().flat_map(|event| replay.entries(event)) {
                match entry {
                    Entry::Prompt(_) => (prompt, said) = (Some(entry), None),
                    Entry::Said(_) => said = Some(entry),
                    _ => {}
                }
            }
        }
        let (id, when) = (units::short_id(&agent.id), units::ago(agent.updated_at));
        self.driver.reporter.note(format!("Resuming {id}, last used {when}."));
        prompt.iter().chain(&said).for_each(|entry| self.driver.reporter.show(entry));
        Ok(())
    }

    async fn announce(&mut self, model: Option<&str>) -> Result<(), CliError> {
        let (model, workspace) = match self.driver.cloud {
            Some(cloud) => {
                let environment = cloud.environment.as_deref();
                let preview = cloud.client.preview(Wish { model, environment, repository: None });
                (preview.await?.model()?.to_owned(), cloud.address())
            }
            None => (self.driver.runner.config().model(model)?.name(), self.workspace.clone()),
        };
        self.driver.told.model = Some(model.clone());
        self.driver.reporter.show(&Entry::Heading { model, workspace });
        Ok(())
    }

    fn set_mode(&mut self, mode: AgentMode) {
        self.driver.options.mode = mode;
        self.driver.reporter.note(match mode {
            AgentMode::Agent => "Agent mode: it may change files.",
            AgentMode::Plan => "Plan mode: it changes nothing, and answers with a plan.",
            AgentMode::Ask => "Ask mode: it changes nothing, and answers questions.",
        });
    }

    async fn obey(&mut self, text: &str) -> Result<(), CliError> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] if self.unfinished => {
                self.work(self.driver.cloud.map(|_| vec![Part::text(GO_ON)])).await?
            }
            [] => {}
            ["/help"] => self.driver.reporter.note(HELP),
            ["/new"] => {
                self.driver.show_how_to_resume();
                let id = self.driver.cloud.map_or_else(AgentId::generate, Cloud::start_afresh);
                let workspace = self.workspace.clone();
                (self.driver.target, self.unfinished) = (Target::New { id, workspace }, false);
                self.driver.reporter.note("The next message starts a new agent.");
            }
            ["/automate", ..] => self.automate(text["/automate".len()..].trim()).await?,
            ["/model"] => self.announce(self.driver.told.model.clone().as_deref()).await?,
            ["/model", name] => {
                self.announce(Some(name)).await?;
                self.driver.options.model = Some(name.to_owned());
            }
            ["/model", ..] => return Err(CliError::usage("/model takes one name", "/model NAME")),
            ["/mode"] => self.set_mode(self.driver.options.mode),
            ["/mode", "agent"] => self.set_mode(AgentMode::Agent),
            ["/mode", "plan"] => self.set_mode(AgentMode::Plan),
            ["/mode", "ask"] => self.set_mode(AgentMode::Ask),
            ["/mode", ..] => {
                let help = "Use /mode agent, /mode plan or /mode ask, on a line of its own.";
                return Err(CliError::usage("there is no such mode", help));
            }
            _ => {
                let parts = [Part::text(text)].into_iter().chain(self.images.clone());
                self.work(Some(parts.collect())).await?;
                self.images.clear();
            }
        }
        Ok(())
    }

    async fn work(&mut self, prompt: Option<Vec<Part>>) -> Result<(), CliError> {
        self.unfinished = !matches!(self.driver.work(prompt).await?, Outcome::Finished { .. });
        if self.unfinished && !self.driver.signals.leaving().is_cancelled() {
            self.driver.reporter.note(CAN_GO_ON);
        }
        Ok(())
    }
}
