//! Takes one agent through its runs, between the runner and whoever is watching.

use std::sync::Arc;
use std::time::Duration;

use drover_model::Model;
use drover_protocol::{Delta, EventBody, Outcome, Part, RunOptions, Update, text_of};
use drover_runner::{Attendant, RunReport, RunRequest, Runner, Steering, Target, Trust};
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;

use crate::asking::{self, Asked, Distrusted};
use crate::cloud::Cloud;
use crate::error::CliError;
use crate::output::Output;
use crate::reporter::Reporter;
use crate::signals::Signals;
use crate::terminal::Input;
use crate::view::{Entry, Live, Transcript, units};

const FRAME: Duration = Duration::from_millis(40);

pub(crate) struct Driver<'a> {
    pub runner: &'a Runner,
    /// Set if the runs are a server's.
    pub cloud: Option<&'a Cloud<'a>>,
    pub signals: Arc<Signals>,
    pub reporter: &'a mut Reporter,
    pub output: Output,
    pub target: Target,
    pub options: RunOptions,
    /// Holds for one run: what changes in the repository after it is not trusted unseen.
    pub trust: bool,
    /// Used in place of the configured one.
    pub model: Option<Arc<dyn Model>>,
    /// Whether a person can steer a run, and answer its questions.
    pub steerable: bool,
    pub told: Told,
}

/// What the person has seen in earlier turns, and should not see again.
#[derive(Default)]
pub(crate) struct Told {
    pub model: Option<String>,
    transcript: Transcript,
    pub distrusted: Distrusted,
    /// Whether they have typed the prompts even of the runs that are only followed.
    pub has_seen_prompts: bool,
}

enum News {
    Update(Update),
    /// What a server's client has to say.
    Entry(Entry),
}

/// What is known of the run in progress.
struct Turn {
    live: Live,
    asked: Option<Asked>,
    steering: Steering,
    /// Messages that came after the run had stopped taking any.
    late: Vec<String>,
}

impl Driver<'_> {
    /// Works on `prompt`, and then on any messages that were typed too late to steer it.
    pub(crate) async fn work(
        &mut self,
        mut prompt: Option<Vec<Part>>,
    ) -> Result<Outcome, CliError> {
        loop {
            let (report, unread) = self.run(prompt).await;
            let finished =
                report.as_ref().is_ok_and(|it| matches!(it.outcome, Outcome::Finished { .. }));
            let goes_on = finished && !unread.is_empty() && !self.signals.leaving().is_cancelled();
            if !goes_on && !unread.is_empty() {
                self.reporter.console.give_back(&unread);
            }
            let report = report?;
            self.close(&report)?;
            if !goes_on {
                return Ok(report.outcome);
            }
            self.reporter.show(&Entry::Prompt(unread.clone()));
            prompt = Some(vec![Part::text(unread)]);
        }
    }

    pub(crate) fn show_how_to_resume(&mut self) {
        if let Target::Existing(id) = &self.target {
            self.reporter.show(&Entry::Resume(id.clone()));
            if self.cloud.is_some() {
                let pull = format!("Bring it here with `drover pull {}`.", units::short_id(id));
                let branches = self.output.take_pushed().into_iter();
                let branches = branches.map(|it| format!("The work is on the branch {}.", it.name));
                self.reporter
                    .note([pull].into_iter().chain(branches).collect::<Vec<_>>().join("\n"));
            }
        }
    }

    /// One run, and the text that was sent to it and never read.
    async fn run(&mut self, prompt: Option<Vec<Part>>) -> (Result<RunReport, CliError>, String) {
        let (target, options) = (self.target.clone(), self.options.clone());
        let (trust, model) =
            (Trust::from_flag(std::mem::take(&mut self.trust)), self.model.clone());
        let request = RunRequest { trust, model, ..RunRequest::new(target, prompt, options) };
        let (sender, mut updates) = mpsc::unbounded_channel();
        let teller = sender.clone();
        let tell = move |entry| drop(teller.send(News::Entry(entry)));
        let cancel = self.signals.begin_turn();
        let (approver, mut questions) = asking::channel();
        let can_ask = self.steerable && self.reporter.console.screen().is_rich();
        let attendant = Attendant {
            approver: can_ask.then_some(approver),
            watch: Arc::new(move |update| drop(sender.send(News::Update(update)))),
            cancel: cancel.clone(),
            ..Attendant::default()
        };
        let steering = attendant.steering.clone();
        let mut turn = Turn { live: Live::new(), asked: None, steering, late: Vec::new() };

        let animated = self.reporter.is_animated();
        if animated && self.steerable {
            self.reporter.console.listen();
        }
        let mut frames = tokio::time::interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (runner, cloud) = (self.runner, self.cloud);
        let mut running = Box::pin(async move {
            match cloud {
                Some(cloud) => cloud.run(request, attendant, &tell).await,
                None => Ok(runner.run(request, attendant).await?),
            }
        });
        let report = loop {
            tokio::select! {
                biased;
                Some(update) = updates.recv() => {
                    self.watch(&update, &mut turn);
                    if self.output.is_broken() {
                        cancel.cancel();
                    }
                    // On a terminal the next frame shows it.
                    if !animated && turn.asked.is_none() {
                        self.reporter.console.clear();
                    }
                    continue;
                }
                report = &mut running => break report,
                Some(asked) = questions.recv(), if turn.asked.is_none() => self.open(asked, &mut turn),
                input = self.reporter.console.input() => match input {
                    Input::Message(text) => turn.steer(text),
                    Input::Reply(reply) => self.reply(&reply, &mut turn),
                    Input::Interrupt => cancel.cancel(),
                    Input::Edited => {}
                },
                _ = frames.tick(), if animated || turn.asked.is_some() => {}
            }
            self.draw(&mut turn, cancel.is_cancelled());
        };
        self.withdraw(&mut turn);
        while let Ok(update) = updates.try_recv() {
            self.watch(&update, &mut turn);
        }
        if let Some(text) = turn.live.unfinished_text().filter(|_| animated) {
            self.reporter.queue(&Entry::Said(text.to_owned()));
        }
        self.reporter.console.clear();
        self.reporter.console.stop_listening();
        self.signals.end_turn();
        (report, turn.unread())
    }

    fn watch(&mut self, news: &News, turn: &mut Turn) {
        let update = match news {
            News::Update(update) => update,
            News::Entry(Entry::Prompt(_)) if self.told.has_seen_prompts => return,
            News::Entry(entry) => return self.reporter.queue(entry),
        };
        let (Target::New { id, .. } | Target::Existing(id)) = &self.target;
        self.output.update(id, update);
        match update {
            Update::Delta { parent_call, delta } => {
                turn.live.delta(parent_call.as_ref(), delta);
                if let Delta::Retrying { reason, delay_ms } = delta {
                    let delay = units::duration(Duration::from_millis(*delay_ms));
                    self.reporter.queue(&Entry::Note(format!("Retrying in {delay}: {reason}")));
                }
            }
            Update::Event(event) => {
                self.target = Target::Existing(id.clone());
                if let EventBody::RunStarted { model, workspace, .. } = &event.body
                    && self.told.model.replace(model.clone()).as_ref() != Some(model)
                {
                    let workspace = self.cloud.map_or(workspace.into(), Cloud::address);
                    self.reporter.queue(&Entry::Heading { model: model.clone(), workspace });
                }
                turn.live.event(event);
                // The prompt is on the screen already.
                let entries = self.told.transcript.entries(event).into_iter();
                let entries = entries.filter(|entry| !matches!(entry, Entry::Prompt(_)));
                entries.for_each(|entry| self.reporter.queue(&entry));
            }
        }
    }

    fn open(&mut self, asked: Asked, turn: &mut Turn) {
        if !asked.was_declined(&self.told.distrusted) {
            self.reporter.console.listen();
            turn.asked = Some(asked).filter(|_| self.reporter.console.is_listening());
        }
    }

    fn reply(&mut self, reply: &str, turn: &mut Turn) {
        turn.asked = turn.asked.take().and_then(|it| it.settle(reply, &mut self.told.distrusted));
        if turn.asked.is_none() {
            self.dismiss();
        }
    }

    fn withdraw(&mut self, turn: &mut Turn) {
        if turn.asked.take().is_some() && !self.dismiss() {
            self.reporter.note("That question no longer needs an answer.");
        }
    }

    /// Whether the question has left the screen.
    fn dismiss(&mut self) -> bool {
        let gone = self.reporter.console.dismiss();
        // A quiet run reads the keyboard only for its questions.
        if !self.reporter.is_animated() {
            self.reporter.console.stop_listening();
        }
        gone
    }

    fn draw(&mut self, turn: &mut Turn, stopping: bool) {
        if self.signals.take_continued() {
            self.reporter.console.reclaim();
        }
        let deserted = !self.reporter.console.is_listening();
        if deserted || turn.asked.as_ref().is_some_and(Asked::is_withdrawn) {
            self.withdraw(turn);
        }
        let animated = self.reporter.is_animated();
        let console = &mut self.reporter.console;
        if let Some(asked) = &turn.asked {
            console.ask(asked.rows(console.screen().size().0 - 1), asked.choices());
        } else if animated {
            let keys = if deserted { "Ctrl-C to stop" } else { "type to steer, Ctrl-C to stop" };
            console.draw(turn.live.rows(console.screen(), stopping, keys));
        }
    }

    fn close(&mut self, report: &RunReport) -> Result<(), CliError> {
        match &report.outcome {
            Outcome::Finished { answer } if self.output.is_text() => {
                self.reporter.answer(answer)?
            }
            Outcome::Finished { .. } | Outcome::Cancelled => {}
            Outcome::Error(failure) => {
                let (message, help) = (failure.message.clone(), failure.help.clone());
                self.reporter.show(&Entry::Error { message, help });
            }
        }
        let (outcome, took, spend) = (report.outcome.clone(), report.duration, report.spend);
        self.reporter.show(&Entry::Closing { outcome, took, spend });
        self.output.finish(report)
    }
}

impl Turn {
    fn steer(&mut self, text: String) {
        self.live.steered(text.clone());
        if self.steering.send(vec![Part::text(&text)]).is_err() {
            self.late.push(text);
        }
    }

    fn unread(self) -> String {
        let unread = self.steering.take_unread().into_iter().map(|parts| text_of(&parts));
        unread.chain(self.late).collect::<Vec<_>>().join("\n")
    }
}
