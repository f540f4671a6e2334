//! `drover run --best-of`

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_protocol::{AgentId, EventBody, Part, Spend, Update, text_of};
use drover_runner::{Candidate, Contest, Stage};
use drover_workspace::Name;
use tokio::sync::mpsc;

use super::{Args, standings, worktree};
use crate::driver::Driver;
use crate::error::{CliError, Exit};
use crate::output::{Format, Output};
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, DIM, Line, PLAIN};
use crate::view::{table, units};

const FRAME: Duration = Duration::from_millis(100);
/// Each is a checkout, a sandbox and a bill.
const MAX_CANDIDATES: usize = 16;

/// One candidate's row of the progress.
struct Lane {
    name: Name,
    model: String,
    agent_id: AgentId,
    doing: String,
    calls: usize,
    spend: Spend,
    took: Option<Duration>,
    output: Output,
}

struct Track<'a> {
    lanes: Vec<Lane>,
    began: Instant,
    reporter: &'a mut Reporter,
    /// The candidates share their settings, and so most warnings.
    warned: HashSet<String>,
}

pub(super) async fn run(
    args: &Args,
    models: &str,
    mut driver: Driver<'_>,
    folder: PathBuf,
    prompt: Vec<Part>,
) -> Result<Exit, CliError> {
    let (runner, options) = (driver.runner, driver.options.clone());
    let models: Vec<_> = models.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    if !(1..=MAX_CANDIDATES).contains(&models.len()) || models[0].parse::<u32>().is_ok() {
        let message = format!("--best-of takes the names of 1 to {MAX_CANDIDATES} models");
        return Err(CliError::usage(message, "Put commas between them. One may be repeated."));
    }
    let vetted = models.iter().map(|name| runner.vet_model(Some(name), options.limits, &prompt));
    let models = vetted.collect::<Result<Vec<_>, _>>()?;
    let stem = args.apart.name()?.unwrap_or_else(|| Name::for_task(&text_of(&prompt)));
    let names = (1..=models.len()).map(|number| stem.numbered(number)).collect::<Result<_, _>>()?;
    let made = worktree::make(args, &mut driver, folder, names).await?;
    let candidate = |(model, ready)| Candidate { model, ready, agent_id: AgentId::generate() };
    let candidates: Vec<_> = models.into_iter().zip(made).map(candidate).collect();

    let Driver { reporter, signals, .. } = driver;
    let lanes = candidates.iter().map(|candidate| Lane::new(candidate, args)).collect();
    let mut track = Track { lanes, began: Instant::now(), reporter, warned: HashSet::new() };
    let contest = Contest { prompt, options, check: args.apart.check.clone() };
    let (sender, mut stages) = mpsc::unbounded_channel();
    let watch = Arc::new(move |index, stage| drop(sender.send((index, stage))));
    let cancel = signals.leaving().child_token();
    let mut running = Box::pin(runner.best_of(&contest, candidates, watch, &cancel));
    let mut frames = tokio::time::interval(FRAME);
    let results = loop {
        tokio::select! {
            biased;
            Some((index, stage)) = stages.recv() => {
                track.hear(index, stage);
                if track.lanes[index].output.is_broken() {
                    cancel.cancel();
                }
            }
            results = &mut running => break results,
            _ = frames.tick(), if track.reporter.is_animated() => track.draw(cancel.is_cancelled()),
        }
    };
    while let Ok((index, stage)) = stages.try_recv() {
        track.hear(index, stage);
    }
    track.reporter.console.clear();

    let exit = match results.iter().any(|standing| standing.passed) {
        _ if cancel.is_cancelled() => Exit::Interrupted,
        true => Exit::Done,
        false => Exit::Failed,
    };
    match args.output_format {
        Format::Text => standings::show(&results, track.reporter)?,
        Format::Json | Format::StreamJson => {
            standings::print(&results, exit, track.began.elapsed())?
        }
    }
    Ok(exit)
}

impl Lane {
    fn new(candidate: &Candidate, args: &Args) -> Self {
        Self {
            name: candidate.ready.worktree.name.clone(),
            model: candidate.model.clone(),
            agent_id: candidate.agent_id.clone(),
            doing: "starting".to_owned(),
            calls: 0,
            spend: Spend::default(),
            took: None,
            output: Output::new(args.output_format, args.stream_partial_output),
        }
    }
}

impl Track<'_> {
    fn hear(&mut self, index: usize, stage: Stage) {
        let lane = &mut self.lanes[index];
        let (mut milestone, mut warning) = (None, None);
        match stage {
            Stage::Working(update) => {
                lane.output.update(&lane.agent_id, &update);
                let Update::Event(event) = update else { return };
                match &event.body {
                    EventBody::RunStarted { .. } => milestone = Some("working"),
                    EventBody::ModelUsed { spend, .. } => lane.spend += *spend,
                    EventBody::CallRequested { tool, arguments, .. } => {
                        let subject = ["command", "pattern", "path"].map(|key| &arguments[key]);
                        let subject = subject.iter().find_map(|it| it.as_str()?.lines().next());
                        lane.doing = format!("{tool} {}", subject.unwrap_or_default());
                        lane.calls += 1;
                    }
                    EventBody::CallFinished { .. } => lane.doing = "thinking".to_owned(),
                    EventBody::Warning { text } => warning = Some(text.clone()),
                    _ => {}
                }
            }
            Stage::Warning(text) => warning = Some(text),
            Stage::Checking => milestone = Some("checking"),
            Stage::Done => (milestone, lane.took) = (Some("done"), Some(self.began.elapsed())),
        }
        if let Some(milestone) = milestone {
            lane.doing = milestone.to_owned();
            if !self.reporter.is_animated() {
                self.reporter.note(format!("{} ({}): {milestone}", lane.name, lane.model));
            }
        }
        if let Some(text) = warning
            && self.warned.insert(text.replace(lane.name.as_str(), ""))
        {
            self.reporter.warn(text);
        }
    }

    fn draw(&mut self, stopping: bool) {
        let row = |lane: &Lane| {
            let tokens = format!("{} tokens", units::rounded(lane.spend.usage.total()));
            [
                Line::of(ACCENT, lane.name.as_str()),
                Line::of(PLAIN, &lane.model),
                Line::of(DIM, units::duration(lane.took.unwrap_or_else(|| self.began.elapsed()))),
                Line::of(DIM, units::counted(lane.calls, "call")),
                Line::of(DIM, lane.spend.cost_usd.map_or(tokens, units::dollars)),
                Line::of(PLAIN, &lane.doing),
            ]
        };
        let mut rows = table(&self.lanes.iter().map(row).collect::<Vec<_>>());
        let keys = if stopping { "Stopping. Ctrl-C again to quit" } else { "Ctrl-C stops all" };
        rows.push(Line::of(DIM, keys));
        self.reporter.console.draw(rows);
    }
}
