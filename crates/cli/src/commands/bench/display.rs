//! A bench's progress bar, and its table of scores.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use drover_evals::bench::{Progress, REPORT, Record, Results, Score, Status};

use crate::error::CliError;
use crate::output::print_json;
use crate::reporter::Reporter;
use crate::terminal::{ACCENT, BAD, BOLD, DIM, Line, PLAIN};
use crate::view::{Entry, table, units};

const BAR_WIDTH: usize = 28;
const LANES_SHOWN: usize = 8;
/// Of a set-up that failed.
const OUTPUT_LINES: usize = 6;

pub(super) struct Display {
    reporter: Reporter,
    began: Instant,
    /// What `done` and `total` count.
    counting: &'static str,
    done: usize,
    total: usize,
    spent: f64,
    /// What each trial is doing, and when it began.
    lanes: BTreeMap<String, (&'static str, Instant)>,
    warned: HashSet<String>,
}

impl Display {
    pub(super) fn new(reporter: Reporter) -> Self {
        let (done, total, spent, lanes, warned) = Default::default();
        Self { reporter, began: Instant::now(), counting: "", done, total, spent, lanes, warned }
    }

    pub(super) fn hear(&mut self, progress: Progress<'_>) {
        match progress {
            Progress::Preparing { done, total } => {
                (self.counting, self.done, self.total) = ("tasks fetched", done, total);
            }
            Progress::Planned { done, total, spent } => {
                (self.counting, self.done, self.total, self.spent) = ("trials", done, total, spent);
                self.lanes.clear();
                if done > 0 {
                    self.reporter.note(format!("Resuming: {done} of {total} trials are done."));
                }
            }
            Progress::Doing { record, doing } => {
                self.lanes.entry(name(record)).or_insert((doing, Instant::now())).0 = doing;
            }
            Progress::Ended { record, spent } => {
                self.lanes.remove(&name(record));
                self.spent = spent;
                if record.status != Status::Unfinished {
                    self.done += 1;
                    self.announce(record);
                }
            }
            Progress::Warning(text) => self.tell(&Entry::Warning(text)),
        }
    }

    pub(super) fn tell(&mut self, entry: &Entry) {
        if !matches!(entry, Entry::Warning(text) if !self.warned.insert(text.clone())) {
            self.reporter.show(entry);
        }
    }

    fn announce(&mut self, record: &Record) {
        let (done, total, status) = (self.done, self.total, record.status.name());
        let mut text = format!("[{done}/{total}] {}: {status}", name(record));
        if !record.explanation().is_empty() {
            text.push_str(&format!(" ({})", record.explanation()));
        }
        if record.status != Status::Error {
            return self.reporter.note(text);
        }
        let lines: Vec<_> = record.output.lines().collect();
        let end = &lines[lines.len().saturating_sub(OUTPUT_LINES)..];
        text.extend(end.iter().map(|line| format!("\n  {line}")));
        self.reporter.warn(text);
    }

    pub(super) fn draw(&mut self, stopping: bool) {
        if !self.reporter.is_animated() || self.total == 0 {
            return;
        }
        let lane = |(name, (doing, began)): (&String, &(&str, Instant))| {
            let time = units::duration(began.elapsed());
            [Line::of(PLAIN, name), Line::of(DIM, time), Line::of(DIM, doing)]
        };
        let mut rows = table(&self.lanes.iter().take(LANES_SHOWN).map(lane).collect::<Vec<_>>());
        let filled = (BAR_WIDTH * self.done / self.total).min(BAR_WIDTH);
        let time = units::duration(self.began.elapsed());
        let cost = (self.spent > 0.0).then(|| format!(" · {}", units::dollars(self.spent)));
        rows.push(
            Line::of(ACCENT, "━".repeat(filled))
                .and(DIM, "─".repeat(BAR_WIDTH - filled))
                .and(PLAIN, format!(" {}/{} {}", self.done, self.total, self.counting))
                .and(DIM, format!(" · {time}{}", cost.unwrap_or_default())),
        );
        rows.extend(stopping.then(|| Line::of(DIM, "Stopping. Ctrl-C again to quit")));
        self.reporter.console.draw(rows);
    }

    pub(super) fn clear(&mut self) {
        self.reporter.console.clear();
    }

    pub(super) fn conclude(
        &mut self,
        results: &Results,
        out: &Path,
        json: bool,
    ) -> Result<(), CliError> {
        if json {
            print_json(&results.to_json())?;
        } else {
            let titles =
                ["MODEL", "PASS RATE", "95% INTERVAL", "PASSED", "ERRORS", "COST", "MEDIAN TIME"];
            let mut rows = vec![titles.map(|title| Line::of(BOLD, title))];
            rows.extend(results.models.iter().map(row));
            self.reporter.result(table(&rows))?;
        }
        if let count @ 1.. = results.count(Status::Error) {
            self.reporter.warn(format!(
                "the infrastructure failed in {}, which the rates leave out; run the same command \
                 to retry",
                units::counted(count, "trial")
            ));
        }
        let unfinished: Vec<_> =
            results.trials.iter().filter(|it| it.status == Status::Unfinished).collect();
        if !unfinished.is_empty() {
            let cause = unfinished.iter().find_map(|record| record.reason.as_deref());
            self.reporter.warn(format!(
                "{} did not finish ({}); run the command again to go on",
                units::counted(unfinished.len(), "trial"),
                cause.unwrap_or("interrupted")
            ));
        }
        self.reporter.note(format!("Report: {}", units::folder(&out.join(REPORT))));
        Ok(())
    }
}

fn name(record: &Record) -> String {
    format!("{} · {} · trial {}", record.task, record.model, record.trial)
}

fn row(score: &Score) -> [Line; 7] {
    let or_dash = |text: Option<String>| text.map_or(Line::of(DIM, "-"), |it| Line::of(PLAIN, it));
    let percent = |share: f64| format!("{:.1}%", share * 100.0);
    [
        Line::of(ACCENT, &score.model),
        or_dash(score.pass_rate.map(|rate| percent(rate.value))),
        or_dash(score.pass_rate.map(|it| format!("{} to {}", percent(it.low), percent(it.high)))),
        Line::of(PLAIN, format!("{}/{}", score.passed, score.passed + score.failed)),
        Line::of(if score.errors > 0 { BAD } else { PLAIN }, score.errors.to_string()),
        Line::of(PLAIN, score.cost_usd.map_or("unknown".to_owned(), units::dollars)),
        or_dash(score.median_seconds.map(|it| units::duration(Duration::from_secs_f64(it)))),
    ]
}
